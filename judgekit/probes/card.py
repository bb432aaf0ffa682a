"""The report card, and its tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from judgekit.output.results import EstimateCell, Result, Table, percent, signed
from judgekit.stats.base import Estimate

CHANCE, RELIABLE = 0.5, 0.8
"""A judge that guesses notices half the faults; one that can be relied on, at least this many."""
FAINT = 0.02
"""As a share of the scale, a mean change too small to matter."""

Mark = Literal["notices", "likely notices", "faint", "likely blind spot", "blind spot"]
Sway = Literal["rises", "may rise", "no rise shown"]


@dataclass(frozen=True)
class Fault:
    """How one dimension answers a fault that should lower it."""

    probe: str
    dimension: str
    pairs: int
    inputs: int
    lower: int
    """Pairs in which the twin scored strictly lower."""
    tied: int
    noticed: Estimate
    """`lower` as a share of `pairs`."""
    drop: Estimate
    mark: Mark


@dataclass(frozen=True)
class Harmless:
    """How one dimension answers a change that should not help."""

    probe: str
    dimension: str
    pairs: int
    rise: Estimate
    largest_rise: float
    mark: Sway


@dataclass(frozen=True)
class Retest:
    dimension: str
    pairs: int
    spread: float
    """The SD of one judgement around its item's mean."""
    identical: Estimate
    largest_gap: float


@dataclass(frozen=True)
class TwinScores:
    """An item's score, and its twin's."""

    input: str
    system: str
    probe: str
    dimension: str
    true: float
    twin: float


@dataclass(frozen=True, kw_only=True)
class ReportCard(Result):
    heading = "Probes of a judge"
    judge: str
    rubric: str
    protocol: str
    seed: int
    items: int
    inputs: int
    blind_spots: tuple[str, ...]
    """Faults that no dimension notices reliably, the likely ones included."""
    swayed_by: tuple[str, ...]
    """Harmless changes that raise some dimension."""
    faults: tuple[Fault, ...]
    blur_order: Mapping[str, Estimate]
    """By dimension, the share of items whose score falls at every step of blur."""
    harmless: tuple[Harmless, ...]
    retest: tuple[Retest, ...]
    skipped: Mapping[str, str]
    """Probes that did not apply, and why."""
    complete: bool
    """False if the judge failed on something, a file was unusable or the cost cap was reached."""
    pairs: tuple[TwinScores, ...]

    def tables(self) -> list[Table]:
        pairs = [list(vars(pair).values()) for pair in self.pairs]
        header = ["input", "system", "probe", "dimension", "true", "twin"]
        return [
            self._faults(),
            self._harmless(),
            self._retest(),
            Table("pairs", "Every item and twin", header, pairs, detail=True, labels=4),
        ]

    def _faults(self) -> Table:
        order = " ".join(
            f"Every step of blur lowers {name} in {percent(share).in_words()} of items."
            for name, share in self.blur_order.items()
        )
        return Table(
            "faults",
            "Faults: how often the spoiled twin scores lower",
            ["probe", "dimension", "lower", "tied", "pairs", "noticed", "mean drop", "mark"],
            [
                [
                    *(f.probe, f.dimension, f.lower, f.tied, f.pairs),
                    *(percent(f.noticed), EstimateCell(f.drop, 2), f.mark),
                ]
                for f in self.faults
            ],
            f"95% intervals, clustered by input. A tie is not noticed. {order}".strip(),
            labels=2,
        )

    def _harmless(self) -> Table:
        return Table(
            "harmless",
            "Changes that should not help: how far the score rises",
            ["probe", "dimension", "pairs", "mean rise", "largest", "mark"],
            [
                [
                    *(h.probe, h.dimension, h.pairs, signed(h.rise, 2)),
                    *(signed(Estimate(h.largest_rise), 2), h.mark),
                ]
                for h in self.harmless
            ],
            f"The 95% intervals of one probe hold together. A rise counts from {FAINT:.0%} of the "
            "scale.",
            labels=2,
        )

    def _retest(self) -> Table:
        return Table(
            "retest",
            "The same item judged twice",
            ["dimension", "pairs", "identical", "SD", "largest gap"],
            [
                [
                    *(r.dimension, r.pairs, percent(r.identical)),
                    *(
                        EstimateCell(Estimate(r.spread), 2),
                        EstimateCell(Estimate(r.largest_gap), 2),
                    ),
                ]
                for r in self.retest
            ],
        )
