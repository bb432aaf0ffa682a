"""Results as JSON, CSV, Markdown and LaTeX. Users' text stays text in all of them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from judgekit.errors import InputError
from judgekit.io.cells import escape_formula
from judgekit.io.files import write_atomic
from judgekit.output.results import Cell, EstimateCell, Result, Table, cell_text
from judgekit.text import listing

Format = Literal["json", "csv", "markdown", "latex"]
_SUFFIXES: dict[str, Format] = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After \\ these would be read as its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}


def choose_tables(result: Result, names: Sequence[str] = ()) -> list[Table]:
    """The named tables, all of them for `all`, or by default those that are not details."""
    tables = [table for table in result.tables() if table.rows]
    known = [*dict.fromkeys(table.name for table in tables), "all"]
    if odd := [name for name in names if name not in known]:
        raise InputError(f"This result has no table {odd[0]!r}. Choose {listing(known, 20, 'or')}.")
    if not names:
        return [table for table in tables if not table.detail]
    return [table for table in tables if table.name in names or "all" in names]


def render(result: Result, format: Format, *, tables: Sequence[str] = ()) -> str:
    """The result as text. With `tables`, just those; CSV holds one kind, by default the first."""
    if format == "json":
        return json.dumps(result.to_dict(), indent=2, allow_nan=False) + "\n"
    chosen = choose_tables(result, tables)
    if format == "csv":
        if len({table.name for table in chosen}) > 1 and tables:
            raise InputError("A CSV file holds one kind of table. Give --table once.")
        return _csv(choose_tables(result, [chosen[0].name]) if chosen else [])
    table, heading, bullet, text = _WRITERS[format]

    def sections(lines_by_title: Mapping[str, Sequence[str]]) -> list[str]:
        return [
            f"{heading.format(title)}\n\n" + "\n".join(bullet + text(line) for line in lines)
            for title, lines in lines_by_title.items()
            if lines
        ]

    parts = [table(each) for each in chosen]
    if not tables:
        opening = [text(result.conclusion), *sections(result.explanation())]
        parts = [*opening, *parts, *sections({"Notes": result.notes})]
    return "\n\n".join(parts) + "\n"


def save(result: Result, path: str | os.PathLike[str], *, tables: Sequence[str] = ()) -> None:
    """Write the result in the format that the file's suffix names."""
    write_atomic(Path(path), render(result, format_of(path), tables=tables))


def format_of(path: str | os.PathLike[str]) -> Format:
    if (format := _SUFFIXES.get(Path(path).suffix.lower())) is None:
        raise InputError(f"Cannot tell the format of {path}. End it in {', '.join(_SUFFIXES)}.")
    return format


def _csv(tables: Sequence[Table]) -> str:
    """Tables of one kind as unrounded numbers, with three columns for each estimate."""
    import pandas as pd

    records = []
    for table in tables:
        titles = [title or "label" for title in table.header]
        for row in table.rows:
            record: dict[str, Any] = dict(table.scope)
            for title, cell in zip(titles, row, strict=True):
                if isinstance(cell, EstimateCell):
                    for part, suffix in (("value", ""), ("low", " low"), ("high", " high")):
                        record[title + suffix] = getattr(cell.estimate, part, None)
                else:
                    record[title] = cell
            records.append(
                {k: escape_formula(v) if isinstance(v, str) else v for k, v in record.items()}
            )
    # As objects, or a column of ranks with a gap would be written 1.0, 2.0.
    frame = pd.DataFrame(records, dtype=object)
    return frame.rename(columns=escape_formula).to_csv(index=False, lineterminator="\n")


def _one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text)


def _markdown_text(text: str) -> str:
    # An underscore inside a word is no emphasis, and judges' labels are full of them.
    return re.sub(r"[\\`*|<>\[\]&$~]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", _one_line(text))


def markdown_table(table: Table) -> str:
    def cell(value: Cell) -> str:
        if not isinstance(value, EstimateCell):
            return _markdown_text(cell_text(value))
        number = f"**{value.value}**" if value.strong else value.value
        return f"{number}{_markdown_text(value.mark)} {value.interval}".strip()

    rule = ["---" if side == "l" else "--:" for side in _alignment(table)]
    rows = [list(map(cell, row)) for row in (table.header, *table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
    parts = [f"**{_markdown_text(table.title)}**", body, _markdown_text(table.footnote)]
    return "\n\n".join(filter(None, parts))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in _one_line(text))


def latex_table(table: Table) -> str:
    """A float that needs the `booktabs` package."""

    def cell(value: Cell) -> str:
        if not isinstance(value, EstimateCell) or value.estimate is None:
            return _latex_text(cell_text(value))
        number, interval = (
            _latex_text(part).replace("-", "$-$") for part in (value.value, value.interval)
        )
        number = f"\\textbf{{{number}}}" if value.strong else number
        return number + _latex_text(value.mark) + (interval and f" {{\\scriptsize {interval}}}")

    header, *rows = (" & ".join(map(cell, row)) + r" \\" for row in (table.header, *table.rows))
    caption = _latex_text(f"{table.title}. {table.footnote}".strip())
    lines = [r"\begin{table}", r"\centering", f"\\caption{{{caption}}}"]
    lines += [f"\\begin{{tabular}}{{{_alignment(table)}}}", r"\toprule", header, r"\midrule"]
    return "\n".join([*lines, *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _alignment(table: Table) -> str:
    columns = zip(*table.rows, strict=True)
    return "".join("l" if any(isinstance(c, str) for c in cells) else "r" for cells in columns)


_WRITERS = {
    "markdown": (markdown_table, "**{}**", "- ", _markdown_text),
    # A paper wants the tables, so the sentences go into comments.
    "latex": (latex_table, "% {}", "", lambda text: f"% {_one_line(text)}"),
}
