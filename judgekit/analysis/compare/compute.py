"""`compare`: head-to-head comparisons, by judges or by people, through one analysis."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Unpack

from judgekit.analysis.compare.points import PairPoints, points_of_answers, points_of_scores
from judgekit.analysis.compare.result import CompareResult, Standings
from judgekit.analysis.compare.standings import standings_of
from judgekit.analysis.loading.api import Reading, Sources, load_comparisons
from judgekit.analysis.loading.scoreset import PEOPLE, ScoreSet
from judgekit.analysis.loading.tables.table import PAIR
from judgekit.errors import InputError
from judgekit.output.results import percent, signed
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.stats.base import DRAWS, FEWEST_DECISIVE
from judgekit.text import count, listing, names, require_known

_PLAIN_BIAS = 0.1
"""A position bias that is surely beyond this belongs in the conclusion."""


class NothingCompared(InputError):
    """Every comparison lacks an answer, in one order or both."""


def compare(  # type: ignore[misc]  # three released names are in `Reading` too
    comparisons: Sources | ScoreSet | None = None,
    human: Sources | None = None,
    *,
    systems: Collection[str] = (),
    dimensions: Collection[str] = (),
    judges: Collection[str] = (),
    cluster: str = "input",
    columns: Mapping[str, str] | None = None,
    draws: int = DRAWS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> CompareResult:
    """Wins, ties and losses, Bradley-Terry strengths and position bias.

    Args:
        comparisons: Comparison folders, tables of comparisons, and runs or tables of scores, in
            which the better score wins. Rows with a `rater` are people's.
        human: People's comparisons or ratings. All raters are pooled as `people`.
        systems: Only these systems.
        dimensions: Only these dimensions.
        judges: Only these judges.
        cluster: The column whose values are independent of each other.
        columns: Our column names to the tables'.
        draws: Bootstrap resamples.
        seed: Their seed.
        **reading: How else to read the tables, as for `analysis.loading.load`.
    """
    if judges or columns or cluster != "input":
        reading.update({"judges": judges, "cluster": cluster, "columns": columns or {}})
    data = load_comparisons(comparisons, human, **reading)
    every = list(_pair_points(data, names(systems), names(dimensions)))
    if not any(each.pairs or each.remarks for each in every):
        raise InputError("No input has the results of two systems, so there is nothing to compare.")
    every.sort(key=lambda each: (each.dimension != DEFAULT_DIMENSION, each.dimension, each.scorer))
    by_people = {each.dimension: each for each in every if each.scorer == PEOPLE and each.pairs}
    about: dict[str, list[tuple[str, str]]] = {}
    standings = []
    for points in every:
        said = list(points.remarks)
        if points.pairs:
            people = None if points.scorer == PEOPLE else by_people.get(points.dimension)
            standings.append(standings_of(points, people, said.append, draws, seed))
        for sentence in said:
            about.setdefault(sentence, []).append((points.scorer, points.dimension))
    notes = [*data.notes, *_scoped(about, Counter(each.scorer for each in every))]
    if not standings:
        raise NothingCompared(" ".join(["No comparison has a usable answer.", *notes]))
    return CompareResult(
        conclusion=data.qualified(_conclusion(standings)),
        notes=tuple(dict.fromkeys(notes)),
        contests=tuple(standings),
    )


def _pair_points(data: ScoreSet, systems: list[str], dimensions: list[str]) -> Iterator[PairPoints]:
    """Answers and scores are never pooled, even where one scorer gave both."""
    rows = data.comparisons
    scored = data.every_column
    require_known("system", systems, sorted({*data.systems, *rows[PAIR].to_numpy().ravel()}))
    known = dict.fromkeys([*rows["dimension"].unique(), *(each.dimension for each in scored)])
    require_known("dimension", dimensions, known)
    if len(set(systems)) == 1:
        raise InputError("No comparison is left. Name at least two systems that met.")
    if systems:
        rows = rows[rows[PAIR].isin(systems).all(axis=1)]
    answered = set()
    for (scorer, dimension), answers in rows.groupby(["scorer", "dimension"]):
        answered.add((scorer, dimension))
        if dimension in (dimensions or known):
            yield points_of_answers(answers, str(scorer), str(dimension))
    for column in scored:
        if column.dimension in (dimensions or known):
            suffix = " (by scores)" if (column.scorer, column.dimension) in answered else ""
            yield points_of_scores(data, column, systems, column.scorer + suffix)


def _scoped(about: Mapping[str, list[tuple[str, str]]], sizes: Mapping[str, int]) -> list[str]:
    """Each sentence once, with the judges and dimensions that it is about unless that is all."""
    notes = []
    for sentence, scopes in about.items():
        by_scorer: dict[str, list[str]] = {}
        for scorer, dimension in scopes:
            by_scorer.setdefault(scorer, []).append(dimension)
        whom = [
            scorer if len(dimensions) == sizes[scorer] else f"{scorer} on {listing(dimensions)}"
            for scorer, dimensions in by_scorer.items()
        ]
        everyone = len(scopes) == sum(sizes.values())
        notes.append(f"{sentence}." if everyone else f"{sentence} ({'; '.join(whom)}).")
    return notes


def _conclusion(every: Sequence[Standings]) -> str:
    """About the first dimension, which is the overall one if there is one."""
    leading = [standings for standings in every if standings.dimension == every[0].dimension]
    return " ".join(sentence for standings in leading for sentence in _sentences(standings))


def _sentences(standings: Standings) -> list[str]:
    lead = f"On {standings.dimension}, by {standings.judge},"
    decided = [pair for pair in standings.pairs if pair.decided]
    if standings.winner and len(standings.pairs) == 1:
        share = percent(decided[0].share).in_words()
        said = f"{lead} {standings.winner} beats {decided[0].opponent}, with {share} of the points."
    elif standings.winner:
        said = f"{lead} {standings.winner} beats every other system."
    elif unbeaten := _too_short_a_sweep(standings):
        more = count(FEWEST_DECISIVE - standings.inputs, "more input")
        said = (
            f"{lead} {unbeaten} won every comparison, but on {count(standings.inputs, 'input')} "
            f"that can be chance. It takes at least {more} to settle it."
        )
    elif decided:
        said = (
            f"{lead} there is no winner: {len(decided)} of {count(len(standings.pairs), 'pair')} "
            "can be told apart, but no system is shown to beat all the others."
        )
    elif fragile := next((pair for pair in standings.pairs if pair.rests_on_missing), None):
        said = (
            f"{lead} there is no winner: {fragile.system} leads, but not with its "
            f"{fragile.missing:,} missing comparisons counted as losses."
        )
    else:
        said = f"{lead} there is no winner: no system is shown to beat another."
    bias = standings.position_bias
    if bias is None or not (bias.above(_PLAIN_BIAS) or bias.below(-_PLAIN_BIAS)):
        return [said]
    side, size = "first" if bias.value > 0 else "second", signed(bias, 2).in_words()
    return [
        said,
        f"By {standings.judge}, the result shown {side} is favoured: position bias {size}.",
    ]


def _too_short_a_sweep(standings: Standings) -> str | None:
    """The system that won every comparison that it was in, on too few inputs to show a lead."""
    if standings.inputs >= FEWEST_DECISIVE:
        return None
    swept = [pair.system for pair in standings.pairs if pair.wins == pair.n]
    return next((name for name in swept if swept.count(name) == len(standings.standings) - 1), None)
