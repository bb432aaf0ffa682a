"""Opens the tables, and applies the options that rename, add and reshape their columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from judgekit.analysis.loading.options import HUMAN, SCORES, ReadingOptions, Source
from judgekit.analysis.loading.tables.exports import recognised
from judgekit.analysis.loading.tables.nested import follow_paths
from judgekit.analysis.loading.tables.patterns import (
    FILE,
    HEADER,
    NamePattern,
    apply_pattern,
    filled,
)
from judgekit.analysis.loading.tables.table import OURS, VALUES, SourceTable
from judgekit.analysis.loading.tables.totals import without_total_rows
from judgekit.analysis.loading.tables.wide import is_rater_name
from judgekit.errors import InputError
from judgekit.io.cells import fold
from judgekit.io.grids import HEAD_ROWS, known_names
from judgekit.io.tables import TextTable, folded_names, read_table
from judgekit.text import count

_RATER = re.compile(
    r"(rater|annotator|worker|participant|observer|labell?er)(id|name)?|completedby"
)
_OPTIONAL = ("judge", "rater", "dimension", "status", "repeat", "order", "scale_min", "scale_max")
"""A slip in naming one of these would go unnoticed, since a table can do without them."""


def open_tables(
    scores: Sequence[Source], human: Sequence[Source], how: ReadingOptions
) -> tuple[list[SourceTable], list[SourceTable]]:
    """Both sides' tables. They are opened together since an option may be meant for either."""
    judged = [_opened(source, how.on_side(SCORES), human=False) for source in scores]
    rated = [_opened(source, how.on_side(HUMAN), human=True) for source in human]
    _require_one_scale_filled(judged, rated, how)
    if how.mapping.keys() & {"score", f"{SCORES}:score", f"{HUMAN}:score"} == {"score"}:
        return _one_sides_score(judged, rated, how.mapping["score"])
    return judged, rated


def _require_one_scale_filled(
    judged: Sequence[SourceTable], rated: Sequence[SourceTable], how: ReadingOptions
) -> None:
    """Judges and raters seldom share a scale, and the wrong one changes intervals and verdicts."""
    for end in ("scale_min", "scale_max"):
        for_both = end in how.fill and not {f"{SCORES}:{end}", f"{HUMAN}:{end}"} & how.fill.keys()
        lacking = [any(end not in table.titles for table in side) for side in (judged, rated)]
        if for_both and all(lacking):
            raise InputError(
                "Neither the scores nor the ratings state a scale, so say whose is meant, as in "
                f"--fill {SCORES}:scale_min=0,{SCORES}:scale_max=10,{HUMAN}:scale_min=1,"
                f"{HUMAN}:scale_max=5."
            )


def unused_options(tables: Sequence[SourceTable], how: ReadingOptions) -> list[str]:
    """Notes on the columns and patterns that were named, and that no table had a use for."""
    columns = [pair for side in (SCORES, HUMAN) for pair in how.on_side(side).mapping.items()]
    titles = {fold(title) for table in tables for title in table.titles.values()}
    fitted = {pattern for table in tables for pattern in table.patterns}
    notes = [
        f"No table has the column {theirs!r}, which --columns gives for {ours!r}."
        for ours, theirs in dict.fromkeys(columns)
        if (ours in _OPTIONAL or "." in theirs) and fold(theirs) not in titles
    ]
    unfitted = [pattern for pattern in how.patterns.values() if pattern not in fitted]
    return notes + [f"The pattern {pattern!r} added nothing to any table." for pattern in unfitted]


def _opened(source: Source, how: ReadingOptions, *, human: bool) -> SourceTable:
    table = _read(source, how)
    table = follow_paths(table, {o: theirs for o, theirs in how.mapping.items() if "." in theirs})
    table = without_total_rows(recognised(table, human=human))
    if human:
        table = _with_rater(table)
    for where, text in how.patterns.items():
        if (fitted := apply_pattern(table, where, NamePattern(text))) is not table:
            table = replace(fitted, patterns=(*table.patterns, text))
    # A judge's label is not meant for people's tables, nor a rater's name for the scores.
    fill = {name: how.fill[name] for name in how.fill if name != ("judge" if human else "rater")}
    table = _translated(filled(table, fill), how.values)
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    return table


