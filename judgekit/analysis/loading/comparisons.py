"""Comparisons from folders and tables, as one row for each answer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit.analysis.loading.layouts import FAILED, REJECTED, rejections
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.analysis.loading.sources import VARIANT
from judgekit.analysis.loading.tables.hints import require
from judgekit.analysis.loading.tables.opening import open_frame
from judgekit.analysis.loading.tables.table import COMPARISON, PAIR, SourceTable, word_set, words_of
from judgekit.errors import InputError
from judgekit.io.cells import MISSING
from judgekit.runs.comparisons import TIE, is_comparison, open_comparison
from judgekit.schema import DEFAULT_DIMENSION, PROSE

_TEXT = ("input", *COMPARISON, "judge", "rater", "dimension", "status", "served_model", *VARIANT)
_POINTS = {"a": 1.0, "b": 0.0, TIE: 0.5, "": np.nan}
_FIRST, _SECOND = {"left", "first"}, {"right", "second"}
_DRAWN = {TIE, "tied", "draw", "equal", "same", "both", "bothbad", "bothgood", "neither"}
_FILLERS = word_set(
    "vote model system image option response result is are the about better wins one good bad "
    "equally"
)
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


def comparison_table(folder: Path, notes: list[str]) -> SourceTable:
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
    return open_frame(frame.drop(columns="rationale"))


def read_answers(table: SourceTable, notes: list[str], *, human: bool) -> pd.DataFrame:
    """A table of comparisons. With `human`, all of it is people's."""
    notes += table.notes
    if "result" in table.cells and "winner" not in table.cells:
        raise InputError(f"{table.name} lists images. To judge them, add --judge and --rubric.")
    require(table, "input", *PAIR, "winner")
    rows = table.frame.drop(columns=PROSE, errors="ignore")
    if "judge" not in rows and "rater" not in rows and not human:
        rows["judge"] = table.origin.stem
    for name in _TEXT:
        rows[name] = rows.get(name, "")
    rows["order"] = rows["order"].str.lower()
    if not {"judge", "rater", "repeat"} & table.cells.keys():
        # With nobody named, a second answer to the same question is another voter's.
        again = rows.duplicated(["input", *PAIR, "dimension", "order", *VARIANT]).any()
        rows["rater"] = [f"row {at}" if again and not human else "" for at in rows.index]
    rows["dimension"] = rows["dimension"].replace("", DEFAULT_DIMENSION)
    for column in ("input", *PAIR):
        table.refuse(rows[column] == "", column, "is empty. Fill it in, or delete the row")
    for column in PAIR:
        table.refuse(rows[column] == TIE, column, "is what a draw is called. Rename it")
    same = rows["system_a"] == rows["system_b"]
    table.refuse(same, "system_b", "is system_a too. Delete the row")
    table.refuse(~rows["order"].isin(list(_FLIPPED)), "order", "is not ab, ba or empty")
    if human:
        rows["rater"], rows["judge"] = rows["rater"].mask(rows["rater"] == "", rows["judge"]), ""
    elif "judge" in table.cells:
        unnamed = (rows["judge"] == "") & (rows["rater"] == "")
        table.refuse(unnamed, "judge", "is empty, and no rater is named. Fill one in")
        table.refuse(rows["judge"] == PEOPLE, "judge", "is what raters are called. Rename it")
    # People's statuses are their platform's, such as Approved.
    status, people = rows["status"].str.lower(), rows["judge"] == ""
    answered = status.isin(["ok", ""]) | (people & ~status.isin(FAILED))
    rows[REJECTED] = rejections(table, notes).where(people & answered, "") if people.any() else ""
    rows["status"] = rows["status"].mask(answered, "")
    return rows.assign(score=_points(table, rows).where(answered))


def _points(table: SourceTable, rows: pd.DataFrame) -> "pd.Series[float]":
    a, b, winner = rows["system_a"], rows["system_b"], rows["winner"]
    # A system's name comes first, since a system may be called a or b.
    side = winner.map({text: _side(text) for text in winner.unique()})
    side = side.mask(winner == b, "b").mask(winner == a, "a")
    a_is_second = bool(_SECOND & {*words_of(table.titles.get("system_a", ""))})
    swapped = rows["order"].map({"ab": False, "ba": True, "": a_is_second}).astype(bool)
    by_place = side.isin(["first", "second"])
    side = side.mask(by_place, np.where((side == "first") != swapped, "a", "b"))
    fix = "is neither of the row's systems, nor a, b, left, right, tie or empty. Say what it means"
    table.refuse(~side.isin(list(_POINTS)), "winner", f"{fix}, as in --values WORD=a,OTHER=b")
    lettered = (winner != a) & (winner != b) & side.isin(["a", "b"]) & ~by_place
    if lettered.any() and {"a", "b"} & set(pd.concat([a, b]).str.lower()):
        table.refuse(lettered, "winner", "could be a side or a system. Write the system's name")
    return side.map(_POINTS).astype(float)


def _side(winner: str) -> str:
    """`a`, `b`, `first`, `second`, `tie` or nothing, from words such as `leftvote`."""
    if winner.lower() in MISSING - {"none"}:
        return ""
    words = {word.removesuffix("vote") or word for word in words_of(winner)} - _FILLERS
    for side, spellings in {
        "a": {"a"},
        "b": {"b"},
        "first": _FIRST,
        "second": _SECOND,
        TIE: _DRAWN,
    }.items():
        if words and words <= spellings:
            return side
    return winner
