"""Starting or resuming a run folder, for one writer at a time."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from judgekit.data.files import replacing, write_atomic
from judgekit.errors import InputError, Stopped
from judgekit.rubric import Rubric
from judgekit.runs.lines import Appender, as_line, cannot_write
from judgekit.runs.reading import (
    INFO_FILE,
    ITEMS_FILE,
    RECORDS_FILE,
    RUBRICS_FOLDER,
    Run,
    is_run,
    open_run,
)
from judgekit.runs.records import ItemEntry, JudgeInfo, RunInfo

log = logging.getLogger(__name__)
LOCK_FILE = ".lock"


def earlier_run(folder: Path) -> Run | None:
    """The run to resume, if the folder holds one."""
    if (folder / INFO_FILE).is_file():
        return open_run(folder)
    if is_run(folder):
        raise InputError(
            f"{folder} holds shards. Resume each with its --shard, or give a new --out."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not a run. Give a new or empty folder as --out.")
    return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system holds the lock, so a killed writer leaves none behind."""
    earlier_run(folder)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / LOCK_FILE, timeout=0))
        except filelock.Timeout:
            raise Stopped(
                f"Another judgekit is writing to {folder}. Wait for it, or give another --out."
            ) from None
        except OSError as error:
            raise cannot_write(folder, error) from None
        yield


def continued(earlier: Run, info: RunInfo, answered: Iterable[str]) -> RunInfo:
    """The settings of both sittings. `answered` names the judges that have scores already."""
    judges = {**earlier.judges, **info.judges}
    for label in set(answered) & info.judges.keys() & earlier.judges.keys():
        before, now = earlier.judges[label], info.judges[label]
        changes = _changes(before, now)
        # The same model often comes back on another port, and each record names what was served.
        if moved := changes.pop("url", None):
            log.warning(f"The address of {label} differs from this run's: {moved}.")
        if changes:
            listed = "; ".join(f"{name} {change}" for name, change in changes.items())
            raise InputError(
                f"{earlier.folder} was scored by {label} with other settings: {listed}. "
                "Change them back to resume it, or give a new --out folder."
            )
        judges[label] = now.model_copy(update={"repeats": max(before.repeats, now.repeats)})
    return info.model_copy(update={"judges": judges, "created": earlier.info.created})


def _changes(before: JudgeInfo, now: JudgeInfo) -> dict[str, str]:
    names = {"backend", "model", "protocol", "rubric"}
    old, new = (judge.model_dump(include=names) | judge.identity for judge in (before, now))
    return {
        name: f"was {old.get(name, 'unset')}, is now {new.get(name, 'unset')}"
        for name in old | new
        if old.get(name) != new.get(name)
    }


def begin(
    folder: Path, info: RunInfo, rubrics: Iterable[Rubric], items: Iterable[ItemEntry]
) -> Appender:
    """Write what the run is about, and open its records for appending."""
    write_atomic(folder / INFO_FILE, info.model_dump_json(indent=2) + "\n")
    for rubric in rubrics:
        rubric.save(folder / RUBRICS_FOLDER / rubric.version)
    with replacing(folder / ITEMS_FILE) as scratch, scratch.open("wb") as file:
        file.writelines(map(as_line, items))
    try:
        return Appender(folder / RECORDS_FILE)
    except OSError as error:
        raise cannot_write(folder, error) from None
