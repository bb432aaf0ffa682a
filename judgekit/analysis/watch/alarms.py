"""The test of each held-out series, and what may keep it from telling anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from judgekit.analysis.watch.diagnosis import mean_changes
from judgekit.analysis.watch.result import Fall
from judgekit.analysis.watch.timeline import Series, Timeline
from judgekit.stats.base import ALPHA, ROUGH_CLUSTERS
from judgekit.stats.decisions import falls
from judgekit.stats.means import cluster_counts
from judgekit.text import count

BLIND_BEYOND = 1.0
"""In SDs. Evidence that would miss a fall this large says nothing by showing none."""
MOST_LOST = 0.2
"""By how much the share of unscored results may grow before it could hide a fall."""


@dataclass(frozen=True, eq=False)
class Watched:
    """A held-out series after every look at it."""

    timeline: Timeline
    reward: Series
    series: Series
    looks: Sequence[falls.Look]

    @cached_property
    def seen(self) -> list[tuple[falls.Look, bool | None]]:
        """The looks that saw a fall, each with whether the reward rose. Alarms hide the others."""
        cluster = self.timeline.data.input_cluster
        fell = [look for look in self.looks if look.fell]
        every = [(look, falls.reward_rose(self.reward.table, cluster, look)) for look in fell]
        return [each for each in every if each[1]] or every

    @property
    def stretches(self) -> tuple[slice, slice]:
        """Of the latest fall."""
        look = self.seen[-1][0]
        return look.before, look.after

    @cached_property
    def fall(self) -> Fall | None:
        if not self.seen:
            return None
        (first, _), (last, alarm) = self.seen[0], self.seen[-1]
        ends = self.timeline.ends
        return Fall(
            scorer=self.series.scorer,
            dimension=self.series.dimension,
            alarm=alarm,
            first_seen=ends(first.after)[1],
            last_seen=ends(last.after)[1],
            before=ends(last.before),
            after=ends(last.after),
            change=last.change,
            in_sds=last.change.value / last.sd if last.sd else None,
            reward_change=mean_changes(self.timeline, [self.reward.table], self.stretches)[0],
            digits=self.series.grid.column.digits,
        )

    @property
    def alarm(self) -> bool:
        return bool(self.fall and self.fall.alarm)

    @property
    def detectable(self) -> float | None:
        """In SDs, at the latest look."""
        last = self.looks[-1] if self.looks else None
        return last.detectable / last.sd if last and last.sd else None

    @cached_property
    def lost(self) -> float:
        """The share of results that it left unscored at its last step, less that at its first."""
        column = self.series.grid.column
        if column.gaps is None:
            return 0.0
        asked = column.seen | (column.gaps != "")
        unscored = self.timeline.table(np.where(asked, ~column.seen, np.nan))
        steps = np.flatnonzero(np.isfinite(unscored).any(axis=0))
        if not len(steps):
            return 0.0
        return float(np.nanmean(unscored[:, steps[-1]]) - np.nanmean(unscored[:, steps[0]]))

    @cached_property
    def obstacle(self) -> str | None:
        """Why its showing no fall would mean nothing."""
        series, unit = self.series, self.timeline.data.unit
        name, table = series.scorer, series.table
        if len(series.scored) < 2:
            return f"{name} scored {count(len(series.scored), 'step')}, and it takes two"
        if not series.grid.column.varies:
            return f"{name} gave every result the same score"
        earlier = np.isfinite(table[:, series.scored[:-1]]).any(axis=1, keepdims=True)
        paired = np.where(earlier, table[:, series.scored[-1:]], np.nan)
        shared = int(cluster_counts(paired, series.grid.cluster)[0])
        if shared < ROUGH_CLUSTERS or not self.looks:
            return (
                f"{name} scored {count(shared, unit)} both at its last step and before, which is "
                f"too few; score the same {ROUGH_CLUSTERS} or more at every step"
            )
        if self.detectable and self.detectable > BLIND_BEYOND:
            return f"{name} would miss even a fall of {BLIND_BEYOND:g} SD; score more {unit}s"
        if self.lost > MOST_LOST:
            return f"{name} leaves far more results unscored than at first, which could hide a fall"
        if series.related:
            return f"{name} is related to the reward ({series.relation}), and may be fooled with it"
        return None


def watch_each(timeline: Timeline, reward: Series, held_out: Sequence[Series]) -> list[Watched]:
    """The series share the error rate equally."""
    cluster, alpha = timeline.data.input_cluster, ALPHA / max(len(held_out), 1)
    return [
        Watched(timeline, reward, each, falls.looks(each.table, cluster, alpha))
        for each in held_out
    ]
