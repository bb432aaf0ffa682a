"""Having a judge score items and their twins."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from judgekit.aliases import Progress, StrPath
from judgekit.calls.cache import DiskReplies
from judgekit.calls.ledger import Ledger, OverBudget
from judgekit.config import cache_folder
from judgekit.datasets.items import CheckedItem
from judgekit.datasets.load import DataSource
from judgekit.errors import InputError
from judgekit.probes.card import ReportCard
from judgekit.probes.design import ProbeDesign, make_design, one_of_each_input
from judgekit.probes.grading import TrialOutcome, report_card
from judgekit.probes.sheet import write_sheet
from judgekit.probes.spoilers import Probe, Unsuited
from judgekit.rubric import Rubric
from judgekit.scoring.dry_run import JudgePreview, preview_judge
from judgekit.scoring.executors.threads import run_all
from judgekit.scoring.graders.base import GradeItem
from judgekit.scoring.graders.rubric import RubricGrader
from judgekit.scoring.job import Job, Prepared, prepare
from judgekit.scoring.resume import Task

_JOB_OPTIONS = (
    *("protocol", "base_url", "concurrency", "columns", "pairs", "results"),
    *("sample", "seed", "max_cost", "config"),
)
Trial = tuple[CheckedItem, Probe | None]
"""With no probe, the true item."""


def _silent(stage: str, done: int, total: int) -> None:
    return


@dataclass(frozen=True)
class ProbePlan:
    """Checked and ready. Only `run` calls the judge."""

    _prepared: Prepared
    _grader: RubricGrader
    design: ProbeDesign

    def preview(self, progress: Progress = _silent) -> JudgePreview:
        """The calls that `run` would make, the cache's share of them, and their cost."""

        def tasks() -> Iterator[Task]:
            for done, trial in enumerate(self._trials(), 1):
                with suppress(Unsuited):
                    yield Task(self._grader, *self._shown(trial), "")
                progress("Counting calls", done, self._size)

        with closing(DiskReplies(cache_folder())) as cache:
            return preview_judge(self._prepared, self._grader, tasks(), cache)

    def save_sheet(self, path: StrPath) -> None:
        """Draw a few items beside their twins, as a PNG or JPEG file."""
        write_sheet(self.design, Path(path))

    def run(self, progress: Progress = _silent) -> ReportCard:
        """Replies are cached, so after a stop the same plan goes on where it was."""
        outcomes: list[TrialOutcome] = []
        grader, halt = self._grader, threading.Event()
        ledger = Ledger(cap=self._prepared.job.max_cost)

        def deliver(outcome: TrialOutcome) -> None:
            outcomes.append(outcome)
            progress("Probing", len(outcomes), self._size)

        with closing(DiskReplies(cache_folder())) as cache, closing(grader), suppress(OverBudget):
            grade = grader.connect(self.design.items, cache, ledger, halt)
            workers = min(self._size, grader.concurrency)
            run_all(lambda t: self._judged(t, grade), self._trials(), deliver, workers, halt)
        return report_card(
            self.design,
            outcomes,
            label=grader.label,
            judge=grader.info,
            spend=ledger.by_judge.get(grader.label),
            unusable=sum(checked.status != "ok" for checked in self._prepared.items),
        )

    @property
    def _size(self) -> int:
        return len(self.design.items) * (1 + len(self.design.probes))

    def _trials(self) -> Iterator[Trial]:
        """Item by item, so that a cost stop leaves every probe the same fair sample."""
        return product(self.design.items, [None, *self.design.probes])

    def _shown(self, trial: Trial) -> tuple[CheckedItem, int]:
        """What the judge gets, and the repeat. A second repeat has its own place in the cache."""
        checked, probe = trial
        if probe is None:
            return checked, 0
        return self.design.twin(checked, probe), int(probe.kind == "retest")

    def _judged(self, trial: Trial, grade: GradeItem) -> TrialOutcome:
        """The twin is made here, in the worker, so only those in flight are in memory."""
        checked, probe = trial
        key = (checked.item.input, checked.item.system, probe.name if probe else "")
        try:
            judgement = grade(*self._shown(trial))
        except Unsuited as why:
            return TrialOutcome(*key, "unsuited", str(why), {})
        scores = {name: found.score for name, found in judgement.scores.items()}
        return TrialOutcome(*key, judgement.status, judgement.reason, scores)


def plan_probes(
    data: DataSource = ".",
    *,
    judge: str,
    rubric: Rubric | StrPath,
    probes: str | Sequence[str] = (),
    expect: Mapping[str, str | Sequence[str]] | None = None,
    one_per_input: bool = False,
    progress: Progress = _silent,
    **options: Any,
) -> ProbePlan:
    """Read and check all that `probe` would use, to preview its cost or draw its twins."""
    if odd := [name for name in options if name not in _JOB_OPTIONS]:
        raise InputError(f"Probing has no option {odd[0]!r}. It has {', '.join(_JOB_OPTIONS)}.")
    job = Job(data, judge=judge, rubric=rubric, **options)
    prepared = prepare(job, progress)
    grader, *others = prepared.graders
    if others or not isinstance(grader, RubricGrader):
        raise InputError("Probes test one judge under a rubric. Give one, and not a metric.")
    items = [checked for checked in prepared.in_work_order() if checked.status == "ok"]
    design = make_design(
        one_of_each_input(items, job.seed) if one_per_input else items,
        grader,
        names=_names(probes),
        expect={name: _names(dimensions) for name, dimensions in (expect or {}).items()},
        paired=job.pairs is not None and "paired" in Path(job.pairs).stem.split("_"),
        seed=job.seed,
    )
    return ProbePlan(prepared, grader, design)


def probe(data: DataSource = ".", **options: Any) -> ReportCard:
    """Spoil the items in known ways, and report what the judge notices.

    The options are the command's flags: `judge` and `rubric`, then `probes` (names; by default
    all), `expect` (for a probe, the dimensions that it should lower), `one_per_input`, and as
    for `score`: `protocol`, `base_url`, `concurrency`, `columns`, `pairs`, `results`, `sample`,
    `seed`, `max_cost` and `config`.
    """
    return plan_probes(data, **options).run()


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
