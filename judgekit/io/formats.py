"""Each table format, read into a `Sheet`. The kind is told from the bytes before the name."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from judgekit.errors import InputError
from judgekit.io import limits
from judgekit.io.cells import cell_text, fold, one_spelling, parse_number, unescape_formula
from judgekit.io.files import decode, read_bytes, too_deep
from judgekit.io.grids import HEAD_ROWS, Sheet, check_shape, extent, known_names, read_grid
from judgekit.io.parquet import check_unpacked_size, holds_bytes, open_parquet
from judgekit.io.workbooks import read_workbook

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
# In order of preference: a comma is the likeliest to be there for another reason.
_SEPARATORS = "\t;,|"


def read_sheet(path: Path, known: Collection[str], header: bool) -> Sheet:
    """A file's columns as text. `known` holds the folded names that the header may have."""
    name = str(path)
    if path.suffix.lower() == ".parquet" and path.is_file():
        return read_parquet(path)
    data = read_bytes(path, limits.TABLE_BYTES)
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return read_parquet(path)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, name, known, header)
    if data.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(
            f"{name} is compressed, password-protected or in Excel's old format. "
            "Save it as plain .xlsx or .csv."
        )
    if data.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF")):
        raise InputError(f"{name} is an image, where a table or a folder of data is expected.")
    text, note = decode(data, name)
    del data
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*\[?\s*\{\s*"', text):
        sheet = as_text(_read_json(text, name, known))
    else:
        sheet = _read_delimited(text, name, known, header)
    sheet.notes[:0] = [note] if note else []
    return sheet


def as_text(sheet: Sheet) -> Sheet:
    sheet.columns = {title: list(map(cell_text, cells)) for title, cells in sheet.columns.items()}
    return sheet


def read_parquet(path: Path) -> Sheet:
    """Every column but those that hold files, which may not fit in memory."""
    with open_parquet(path) as file:
        check_shape(str(path), file.metadata.num_rows, len(file.schema_arrow))
        titles = [field.name for field in file.schema_arrow if not holds_bytes(field.type)]
        titles = [title for title in titles if not title.startswith("__index_level_")]
        check_unpacked_size(path, file, titles)
        table = file.read(titles)
        return as_text(Sheet(table.to_pydict(), range(1, file.metadata.num_rows + 1)))


def from_frame(frame: Any, name: str) -> Sheet:
    """A DataFrame's columns as they are, with the named levels of its index."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    titles = list(map(cell_text, frame.columns))
    if len(set(titles)) < len(titles):
        twice = Counter(titles).most_common(1)[0][0]
        raise InputError(f"{name} has two columns named {twice!r}. Rename one.")
    columns = {title: frame.iloc[:, n].tolist() for n, title in enumerate(titles)}
    return Sheet(columns, range(1, len(frame) + 1))


def from_records(records: Sequence[Any], name: str, rows: Sequence[int] | None = None) -> Sheet:
    """Dictionaries as columns, with their values as they are."""
    rows = rows or range(1, len(records) + 1)
    keys: dict[Any, None] = {}
    for number, record in zip(rows, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(
                f'{name}, row {number}: {record!r:.40} is not a record like {{"column": value}}.'
            )
        keys.update(dict.fromkeys(record))
    check_shape(name, len(records), len(keys))
    return Sheet({cell_text(key): [record.get(key) for record in records] for key in keys}, rows)


def _read_delimited(text: str, name: str, known: Collection[str], header: bool) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    text = one_spelling(text)
    if declared := re.match(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _fitness(text[:200_000], each, known))
    escaped = "'" in text and re.search(r"'[=+\-@\t\r]", text)
    clean = (lambda cell: unescape_formula(cell.strip())) if escaped else str.strip
    try:
        sheet = read_grid(_split(text, separator, name), name, known, header, clean)
    except _BadQuotes:
        if separator != "\t" or re.search(r'(^|\t)"[^"\t\r\n]*(\t|\r?$)', text, re.MULTILINE):
            raise
        # Many programs write TSV with no quoting, so a cell may begin with a quotation.
        sheet = read_grid(_split(text, "\t", name, quote=None), name, known, header, clean)
    sheet.decimal_comma = separator == ";"
    return sheet


class _BadQuotes(InputError):
    pass


def _split(text: str, separator: str, name: str, quote: str | None = '"') -> Iterator[list[str]]:
    # StringIO would hold four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    count = 0
    try:
        for count, row in enumerate(reader, 1):  # noqa: B007 (for the message)
            yield row
    except csv.Error as error:
        where = f"{name}, row {count + 1}"
        if "field limit" in str(error):
            limit = f"{limits.CELL_CHARACTERS:,} characters"
            raise InputError(f"{where}: a cell is over the limit of {limit}.") from None
        raise _BadQuotes(
            f"{where}: a quoted cell is not closed where it ends. "
            'Close the quote, and write a " inside a cell as "".'
        ) from None


def _fitness(text: str, separator: str, known: Collection[str]) -> tuple[int, int]:
    """Known names in one row, then the number of rows that split evenly."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows.extend(filter(extent, islice(reader, HEAD_ROWS)))
    hits = max((known_names(row, known) for row in rows), default=0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    even = max(widths.values(), default=0)
    if not hits and even <= len(rows) / 2:
        even = 0
    # A known name alone on its line heads a single column, whatever its cells hold.
    if hits == 1 and fold("".join(rows[0])) in known and len(rows[0]) == 1:
        even = -even
    return hits, even


def _read_json(text: str, name: str, known: Collection[str]) -> Sheet:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    gap = re.compile(r"\s*")
    values, lines, line, at = [], [], 1, 0
    try:
        while (start := gap.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", at, start)
            value, at = decoder.raw_decode(text, start)
            if text.count("[", start, at) + text.count("{", start, at) > 8 and too_deep(value):
                raise RecursionError
            values.append(value)
            lines.append(line)
            line += text.count("\n", start, at)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except ValueError as error:
        raise InputError(f"{name}, from line {line}: {error}.") from None
    except RecursionError:
        raise InputError(f"{name} is nested deeper than the limit of {limits.NESTING}.") from None
    if not values:
        raise InputError(f"{name} is empty.")
    if len(values) == 1 and isinstance(values[0], list):
        return from_records(values[0], name)
    if len(values) == 1 and isinstance(values[0], dict):
        return from_records(_records_in(values[0], name, known), name)
    return from_records(values, name, lines)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {twice!r} is given twice in one record; remove one")
    return record


def _records_in(document: dict[str, Any], name: str, known: Collection[str]) -> list[Any]:
    """The records of a JSON object: by column, by key, wrapped in it, or the object itself."""
    values = list(document.values())
    if known_names(document, known):
        if _all(values, list) and len(set(map(len, values))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if _all(values, dict):
            return [{key: each.get(row) for key, each in document.items()} for row in values[0]]
    elif _all(values, dict) and (known_names(values[0], known) or "0" not in values[0]):
        return [{"key": key, **record} for key, record in document.items()]
    elif "score" in known and values and all(map(_is_score, values)):
        return [{"key": key, "score": value} for key, value in document.items()]
    match document:
        case {"columns": [*titles], "data": [*rows]} if _all(rows, list):
            if set(map(len, rows)) == {len(titles)}:
                return [dict(zip(map(cell_text, titles), row, strict=True)) for row in rows]
    lists = [key for key, each in document.items() if isinstance(each, list) and _all(each, dict)]
    if known_names(document.keys() - lists, known) or not lists:
        return [document]
    if len(lists) > 1:
        raise InputError(
            f"{name} holds several lists of records ({', '.join(lists)}). Keep one in a file."
        )
    return list(document[lists[0]])


def _is_score(value: Any) -> bool:
    """A number, a list of them, either as text, or nothing."""
    if isinstance(value, list):
        return all(not isinstance(each, list) and _is_score(each) for each in value)
    try:
        parse_number(cell_text(value))
    except ValueError:
        return isinstance(value, bool)
    return True


def _all(values: Iterable[Any], kind: type) -> bool:
    return set(map(type, values)) == {kind}
