"""Rows that sum up the others, and so are no item, rater or system."""

import re

import numpy as np
import pandas as pd

from judgekit.analysis.loading.tables.table import OURS, SourceTable
from judgekit.text import count, listing

_WORDS = (
    "totals?|sub-?totals?|sum|means?|averages?|avg\\.?|median|overall|mos|std(ev|\\.)?|sd|"
    "standard deviation|gesamt|summe|mittelwert|durchschnitt|moyenne|promedio|"
    "合计|总计|平均值?|合計"
)
_TOTAL = re.compile(
    rf"\W*((grand|overall|column|weighted)[ _])?({_WORDS})"
    r"([ _](scores?|ratings?|all)| of .+| ?(±|\+/-) ?\w+)?"
    r"( ?\(.*\))?\W*|\S+ (total|average)|all",
    re.IGNORECASE,
)


def _labels(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells name a total. A column that holds nothing else is about something else."""
    distinct = cells.unique().tolist()
    totals = [text for text in distinct if _TOTAL.fullmatch(text)]
    return cells.isin(totals if len(totals) < len(distinct) else [])


def without_total_rows(table: SourceTable) -> SourceTable:
    ids = [name for name in ("input", "key", "uid", "result", "rater") if name in table.cells]
    first = [name for name in list(table.cells)[:1] if name not in OURS]
    texts = (text for name in (*ids, *first, "system") for text in set(table.cells.get(name, ())))
    if not any(map(_TOTAL.fullmatch, texts)):
        return table
    frame = table.frame
    marks = {name: _labels(frame[name]) for name in ids or first}
    if "input" in frame:
        beside = {*first, "system"} & set(frame)
        marks |= {name: _labels(frame[name]) & (frame["input"] == "") for name in beside - {*ids}}
    total = np.any([mark.to_numpy() for mark in marks.values()], axis=0)
    if not total.any():
        return table
    labels = dict.fromkeys(repr(text) for name, mark in marks.items() for text in frame[name][mark])
    note = f"In {table.name}, left out {count(total.sum(), 'row')} of totals: {listing(labels)}."
    return table.take(np.flatnonzero(~total).tolist()).noting(note)


def without_total_systems(rows: pd.DataFrame, name: str, notes: list[str]) -> pd.DataFrame:
    """A baseline may be called `mean`, so a system goes only if it is the others' mean or sum."""
    labelled = _labels(rows["system"])
    key = [column for column in ("input", "judge", "rater", "dimension") if column in rows]
    for system in rows["system"][labelled].unique():
        others = rows[~labelled].groupby(key)["score"].agg(["mean", "sum"])
        both = rows[rows["system"] == system].join(others, on=key).dropna(subset=["score", "mean"])
        rounding = 0.06 * rows["score"][~labelled].std()
        if len(both) and any(np.allclose(both["score"], both[c], atol=rounding) for c in others):
            notes.append(f"In {name}, left out {system!r}, which only sums up the other systems.")
            labelled, rows = labelled[rows["system"] != system], rows[rows["system"] != system]
    return rows
