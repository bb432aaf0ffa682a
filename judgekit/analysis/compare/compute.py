"""`compare`: head-to-head verdicts, by judges or by people, through one analysis."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from judgekit.analysis.compare.result import CompareResult, Standings
from judgekit.analysis.compare.standings import MATCH, contest_of, verdicts_of
from judgekit.analysis.loading.api import Sources, as_list, names
from judgekit.analysis.loading.comparisons import PAIR, read_matches
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.errors import InputError
from judgekit.output.results import EstimateCell
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.stats.arrays import codes
from judgekit.stats.base import DRAWS, FEWEST_CLUSTERS, ROUGH_CLUSTERS
from judgekit.text import count, listing, require_known

_PLAIN_BIAS = 0.1
"""A position bias that is surely beyond this belongs in the conclusion."""


class NoVerdicts(InputError):
    """Every match lacks an answer, in one order or both."""


def compare(
    comparisons: Sources | None = None,
    human: Sources | None = None,
    *,
    systems: Collection[str] = (),
    dimensions: Collection[str] = (),
    judges: Collection[str] = (),
    cluster: str = "input",
    columns: Mapping[str, str] | None = None,
    draws: int = DRAWS,
    seed: int = 0,
) -> CompareResult:
    """Wins, ties and losses, Bradley-Terry strengths and position bias.

    `comparisons` are comparison folders, Comparisons tables, or run folders, in which the better
    score wins. Rows with a `rater`, and all of `human`, are pooled as `people`.
    """
    notes: list[str] = []
    sources = [(s, False) for s in as_list(comparisons)] + [(s, True) for s in as_list(human)]
    rows = read_matches(sources, columns or {}, notes)
    rows = _chosen(rows, names(systems), names(dimensions), names(judges))
    rows = rows.assign(cluster=_clusters(rows, cluster, notes))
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


def _chosen(
    rows: pd.DataFrame, systems: list[str], dimensions: list[str], judges: list[str]
) -> pd.DataFrame:
    require_known("system", systems, sorted({*rows["system_a"], *rows["system_b"]}))
    require_known("dimension", dimensions, rows["dimension"].unique())
    require_known("judge", judges, filter(None, rows["judge"].unique()))
    if systems:
        rows = rows[rows[PAIR].isin(systems).all(axis=1)]
    if dimensions:
        rows = rows[rows["dimension"].isin(dimensions)]
    if judges:
        rows = rows[rows["judge"].isin([*judges, ""])]
    if rows.empty:
        raise InputError("No comparison is left. Name at least two systems that met.")
    return rows


def _clusters(rows: pd.DataFrame, column: str, notes: list[str]) -> list[int]:
    require_known("column", [column], rows.columns.drop(["points", "scorer"]))
    by_input = rows[column].mask(rows[column] == "").groupby(rows["input"])
    if (split := by_input.nunique() > 1).any():
        raise InputError(
            f"Cannot cluster by {column!r}: input {split.idxmax()!r} has several values of it. "
            "Choose a column that groups whole inputs, such as person."
        )
    if column == "input" and "person" in rows:
        people = rows.loc[rows["person"] != "", ["input", "person"]].drop_duplicates("input")
        if people["person"].duplicated().any():
            notes.append("Inputs share people, so intervals may be too narrow: --cluster person.")
    label = by_input.transform("first").fillna("\0" + rows["input"])
    return list(codes(pd.factorize(label, sort=True)[0]))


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
