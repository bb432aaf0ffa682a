"""What an earlier job left in a folder, and so what is still to do."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from judgekit.runs.folder import JobFolder
from judgekit.runs.records import FolderInfo, ItemEntry
from judgekit.runs.writing import PENDING, continued, earlier_job
from judgekit.schema import REFUSALS, ItemKey, Status
from judgekit.scoring.executors.batch_jobs import is_pending
from judgekit.scoring.job import Prepared
from judgekit.scoring.tasks import Planned, PlannedT, WorkPlan
from judgekit.text import listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remaining(Generic[PlannedT]):
    info: FolderInfo
    planned: Sequence[PlannedT]
    done: int
    entries: Iterator[ItemEntry]
    """What `items.jsonl` is to hold. It reads the old file as it goes."""
    retried: Sequence[PlannedT] = ()
    """Those of `planned` that failed before."""


def remaining_work(plan: WorkPlan[PlannedT]) -> Remaining[PlannedT]:
    """Reads the folder and changes nothing."""
    prepared = plan.prepared
    earlier = earlier_job(prepared.folder, prepared.folder_type)
    if earlier is None:
        return Remaining(prepared.info, plan.planned, 0, prepared.entries())
    statuses = {(record.key, record.content): record.status for record in earlier.history()}
    by_judge: dict[str, set[str]] = defaultdict(set)
    for (key, _), recorded in statuses.items():
        by_judge[key.judge].add(recorded)
    for label in earlier.judges:
        if is_pending(prepared.folder, label):
            by_judge[label].add(PENDING)
    info = continued(prepared.folder, earlier.info, prepared.info, by_judge)
    fresh, again = [], []
    for planned in plan.planned:
        status = statuses.get((planned.key, planned.content))
        if status is None:
            fresh.append(planned)
        elif not _is_settled(status, planned.tasks[0].checked.status, prepared.job.retry_refusals):
            again.append(planned)
    total, known = len(plan.planned), {key for key, _ in statuses}
    done = total - len(fresh) - len(again)
    retrying = f", and {len(again):,} that failed are tried again" if again else ""
    log.warning(f"Resuming {prepared.folder}: {done:,} of {total:,} are done{retrying}.")
    _tell_changes([planned for planned in fresh if planned.key in known])
    judged = {(key.input, system) for key in known for system in key.systems}
    # New work first: items that fail every time must not keep the rest from being reached.
    return Remaining(info, fresh + again, done, _entries(prepared, earlier, judged), again)


def _is_settled(recorded: Status, usable: Status, retry_refusals: bool) -> bool:
    """Whether a record's status stands. `usable` is the status that its item has now."""
    if usable != "ok":
        return recorded == usable
    return recorded == "ok" or (recorded in REFUSALS and not retry_refusals)


def _entries(
    prepared: Prepared, earlier: JobFolder[Any], judged: set[ItemKey]
) -> Iterator[ItemEntry]:
    """This data's items, and from the folder whatever its records still rest on."""
    others = earlier.judges.keys() - prepared.info.judges.keys()
    for entry in prepared.entries():
        name = (entry.input, entry.system)
        judged.discard(name)
        if others and (old := earlier.items.get(name)):
            entry = entry.filled_from(old)
        yield entry
    if judged:
        log.warning(
            f"{len(judged):,} items from earlier are not in this data; "
            f"the {earlier.kind} keeps them."
        )
        yield from (old for old in earlier.read_items() if (old.input, old.system) in judged)


def _tell_changes(changed: Sequence[Planned]) -> None:
    keys = (planned.key for planned in changed)
    names = dict.fromkeys(f"{key.input} / {' or '.join(key.systems)}" for key in keys)
    if names:
        log.warning(
            f"The images or texts of {len(names):,} items have changed since they were recorded, "
            f"so they are judged anew: {listing(names)}"
        )
