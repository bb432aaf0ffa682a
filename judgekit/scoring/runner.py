"""Doing a job's remaining work, and writing each record as it finishes."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import count

from judgekit.aliases import Progress
from judgekit.calls.cache import DiskReplies, Replies
from judgekit.calls.ledger import Ledger, OverBudget, ledger_in
from judgekit.config import cache_folder
from judgekit.errors import Stopped
from judgekit.io.lines import Appender
from judgekit.runs.records import Judgement, Record
from judgekit.runs.writing import begin, earlier_run, locked
from judgekit.scoring.executors.batch import require_batches, run_batches
from judgekit.scoring.executors.batch_jobs import leave_batches
from judgekit.scoring.executors.ray import run_on_ray
from judgekit.scoring.executors.threads import run_all
from judgekit.scoring.graders.base import Grader, in_turns, judgement_on
from judgekit.scoring.job import Job, Prepared, prepare
from judgekit.scoring.resume import Remaining, Task, remaining_work
from judgekit.scoring.summary import Summary, summarise

Deliver = Callable[[tuple[Task, Judgement]], None]


def run_job(job: Job, progress: Progress = lambda stage, done, total: None) -> Summary:
    """Score what is not scored yet. What stopped the run early is in the summary, not raised."""
    prepared = prepare(job, progress)
    if job.batch:
        require_batches(prepared.graders)
    stopped: BaseException | None = None
    earlier_run(prepared.folder)  # so that no lock file is left in a folder of other files
    with locked(prepared.folder):
        if not job.batch:
            leave_batches(prepared.folder, job.labels)
        remaining = remaining_work(prepared)
        records = begin(prepared.folder, remaining.info, prepared.factory.rubric, remaining.entries)
        with (
            closing(records),
            ledger_in(prepared.folder, job.max_cost, remaining.info.judges) as ledger,
        ):
            try:
                _work(prepared, remaining.tasks, ledger, _recorder(records, remaining, progress))
            except (Stopped, OverBudget, KeyboardInterrupt) as cause:
                stopped = cause
        return summarise(prepared.folder, stopped)


def _work(prepared: Prepared, tasks: Sequence[Task], ledger: Ledger, deliver: Deliver) -> None:
    if prepared.job.ray:
        run_on_ray(prepared, tasks, ledger, deliver)
        return
    with closing(DiskReplies(cache_folder())) as cache:
        if prepared.job.batch:
            run_batches(prepared, tasks, cache, ledger, deliver)
            return
        for group in in_turns(prepared.graders):
            _run_live(group, tasks, cache, ledger, deliver)


def _recorder(records: Appender, remaining: Remaining, progress: Progress) -> Deliver:
    done, total = count(remaining.done), remaining.done + len(remaining.tasks)
    progress("Scoring", next(done), total)

    def deliver(finished: tuple[Task, Judgement]) -> None:
        task, judgement = finished
        records.add(Record(**task.key._asdict(), content=task.content, **vars(judgement)))
        progress("Scoring", next(done), total)

    return deliver


def _run_live(
    graders: Sequence[Grader],
    tasks: Sequence[Task],
    cache: Replies,
    ledger: Ledger,
    deliver: Deliver,
) -> None:
    halt, labels = threading.Event(), {grader.label for grader in graders}
    own = [task for task in tasks if task.grader.label in labels]
    with ExitStack() as stack:
        grades = {
            grader.label: stack.enter_context(closing(grader)).connect(
                [task.checked for task in own if task.grader is grader], cache, ledger, halt
            )
            for grader in graders
        }
        run_all(
            lambda task: (task, judgement_on(task.checked, task.repeat, grades[task.grader.label])),
            own,
            deliver,
            workers=min(len(own), sum(grader.concurrency for grader in graders)),
            halt=halt,
        )