def _read(source: Source, how: ReadingOptions) -> SourceTable:
    columns = {ours: theirs for ours, theirs in how.mapping.items() if "." not in theirs}
    paths = [theirs for theirs in how.mapping.values() if "." in theirs]
    named = {*paths, *(path.partition(".")[0] for path in paths), *how.patterns} - {FILE, HEADER}
    expect = [*OURS, *sorted(name for name in named if fold(name) not in map(fold, OURS))]
    table = read_table(source, expect=expect, columns=columns, header=not how.no_header)
    if how.no_header and _has_header(table, folded_names(expect, columns)):
        table = read_table(source, expect=expect, columns=columns)
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    origin = Path(source).absolute() if isinstance(source, str | PathLike) else Path("judge")
    return SourceTable(**vars(table), origin=origin)


def _has_header(table: TextTable, known: set[str]) -> bool:
    """--no-header is for those tables whose first rows name none of the columns."""
    names = {name for name in known if not name.isdecimal()}
    head = zip(*(cells[:HEAD_ROWS] for cells in table.cells.values()), strict=True)
    return any(known_names(row, names) >= (2 if at else 1) for at, row in enumerate(head))


def _one_sides_score(
    judged: list[SourceTable], rated: list[SourceTable], theirs: str
) -> tuple[list[SourceTable], list[SourceTable]]:
    """`score=theirs` is for the side that lacks a score, or a judge could get people's ratings."""

    def mapped(tables: list[SourceTable]) -> list[SourceTable]:
        return [each for each in tables if fold(each.titles.get("score", "")) == fold(theirs)]

    sides = [mapped(judged), mapped(rated)]
    if not all(sides):
        return judged, rated
    if all("data_score" in table.cells for side in sides for table in side):
        raise InputError(
            f"Both {sides[0][0].name} and {sides[1][0].name} have the columns 'score' and "
            f"{theirs!r}. Say whose is meant: --columns {SCORES}:score={theirs} or --columns "
            f"{HUMAN}:score={theirs}."
        )

    def restored(table: SourceTable) -> SourceTable:
        if "data_score" not in table.cells or not mapped([table]):
            return table
        table = table.with_columns({"score": table.cells["data_score"]}).without(["data_score"])
        note = f"{table.name} keeps its own 'score'. For {theirs!r} there too, write "
        note += f"--columns {SCORES}:score={theirs},{HUMAN}:score={theirs}."
        return replace(table, titles={**table.titles, "score": "score"}).noting(note)

    return [restored(table) for table in judged], [restored(table) for table in rated]


def _with_rater(table: SourceTable) -> SourceTable:
    """A column such as `annotator` or `WorkerId` names the rater, unless raters have columns."""
    names = [name for name, cells in table.cells.items() if _RATER.fullmatch(fold(name))]
    in_columns = not table.value and any(map(is_rater_name, table.cells.keys() - names))
    if "rater" in table.cells or in_columns or not names or not all(table.cells[names[0]]):
        return table
    table = table.with_columns({"rater": table.cells[names[0]]}).without(names[:1])
    note = f"In {table.name}, the column {names[0]!r} was read as the rater."
    return replace(table, titles={**table.titles, "rater": names[0]}).noting(note)


def _translated(table: SourceTable, values: Mapping[str, str]) -> SourceTable:
    """With the user's words for scores, winners and statuses replaced by ours."""
    words = {theirs.casefold(): ours for theirs, ours in values.items()}
    wide = [] if table.value else [name for name in table.cells if name not in (*OURS, "key")]
    names = [name for name in (*VALUES, "status", *wide) if words and name in table.cells]
    changed = sum(cell.casefold() in words for name in names for cell in table.cells[name])
    if not changed:
        return table
    columns = {name: [words.get(c.casefold(), c) for c in table.cells[name]] for name in names}
    note = f"In {table.name}, --values replaced {count(changed, 'cell')}."
    return table.with_columns(columns).noting(note)


def open_frame(frame: pd.DataFrame) -> SourceTable:
    """A table of our own making, to which no option applies."""
    return _read(frame, ReadingOptions())
