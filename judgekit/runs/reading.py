"""Opening a run folder, finished or not."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from judgekit.errors import InputError
from judgekit.rubric import Rubric, load_rubric
from judgekit.runs.lines import read_lines
from judgekit.runs.records import RUN_VERSION, ItemEntry, JudgeInfo, Key, Record, RunInfo

if TYPE_CHECKING:
    import pandas as pd

INFO_FILE = "run.json"
ITEMS_FILE = "items.jsonl"
RECORDS_FILE = "records.jsonl"
RUBRICS_FOLDER = "rubrics"


def is_run(path: str | os.PathLike[str]) -> bool:
    return (Path(path) / INFO_FILE).is_file()


def open_run(path: str | os.PathLike[str]) -> "Run":
    """The run in a folder that `score` wrote."""
    folder = Path(path)
    if not is_run(folder):
        raise InputError(
            f"{folder} is not a run: it has no {INFO_FILE}. "
            "Give a folder that `judgekit score` wrote, by default one under ./runs/."
        )
    try:
        stored = json.loads((folder / INFO_FILE).read_bytes())
        if stored["version"] > RUN_VERSION:
            raise InputError(
                f"{folder} has run format {stored['version']}, and this judgekit reads up to "
                f"{RUN_VERSION}. Upgrade judgekit."
            )
        return Run(folder, RunInfo.model_validate(stored))
    except (OSError, ValueError, ValidationError, KeyError, TypeError):
        raise InputError(
            f"{folder / INFO_FILE} is damaged, or is not judgekit's. Restore it, or score into a "
            "new --out folder: cached replies are not paid for again."
        ) from None


class Run:
    """The items of a run, and what each judge made of them."""

    def __init__(self, folder: Path, info: RunInfo) -> None:
        self.folder = folder
        self.info = info
        self._damage: dict[str, None] = {}
        self._answered: int | None = None

    @property
    def judges(self) -> Mapping[str, JudgeInfo]:
        return self.info.judges

    @cached_property
    def items(self) -> Mapping[tuple[str, str], ItemEntry]:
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
        return notes

    def rubric(self, judge: str) -> Rubric:
        """The rubric as it was when that judge used it."""
        return load_rubric(self.folder / RUBRICS_FOLDER / self.judges[judge].rubric)

    def read_items(self) -> Iterator[ItemEntry]:
        return read_lines(self.folder / ITEMS_FILE, ItemEntry, self._damage.setdefault)

    def history(self) -> Iterator[Record]:
        """Every record in the order written, outdated ones too."""
        return read_lines(self.folder / RECORDS_FILE, Record, self._damage.setdefault)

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

        rows: dict[Key, list[tuple[object, ...]]] = {}
        for record in self.records():
            rows[record.key] = score_rows(record, self.judges[record.judge])
        self._answered = len(rows)
        return score_frame(rows, self.items, self.judges, self.folder.resolve().name)
