"""Users' score and rating tables, in whatever layout, as one row per score."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit.analysis.loading.options import Source, Wide
from judgekit.errors import InputError
from judgekit.io.cells import fold, parse_number
from judgekit.io.tables import TextTable, read_table
from judgekit.schema import DEFAULT_DIMENSION, ITEM, PROSE, RESERVED
from judgekit.text import listing

PAIR = ["system_a", "system_b"]
COMPARISON = (*PAIR, "order", "winner")
"""The columns that only comparisons have."""

_EXPECTED = (*ITEM, *RESERVED, *COMPARISON, "uid", "result")
_RATER_NAME = re.compile(r"(r|s|p|h|u|human|user|worker)?\d+|(rater|annotator|subject|observer).+")
_TWO_RATINGS = r"^\[\s*(\d*\.?\d+)\s*,\s*(\d*\.?\d+)\s*\]$"
_TRUTH = {"": True, "true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def open_table(source: Source | TextTable, columns: Mapping[str, str] | None) -> TextTable:
    """A table of scores, ratings or comparisons, under our names for its columns."""
    if isinstance(source, TextTable):
        return source
    table = read_table(source, expect=_EXPECTED, columns=columns)
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    return table


def holds_scores(table: TextTable) -> bool:
    """Whether a table has scores or ratings, and not comparisons or a list of images."""
    if {*PAIR, "winner"} & table.cells.keys():
        return False
    if "result" in table.cells:
        return bool({"score", "judge", "rater"} & table.cells.keys())
    return "system" in table.cells or _is_imagenhub(table)


def refuse(table: TextTable, bad: "pd.Series[bool]", column: str, problem: str) -> None:
    """Raise an InputError about the first of the bad rows, if there is one."""
    if bad.any():
        row = bad.index[int(np.argmax(bad))]
        text = table.frame[column][row][:60]
        raise InputError(f"{table.name}, row {row}: {text!r} in column {column!r} {problem}.")


def read_scores(table: TextTable, notes: list[str]) -> pd.DataFrame:
    """A table with a row per score, or with a column per dimension."""
    notes += table.notes
    table.require(*ITEM)
    details = table.cells.get("details", ())
    if "score" not in table.cells and any('"attribute"' in cell for cell in details):
        # A table of named attributes needs no scores.
        rows = table.frame.assign(score=np.nan)
    elif "score" in table.cells or "dimension" in table.cells or "judge" not in table.cells:
        rows = table.frame.assign(score=table.numbers("score"))
    else:
        rows = _stack(table, _numeric_columns(table), "dimension", notes)
    return _checked(rows, table, DEFAULT_DIMENSION, "judge")


def read_ratings(
    table: TextTable,
    notes: list[str],
    *,
    dimensions: Collection[str],
    inputs: Collection[str],
    wide: Wide | None,
) -> pd.DataFrame:
    """Ratings in any layout. The judges' `dimensions` and `inputs` settle what is ambiguous.

    `rater` is empty where raters are not named, and `mos` says that a row is already a mean.
    """
    notes += table.notes
    if _is_imagenhub(table):
        return _imagenhub(table, inputs)
    table.require(*ITEM)
    value = next((name for name in ("score", "rating", "mos") if name in table.cells), None)
    if value and not wide:
        rows = table.frame.assign(score=table.numbers(value))
    else:
        rows = _stack(table, *_wide_layout(table, dimensions, wide), notes)
    only = next(iter(dimensions)) if len(dimensions) == 1 else DEFAULT_DIMENSION
    rows["mos"] = "rater" not in rows and value == "mos"
    return _checked(rows.drop(columns=PROSE, errors="ignore"), table, only, "rater")


def _checked(rows: pd.DataFrame, table: TextTable, dimension: str, who: str) -> pd.DataFrame:
    if "dimension" not in rows:
        rows["dimension"] = dimension
    for column in (*ITEM, who, "dimension"):
        if column in rows and len(empty := rows.index[rows[column] == ""]):
            raise InputError(
                f"{table.name}, row {empty[0]}: the {column} is empty. Fill it in or drop the row."
            )
    if "higher_is_better" in rows:
        said = rows["higher_is_better"].str.lower()
        if len(odd := said[~said.isin(list(_TRUTH))]):
            raise InputError(
                f"{table.name}, row {odd.index[0]}: higher_is_better is {odd.iloc[0]!r}. "
                "Write true or false."
            )
        rows["higher_is_better"] = said.map(_TRUTH).where(said != "")
    for column in {"scale_min", "scale_max"} & set(rows):
        rows[column] = table.numbers(column)
    return rows


def _numeric_columns(table: TextTable) -> list[str]:
    """Columns that mostly hold numbers, so that a typing slip is reported and not skipped."""

    def is_number(text: str) -> bool:
        try:
            parse_number(text)
        except ValueError:
            return False
        return True

    names = []
    for name, cells in table.cells.items():
        texts = [text for text in cells[:500] if text] or [text for text in cells if text]
        if name not in (*ITEM, *RESERVED) and 2 * sum(map(is_number, texts)) > len(texts):
            names.append(name)
    if not names:
        table.require("score")
    return names


def _wide_layout(
    table: TextTable, dimensions: Collection[str], wide: Wide | None
) -> tuple[list[str], str]:
    """The columns that hold ratings, and whether each is a rater or a dimension."""
    numeric = _numeric_columns(table)
    known = {fold(name) for name in dimensions} or {DEFAULT_DIMENSION}
    like_dimensions = [name for name in numeric if fold(name) in known]
    like_raters = [name for name in numeric if _RATER_NAME.fullmatch(fold(name))]
    if wide == "raters" or (not wide and "dimension" in table.cells):
        return like_raters or numeric, "rater"
    if wide or "rater" in table.cells or like_dimensions:
        return [name for name in numeric if name not in like_raters] or numeric, "dimension"
    if like_raters:
        return like_raters, "rater"
    raise InputError(
        f"{table.name} has no column 'score', and its columns {listing(numeric)} could be raters "
        "or dimensions. Say which with --wide raters or --wide dimensions, or name the one that "
        f"holds the ratings with --columns score={numeric[0]}."
    )


def _stack(table: TextTable, names: list[str], role: str, notes: list[str]) -> pd.DataFrame:
    notes.append(f"In {table.name}, each of the columns {listing(names)} was read as a {role}.")
    rest = table.frame.drop(columns=names)
    return pd.concat(rest.assign(score=table.numbers(name), **{role: name}) for name in names)


def _is_imagenhub(table: TextTable) -> bool:
    firsts = [cells[0] for name, cells in table.cells.items() if name != "uid"]
    return "uid" in table.cells and any(text.startswith("[") for text in firsts)


def _imagenhub(table: TextTable, inputs: Collection[str]) -> pd.DataFrame:
    """One rater's file: inputs by systems, with `[semantic, perceptual]` in each cell."""
    cells = pd.Series(table.frame.set_index("uid", append=True).stack())
    cells = cells[cells != ""]
    pairs = cells.str.extract(_TWO_RATINGS).astype(float)
    if len(odd := cells[pairs[0].isna()]):
        row, _, system = odd.index[0]
        raise InputError(
            f"{table.name}, row {row}: {odd.iloc[0]!r} in column {system!r} should be two "
            "ratings, as in [1, 0.5]."
        )
    task, _, number = Path(table.name).stem.rpartition("_rater")
    file = pd.Series(cells.index.get_level_values(1))
    stem = file.str.replace(r"\.\w{3,4}$", "", regex=True)
    # These files name an input by its picture. Take the spelling that the scores use.
    spellings = [stem, file, re.sub(r"\W+", "_", task.lower()) + "/" + stem]
    rows = pd.DataFrame({"input": max(spellings, key=lambda ids: ids.isin(list(inputs)).sum())})
    rows = rows.assign(system=cells.index.get_level_values(2), mos=False)
    rows["rater"] = f"rater{number}" if task else table.name
    semantic, perceptual = pairs.to_numpy().T
    scores = {"semantic": semantic, "perceptual": perceptual}
    scores["overall"] = np.sqrt(semantic * perceptual)
    return pd.concat(rows.assign(dimension=name, score=score) for name, score in scores.items())
