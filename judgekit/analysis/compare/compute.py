"""`compare`: head-to-head verdicts, by judges or by people, through one analysis."""

from collections.abc import Collection, Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from judgekit.analysis.compare.result import CompareResult, Standings
from judgekit.analysis.compare.standings import MATCH, contest_of, verdicts_of
from judgekit.analysis.loading.api import Reading, Sources, load_comparisons, names
from judgekit.analysis.loading.scoreset import PEOPLE, ScoreColumn, ScoreSet
from judgekit.analysis.loading.tables.table import PAIR
from judgekit.errors import InputError
from judgekit.output.results import EstimateCell
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.stats.base import DRAWS, FEWEST_CLUSTERS, FEWEST_DECISIVE, ROUGH_CLUSTERS
from judgekit.text import count, listing, require_known

_PLAIN_BIAS = 0.1
"""A position bias that is surely beyond this belongs in the conclusion."""


class NoVerdicts(InputError):
    """Every match lacks an answer, in one order or both."""


def compare(
    comparisons: Sources | ScoreSet | None = None,
    human: Sources | None = None,
    *,
    systems: Collection[str] = (),
    dimensions: Collection[str] = (),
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
        draws: Bootstrap resamples.
        seed: Their seed.
        **reading: How to read the tables, as for `analysis.loading.load`.
    """
    data = load_comparisons(comparisons, human, **reading)
    notes = list(data.notes)
    scored = [*data.measures, *(each.mos for each in data.ratings.values())]
    rows = pd.concat([data.comparisons, *(_by_scores(data, each) for each in scored)])
    if rows.empty:
        raise InputError("No input has the results of two systems, so there is nothing to compare.")
    rows = _chosen(rows.reset_index(drop=True), names(systems), names(dimensions))
    about: dict[str, list[tuple[str, str]]] = {}
    contests = []
    for dimension in sorted(rows["dimension"].unique(), key=lambda d: d != DEFAULT_DIMENSION):
        own = {str(s): each for s, each in rows[rows["dimension"] == dimension].groupby("scorer")}
        verdicts = {scorer: verdicts_of(answers) for scorer, answers in own.items()}
        for scorer, answers in own.items():
            said = _cautions(answers, verdicts[scorer])
            if len(verdicts[scorer]):
                people = None if scorer == PEOPLE else verdicts.get(PEOPLE)
                contests.append(
                    contest_of(answers, verdicts[scorer], people, said.append, draws, seed)
                )
            for sentence in said:
                about.setdefault(sentence, []).append((scorer, dimension))
    notes += _scoped(about, rows.groupby("scorer")["dimension"].nunique().to_dict())
    if not contests:
        raise NoVerdicts(" ".join(["No comparison has a usable verdict.", *notes]))
    return CompareResult(
        conclusion=_conclusion(contests),
        notes=tuple(dict.fromkeys(notes)),
        contests=tuple(contests),
    )


def _by_scores(data: ScoreSet, column: ScoreColumn) -> pd.DataFrame:
    """Of two results for an input, the one with the better score wins."""
    gaps = np.full(len(data.items), "") if column.gaps is None else column.gaps
    items = data.items[["input", "system"]].assign(
        cluster=data.cluster, score=column.oriented, gap=gaps
    )[column.seen | (gaps != "")]
    both: pd.DataFrame = items.merge(items, on=["input", "cluster"], suffixes=("_a", "_b"))
    both = both[both["system_a"] < both["system_b"]]
    return both[[*MATCH, "cluster"]].assign(
        points=np.sign(both["score_a"] - both["score_b"]) / 2 + 0.5,
        status=both["gap_a"].mask(both["gap_a"] == "", both["gap_b"]).replace("empty", ""),
        scorer=column.scorer,
        dimension=column.dimension,
        rater="",
        order="",
    )


def _chosen(rows: pd.DataFrame, systems: list[str], dimensions: list[str]) -> pd.DataFrame:
    require_known("system", systems, sorted({*rows["system_a"], *rows["system_b"]}))
    require_known("dimension", dimensions, rows["dimension"].unique())
    if systems:
        rows = rows[rows[PAIR].isin(systems).all(axis=1)]
    if dimensions:
        rows = rows[rows["dimension"].isin(dimensions)]
    if rows.empty:
        raise InputError("No comparison is left. Name at least two systems that met.")
    return rows


def _cautions(answers: pd.DataFrame, verdicts: pd.DataFrame) -> list[str]:
    said = []
    keys = [*MATCH, "rater"]
    missing = answers[answers["points"].isna()].drop_duplicates(keys)
    lost = missing[~missing.set_index(keys).index.isin(verdicts.set_index(keys).index)]
    for status, own in lost.groupby(lost["status"].replace(["", "ok"], "no winner given")):
        involved = pd.concat([own["system_a"], own["system_b"]]).value_counts()
        said.append(
            f"Left out {len(own):,} of {len(lost) + len(verdicts):,} matches ({status}), "
            f"involving {listing(f'{system} ({n:,})' for system, n in involved.items())}"
        )
    shown = answers[answers["order"] != ""].groupby(MATCH)["order"].nunique()
    if answers["scorer"].iloc[0] != PEOPLE and (single := int((shown == 1).sum())):
        said.append(f"{single:,} of the matches were judged in one order only")
    size = verdicts["cluster"].nunique()
    if 0 < size < ROUGH_CLUSTERS:
        intervals = "there are no intervals" if size < FEWEST_CLUSTERS else "intervals are rough"
        said.append(f"With {count(size, 'independent input')}, {intervals}")
    return said


def _scoped(about: Mapping[str, list[tuple[str, str]]], sizes: Mapping[object, int]) -> list[str]:
    """Each sentence once, with the judges and dimensions that it is about unless that is all."""
    notes = []
    for sentence, scopes in about.items():
        by_scorer: dict[str, list[str]] = {}
        for scorer, dimension in scopes:
            by_scorer.setdefault(scorer, []).append(dimension)
        whom = [
            scorer if len(own) == sizes[scorer] else f"{scorer} on {listing(own)}"
            for scorer, own in by_scorer.items()
        ]
        everyone = len(scopes) == sum(sizes.values())
        notes.append(f"{sentence}." if everyone else f"{sentence} ({'; '.join(whom)}).")
    return notes


def _conclusion(contests: Sequence[Standings]) -> str:
    """About the first dimension, which is the overall one if there is one."""
    leading = [contest for contest in contests if contest.dimension == contests[0].dimension]
    return " ".join(sentence for contest in leading for sentence in _sentences(contest))


def _sentences(contest: Standings) -> list[str]:
    lead = f"On {contest.dimension}, by {contest.judge},"
    decided = [pair for pair in contest.pairs if pair.decided]
    if contest.winner and len(contest.pairs) == 1:
        share = EstimateCell(decided[0].share, style="percent").in_words()
        said = f"{lead} {contest.winner} beats {decided[0].opponent}, with {share} of the points."
    elif contest.winner:
        said = f"{lead} {contest.winner} beats every other system."
    elif unbeaten := _too_short_a_sweep(contest):
        more = count(FEWEST_DECISIVE - contest.inputs, "more input")
        said = (
            f"{lead} {unbeaten} won every comparison, but on {count(contest.inputs, 'input')} "
            f"that can be chance. It takes at least {more} to settle it."
        )
    elif decided:
        said = (
            f"{lead} there is no winner: {len(decided)} of {count(len(contest.pairs), 'pair')} "
            "can be told apart, but no system is shown to beat all the others."
        )
    else:
        said = f"{lead} there is no winner: no system is shown to beat another."
    bias = contest.position_bias
    if bias is None or not (bias.above(_PLAIN_BIAS) or bias.below(-_PLAIN_BIAS)):
        return [said]
    side, size = "first" if bias.value > 0 else "second", EstimateCell(bias, 2, "signed").in_words()
    return [said, f"The result shown {side} is favoured: position bias {size}."]


def _too_short_a_sweep(contest: Standings) -> str | None:
    """The system that won every match against every other, on too few inputs to show a lead."""
    if contest.inputs >= FEWEST_DECISIVE:
        return None
    swept = [pair.system for pair in contest.pairs if pair.wins == pair.n]
    return next((name for name in swept if swept.count(name) == len(contest.standings) - 1), None)
