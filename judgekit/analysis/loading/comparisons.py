"""Comparisons from folders and tables, as one row for each answer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit.analysis.loading.layouts import COMPARISON, PAIR, open_table, refuse
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.analysis.loading.sources import VARIANT, label_of
from judgekit.errors import InputError
from judgekit.io.tables import TextTable
from judgekit.runs.comparisons import TIE, is_comparison, open_comparison
from judgekit.schema import DEFAULT_DIMENSION, PROSE

_TEXT = ("input", *COMPARISON, "judge", "rater", "dimension", "status", "served_model", *VARIANT)
_POINTS = {"a": 1.0, "b": 0.0, TIE: 0.5, "": np.nan}
_FLIPPED = {"ab": "ba", "ba": "ab", "": ""}


def join_answers(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One table, in which `system_a` sorts first and `score` is its points: 1, 0.5, 0 or NaN."""
    if not frames:
        return pd.DataFrame(columns=list(_TEXT), dtype="str").assign(score=np.nan)
    rows = pd.concat(frames, ignore_index=True)
    texts = rows.columns.drop("score")
    rows[texts] = rows[texts].astype("str").fillna("")
    swap = rows["system_a"] > rows["system_b"]
    rows.loc[swap, PAIR] = rows.loc[swap, PAIR[::-1]].to_numpy()
    rows.loc[swap, "order"] = rows.loc[swap, "order"].map(_FLIPPED)
    rows.loc[swap, "score"] = 1 - rows.loc[swap, "score"]
    # With no name, two answers cannot be taken for one rater's.
    unnamed = (rows["judge"] == "") & (rows["rater"] == "")
    rows.loc[unnamed, "rater"] = [f"row {at}" for at in rows.index[unnamed]]
    return rows


def comparison_table(folder: Path, notes: list[str]) -> TextTable:
    """The judgements in a folder that `compare` wrote."""
    if not is_comparison(folder):
        raise InputError(
            f"{folder} is not a comparison or a run. To judge its images, add --judge and --rubric."
        )
    comparison = open_comparison(folder)
    frame = comparison.table()
    notes += comparison.notes
    if frame.empty:
        raise InputError(f"{folder} holds no judgement of an input with two systems.")
    return open_table(frame.drop(columns="rationale"), None)


def read_answers(table: TextTable, notes: list[str], *, human: bool) -> pd.DataFrame:
    """A table of comparisons. With `human`, all of it is people's."""
    notes += table.notes
    if "result" in table.cells and "winner" not in table.cells:
        raise InputError(f"{table.name} lists images. To judge them, add --judge and --rubric.")
    table.require("input", *PAIR, "winner")
    rows = table.frame.drop(columns=PROSE, errors="ignore")
    if "judge" not in rows and "rater" not in rows and not human:
        rows["judge"] = label_of(table)
    for name in _TEXT:
        rows[name] = rows.get(name, "")
    rows["order"] = rows["order"].str.lower()
    rows["dimension"] = rows["dimension"].replace("", DEFAULT_DIMENSION)
    for column in ("input", *PAIR):
        refuse(table, rows[column] == "", column, "is empty. Fill it in, or delete the row")
    for column in PAIR:
        refuse(table, rows[column] == TIE, column, "is what a drawn match is called. Rename it")
    same = rows["system_a"] == rows["system_b"]
    refuse(table, same, "system_b", "is system_a too. Delete the row")
    refuse(table, ~rows["order"].isin(list(_FLIPPED)), "order", "is not ab, ba or empty")
    points = _points(table, rows).where(rows["status"].str.lower().isin(["ok", ""]))
    if human:
        rows["rater"], rows["judge"] = rows["rater"].mask(rows["rater"] == "", rows["judge"]), ""
    elif "judge" in table.cells:
        unnamed = (rows["judge"] == "") & (rows["rater"] == "")
        refuse(table, unnamed, "judge", "is empty, and no rater is named. Fill one in")
        refuse(table, rows["judge"] == PEOPLE, "judge", "is what raters are called. Rename it")
    return rows.assign(score=points)


def _points(table: TextTable, rows: pd.DataFrame) -> "pd.Series[float]":
    a, b, winner = rows["system_a"], rows["system_b"], rows["winner"]
    # A system's name comes first, since a system may be called a or b.
    side = winner.str.lower().mask(winner == b, "b").mask(winner == a, "a")
    fix = "is neither of the row's systems, nor a, b, tie or empty"
    refuse(table, ~side.isin(list(_POINTS)), "winner", fix)
    lettered = (winner != a) & (winner != b) & side.isin(["a", "b"])
    if lettered.any() and {"a", "b"} & set(pd.concat([a, b]).str.lower()):
        refuse(table, lettered, "winner", "could be a side or a system. Write the system's name")
    return side.map(_POINTS).astype(float)
