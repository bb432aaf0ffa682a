"""Scoring through a provider's batch API: half the price, and up to a day's wait.

The protocol runs as usual, but its channel only looks among the replies that jobs have brought
back, and queues what it does not find. So a re-ask is simply a row of a later job.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from typing import cast

from judgekit.calls.cache import Replies
from judgekit.calls.caller import Caller, Pending
from judgekit.calls.channels import LiveChannel
from judgekit.calls.ledger import Ledger, OverBudget
from judgekit.errors import InputError
from judgekit.judges.base import Batches, Choice, ItemFailed, Reply, Request
from judgekit.runs.records import Judgement
from judgekit.scoring.executors.batch_jobs import Jobs
from judgekit.scoring.graders.base import Grader, judgement_on
from judgekit.scoring.graders.rubric import RubricGrader
from judgekit.scoring.job import Prepared
from judgekit.scoring.resume import Task

log = logging.getLogger(__name__)
POLL_SECONDS = 30.0


def require_batches(graders: Sequence[Grader]) -> list[RubricGrader]:
    able = []
    for grader in graders:
        if not (isinstance(grader, RubricGrader) and isinstance(grader.judge.backend, Batches)):
            raise InputError(
                f"{grader.label} has no batch API; openai, anthropic and gemini do. Drop --batch."
            )
        if grader.protocol != "direct":
            raise InputError(
                f"--batch needs a protocol of one round, and {grader.protocol} has two. "
                "Use --protocol direct, or drop --batch."
            )
        able.append(grader)
    return able


class _BatchChannel:
    def __init__(self, jobs: Jobs, asked: set[str]) -> None:
        self._jobs, self._asked = jobs, asked

    def send(self, key: str, request: Request | Choice) -> Reply:
        self._asked.add(key)
        row = self._jobs.collected.get(key)
        if row is None:
            self._jobs.queue(key, cast(Request, request))
            raise Pending
        if row.reply is None:
            raise ItemFailed(row.failure)
        return row.reply


def run_batches(
    prepared: Prepared,
    tasks: Sequence[Task],
    cache: Replies,
    ledger: Ledger,
    deliver: Callable[[tuple[Task, Judgement]], None],
) -> None:
    """Collect finished jobs and submit new ones, until only waiting is left."""
    with ExitStack() as stack:
        jobs, grades, asked = {}, {}, set[str]()
        for grader in require_batches(prepared.graders):
            stack.enter_context(closing(grader))
            live = LiveChannel(
                grader.judge, grader.workload(prepared.items), ledger, threading.Event()
            )
            jobs[grader.label] = own = stack.enter_context(closing(Jobs(prepared.folder, live)))
            grades[grader.label] = grader.through(
                Caller(grader.judge, cache, _BatchChannel(own, asked))
            )

        def attempt(task: Task) -> tuple[bool, set[str]]:
            asked.clear()
            with suppress(Pending):
                deliver((task, judgement_on(task.checked, task.repeat, grades[task.grader.label])))
                return True, asked
            return False, asked

        for own in jobs.values():
            own.collect()
        while True:
            tasks, over_budget = _advance(tasks, attempt, list(jobs.values()))
            running = [own for own in jobs.values() if own.running]
            if not running or not _await_any(running, prepared.job.wait):
                break
    if running:
        log.warning(
            f"{sum(own.running for own in running)} batch jobs are with the provider, for up to 24 "
            "hours. Run the same command again to collect them, or add --wait."
        )
    elif over_budget:
        raise OverBudget


def _advance(
    tasks: Sequence[Task], attempt: Callable[[Task], tuple[bool, set[str]]], jobs: list[Jobs]
) -> tuple[list[Task], bool]:
    """One pass over the tasks. Returns those left, and whether the cap held any back.

    `attempt` says whether a task is finished, and which rows it asked for.
    """
    for own in jobs:
        own.reopen()
    left, used, needed = [], set[str](), set[str]()
    for task in tasks:
        finished, asked = attempt(task)
        (used if finished else needed).update(asked)
        if not finished:
            left.append(task)
    for own in jobs:
        # A row that failed may now be sent again. An unreadable one stays until its re-ask is
        # back, and so do those of items that this job leaves out.
        own.collected.forget(used - needed)
        own.submit()
    return left, any(own.over_budget for own in jobs)


def _await_any(running: list[Jobs], wait: bool) -> bool:
    """Whether a job has come back."""
    while not sum(own.collect() for own in running):
        if not wait:
            return False
        time.sleep(POLL_SECONDS)
    return True
