"""The closing table of a run, with its notes."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from judgekit.lineage import bare_name
from judgekit.output.results import NOT_IN_JSON, Cell, EstimateCell, Result, Table, arrow
from judgekit.runs.records import ScaleInfo
from judgekit.runs.spend import Spend
from judgekit.schema import ANY_DIMENSION, StatusSoFar
from judgekit.stats.base import Estimate
from judgekit.text import tally

METRIC_PROTOCOL = "metric"
_READOUTS = {
    "probabilities": "token probabilities",
    "sampled": "the answer as written",
    "mixed": "both",
    "computed": "a formula",
}


@dataclass(frozen=True)
class SystemSummary:
    system: str
    items: int
    scored: int
    """Items with a score from at least one repeat."""
    unscored: Mapping[StatusSoFar, int]
    """Judgements without a score, by status; `pending` for those not made yet."""
    means: Mapping[str, Estimate]
    not_assessed: Mapping[str, int]
    """By dimension, the judgements that have other scores but not this one."""

    @property
    def gaps(self) -> str:
        left_out = {f"{name} not_assessed": n for name, n in self.not_assessed.items()}
        return ", ".join(filter(None, [tally(self.unscored), tally(left_out)]))


@dataclass(frozen=True)
class JudgeSummary:
    label: str
    model: str
    protocol: str
    rubric: str
    dimensions: Mapping[str, ScaleInfo]
    systems: tuple[SystemSummary, ...]
    spread: Mapping[str, float]
    """The standard deviation between repeats of an item, pooled over the items."""
    served_models: tuple[str, ...]
    readouts: Mapping[str, int]
    reasons: Mapping[StatusSoFar, str]
    """For each status that occurs, its commonest reason."""
    billed: bool
    spend: Spend
    underlying_model: str | None = field(default=None, metadata=NOT_IN_JSON)

    @property
    def names(self) -> list[str]:
        """What the model that was asked for may call itself."""
        return [self.model, bare_name(self.underlying_model or self.model)]

    def table(self) -> Table:
        gaps = any(row.gaps for row in self.systems)
        header = ["system", "scored", *map(self._title, self.dimensions)]
        rows: list[list[Cell]] = []
        for row in self.systems:
            means = (EstimateCell(row.means.get(name), digits=2) for name in self.dimensions)
            rows.append([row.system, f"{row.scored}/{row.items}", *means])
            if gaps:
                rows[-1].append(row.gaps)
        if gaps:
            header.append("not scored")
        title = f"{self.label}: {self.rubric}, {self.protocol}" if self.rubric else self.label
        return Table("means", title, header, rows, self._footnote(), {"judge": self.label})

    def notes(self) -> list[str]:
        notes = cause_notes(self.reasons)
        if self.spread:
            spreads = ", ".join(f"{name} {sd:.2f}" for name, sd in self.spread.items())
            notes.append(f"SD between repeats: {spreads}.")
        if self.protocol != METRIC_PROTOCOL:
            notes.append(self.spend.in_words(self.billed))
        return [f"{self.label}: {note}" for note in notes]

    def _title(self, dimension: str) -> str:
        """A rubric's scale is known from its anchors. A metric's direction has to be said."""
        if self.rubric:
            return dimension
        better = arrow(self.dimensions[dimension].higher_is_better)
        return f"{self.model if dimension == ANY_DIMENSION else dimension} {better}"

    def _footnote(self) -> str:
        if not self.readouts:
            return ""
        text = "Means of the scored items, with 95% intervals where there are 5 or more."
        if self.protocol == METRIC_PROTOCOL:
            return text
        read = ", ".join(f"{_READOUTS[name]} ({n:,})" for name, n in self.readouts.items())
        return f"{text} Scores read from: {read}."


@dataclass(frozen=True, kw_only=True)
class Summary(Result):
    folder: Path
    judges: tuple[JudgeSummary, ...]
    scored: int
    """Items with a score, added up over the judges."""
    rationales: Mapping[str, tuple[str, ...]]
    """Where the run has one item: by judge, what was said of it."""
    stopped: BaseException | None = field(metadata=NOT_IN_JSON)
    """What ended the job early."""

    def explanation(self) -> Mapping[str, tuple[str, ...]]:
        return self.rationales

    def tables(self) -> list[Table]:
        return [judge.table() for judge in self.judges]

    def pointers(self) -> Mapping[str, str]:
        folder = shlex.quote(str(self.folder))
        steps = {
            "Run folder": str(self.folder),
            "Every score": f"judgekit export {folder} --to scores.csv",
        }
        if len(self.judges[0].systems) > 1:
            steps["Fair ranking"] = f"judgekit rank {folder}"
        return steps

    @property
    def complete(self) -> bool:
        """Whether all that could be scored is. A system's `no_result` leaves nothing to score."""
        return all(set(row.unscored) <= {"no_result"} for j in self.judges for row in j.systems)

    @property
    def warnings(self) -> list[str]:
        mixed = [
            f"{judge.label} was served by more than one model ({', '.join(judge.served_models)}). "
            "Their scores may not compare; the served_model column says which made each."
            for judge in self.judges
            if len(judge.served_models) > 1
        ]
        return mixed + [
            f"{judge.label} asked for {judge.model} and was served {judge.served_models[0]}."
            for judge in self.judges
            if len(judge.served_models) == 1
            and not any(_is_snapshot(judge.served_models[0], name) for name in judge.names)
        ]


def _is_snapshot(served: str, asked: str) -> bool:
    """Whether it is the model asked for, give or take a date or a revision."""
    return bool(
        re.fullmatch(rf"(.*/)?{re.escape(asked)}(@\w+|-[\d-]{{3,}})?", served, re.IGNORECASE)
    )


def commonest_reasons(outcomes: Iterable[tuple[StatusSoFar, str]]) -> dict[StatusSoFar, str]:
    """For each status that comes with a reason, the commonest one."""
    reasons: dict[StatusSoFar, str] = {}
    for (status, reason), _ in Counter(outcomes).most_common():
        if reason:
            reasons.setdefault(status, reason)
    return reasons


def cause_notes(reasons: Mapping[StatusSoFar, str]) -> list[str]:
    return [f"Commonest cause of {status}: {reason}" for status, reason in reasons.items()]
