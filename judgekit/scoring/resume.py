"""What an earlier job left in a run folder, and so what is still to do."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from judgekit.datasets.items import CheckedItem
from judgekit.runs import Run
from judgekit.runs.records import ItemEntry, RecordKey, RunInfo
from judgekit.runs.writing import PENDING, continued, earlier_run
from judgekit.schema import REFUSALS, ItemKey
from judgekit.scoring.executors.batch_jobs import is_pending
from judgekit.scoring.graders.base import Grader
from judgekit.scoring.job import Prepared, checked_for, entry_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Task:
    grader: Grader
    checked: CheckedItem
    repeat: int
    content: str

    @property
    def key(self) -> RecordKey:
        return RecordKey(
            self.checked.item.input, self.checked.item.system, self.grader.label, self.repeat
        )


@dataclass(frozen=True)
class Remaining:
    info: RunInfo
    tasks: list[Task]
    done: int
    entries: Iterator[ItemEntry]
    """What `items.jsonl` is to hold. It reads the old file as it goes."""


def remaining_work(prepared: Prepared) -> Remaining:
    """Reads the folder and changes nothing."""
    earlier = earlier_run(prepared.folder)
    tasks = list(_all_tasks(prepared))
    if earlier is None:
        return Remaining(prepared.info, tasks, 0, map(entry_of, prepared.items))
    statuses = {(record.key, record.content): record.status for record in earlier.history()}
    by_judge: dict[str, set[str]] = defaultdict(set)
    for (key, _), recorded in statuses.items():
        by_judge[key.judge].add(recorded)
    for label in earlier.judges:
        if is_pending(prepared.folder, label):
            by_judge[label].add(PENDING)
    info = continued(prepared.folder, earlier.info, prepared.info, by_judge)
    fresh, again = [], []
    for task in tasks:
        status = statuses.get((task.key, task.content))
        if status is None:
            fresh.append(task)
        elif not is_settled(status, task.checked.status, prepared.job.retry_refusals):
            again.append(task)
    done, known = len(tasks) - len(fresh) - len(again), {key for key, _ in statuses}
    retrying = f", and {len(again):,} that failed are tried again" if again else ""
    log.warning(f"Resuming {prepared.folder}: {done:,} of {len(tasks):,} are done{retrying}.")
    _tell_changes([task for task in fresh if task.key in known])
    # New work first: items that fail every time must not keep the rest from being reached.
    return Remaining(
        info, fresh + again, done, _entries(prepared, earlier, {key[:2] for key in known})
    )


def is_settled(recorded: str, usable: str, retry_refusals: bool) -> bool:
    """Whether a record's status stands. `usable` is the status that its item has now."""
    if usable != "ok":
        return recorded == usable
    return recorded == "ok" or (recorded in REFUSALS and not retry_refusals)


def _entries(prepared: Prepared, earlier: Run, recorded: set[ItemKey]) -> Iterator[ItemEntry]:
    """This data's items, and from the folder whatever its records still rest on."""
    others = earlier.judges.keys() - prepared.info.judges.keys()
    for checked in prepared.items:
        entry = entry_of(checked)
        name = (entry.input, entry.system)
        recorded.discard(name)
        if others and (old := earlier.items.get(name)):
            entry = entry.filled_from(old)
        yield entry
    if recorded:
        log.warning(
            f"{len(recorded):,} items from earlier are not in this data; the run keeps them."
        )
        yield from (old for old in earlier.read_items() if (old.input, old.system) in recorded)


def _all_tasks(prepared: Prepared) -> Iterator[Task]:
    for checked in prepared.in_work_order():
        entry = entry_of(checked)
        for grader in prepared.graders:
            content, own = entry.content(grader.info), checked_for(grader, checked)
            yield from (Task(grader, own, n, content) for n in range(prepared.job.repeats))


def _tell_changes(changed: list[Task]) -> None:
    names = list(dict.fromkeys(f"{task.key.input} / {task.key.system}" for task in changed))
    if names:
        listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        log.warning(
            f"The images or texts of {len(names):,} items have changed since they were recorded, "
            f"so they are scored anew: {listed}"
        )
