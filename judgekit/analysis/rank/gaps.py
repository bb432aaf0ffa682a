"""How each system does for each group of inputs. Groups come from the user's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from judgekit.analysis.loading.scoreset import PEOPLE, ScoreColumn, ScoreSet
from judgekit.errors import InputError
from judgekit.output.results import NOT_IN_JSON, Cell, EstimateCell, Table, signed
from judgekit.stats.base import FEWEST_CLUSTERS, Estimate
from judgekit.stats.decisions.gaps import gaps
from judgekit.stats.means import simultaneous_means
from judgekit.text import count, listing

MOST_GROUPS = 50
_MOST_NAMED = 3


@dataclass(frozen=True)
class GroupScore:
    group: str
    n: int
    missing: int
    """Its items that have no score, and are in no figure."""
    mean: Estimate | None
    gap: Estimate | None
    """By how much the system does better for this group than for the rest. Below zero is worse."""


@dataclass(frozen=True)
class GroupGaps:
    """One system under one scorer. The gaps of all its systems and columns hold together."""

    scorer: str
    dimension: str
    by: str
    system: str
    groups: tuple[GroupScore, ...]
    worst: str | None
    """The group with the worst mean, of those that are large enough for an interval."""
    worst_gap: Estimate | None
    worst_is_clear: bool
    """Whether it is worse than the rest by more than chance."""
    digits: int = field(metadata=NOT_IN_JSON)


def measure_gaps(
    data: ScoreSet,
    score_columns: Sequence[ScoreColumn],
    systems: Sequence[int],
    by: Sequence[str],
    notes: list[str],
    *,
    draws: int,
    seed: int,
) -> list[GroupGaps]:
    groupings = [_Grouping.of(data, column, systems, notes) for column in dict.fromkeys(by)]
    # Of just two groups, each one's gap is the other's turned round.
    tests = len(systems) * sum(1 if len(e.names) == 2 else len(e.names) for e in groupings)
    rows = [
        row
        for scores in score_columns
        for grouping in groupings
        for row in grouping.measure(scores, tests, draws, seed)
    ]
    if rows and all(row.scorer != PEOPLE for row in rows):
        notes.append(
            "A gap by a judge may be the judge's own bias. `judgekit agree --by` with ratings "
            "tells the two apart."
        )
    return rows


@dataclass(frozen=True, eq=False)
class _Grouping:
    data: ScoreSet
    by: str
    systems: list[int]
    names: list[str]
    group: np.ndarray
    """Inputs by those systems: each item's place among the names, or -1."""

    @classmethod
    def of(cls, data: ScoreSet, by: str, systems: Sequence[int], notes: list[str]) -> "_Grouping":
        if by == "system":
            raise InputError("rank compares systems already. Give --by another column.")
        ranked, values = np.isin(data.place[1], systems), data.slice(by)
        group, names = pd.factorize(values.where(ranked & (values != "")), sort=True)
        if not 1 < len(names) <= MOST_GROUPS:
            raise InputError(
                f"The column {by!r} has {count(len(names), 'value')}, and --by compares 2 to "
                f"{MOST_GROUPS} groups. Choose another, or put its values into bands."
            )
        if blank := int((ranked & (group < 0)).sum()):
            notes.append(f"The gaps leave out {count(blank, 'item')} with no {by}.")
        return cls(data, by, list(systems), list(names), data.grid(group, -1)[:, list(systems)])

    def measure(
        self, column: ScoreColumn, tests: int, draws: int, seed: int
    ) -> Iterator[GroupGaps]:
        table, cluster = self.data.grid(column.oriented)[:, self.systems], self.data.input_cluster
        asked = self.data.gaps(column, self.systems)[0][:, None]
        for at, system in enumerate(self.systems):
            values, group = table[:, [at]], self.group[:, [at]]
            member = group == np.arange(len(self.names))
            inside = np.where(member, values, np.nan)
            if np.isnan(inside).all():
                continue
            outside = np.where(~member & (group >= 0), values, np.nan)
            means = simultaneous_means(inside, cluster, balanced=True, draws=draws, seed=seed)
            scores = map(
                GroupScore,
                self.names,
                np.isfinite(inside).sum(axis=0).tolist(),
                (member & asked & np.isnan(values)).sum(axis=0).tolist(),
                [mean if column.higher_is_better or not mean else -mean for mean in means],
                gaps(inside, outside, cluster, tests),
            )
            yield self._summary(column, self.data.systems[system], tuple(scores))

    def _summary(
        self, column: ScoreColumn, system: str, scores: tuple[GroupScore, ...]
    ) -> GroupGaps:
        sized = [each for each in scores if each.gap and each.gap.low is not None]
        worst = min(sized, key=lambda e: column.sign * e.mean.value if e.mean else 0, default=None)
        return GroupGaps(
            scorer=column.scorer,
            dimension=column.dimension,
            by=self.by,
            system=system,
            groups=scores,
            worst=worst.group if worst else None,
            worst_gap=worst.gap if worst else None,
            worst_is_clear=bool(worst and worst.gap and worst.gap.below()),
            digits=column.digits,
        )


def gap_tables(rows: Sequence[GroupGaps]) -> Iterator[Table]:
    """Those of the first scorer on the first dimension are shown, and the others are details."""
    for scorer, dimension, by in dict.fromkeys((r.scorer, r.dimension, r.by) for r in rows):
        chosen = [r for r in rows if (r.scorer, r.dimension, r.by) == (scorer, dimension, by)]
        yield Table(
            "groups",
            f"Gaps in {by}, by {scorer}: {dimension}",
            ["System", "Group", "n", "Missing", "Mean", "Gap to the rest", "Finding"],
            [
                _row(row, group)
                for row in chosen
                for group in row.groups
                if group.n or group.missing
            ],
            "Below zero is worse. The gaps' 95% intervals hold together over all groups and "
            f"systems. A group of fewer than {FEWEST_CLUSTERS} inputs has none.",
            {"dimension": dimension, "scorer": scorer, "by": by},
            detail=(scorer, dimension) != (rows[0].scorer, rows[0].dimension),
            labels=2,
        )


def _row(row: GroupGaps, score: GroupScore) -> list[Cell]:
    findings = ["worst"] if score.group == row.worst else []
    if score.gap and score.gap.below():
        findings.append("clearly below")
    mean, gap = EstimateCell(score.mean, row.digits), signed(score.gap, row.digits)
    return [row.system, score.group, score.n, score.missing, mean, gap, ", ".join(findings)]


def conclude_gaps(rows: Sequence[GroupGaps]) -> str:
    """About the first scorer on the first dimension."""
    if not rows:
        return ""
    first = [r for r in rows if (r.scorer, r.dimension) == (rows[0].scorer, rows[0].dimension)]
    sized = sorted(
        (r for r in first if r.worst_gap), key=lambda r: r.worst_gap.value if r.worst_gap else 0
    )
    opening = f"By {first[0].scorer} on {first[0].dimension},"
    if not sized:
        return f"{opening} the groups are too small to compare."
    clear = [row for row in sized if row.worst_is_clear]
    if not clear:
        return (
            f"{opening} no system's worst group is clearly below the rest; the widest gap is that "
            f"of {_worst(sized[0])}."
        )
    named = listing(map(_worst, clear), _MOST_NAMED)
    return f"{opening} the worst group is clearly below the rest for {named}."


def _worst(row: GroupGaps) -> str:
    gap = signed(row.worst_gap, row.digits).in_words()
    return f"{row.system} on {row.by} {row.worst} at {gap}"
