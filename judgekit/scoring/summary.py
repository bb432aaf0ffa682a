"""Where a run stands: coverage, means and cost, for the closing table."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from judgekit.runs import Run, open_run
from judgekit.runs.records import RecordKey, ScaleInfo
from judgekit.runs.spend import Spend
from judgekit.runs.writing import PENDING
from judgekit.schema import ItemKey
from judgekit.stats.base import Estimate
from judgekit.stats.simple import mean_estimate


class _Outcome(NamedTuple):
    status: str
    reason: str
    scores: Mapping[str, float]
    served: tuple[str, ...]
    readouts: tuple[str, ...]


@dataclass(frozen=True)
class SystemSummary:
    system: str
    items: int
    scored: int
    """Items with a score from at least one repeat."""
    unscored: Mapping[str, int]
    """Judgements without a score, by status; `pending` for those not made yet."""
    means: Mapping[str, Estimate]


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
    reasons: Mapping[str, str]
    """For each status that occurs, its commonest reason."""
    billed: bool
    spend: Spend


@dataclass(frozen=True)
class Summary:
    folder: Path
    judges: tuple[JudgeSummary, ...]
    stopped: BaseException | None
    """What ended the job early."""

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
            and not _is_snapshot(judge.served_models[0], judge.model)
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
            )
    judges = (
        _judge(run, label, list(contents), outcomes, spent.get(label, Spend()))
        for label in run.judges
    )
    return Summary(folder, tuple(judges), stopped)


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
    repeats = [item for own in by_system.values() for item in own]
    every = [outcome for item in repeats for outcome in item]
    failures = Counter((o.status, o.reason) for o in every if o.reason and o.status != "no_result")
    dimensions = tuple(info.dimensions)
    return JudgeSummary(
        label,
        info.model,
        info.protocol,
        info.rubric,
        info.dimensions,
        tuple(_system(system, own, dimensions) for system, own in sorted(by_system.items())),
        _spread(repeats, dimensions),
        tuple(sorted({model for outcome in every for model in outcome.served})),
        Counter(readout for outcome in every for readout in outcome.readouts),
        {status: reason for (status, reason), _ in reversed(failures.most_common())},
        info.billed,
        spend,
    )


def _system(system: str, items: list[list[_Outcome]], dimensions: tuple[str, ...]) -> SystemSummary:
    means = {
        name: mean_estimate([statistics.fmean(repeats) for repeats in scores])
        for name in dimensions
        if (scores := _scores(items, name))
    }
    scored = sum(any(outcome.scores for outcome in item) for item in items)
    unscored = Counter(o.status for item in items for o in item if o.status != "ok")
    return SystemSummary(system, len(items), scored, unscored, means)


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
