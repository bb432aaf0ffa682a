"""Grading in this process, through live calls."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack

from judgekit.calls.cache import Replies
from judgekit.calls.ledger import Ledger
from judgekit.runs.records import Judgement
from judgekit.scoring.executors.threads import run_all
from judgekit.scoring.graders.base import GradeItem, Grader, judgement_on
from judgekit.scoring.tasks import Deliver, Task


class LocalExecutor:
    """Its graders stay loaded from one `run` to the next, until it is closed."""

    def __init__(self, graders: Sequence[Grader], cache: Replies, ledger: Ledger) -> None:
        self._graders, self._cache, self._ledger = graders, cache, ledger
        self._halt = threading.Event()
        self._connected: dict[str, GradeItem] = {}

    def run(self, tasks: Sequence[Task], deliver: Deliver) -> None:
        """Do those of the tasks that are its graders', and deliver each in this thread."""
        labels = {grader.label for grader in self._graders}
        tasks = [task for task in tasks if task.grader.label in labels]
        self._halt.clear()
        for grader in self._graders:
            items = [task.checked for task in tasks if task.grader.label == grader.label]
            if items and grader.label not in self._connected:
                grade = grader.connect(items, self._cache, self._ledger, self._halt)
                self._connected[grader.label] = grade
        workers = min(len(tasks), sum(grader.concurrency for grader in self._graders))
        run_all(self._judge, tasks, lambda finished: deliver(*finished), workers, self._halt)

    def close(self) -> None:
        self._connected.clear()
        with ExitStack() as stack:
            for grader in self._graders:
                stack.callback(grader.close)

    def _judge(self, task: Task) -> tuple[Task, Judgement]:
        return task, judgement_on(task.shown(), task.repeat, self._connected[task.grader.label])
