"""The refusal of a table that lacks a column: its own column names, and the option to load it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from os.path import commonprefix
from pathlib import Path

from judgekit.analysis.loading.tables.nested import is_json
from judgekit.analysis.loading.tables.table import OURS, SourceTable, words_of
from judgekit.analysis.loading.tables.wide import is_number, value_columns
from judgekit.errors import InputError
from judgekit.text import listing

_USUAL_WORDS = {
    "input": "input image img prompt question sample item case look doc name file filename id",
    "system": "system model method algorithm generator variant checkpoint condition",
    "score": "score rating stars mos grade answer quality acc value",
    "system_a": "left first a",
    "system_b": "right second b",
    "winner": "winner vote choice preference preferred pick chosen",
}
"""What people call our columns, the likeliest first. They are suggested and never assumed."""
_IMAGE = re.compile(r".+\.(png|jpe?g|webp)", re.IGNORECASE)


def require(table: SourceTable, *names: str, others: Sequence[SourceTable] = ()) -> None:
    """Raise an InputError unless the table has these columns. `others` were given with it."""
    if missing := [name for name in names if name not in table.cells]:
        shown = listing((title[:60] for title in table.file_columns), most=30)
        raise InputError(
            f"{table.name} has no column {' or '.join(map(repr, missing))}. Its columns: {shown}. "
            + _fix(table, missing, others)
        )


def likely_column(table: SourceTable, ours: str) -> str | None:
    """The column that, by its name, may be this one of ours."""
    free = [name for name in table.cells if name in table.titles and name not in OURS]
    if ours == "score":
        free = value_columns(table)[0]
    for word in _USUAL_WORDS.get(ours, "").split():
        for name in free:
            if word in words_of(name):
                return name
    return next(iter(get_close_matches(ours, free, n=1, cutoff=0.75)), None)


def _fix(table: SourceTable, missing: list[str], others: Sequence[SourceTable]) -> str:
    if "winner" in table.cells and "system" in missing:
        return "It holds comparisons, which `judgekit compare` reads."
    if fix := _without_header(table) or _by_header(table, missing):
        return fix
    guesses = {name: likely_column(table, name) for name in missing}
    if missing == ["system"] and not guesses["system"]:
        return _by_file(table, others)
    pairs = ",".join(f"{ours}={theirs or 'NAME'}" for ours, theirs in guesses.items())
    fix = f"Name {'it' if len(missing) == 1 else 'them'}, as in --columns {_quoted(pairs)}."
    nested = [name for name, cells in table.cells.items() if is_json(cells[0])]
    if nested and not all(guesses.values()):
        fix += f" A name may reach into the JSON in {listing(nested, joint='or')}, as in "
        fix += f"{nested[0]}.KEY."
    if missing == ["score"] and len(value_columns(table)[0]) > 1:
        fix += " If each column of numbers is a dimension, add --wide dimensions; if each is a "
        fix += "judge, --pattern 'header={judge}'."
    return fix


def _without_header(table: SourceTable) -> str | None:
    titles = table.file_columns
    counting = titles[:2] in (["0", "1"], ["1", "2"])
    numeric = [at for at, title in enumerate(titles, 1) if is_number(title)]
    if counting or not numeric or any(name in OURS for name in titles):
        return None
    key = "result" if _IMAGE.fullmatch(titles[0]) else "input"
    return (
        "If its first row is data, add --no-header and name the columns by number, as in "
        f"--columns {key}=1,score={numeric[-1]}."
    )


def _by_header(table: SourceTable, missing: list[str]) -> str | None:
    """Numbers under names that differ only in a word or two, as in a form's responses."""
    numeric = [] if table.value else value_columns(table)[0]
    if missing == ["system"] and len(numeric) > 1 and not likely_column(table, "system"):
        return (
            f"If each of {listing(numeric)} is a system, add --pattern 'header={{system}}'. If all "
            "its rows are one system's, add --fill system=NAME."
        )
    alike = defaultdict(list)
    for name in numeric:
        parts = re.split(r"([\W_]+)", name)
        alike[tuple(parts[1::2])].append(parts)
    group = max(alike.values(), key=len, default=[])
    if "input" not in missing or len(group) < 4 or likely_column(table, "input"):
        return None
    variety = [len(set(words)) for words in zip(*group, strict=True)]
    varying = sorted((at for at, n in enumerate(variety) if n > 1), key=lambda at: -variety[at])
    fields = dict(zip(varying, ("{input}", "{system}", "{dimension}"), strict=False))
    pattern = "".join(fields.get(at, "*" if at in varying else p) for at, p in enumerate(group[0]))
    return (
        "If it has a row for each rater and a column for each item, say how the columns are "
        f"named, as in --pattern {_quoted('header=' + pattern)}."
    )


def _by_file(table: SourceTable, others: Sequence[SourceTable]) -> str:
    files = sorted({Path(each.name).name for each in (table, *others)})
    if len(files) > 1:
        start = re.sub(r"[^\W_]*$", "", commonprefix(files))  # noqa: RUF071 (names, not paths)
        backwards = commonprefix([name[::-1] for name in files])  # noqa: RUF071
        end = re.sub(r"^[^\W_]*", "", backwards[::-1])
        pattern = f"{start}{{system}}{end}"
    else:
        pattern = f"{{system}}/{files[0]}" if others[1:] else f"{{system}}{Path(files[0]).suffix}"
    return (
        f"Take it from the file's name with --pattern {_quoted('file=' + pattern)}, or from a "
        "column with --columns system=NAME. If there is one system, add --fill system=NAME."
    )


def _quoted(option: str) -> str:
    return option if re.fullmatch(r"[\w=,.]+", option) else f"'{option}'"
