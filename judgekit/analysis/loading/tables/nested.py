"""JSON inside cells: paths into it, lists of ratings, and a rating in a wrapper."""

import ast
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any

from judgekit.analysis.loading.tables.table import SourceTable
from judgekit.io import limits
from judgekit.io.cells import cell_text
from judgekit.io.grids import check_shape

_Paths = Mapping[str, Sequence[str]]
"""The steps to take, for each column to make."""
_REDUCERS: dict[str, Callable[[list[float]], float]] = {"min": min, "max": max, "mean": fmean}
_WRAPPERS = {"rating", "score", "value", "number"}
_LONGEST_LITERAL = 10_000


def is_json(cell: str) -> bool:
    return cell.startswith(("[", "{"))


def _parsed(cell: str) -> Any:
    """A cell that holds JSON, or a list or dictionary as Python prints it; else its text."""
    if is_json(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(cell[:_LONGEST_LITERAL])
    return cell


def follow_paths(table: SourceTable, columns: Mapping[str, str]) -> SourceTable:
    """Make columns from names such as `scores.match.value`.

    A path through a list gives a row for each element, unless its next step is a position, `min`,
    `max` or `mean`.
    """
    paths = {ours: steps for ours, path in columns.items() if (steps := _steps(table, path))}
    if not paths:
        return table
    roots = {steps[0] for steps in paths.values()}
    positions, records = [], []
    for position in range(len(table.rows)):
        row = {root: _parsed(table.cells[root][position]) for root in roots}
        for record in _records(row, paths):
            positions.append(position)
            records.append(record)
            if len(records) > limits.TABLE_ROWS:
                check_shape(table.name, len(records), len(paths))
    made = {ours: [cell_text(record[ours]) for record in records] for ours in paths}
    made = {ours: cells for ours, cells in made.items() if any(cells)}
    if not made:
        return table
    # Whole documents would be repeated for each of their elements.
    spent = [name for name, cells in table.cells.items() if name in roots or is_json(cells[0])]
    kept = table.without(spent if len(positions) > len(table.rows) else roots)
    titles = {**table.titles, **{ours: columns[ours] for ours in made}}
    return replace(kept.take(positions).with_columns(made), titles=titles)


def _steps(table: SourceTable, path: str) -> list[str]:
    """A column and the steps into its cells. The column's own name may have dots."""
    parts = path.split(".")
    for length in range(len(parts), 0, -1):
        if column := table.find(".".join(parts[:length])):
            return [column, *parts[length:]]
    return []


def _records(value: Any, paths: _Paths) -> Iterator[dict[str, Any]]:
    groups: dict[str | None, dict[str, Sequence[str]]] = defaultdict(dict)
    for name, steps in paths.items():
        if steps and isinstance(value, list) and not _picks_from_list(steps[0]):
            groups[None][name] = steps
        elif steps:
            groups[steps[0]][name] = steps[1:]
    ended = {name: value for name, steps in paths.items() if not steps}
    branches = [
        [record for element in value for record in _records(element, group)]
        if step is None
        else list(_records(_step(value, step), group))
        for step, group in groups.items()
    ]
    for parts in product(*branches):
        yield ended | {name: each for part in parts for name, each in part.items()}


def _picks_from_list(step: str) -> bool:
    return step.isdecimal() or step in _REDUCERS


def _step(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return value.get(step)
    if step in _REDUCERS and value not in (None, []):
        numbers = value if isinstance(value, list) else [value]
        # Anything else is passed on, to be refused as not a number.
        plain = all(isinstance(each, int | float) and abs(each) < 1e300 for each in numbers)
        return _REDUCERS[step](numbers) if plain else value
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    return None


def values_in(cell: str) -> list[str]:
    """The elements of a list, or the cell itself, each out of a wrapper such as `{"rating": 4}`."""
    value = _parsed(cell)
    return [cell_text(_unwrapped(each)) for each in (value if isinstance(value, list) else [value])]


def _unwrapped(value: Any) -> Any:
    while isinstance(value, dict):
        keys = value.keys() & _WRAPPERS or value.keys()
        if len(keys) != 1:
            break
        value = value[next(iter(keys))]
    return value


def unpacked(table: SourceTable, column: str, *, human: bool) -> SourceTable:
    """A row for each of people's ratings in a cell. A list of raters is taken in step with them."""
    cells = table.cells[column]
    distinct = set(cells)
    if not any(map(is_json, distinct)):
        return table
    inside = {cell: values_in(cell) or [""] for cell in distinct}
    positions = [at for at, cell in enumerate(cells) for _ in inside[cell]]
    if len(positions) > len(cells) and not human:
        title = table.titles.get(column, column)
        fix = f"holds several scores. Choose one, as in --columns score={title}.0, .min or .mean"
        raise table.bad_row(next(at for at, c in enumerate(cells) if inside[c][1:]), column, fix)
    made = {column: [value for cell in cells for value in inside[cell]]}
    if "rater" in table.cells:
        made["rater"] = []
        for at, cell in enumerate(cells):
            raters = values_in(table.cells["rater"][at]) or ["nobody"]
            if len(raters) != len(inside[cell]):
                fix = f"holds {len(inside[cell])} ratings, but the row names {len(raters)} rater(s)"
                raise table.bad_row(at, column, f"{fix}. Name as many, or choose one rating")
            made["rater"] += raters
    return table.take(positions).with_columns(made)
