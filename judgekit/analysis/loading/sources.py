"""Opens run folders and tables, and gathers their scores into one table."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from os.path import commonpath
from pathlib import Path

import pandas as pd

from judgekit.analysis.loading.layouts import open_table, read_scores
from judgekit.analysis.loading.options import ReadingOptions, Source
from judgekit.datasets.sizes import SizedItem, size_notes
from judgekit.errors import InputError
from judgekit.io.tables import TextTable
from judgekit.runs import Run, is_run, open_run
from judgekit.schema import ITEM, PROSE, ItemKey
from judgekit.text import count, listing

MODEL = "_model"
"""The model that a run recorded. Columns that start with `_` are the loader's own."""
GAP = "_gap"
"""Why a row has no score, as in `ScoreColumn.gaps`."""
VARIANT = ["rubric", "protocol", MODEL]
"""Scores under one label that differ in one of these are different scorers'."""

_GAPS = {
    **dict.fromkeys(("ok", ""), "empty"),
    **dict.fromkeys(("refused", "blocked", "truncated", "unparseable", "error"), "judge_failed"),
    "not_assessed": "judge_failed",
    "no_result": "no_result",
    "bad_input": "bad_input",
}


@dataclass(frozen=True, eq=False)
class ScoreRows:
    """A row for each score, from any number of runs and tables."""

    rows: pd.DataFrame
    prose: pd.DataFrame
    """Rationales, defects and details, by the rows' index. Kept apart since they are large."""
    runs: Sequence[Run]
    key_of: Callable[[ItemKey, Mapping[str, str]], ItemKey] = lambda item, fields: item
    """What the rows call an item of a run or a manifest that has these fields."""

    def with_prose(self) -> pd.DataFrame:
        return self.rows.join(self.prose)

    def plus(self, frames: Sequence[pd.DataFrame], notes: list[str]) -> "ScoreRows":
        """With more rows."""
        return replace(_joined([self.with_prose(), *frames], notes), runs=self.runs)


def gather_scores(
    sources: Sequence[Source | TextTable], how: ReadingOptions, notes: list[str]
) -> ScoreRows:
    """The rows of runs and score tables, with a label for each table that names no judge."""
    frames, runs = [], []
    unlabelled: dict[str, list[tuple[str, pd.DataFrame]]] = defaultdict(list)
    for source in sources:
        if isinstance(source, str | PathLike) and is_run(source):
            runs.append(open_run(source))
            frames.append(_rows_of_run(runs[-1], notes))
            continue
        table = open_table(source, how.columns)
        frames.append(read_scores(table, notes))
        if "judge" not in frames[-1]:
            unlabelled[label_of(table)].append((table.name, frames[-1]))
    for label, tables in unlabelled.items():
        _label(label, tables, notes)
    notes += _size_notes(runs)
    return replace(_joined(frames, notes), runs=runs)


def _size_notes(runs: Sequence[Run]) -> list[str]:
    """Over all the runs, since each system may have one of its own."""
    items = {key: entry.images for run in runs for key, entry in run.items.items()}
    identities = (judge.identity for run in runs for judge in run.judges.values())
    return size_notes((SizedItem(*key, images) for key, images in items.items()), identities)


def label_of(table: TextTable) -> str:
    """What the judge of a table is called if the table does not say."""
    return Path(table.name).stem if Path(table.name).is_file() else "judge"


def _rows_of_run(run: Run, notes: list[str]) -> pd.DataFrame:
    frame = run.scores()
    notes += run.notes
    models: Mapping[str, str] = {label: judge.model for label, judge in run.judges.items()}
    return frame.assign(**{MODEL: frame["judge"].map(models)})


def _label(label: str, tables: list[tuple[str, pd.DataFrame]], notes: list[str]) -> None:
    """Fill in `judge`. Files of one name that score the same item are different judges'."""
    paths = [Path(name).resolve() for name, _ in tables]
    labels = [label] * len(tables)
    if len(set(paths)) > 1:
        files = listing(name for name, _ in tables)
        keys = [[c for c in (*ITEM, "dimension", "repeat") if c in rows] for _, rows in tables]
        scored = (rows[key].drop_duplicates() for key, (_, rows) in zip(keys, tables, strict=True))
        if pd.concat(scored).duplicated().any():
            labels = _distinct_labels(paths)
            notes.append(f"{files} score the same items, so they are the judges {listing(labels)}.")
        else:
            notes.append(
                f"{files} have one name and no item in common, so they count as one judge. "
                "If they are not, give each a column 'judge'."
            )
    for each, (_, rows) in zip(labels, tables, strict=True):
        rows["judge"] = each


def _distinct_labels(paths: Sequence[Path]) -> list[str]:
    below = [path.relative_to(commonpath(paths)) for path in paths]
    stems = [path.with_suffix("") for path in below]
    return [path.as_posix() for path in (stems if len(set(stems)) == len(set(below)) else below)]


def _joined(frames: Sequence[pd.DataFrame], notes: list[str]) -> ScoreRows:
    rows = pd.concat(frames or [pd.DataFrame({"score": []})], ignore_index=True)
    for name in (*ITEM, "judge", "dimension", "status", "served_model", *VARIANT, *PROSE):
        rows[name] = rows[name].astype("str").fillna("") if name in rows else ""
    rows = _without_failed_scores(rows, notes)
    return ScoreRows(rows.drop(columns=PROSE), rows[PROSE], ())


def _without_failed_scores(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    status = rows["status"].str.lower()
    if len(odd := status[~status.isin(list(_GAPS))]):
        raise InputError(
            f"The status {odd.iloc[0]!r} is not one of {listing(filter(None, _GAPS), 10, 'or')}. "
            "Change it, or rename the column if it means something else."
        )
    gap = status.map(_GAPS)
    filled = (gap != "empty") & rows["score"].notna()
    if filled.any():
        notes.append(f"Left out {count(filled.sum(), 'score')} whose status is not ok.")
    return rows.assign(score=rows["score"].mask(filled), status=status, **{GAP: gap})
