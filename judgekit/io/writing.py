"""Writes tables so that text stays text, numbers stay numbers, and `read_table` gets both back."""

import csv
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit.errors import InputError
from judgekit.io.cells import cell_text, escape_formula, is_missing, json_default
from judgekit.io.files import replacing

if TYPE_CHECKING:
    import pandas as pd

_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_575, 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f]")


def write_table(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write the columns, not the index, in the format that the suffix names. Atomic."""
    path = Path(path)
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(_WRITERS)}.")
    with replacing(path) as scratch:
        writer(frame, scratch)


def _rows(frame: "pd.DataFrame") -> Iterator[list[Any]]:
    for start in range(0, len(frame), 10_000):
        part = frame.iloc[start : start + 10_000]
        columns = (map(_plain, cells.tolist()) for _, cells in part.items())
        yield from map(list, zip(*columns, strict=True))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if is_missing(value):
        return None
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _flat(value: Any) -> str | float | None:
    return value if value is None or isinstance(value, str | int | float) else cell_text(value)


def _write_delimited(frame: "pd.DataFrame", path: Path, separator: str = ",") -> None:
    def safe(value: Any) -> Any:
        value = _flat(value)
        return escape_formula(value.replace("\0", "\ufffd")) if isinstance(value, str) else value

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(safe, frame.columns))
        writer.writerows(map(safe, row) for row in _rows(frame))


def _write_jsonl(frame: "pd.DataFrame", path: Path) -> None:
    titles = list(map(str, frame.columns))
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        for row in _rows(frame):
            record = dict(zip(titles, row, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=json_default) + "\n")


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    # Arrow wants one type a column, which lists of records and mixed cells do not have.
    frame = frame.infer_objects().rename(columns=str)
    for title in frame.columns[frame.dtypes == "object"]:
        cells = [_flat(_plain(value)) for value in frame[title]]
        if len({type(cell) for cell in cells if cell is not None}) > 1:
            cells = [None if cell is None else cell_text(cell) for cell in cells]
        frame[title] = cells
    frame.to_parquet(path, index=False)


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    rows = [list(map(_flat, row)) for row in [list(frame.columns), *_rows(frame)]]
    longest = max((len(cell) for row in rows for cell in row if isinstance(cell, str)), default=0)
    if len(frame) > _EXCEL_ROWS or longest > _EXCEL_CHARACTERS:
        raise InputError(
            f"A workbook holds {_EXCEL_ROWS:,} rows and {_EXCEL_CHARACTERS:,} characters a cell, "
            "and this table has more. Write .csv, .jsonl or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def text_cell(text: str) -> Any:
        text = re.sub("[\ufffe\uffff]", "\ufffd", text)
        cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", text))
        cell.data_type = "s"  # Else text that starts with = is stored as a formula.
        return cell

    with path.open("wb") as file:
        for row in rows:
            sheet.append([text_cell(cell) if isinstance(cell, str) else cell for cell in row])
        book.save(file)


_WRITERS: dict[str, Any] = {
    ".csv": _write_delimited,
    ".tsv": lambda frame, path: _write_delimited(frame, path, "\t"),
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
