"""Gives a table its `input` and `system` where it lacks them and they are not in doubt."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import pandas as pd

from judgekit.analysis.loading.tables.hints import likely_column, require
from judgekit.analysis.loading.tables.table import SourceTable
from judgekit.datasets.items import ONLY_SYSTEM, RESULT
from judgekit.errors import InputError
from judgekit.runs import Run
from judgekit.schema import ITEM, ItemKey
from judgekit.text import count


@dataclass(frozen=True, eq=False)
class ScoredItems:
    """What is known of the items before a table is read."""

    rows: pd.DataFrame
    runs: Sequence[Run]

    @cached_property
    def by_result(self) -> Mapping[tuple[str, ...], set[ItemKey]]:
        """The items whose result's path has each ending."""
        endings = defaultdict(set)
        for item, path in self._results():
            parts = _parts(path)
            for start in range(len(parts)):
                endings[parts[start:]].add(item)
        return dict(endings)

    def _results(self) -> Iterable[tuple[ItemKey, str]]:
        for run in self.runs:
            for item, entry in run.items.items():
                yield from ((item, image.source) for image in entry.images.get(RESULT, ()))
        if RESULT in self.rows:
            listed = self.rows[[*ITEM, RESULT]].dropna().drop_duplicates()
            yield from (((name, system), path) for name, system, path in listed.to_numpy())


def _parts(path: str) -> tuple[str, ...]:
    """Without the file's suffix, as results are often converted."""
    parts = [p for p in PurePosixPath(path.replace("\\", "/")).parts if p not in ("..", "/")]
    return (*parts[:-1], PurePosixPath(parts[-1]).stem) if parts else ()


def identified(
    table: SourceTable, scored: ScoredItems, others: Sequence[SourceTable], *, alone: bool
) -> SourceTable:
    """`others` are the tables given with it. Only one that is `alone` may lack a system."""
    if not set(ITEM) <= table.cells.keys() and RESULT in table.cells and scored.by_result:
        return _by_result(table, scored)
    if "input" not in table.cells and (key := table.find("key") or table.find(RESULT)):
        table = table.with_columns({"input": table.cells[key]}).without({key} - {RESULT})
    if "input" in table.cells and "system" not in table.cells and alone:
        table = _with_system(table, scored)
    require(table, *ITEM, others=others)
    return table


def _by_result(table: SourceTable, scored: ScoredItems) -> SourceTable:
    positions, items, unknown = [], list[ItemKey](), []
    for position, path in enumerate(table.cells[RESULT]):
        fitting = scored.by_result.get(_parts(path), set())
        for at, column in enumerate(ITEM):
            if len(fitting) > 1 and column in table.cells:
                fitting = {item for item in fitting if item[at] == table.cells[column][position]}
        if len(fitting) > 1:
            fix = f"is the name of {len(fitting)} results. Give its folder too, or its system"
            raise table.bad_row(position, RESULT, fix)
        if fitting:
            positions.append(position)
            items += fitting
        else:
            unknown.append(path)
    if not items:
        raise InputError(
            f"{table.name} names no result that was scored. Each name, such as "
            f"{table.cells[RESULT][0]!r}, must be the end of a result's path. To leave out its "
            "folders, add --pattern 'result=*/{result}'."
        )
    ids = {column: [item[at] for item in items] for at, column in enumerate(ITEM)}
    table = table.take(positions).with_columns(ids).without([RESULT, "key"])
    if not unknown:
        return table
    note = f"{table.name} names {count(len(set(unknown)), 'result')} that no judge scored"
    return table.noting(f"{note}, such as {unknown[0]!r}.")


def _with_system(table: SourceTable, scored: ScoredItems) -> SourceTable:
    """The scores' system, if they have one for each input. Repeated inputs may be of several."""
    key = [
        name for name in ("input", "judge", "rater", "dimension", "repeat") if name in table.frame
    ]
    items = scored.rows[ITEM].drop_duplicates()
    if (
        table.frame.duplicated(key).any()
        or items["input"].duplicated().any()
        or likely_column(table, "system")
        or table.value == "winner"
        or not (table.value or len(items) or table.find("overall"))
    ):
        return table
    systems = dict(items.to_numpy())
    usual = items["system"].mode()[0] if len(items) else ONLY_SYSTEM
    table = table.with_columns({"system": [systems.get(c, usual) for c in table.cells["input"]]})
    whose = "each input has the system that was scored" if systems else "it counts as one system"
    return table.noting(f"{table.name} names no system, so {whose}.")
