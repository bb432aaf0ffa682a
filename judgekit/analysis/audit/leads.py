"""The system's lead over each baseline, overall and by slice, tested against the claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from judgekit.analysis.audit.claims import Claim
from judgekit.analysis.audit.result import Lead, LeadSource
from judgekit.analysis.audit.verdicts import refutes, verdict_of
from judgekit.analysis.loading.scoreset import ScoreColumn, ScoreSet
from judgekit.analysis.margins import ScoreGrid
from judgekit.errors import InputError
from judgekit.schema import ITEM
from judgekit.stats.arrays import Mask
from judgekit.text import EMPTY_GROUP

_MOST_SCREENED_VALUES = 12
"""A column with more values than this is taken for an id, unless it is asked for."""


@dataclass(frozen=True)
class InputSlice:
    column: str
    value: str
    inputs: Mask


@dataclass(frozen=True)
class LeadTest:
    data: ScoreSet
    claim: Claim
    baselines: Sequence[str]
    scale: ScoreColumn | None
    """The scores that the claimed size refers to, if they are in the data."""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        place = self.data.systems.index
        return [(place(self.claim.system), place(name)) for name in self.baselines]

    def overall(self, role: LeadSource, grid: ScoreGrid) -> list[Lead]:
        pairs, column = self.pairs, grid.column
        claimed, converted = self._claimed(column), column is not self.scale
        grid = replace(grid, to_show_a_tie=claimed < 0)
        margins = grid.margins(pairs)
        lacks = any(each.missing[0] for each in margins)
        with_failures = grid.margins_with_failures(pairs) if lacks else [None] * len(pairs)
        leads = []
        for baseline, paired, failed in zip(self.baselines, margins, with_failures, strict=True):
            verdict = verdict_of(paired.worst_case, claimed, converted=converted)
            harsher = verdict_of(failed, claimed, converted=converted)
            # Otherwise hiding its worst results would save a system from being shown worse.
            failures_decide = paired.missing[0] and refutes(harsher) and verdict != "reversed"
            lead = Lead(
                scorer=column.scorer,
                role=role,
                baseline=baseline,
                n=paired.n,
                clusters=paired.clusters,
                margin=paired.estimate,
                verdict=harsher if failures_decide else verdict,
                method=grid.method,
                sd=paired.sd,
                claimed=claimed,
                worst_case=paired.worst_case,
                missing=paired.missing[0],
                baseline_missing=paired.missing[1],
                with_failures=failed if failures_decide and harsher != verdict else None,
                digits=column.digits,
            )
            if not column.varies:
                lead = replace(lead, margin=None, worst_case=None, verdict="inconclusive")
            leads.append(lead)
        return leads

    def by_slice(self, role: LeadSource, grid: ScoreGrid) -> list[Lead]:
        """In the slices that the claim names. A claim to be no worse takes all by default."""
        slices = list(self._slices())
        return [
            replace(lead, slice={each.column: each.value})
            for each in slices
            for lead in self.overall(role, grid.on_slice(each.inputs, len(slices)))
        ]

    def _claimed(self, column: ScoreColumn) -> float:
        """The claimed size on a scorer's scale: the same share of the spread of its scores."""
        if column is self.scale:
            return self.claim.size
        if not (self.scale and self.scale.varies and column.varies):
            return 0.0
        return float(self.claim.size * np.nanstd(column.values) / np.nanstd(self.scale.values))

    def _slices(self) -> Iterator[InputSlice]:
        data, named = self.data, self.claim.by
        others = [str(name) for name in data.items if name not in (*ITEM, *data.unsteady)]
        for column in dict.fromkeys(named or (others if self.claim.no_worse_than else ())):
            values = data.slice(column)
            by_input = values.mask(values == "").groupby(data.items["input"])
            split = by_input.nunique() > 1
            if named and split.any():
                raise InputError(
                    f"Cannot test by {column!r}: input {split.idxmax()!r} has several values of "
                    "it. Choose a column that describes whole inputs, such as category."
                )
            labels = by_input.first().reindex(data.inputs).fillna(EMPTY_GROUP)
            if named or (not split.any() and 1 < labels.nunique() <= _MOST_SCREENED_VALUES):
                for value in sorted(labels.unique()):
                    yield InputSlice(column, value, (labels == value).to_numpy())
