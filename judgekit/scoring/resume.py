"""What an earlier sitting left in a run folder, and so what is still to do."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from judgekit.data.items import CheckedItem
from judgekit.runs.records import ItemEntry, Key, RunInfo
from judgekit.runs.writing import continued, earlier_run
from judgekit.scoring.grader import Grader
from judgekit.scoring.job import Prepared, entry_of

log = logging.getLogger(__name__)
REFUSALS = ("refused", "blocked")


@dataclass(frozen=True, slots=True)
class Task:
    grader: Grader
    checked: CheckedItem
    repeat: int
    content: str

    @property
    def key(self) -> Key:
        return Key(
            self.checked.item.input, self.checked.item.system, self.grader.label, self.repeat
        )


@dataclass(frozen=True)
class Remaining:
    info: RunInfo
    tasks: list[Task]
    done: int
    kept: list[ItemEntry]
    """Items of an earlier sitting that this data does not have."""


def remaining_work(prepared: Prepared) -> Remaining:
    """Reads the folder and changes nothing."""
    earlier = earlier_run(prepared.folder)
    tasks = list(_all_tasks(prepared))
    if earlier is None:
        return Remaining(prepared.info, tasks, 0, [])
    statuses = {(record.key, record.content): record.status for record in earlier.history()}
    answered = {key.judge for (key, _), status in statuses.items() if status in ("ok", *REFUSALS)}
    info = continued(earlier, prepared.info, answered)
    settled = ("ok",) if prepared.job.retry_refusals else ("ok", *REFUSALS)
    fresh, again = [], []
    for task in tasks:
        status = statuses.get((task.key, task.content))
        if status is None:
            fresh.append(task)
        elif status not in (settled if task.checked.status == "ok" else (task.checked.status,)):
            again.append(task)
    known = {key for key, _ in statuses}
    _tell_changes(
        [task for task in fresh if task.key in known], len(tasks) - len(fresh), len(again), prepared
    )
    present = {(checked.item.input, checked.item.system) for checked in prepared.items}
    scored = {key[:2] for key in known} - present
    kept = (
        [entry for entry in earlier.read_items() if (entry.input, entry.system) in scored]
        if scored
        else []
    )
    if kept:
        log.warning(f"{len(kept):,} items scored earlier are not in this data; the run keeps them.")
    # New work first: items that fail every time must not keep the rest from being reached.
    return Remaining(info, fresh + again, len(tasks) - len(fresh) - len(again), kept)


def _all_tasks(prepared: Prepared) -> Iterator[Task]:
    for checked in prepared.in_work_order():
        entry = entry_of(checked)
        for grader in prepared.graders:
            content = entry.content(grader.info)
            yield from (Task(grader, checked, n, content) for n in range(prepared.job.repeats))


def _tell_changes(changed: list[Task], recorded: int, retried: int, prepared: Prepared) -> None:
    retrying = f", and {retried:,} that failed are tried again" if retried else ""
    log.warning(
        f"Resuming {prepared.folder}: {recorded - retried:,} judgements are done{retrying}."
    )
    names = list(dict.fromkeys(f"{task.key.input} / {task.key.system}" for task in changed))
    if names:
        listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        log.warning(
            f"The images or texts of {len(names):,} items have changed since they were recorded, "
            f"so they are scored anew: {listed}"
        )
