"""Rows of cells as named columns: finds the header, and passes over titles and blank rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from typing import Any

from judgekit.errors import InputError
from judgekit.io import limits
from judgekit.io.cells import fold

HEAD_ROWS = 50
"""How far down the header is looked for."""
# Small enough that rows are gone before the garbage collector has to walk them.
_CHUNK_ROWS = 256
_FOOTER = re.compile(r"(grand )?(total|sum|mean|average):?|```", re.IGNORECASE)


@dataclass
class Sheet:
    """What each file format is read into."""

    columns: dict[str, list[Any]]
    rows: Sequence[int]
    """Each row's number in the file."""
    notes: list[str] = field(default_factory=list)
    decimal_comma: bool = False


def check_shape(name: str, rows: int, columns: int) -> None:
    sizes = ((rows, limits.TABLE_ROWS, "rows"), (columns, limits.TABLE_COLUMNS, "columns"))
    for count, limit, what in sizes:
        if count > limit:
            raise InputError(f"{name} is over the limit of {limit:,} {what}. Split the table.")


def known_names(row: Iterable[str], known: Collection[str]) -> int:
    """How many of the folded names in `known` the row holds."""
    return len({fold(cell) for cell in row if len(cell) < 200}.intersection(known))


def extent(row: Sequence[str]) -> int:
    """A row's width without the empty cells at its end."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1].strip()), 0)


def find_header(head: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The row that names most known columns, else the first as wide as most rows are."""
    widths = [extent(row) for row in head]
    counts = Counter(filter(None, widths))
    usual = max(counts, key=lambda width: (counts[width], width))
    hits = [known_names(row, known) for row in head]
    if max(hits) >= min(2, usual):
        return hits.index(max(hits))
    return next(n for n, width in enumerate(widths) if width >= usual)


def read_grid(
    rows: Iterator[list[str]],
    name: str,
    known: Collection[str],
    header: bool,
    clean: Callable[[str], str] = str.strip,
) -> Sheet:
    head = list(islice(rows, HEAD_ROWS))
    if not any(map(extent, head)):
        raise InputError(f"{name} is empty, or has nothing in its first {HEAD_ROWS} rows.")
    notes = []
    if header:
        start = find_header(head, known) + 1
        names = list(map(clean, head[start - 1]))
        if any(map(extent, head[: start - 1])):
            notes.append(f"{name}: the header is row {start}; the rows above it were left out.")
    else:
        start, names = 0, [str(n + 1) for n in range(max(map(len, head)))]
    body = _Body(name, names, header, clean)
    rest = chain(head[start:], rows)
    while chunk := list(islice(rest, _CHUNK_ROWS)):
        body.add(chunk, start + 1)
        start += len(chunk)
        check_shape(name, start - 1, len(names))
    if footer := body.drop_footer():
        notes.append(f"{name}: row {footer} closes the table and is not data; it was left out.")
    if body.short:
        notes.append(
            f"{name}: {len(body.short)} row(s) end early, first row {body.short[0]}; "
            "their last cells were read as empty."
        )
    return Sheet(_name_columns(names, body.columns, name), body.numbers, notes)


class _Body:
    """Collects the rows under the header, column by column."""

    def __init__(self, name: str, names: list[str], header: bool, clean: Callable[[str], str]):
        self.name, self.names, self.header, self.clean = name, names, header, clean
        self.columns: list[list[str]] = [[] for _ in names]
        self.numbers: list[int] = []
        self.short: list[int] = []

    def add(self, rows: list[list[str]], first: int) -> None:
        if not any(rows):
            return
        numbers: Iterable[int] = range(first, first + len(rows))
        if set(map(len, rows)) != {len(self.names)}:
            rows = list(map(self._fit, rows, numbers))
        columns = [list(map(self.clean, cells)) for cells in zip(*rows, strict=True)]
        # Look at single rows only where the first column hints at a blank one or a second header.
        if "" in columns[0] or self.names[0] in columns[0]:
            repeated = tuple(self.names) if self.header else None
            keep = [any(row) and row != repeated for row in zip(*columns, strict=True)]
            columns = [list(compress(cells, keep)) for cells in columns]
            numbers = compress(numbers, keep)
        self.numbers.extend(numbers)
        for column, cells in zip(self.columns, columns, strict=True):
            # Equal cells share one string, which saves most of the memory.
            column.extend(map(dict[str, str]().setdefault, cells, cells))

    def drop_footer(self) -> int | None:
        """Remove a last row of totals: one so labelled, with a gap where no other row has one."""
        if len(self.numbers) < 2 or not _FOOTER.fullmatch(self.columns[0][-1]):
            return None
        if not any(not column[-1] and column.count("") == 1 for column in self.columns):
            return None
        if self.columns[0].count(self.columns[0][-1]) > 1:
            return None
        for column in self.columns:
            column.pop()
        self.short = [number for number in self.short if number != self.numbers[-1]]
        return self.numbers.pop()

    def _fit(self, row: list[str], number: int) -> list[str]:
        width, filled = len(self.names), extent(row)
        if filled > width:
            raise InputError(
                f"{self.name}, row {number}: {filled} cells, but the table has {width} columns. "
                'Put "quotes" around a cell that holds the separator, or name the extra column.'
            )
        if filled and len(row) < extent(self.names):
            self.short.append(number)
        return row[:width] + [""] * (width - len(row))


def _name_columns(names: list[str], columns: list[list[str]], name: str) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for position, (title, cells) in enumerate(zip(names, columns, strict=True), 1):
        if not title and not any(cells):
            continue
        if named.setdefault(title or f"column_{position}", cells) != cells:
            raise InputError(f"{name} has two different columns named {title!r}. Rename one.")
    return named
