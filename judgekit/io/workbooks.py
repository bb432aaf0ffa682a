"""Reads .xlsx workbooks as their user sees them."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice, repeat
from typing import Any

from judgekit.errors import InputError
from judgekit.io import limits
from judgekit.io.cells import cell_text
from judgekit.io.grids import HEAD_ROWS, Sheet, extent, known_names, read_grid


def read_workbook(data: bytes, name: str, known: Collection[str], header: bool) -> Sheet:
    try:
        with warnings.catch_warnings():
            # openpyxl warns of every style and extension that it does not keep.
            warnings.simplefilter("ignore")
            return _read(data, name, known, header)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged archive fails in zipfile, the XML parser or openpyxl.
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). Save it again as .xlsx or .csv."
        ) from None


def _read(data: bytes, name: str, known: Collection[str], header: bool) -> Sheet:
    from openpyxl import load_workbook

    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > limits.TABLE_BYTES:
        raise InputError(f"{name} unpacks to over the limit of {limits.TABLE_BYTES >> 20:,} MB.")
    book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    hits = {}
    for each in book.worksheets:
        head = list(islice(_rows(each, None, name), HEAD_ROWS))
        if each.sheet_state == "visible" and any(map(extent, head)):
            hits[each.title] = max(known_names(row, known) for row in head)
    if not hits:
        raise InputError(f"{name} is empty.")
    title = max(hits, key=hits.__getitem__)
    parts = (archive.read(part) for part in archive.namelist() if "/worksheets/" in part)
    formulas = None
    if any(re.search(rb"<f[ >]", part) for part in parts):
        formulas = load_workbook(io.BytesIO(data), read_only=True)[title]
    sheet = read_grid(_padded(_rows(book[title], formulas, name)), name, known, header)
    if others := [other for other in hits if other != title]:
        sheet.notes.append(f"{name}: read the sheet {title!r}, not {', '.join(map(repr, others))}.")
    return sheet


def _rows(values: Any, formulas: Any, name: str) -> Iterator[list[str]]:
    # Some programs store a wrong extent, which would hide rows.
    for sheet in filter(None, (values, formulas)):
        sheet.reset_dimensions()
    for cells, written in zip(values.rows, formulas.rows if formulas else repeat(()), strict=False):
        for cell, source in zip(cells, written, strict=False):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise InputError(
                    f"{name}, cell {source.coordinate}: the formula has no saved value. "
                    "Open the file in a spreadsheet program and save it."
                )
        # Formatting alone can make a row thousands of cells wide.
        row = list(map(_shown, cells))
        yield row[: extent(row)]


def _padded(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    """A workbook stores no empty cells at the end of a row, so a short row is not a cut one."""
    head = list(islice(rows, HEAD_ROWS))
    width = max(map(len, head))
    for part in (head, rows):
        yield from (row and row + [""] * (width - len(row)) for row in part)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str) and "_x00" in value:
        value = re.sub("_x(00[01][0-9A-F])_", lambda code: chr(int(code[1], 16)), value)
    # The id 007, typed into a cell with the format 000, is stored as 7.
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return cell_text(value)
