"""Columns from a file's name, an id or a header, by a pattern such as `{input}_{system}.png`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from judgekit.analysis.loading.tables.table import OURS, SourceTable
from judgekit.analysis.loading.tables.wide import value_columns
from judgekit.errors import InputError
from judgekit.text import count, listing

FILE, HEADER = "file", "header"
"""What a pattern may read, besides a column."""

_PART = re.compile(r"(\{\w+\+?\}|\*)")
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class NamePattern:
    """`{name}` takes text with no `/` in it, and `*` passes over any text.

    Where a text can be split in two ways, the one field written `{name+}` takes the extra parts.
    """

    def __init__(self, text: str) -> None:
        self.text, parts = text, _PART.split(text)
        self.fields = [part.strip("{+}") for part in parts[1::2] if part != "*"]
        self._open = [part for part in parts[1::2] if part.endswith("+}")]
        named_once = len(set(self.fields)) == len(self.fields)
        if not (self.fields and named_once and all(map(str.isidentifier, self.fields))):
            raise InputError(
                f"The pattern {text!r} needs fields with different names, as in "
                "{input}_{system}.png."
            )
        self._shortest, self._longest = (_compiled(parts, lazy) for lazy in ("?", ""))

    def match(self, text: str) -> re.Match[str] | None:
        text = text.replace("\\", "/")
        shortest = self._shortest.fullmatch(text)
        longest = self._longest.fullmatch(text) if shortest and len(self._open) != 1 else None
        if shortest and longest and longest.groups() != shortest.groups():
            raise InputError(
                f"The pattern {self.text!r} can read {text!r} as {_reading(shortest)}, or as "
                f"{_reading(longest)}. Mark the one field that takes the extra parts with a +, as "
                f"in {{{self.fields[0]}+}}."
            )
        return shortest


def _compiled(parts: list[str], lazy: str) -> re.Pattern[str]:
    def expression(part: str) -> str:
        if part == "*":
            return f".*{lazy}"
        if not _PART.fullmatch(part):
            return re.escape(part)
        return f"(?P<{part.strip('{+}')}>{'.+' if part.endswith('+}') else '[^/]+' + lazy})"

    return re.compile("".join(map(expression, parts)), re.DOTALL | re.IGNORECASE)


def _reading(match: re.Match[str]) -> str:
    return listing(f"{name} {text!r}" for name, text in match.groupdict().items())


def apply_pattern(table: SourceTable, where: str, pattern: NamePattern) -> SourceTable:
    """The very same table if the pattern fits nothing in it, as it may be meant for another."""
    if where == HEADER:
        return _from_header(table, pattern)
    column = table.find(where)
    if where == FILE and (named := _from_file(table, pattern)) is not table:
        return named
    return _from_column(table, column, pattern) if column else table


def _from_file(table: SourceTable, pattern: NamePattern) -> SourceTable:
    """The pattern is held against as many parts of the path as it has itself."""
    path, depth = table.origin, pattern.text.count("/") + 1
    match = pattern.match("/".join(path.parts[-depth:]))
    missing = [name for name in pattern.fields if name not in table.cells]
    if not match or not missing:
        return table
    rest = match.string
    for name in reversed(pattern.fields):
        rest = rest[: match.start(name)] + rest[match.end(name) :]
    *folders, file = rest.split("/")
    stem = file.removesuffix(path.suffix).strip("_-. ") or "judge"
    origin = Path(*path.parts[:-depth], *folders, stem + path.suffix)
    filled = table.with_columns({name: [match[name]] * len(table.rows) for name in missing})
    return replace(filled, origin=origin)


def _from_column(table: SourceTable, column: str, pattern: NamePattern) -> SourceTable:
    cells = table.cells[column]
    matches = {text: match for text in set(cells) if (match := pattern.match(text))}
    if not matches:
        return table
    for position, text in enumerate(cells):
        if text not in matches:
            fix = f"does not fit the pattern {pattern.text!r}. Correct it, or delete the row"
            raise table.bad_row(position, column, fix)
    return table.with_columns({name: [matches[c][name] for c in cells] for name in pattern.fields})


def _from_header(table: SourceTable, pattern: NamePattern) -> SourceTable:
    """A row for each cell of the columns whose names fit."""
    if table.value or set(pattern.fields) <= table.cells.keys():
        return table
    fits_any = _PART.fullmatch(pattern.text)
    names = value_columns(table)[0] if fits_any else [n for n in table.cells if n not in OURS]
    matches = {name: match for name in names if (match := pattern.match(name))}
    if not matches:
        return table
    rest, size = table.without(matches), len(table.rows)
    if "input" in pattern.fields and not {"rater", "judge", "system"} & rest.cells.keys():
        rest = rest.with_columns({"rater": [f"row {row} of {table.name}" for row in table.rows]})
    columns = {f: [m[f] for m in matches.values() for _ in range(size)] for f in pattern.fields}
    value = "winner" if "system_a" in (*pattern.fields, *table.cells) else "score"
    columns[value] = [cell for name in matches for cell in table.cells[name]]
    long = rest.take([*range(size)] * len(matches)).with_columns(columns)
    note = f"In {table.name}, {count(len(matches), 'column')} fit {pattern.text!r}"
    others = value_columns(rest)[0]
    return long.noting(note + (f"; {listing(others)} did not." if others else "."))


def filled(table: SourceTable, fill: Mapping[str, str]) -> SourceTable:
    """With each missing column as a constant, or put together as in `{person}_{garment}`."""
    for name, template in fill.items():
        wanted = _PLACEHOLDER.findall(template)
        if name in table.cells and name not in wanted:
            continue
        given: dict[str, Collection[object]] = {"row": table.rows}
        given |= {each: table.cells[column] for each in wanted if (column := table.find(each))}
        if not set(wanted) <= given.keys():
            continue
        form = "{}".join(
            text.replace("{", "{{").replace("}", "}}") for text in _PLACEHOLDER.split(template)[::2]
        )
        rows = zip(*(given[each] for each in wanted), table.rows, strict=True)
        table = table.with_columns({name: [form.format(*row) for row in rows]})
    return table
