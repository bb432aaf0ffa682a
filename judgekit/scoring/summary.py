"""Where a run stands: coverage, means and cost, for the closing table."""

import math
import re
import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from judgekit.lineage import bare_name
from judgekit.output.headline import DimensionMeans, across_dimensions
from judgekit.output.results import NOT_IN_JSON, Cell, EstimateCell, Result, Table
from judgekit.runs import Run, open_run
from judgekit.runs.records import RecordKey, ScaleInfo
from judgekit.runs.spend import Spend
from judgekit.runs.writing import PENDING
from judgekit.schema import ANY_DIMENSION, ItemKey, Standing
from judgekit.stats.base import Estimate
from judgekit.stats.simple import mean_estimate
from judgekit.text import count, tally

METRIC_PROTOCOL = "metric"
_READOUTS = {
    "probabilities": "token probabilities",
    "sampled": "the answer as written",
    "mixed": "both",
    "computed": "a formula",
}


class _Outcome(NamedTuple):
    status: Standing
    reason: str
    scores: Mapping[str, float]
    served: tuple[str, ...]
    readouts: tuple[str, ...]
    not_assessed: tuple[tuple[str, str], ...] = ()
    """Dimensions that the judge left out, each with its reason."""


@dataclass(frozen=True)
class SystemSummary:
    system: str
    items: int
    scored: int
    """Items with a score from at least one repeat."""
    unscored: Mapping[Standing, int]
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
    reasons: Mapping[Standing, str]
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
        arrow = "↑" if self.dimensions[dimension].higher_is_better else "↓"
        return f"{self.model if dimension == ANY_DIMENSION else dimension} {arrow}"

    def _footnote(self) -> str:
        if not self.readouts:
            return ""
        read = ", ".join(f"{_READOUTS[name]} ({n:,})" for name, n in self.readouts.items())
        return (
            "Means of the scored items, with 95% intervals where there are 5 or more. "
            f"Scores read from: {read}."
        )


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


def summarise(folder: Path, stopped: BaseException | None) -> Summary:
    run = open_run(folder)
    # Streamed rather than through `run.items`, which would hold every image's entry at once.
    contents = {
        (entry.input, entry.system): {label: entry.content(j) for label, j in run.judges.items()}
        for entry in run.read_items()
    }
    outcomes: dict[RecordKey, _Outcome] = {}
    spent = run.spending()
    for record in run.history():
        if contents.get((record.input, record.system), {}).get(record.judge) == record.content:
            outcomes[record.key] = _Outcome(
                record.status,
                record.reason,
                {name: score.score for name, score in record.scores.items()},
                tuple(record.served_models),
                tuple(score.readout for score in record.scores.values()),
                tuple(record.unscored.items()),
            )
    judges = tuple(
        _judge(run, label, list(contents), outcomes, spent.get(label, Spend()))
        for label in run.judges
    )
    scored = [sum(row.scored for row in judge.systems) for judge in judges]
    sentences = []
    for judge, number in zip(judges, scored, strict=True):
        sentences.append(f"{judge.label} scored {number:,} of {count(len(contents), 'item')}.")
        if number and judge.rubric and not run.rubric(judge.label).spec.is_holistic:
            sentences.append(_every_dimension(judge, len({name for name, _ in contents})))
    return Summary(
        conclusion=" ".join(filter(None, sentences)),
        notes=tuple(note for judge in judges for note in judge.notes()),
        folder=folder,
        judges=judges,
        scored=sum(scored),
        rationales=dict(_rationales(run)) if len(contents) == 1 else {},
        stopped=stopped,
    )


def _every_dimension(judge: JudgeSummary, inputs: int) -> str:
    """Means are compared only where every system was scored on every input."""
    dimensions = []
    for name, scale in judge.dimensions.items():
        means = {row.system: row.means[name] for row in judge.systems if name in row.means}
        if not means or scale.min is None or scale.max is None:
            continue
        whole = all(row.scored == inputs and name not in row.not_assessed for row in judge.systems)
        best = max(mean.value for mean in means.values())
        firsts = [system for system, mean in means.items() if math.isclose(mean.value, best)]
        leads = whole and len(firsts) < len(means)
        dimensions.append(
            DimensionMeans(name, means, firsts if leads else (), (scale.min, scale.max))
        )
    return across_dimensions(dimensions) if len(dimensions) > 1 else ""


