"""Comparisons from folders, runs and tables, as one row for each answer."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit.analysis.loading.layouts import Source
from judgekit.analysis.loading.scores import direction_of, gather_scores
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.errors import InputError
from judgekit.io.tables import TextTable, read_table
from judgekit.runs import is_run, open_run
from judgekit.runs.comparisons import TIE, is_comparison, open_comparison
from judgekit.schema import DEFAULT_DIMENSION, RESERVED
from judgekit.text import count, listing

PAIR = ["system_a", "system_b"]
COLUMNS = ("input", *PAIR, "judge", "rater", "dimension", "order", "winner", "status")
_VARIANT = ["rubric", "protocol"]
_POINTS = {"a": 1.0, "b": 0.0, TIE: 0.5, "": np.nan}
_FLIPPED = {"ab": "ba", "ba": "ab", "": ""}


def read_matches(
    sources: Iterable[tuple[Source, bool]], columns: Mapping[str, str], notes: list[str]
) -> pd.DataFrame:
    """Each source comes with whether it is declared to be people's.

    In the result `system_a` is the one whose name sorts first, `points` are its own (1, 0.5, 0 or
    NaN), and `scorer` is a judge or `people`.
    """
    frames = [_answers(_table(source, columns, notes), human) for source, human in sources]
    if not frames:
        raise InputError("There is nothing to compare. Give a folder or a table of comparisons.")
    rows = pd.concat(frames, ignore_index=True)
    texts = rows.columns.drop("points")
    rows[texts] = rows[texts].astype("str").fillna("")
    swap = rows["system_a"] > rows["system_b"]
    rows.loc[swap, PAIR] = rows.loc[swap, PAIR[::-1]].to_numpy()
    rows.loc[swap, "order"] = rows.loc[swap, "order"].map(_FLIPPED)
    rows.loc[swap, "points"] = 1 - rows.loc[swap, "points"]
    # With no name, two answers cannot be taken for one rater's.
    unnamed = (rows["judge"] == "") & (rows["rater"] == "")
    rows.loc[unnamed, "rater"] = [f"row {at}" for at in rows.index[unnamed]]
    return rows.assign(scorer=_scorers(rows, notes))


def _table(source: Source, columns: Mapping[str, str], notes: list[str]) -> TextTable:
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return _judged_pairs(_from_folder(Path(source), notes), str(source))
    table = read_table(source, expect=(*COLUMNS, *_VARIANT, "system", "score"), columns=columns)
    if {"system", "score"} <= table.cells.keys() and not {"winner", "rater"} & table.cells.keys():
        rows, _ = gather_scores([source], columns, notes)
        return _judged_pairs(_by_scores(rows), table.name)
    notes += table.notes
    if "result" in table.cells and "winner" not in table.cells:
        raise InputError(f"{table.name} lists images. To judge them, add --judge and --rubric.")
    table.require("input", *PAIR, "winner")
    if not table.rows:
        raise InputError(f"{table.name} has no rows, so there is nothing to compare.")
    return table


def _judged_pairs(frame: pd.DataFrame, source: str) -> TextTable:
    if frame.empty:
        raise InputError(f"{source} holds no judgement of an input with two systems.")
    return read_table(frame, expect=(*COLUMNS, *_VARIANT))


def _from_folder(folder: Path, notes: list[str]) -> pd.DataFrame:
    if is_run(folder):
        run = open_run(folder)
        frame = _by_scores(run.scores())
        notes += run.notes
        return frame
    if not is_comparison(folder):
        raise InputError(
            f"{folder} is not a comparison or a run. To judge its images, add --judge and --rubric."
        )
    comparison = open_comparison(folder)
    frame = comparison.table()
    notes += comparison.damage
    if unmade := frame.attrs["unmade"]:
        notes.append(
            f"{folder} is unfinished, with {count(unmade, 'judgement')} still to make. "
            "Run its compare command again."
        )
    return frame.drop(columns="rationale")


def _by_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Of two results for an input, the one with the better mean score wins."""
    keys, score = ["input", "judge", "dimension", *_VARIANT], scores["score"].copy()
    for (judge, dimension), own in scores.groupby(["judge", "dimension"]):
        score[own.index] *= 1 if direction_of(own, f"{judge} on {dimension}") else -1
    known = (*RESERVED, *COLUMNS, "system")
    rest = [name for name in map(str, scores) if name not in known and name[:1] != "_"]
    grouped = scores.assign(score=score).groupby([*keys, "system"], sort=False)
    items = grouped[["status", *rest]].first()
    items = items.assign(score=grouped["score"].mean().round(9)).reset_index()
    other = items[[*keys, "system", "score", "status"]]
    both = items.merge(other, on=keys, suffixes=("_a", "_b"))
    both = both[both["system_a"] < both["system_b"]]
    a, b = both["score_a"], both["score_b"]
    winner = np.select([a > b, a < b, a == b], [both["system_a"], both["system_b"], TIE], "")
    status = both["status_a"].where(a.isna(), both["status_b"].where(b.isna(), "ok"))
    return both.assign(winner=winner, status=status)


