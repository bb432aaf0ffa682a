"""The one reader of manifests, ratings and score tables. Every cell comes out as text."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.errors import InputError
from judgekit.io.cells import ambiguous_number, fold, match_columns, parse_number
from judgekit.io.formats import as_text, from_frame, read_sheet
from judgekit.io.grids import Sheet
from judgekit.io.writing import write_table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["TextTable", "read_table", "write_table"]

_PLAIN_NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]+)?"


@dataclass(frozen=True, eq=False)
class TextTable:
    """A table of text. Only `frame` and `numbers` load pandas."""

    name: str
    """What messages call it."""
    cells: Mapping[str, Sequence[str]] = field(repr=False)
    """By column; an empty cell is `""`."""
    rows: Sequence[int] = field(repr=False)
    """Each row's number as a spreadsheet shows it; the line in JSONL; else counted from 1."""
    notes: tuple[str, ...] = ()
    decimal_comma: bool = False
    """Whether the file's separator suggests that `4,125` is a little over four."""
    titles: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The file's own name for each column."""

    @cached_property
    def frame(self) -> "pd.DataFrame":
        """The cells, indexed by `rows`."""
        import numpy as np
        import pandas as pd
        import pyarrow as pa

        # Arrow takes in a million strings several times as fast as pandas does.
        columns = {
            title: pa.array(cells, pa.large_string()).to_pandas().array
            for title, cells in self.cells.items()
        }
        return pd.DataFrame(columns, index=pd.Index(np.array(self.rows, dtype="int64")))

    @property
    def file_columns(self) -> list[str]:
        return list(dict.fromkeys(self.titles.values()))

    def require(self, *names: str) -> None:
        """Raise an InputError unless the table has all these columns."""
        missing = [name for name in names if name not in self.cells]
        if missing:
            raise no_such_columns(self.name, missing, self.file_columns)

    def numbers(self, column: str) -> "pd.Series[float]":
        """A column as floats, indexed like `frame`, with NaN for an empty or `NA` cell."""
        self.require(column)
        cells = self.frame[column]
        plain = cells.str.fullmatch(_PLAIN_NUMBER)
        values = cells.where(plain).astype("float64[pyarrow]").astype("float64")
        unusual = {}
        for text in cells[~plain].unique().tolist():
            try:
                unusual[text] = parse_number(text)
            except ValueError as error:
                fix = f"{error}. Correct it, or leave the cell empty if there is none."
                raise self._bad_cell(column, text, fix) from None
        commas = self.decimal_comma or any("," in text for text in unusual)
        if commas and (text := ambiguous_number(cells.unique().tolist(), self.decimal_comma)):
            decimal, whole = text.replace(",", "."), text[:-4] + text[-3:]
            fix = f"could mean {decimal} or {whole}. Write numbers with no thousands marks, and "
            fix += "decimal commas." if self.decimal_comma else "decimal points."
            raise self._bad_cell(column, text, fix)
        if unusual:
            values[~plain] = cells[~plain].map(unusual).to_numpy(dtype="float64")
        return values

    def _bad_cell(self, column: str, text: str, problem: str) -> InputError:
        row = self.frame.index[self.frame[column] == text][0]
        title = self.titles.get(column, column)
        return InputError(f"{self.name}, row {row}: {text[:60]!r} in column {title!r} {problem}")


def read_table(
    source: "str | os.PathLike[str] | pd.DataFrame",
    *,
    expect: Collection[str] = (),
    columns: Mapping[str, str] | None = None,
    header: bool = True,
) -> TextTable:
    """Read CSV, TSV, JSON, JSONL, xlsx, Parquet or a DataFrame.

    `expect` holds our column names: they locate the header under title rows, and match in any case
    and spacing. `columns` maps our names to the file's. Without a `header`, the columns are named
    "1", "2" and so on.
    """
    columns = columns or {}
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        sheet = read_sheet(Path(source), folded_names(expect, columns), header)
    elif hasattr(source, "iloc"):
        name = "The DataFrame"
        sheet = as_text(from_frame(source, name))
    else:
        raise InputError(f"A table is a path or a DataFrame, not a {type(source).__name__}.")
    return _renamed(sheet, name, expect, columns)


def folded_names(expect: Collection[str], columns: Mapping[str, str]) -> set[str]:
    return {fold(name) for name in (*expect, *columns, *columns.values())}


def no_such_columns(name: str, missing: Sequence[str], titles: Sequence[str]) -> InputError:
    shown = ", ".join(title[:40] for title in titles[:30]) + (", ..." if len(titles) > 30 else "")
    close = get_close_matches(missing[0], titles, n=1)
    return InputError(
        f"{name} has no column {' or '.join(map(repr, missing))}. Its columns: {shown or 'none'}. "
        f"If it has another name, say so with --columns {missing[0]}={(close or ['NAME'])[0]}."
    )


def _renamed(
    sheet: Sheet, name: str, expect: Collection[str], columns: Mapping[str, str]
) -> TextTable:
    matched = match_columns(sheet.columns, expect, columns, name)
    cells = {ours: sheet.columns[theirs] for ours, theirs in matched.items()}
    notes = [
        f"{name} has no column {theirs!r}, so its own {ours!r} was used."
        for ours, theirs in columns.items()
        if ours in matched and fold(matched[ours]) != fold(theirs)
    ]
    return TextTable(name, cells, sheet.rows, (*sheet.notes, *notes), sheet.decimal_comma, matched)
