"""Opening a run folder, finished or not."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.errors import InputError
from judgekit.io.lines import ModelT, read_lines
from judgekit.rubric import Rubric, load_rubric
from judgekit.runs.records import RUN_VERSION, ItemEntry, JudgeInfo, Record, RecordKey, RunInfo
from judgekit.runs.spend import SPEND_FILE, Entry, Spend, totals
from judgekit.schema import ItemKey

if TYPE_CHECKING:
    import pandas as pd

INFO_FILE = "run.json"
ITEMS_FILE = "items.jsonl"
RECORDS_FILE = "records.jsonl"
RUBRICS_FOLDER = "rubrics"


def is_run(path: str | os.PathLike[str]) -> bool:
    """Whether it is a run folder, or the folder that holds a run's shards."""
    return bool(_parts(Path(path)))


def _parts(folder: Path) -> list[Path]:
    if (folder / INFO_FILE).is_file():
        return [folder]
    return sorted(path.parent for path in folder.glob(f"shard-*-of-*/{INFO_FILE}"))


def open_run(path: str | os.PathLike[str]) -> "Run":
    """The run in a folder that `score` wrote."""
    folder = Path(path)
    parts = _parts(folder)
    if not parts:
        raise InputError(
            f"{folder} is not a run: it has no {INFO_FILE}. "
            "Give a folder that `judgekit score` wrote, by default one under ./runs/."
        )
    infos = [read_versioned(part / INFO_FILE, RunInfo, RUN_VERSION, "run") for part in parts]
    settings = {(info.shard and info.shard.count, _judging(info)) for info in infos}
    if len(settings) > 1:
        raise InputError(
            f"The shards in {folder} were not all made with the same judges, settings and "
            "number of shards. Move the odd ones out, or name the shards' folders one by one."
        )
    return Run(folder, infos[0], parts)


def _judging(info: RunInfo) -> str:
    """Each machine may have its own server, so the address does not count."""
    judges = info.model_dump(mode="json")["judges"]
    for judge in judges.values():
        judge["identity"].pop("url", None)
    return json.dumps(judges, sort_keys=True)


def read_versioned(path: Path, model: type[ModelT], newest: int, kind: str) -> ModelT:
    """A JSON file of judgekit's own. One of a later release is refused."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > newest:
            raise InputError(
                f"{path.parent} has {kind} format {stored['version']}, and this judgekit reads up "
                f"to {newest}. Upgrade judgekit."
            )
        return model.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged, or is not judgekit's. Restore it, or give a new --out folder: "
            "cached replies are not paid for again."
        ) from None


class Run:
    """The items of a run, and what each judge made of them."""

    def __init__(self, folder: Path, info: RunInfo, parts: Sequence[Path]) -> None:
        self.folder = folder
        self.info = info
        self.parts = parts
        """The folders that hold its files: its own, or its shards'."""
        self._damage: dict[str, None] = {}
        self._answered: int | None = None

    @property
    def judges(self) -> Mapping[str, JudgeInfo]:
        return self.info.judges

    @cached_property
    def items(self) -> Mapping[ItemKey, ItemEntry]:
        """By input and system, in the data's order."""
        return {(entry.input, entry.system): entry for entry in self.read_items()}

    @property
    def notes(self) -> list[str]:
        """What whoever reads the scores should know."""
        if self._answered is None:
            self._answered = len({record.key for record in self.records()})
        planned = len(self.items) * sum(judge.repeats for judge in self.judges.values())
        notes = list(self._damage)
        if self._answered < planned:
            notes.append(
                f"{self.folder} is unfinished: {planned - self._answered:,} of {planned:,} "
                "judgements have not been made. Run its score command again."
            )
        if (
            self.info.shard
            and self.parts != [self.folder]
            and len(self.parts) < self.info.shard.count
        ):
            notes.append(
                f"{self.folder} has only {len(self.parts)} of {self.info.shard.count} shards."
            )
        return notes

    def spending(self) -> Mapping[str, Spend]:
        """By judge, over all resumes. Replies from the cache are not in it."""
        return totals(self._lines(SPEND_FILE, Entry))

    def rubric(self, judge: str) -> Rubric:
        """The rubric as it was when that judge used it."""
        return load_rubric(self.parts[0] / RUBRICS_FOLDER / self.judges[judge].rubric)

    def read_items(self) -> Iterator[ItemEntry]:
        return self._lines(ITEMS_FILE, ItemEntry)

    def history(self) -> Iterator[Record]:
        """Every record in the order written, outdated ones too."""
        return self._lines(RECORDS_FILE, Record)

    def records(self) -> Iterator[Record]:
        """Records of the items as they are now. A later one replaces an earlier of its key."""
        for record in self.history():
            item = self.items.get((record.input, record.system))
            judge = self.judges.get(record.judge)
            if item and judge and record.content == item.content(judge):
                yield record

    def scores(self) -> "pd.DataFrame":
        """One row for each item, judge, repeat and dimension. A missing score has a `status`."""
        from judgekit.runs.table import score_frame, score_rows

        rows: dict[RecordKey, list[tuple[object, ...]]] = {}
        for record in self.records():
            rows[record.key] = score_rows(record, self.judges[record.judge])
        self._answered = len(rows)
        return score_frame(rows, self.items, self.judges, self.folder.resolve().name)

    def _lines(self, name: str, model: type[ModelT]) -> Iterator[ModelT]:
        for part in self.parts:
            yield from read_lines(part / name, model, self._damage.setdefault)