def commonest_reasons(outcomes: Iterable[tuple[Standing, str]]) -> dict[Standing, str]:
    """For each status that comes with a reason, the commonest one."""
    reasons: dict[Standing, str] = {}
    for (status, reason), _ in Counter(outcomes).most_common():
        if reason:
            reasons.setdefault(status, reason)
    return reasons


def cause_notes(reasons: Mapping[Standing, str]) -> list[str]:
    return [f"Commonest cause of {status}: {reason}" for status, reason in reasons.items()]


def _rationales(run: Run) -> Iterator[tuple[str, tuple[str, ...]]]:
    for record in {record.key: record for record in run.records()}.values():
        lines = [f"{name} {s.score:.2f}: {s.rationale}" for name, s in record.scores.items()]
        lines += (f"{name} not assessed: {why}" for name, why in record.unscored.items())
        asked = run.judges[record.judge].protocol == "checklist"
        lines += (
            f"Possible defect: {defect.tag}. {defect.note}"
            if asked
            else f"Defect: {defect.tag} ({defect.region}, {defect.severity}). {defect.note}"
            for defect in record.defects or ()
        )
        lines += (f"{'Suggested' if asked else 'Strength'}: {text}" for text in record.strengths)
        if record.critique:
            lines.append(f"Critique: {record.critique}")
        repeat = f", repeat {record.repeat + 1}" if record.repeat else ""
        yield f"{record.judge}{repeat}", tuple(lines)


def _judge(
    run: Run,
    label: str,
    items: list[ItemKey],
    outcomes: Mapping[RecordKey, _Outcome],
    spend: Spend,
) -> JudgeSummary:
    info = run.judges[label]
    pending = _Outcome(PENDING, "", {}, (), ())
    by_system: dict[str, list[list[_Outcome]]] = defaultdict(list)
    for name, system in items:
        by_system[system].append(
            [outcomes.get(RecordKey(name, system, label, n), pending) for n in range(info.repeats)]
        )
    repeats = [item for system in by_system.values() for item in system]
    every = [outcome for item in repeats for outcome in item]
    causes = [(o.status, o.reason) for o in every if o.status != "no_result"]
    causes += (("not_assessed", reason) for o in every for _, reason in o.not_assessed)
    dimensions = tuple(info.dimensions)
    return JudgeSummary(
        label,
        info.model,
        info.protocol,
        info.rubric,
        info.dimensions,
        tuple(_system(name, by_system[name], dimensions) for name in sorted(by_system)),
        _spread(repeats, dimensions),
        tuple(sorted({model for outcome in every for model in outcome.served})),
        Counter(readout for outcome in every for readout in outcome.readouts),
        commonest_reasons(causes),
        info.billed,
        spend,
        info.identity.get("underlying_model"),
    )


def _system(system: str, items: list[list[_Outcome]], dimensions: tuple[str, ...]) -> SystemSummary:
    means = {
        name: mean_estimate([statistics.fmean(repeats) for repeats in scores])
        for name in dimensions
        if (scores := _scores(items, name))
    }
    scored = sum(any(outcome.scores for outcome in item) for item in items)
    unscored = Counter[Standing](o.status for item in items for o in item if o.status != "ok")
    not_assessed = Counter(name for item in items for o in item for name, _ in o.not_assessed)
    return SystemSummary(system, len(items), scored, unscored, means, not_assessed)


def _spread(items: list[list[_Outcome]], dimensions: tuple[str, ...]) -> dict[str, float]:
    return {
        name: statistics.fmean(map(statistics.variance, repeated)) ** 0.5
        for name in dimensions
        if (repeated := [repeats for repeats in _scores(items, name) if len(repeats) > 1])
    }


def _scores(items: list[list[_Outcome]], dimension: str) -> list[list[float]]:
    """The repeats of each item that has a score on the dimension."""
    scores = ([o.scores[dimension] for o in item if dimension in o.scores] for item in items)
    return [repeats for repeats in scores if repeats]