def _answers(table: TextTable, human: bool) -> pd.DataFrame:
    rows = table.frame.copy()
    if "judge" not in rows and "rater" not in rows and not human:
        rows["judge"] = Path(table.name).stem
    for name in (*COLUMNS, *_VARIANT):
        rows[name] = rows.get(name, "")
    a, b, winner = rows["system_a"], rows["system_b"], rows["winner"]
    rows["order"] = rows["order"].str.lower()
    rows["dimension"] = rows["dimension"].replace("", DEFAULT_DIMENSION)
    for column in ("input", *PAIR):
        _refuse(table, rows[column] == "", column, "is empty. Fill it in, or delete the row")
    for column in PAIR:
        _refuse(table, rows[column] == TIE, column, "is what a drawn match is called. Rename it")
    _refuse(table, a == b, "system_b", "is system_a too. Delete the row")
    _refuse(table, ~rows["order"].isin(list(_FLIPPED)), "order", "is not ab, ba or empty")
    # A system's name comes first, since a system may be called a or b.
    side = winner.str.lower().mask(winner == b, "b").mask(winner == a, "a")
    fix = "is neither of the row's systems, nor a, b, tie or empty"
    _refuse(table, ~side.isin(list(_POINTS)), "winner", fix)
    lettered = (winner != a) & (winner != b) & side.isin(["a", "b"])
    if lettered.any() and {"a", "b"} & set(pd.concat([a, b]).str.lower()):
        _refuse(table, lettered, "winner", "could be a side or a system. Write the system's name")
    failed = ~rows["status"].str.lower().isin(["ok", ""])
    if human:
        rows["rater"], rows["judge"] = rows["rater"].mask(rows["rater"] == "", rows["judge"]), ""
    elif "judge" in table.cells:
        unnamed = (rows["judge"] == "") & (rows["rater"] == "")
        _refuse(table, unnamed, "judge", "is empty, and no rater is named. Fill one in")
        _refuse(table, rows["judge"] == PEOPLE, "judge", "is what raters are called. Rename it")
    return rows.assign(points=side.map(_POINTS).astype(float).mask(failed))


def _refuse(table: TextTable, bad: "pd.Series[bool]", column: str, problem: str) -> None:
    if bad.any():
        row = table.rows[int(np.argmax(bad))]
        text = table.frame[column][row][:60]
        raise InputError(f"{table.name}, row {row}: {text!r} in column {column!r} {problem}.")


def _scorers(rows: pd.DataFrame, notes: list[str]) -> "pd.Series[str]":
    """One judge under two rubrics or protocols is two scorers."""
    names = rows["judge"].replace("", PEOPLE)
    for judge, own in rows[rows["judge"] != ""].groupby("judge"):
        if len(served := set(own.get("served_model", ())) - {""}) > 1:
            notes.append(f"{judge} was served by several models: {listing(sorted(served))}.")
        if varying := [name for name in _VARIANT if own[name].nunique() > 1]:
            names[own.index] = f"{judge} (" + own[varying].agg(", ".join, axis=1) + ")"
            notes.append(
                f"{judge} judged with more than one {listing(varying)}; each stands alone."
            )
    return names
