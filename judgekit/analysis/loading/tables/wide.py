"""Which columns of a wide table hold scores or ratings, and what each of them stands for."""

import re
from collections.abc import Collection

from judgekit.analysis.loading.options import Wide
from judgekit.analysis.loading.tables.nested import values_in
from judgekit.analysis.loading.tables.table import OURS, SourceTable, words_of
from judgekit.errors import InputError
from judgekit.io.cells import fold, parse_number
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.text import listing

_RATER = re.compile(r"(r|s|p|h|u|human|user|worker)?\d+|(rater|annotator|subject|observer).+")
_ABOUT_A_RATING = frozenset(
    [
        "time",
        "times",
        "timestamp",
        "date",
        "duration",
        "elapsed",
        "latency",
        "seconds",
        "secs",
        "sec",
        "ms",
        "minutes",
        "std",
        "stdev",
        "stddev",
        "sd",
        "var",
        "variance",
        "sem",
        "stderr",
        "ci",
        "ci95",
        "num",
        "unnamed",
    ]
)
"""A column with one of these words in its name holds no rating."""
_NAMES_NO_RATING = frozenset(
    [
        "id",
        "ids",
        "idx",
        "index",
        "key",
        "no",
        "nr",
        "number",
        "count",
        "n",
        "age",
        "seed",
        "epoch",
        "step",
        "width",
        "height",
        "tokens",
        "cost",
        "batch",
        "session",
        "trial",
        "round",
    ]
)
"""Nor does one whose name ends in one of these."""
_SUMMARIES = frozenset(
    ["mean", "avg", "average", "median", "mos", "total", "sum", "min", "max", "consensus"]
)
"""Beside raters, a column with one of these is worked out from them."""
_SAMPLE = 500


def is_number(text: str) -> bool:
    try:
        parse_number(text)
    except ValueError:
        return False
    return True


def value_columns(
    table: SourceTable, dimensions: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """Columns of scores or ratings, and the other columns of numbers, such as ids and times.

    A column counts if it mostly holds numbers, so that a typing slip is reported and not skipped.
    One named as any of the `dimensions` is never passed over.
    """
    values, others = [], []
    for name, cells in table.cells.items():
        texts = [text for text in cells[:_SAMPLE] if text] or [text for text in cells if text]
        numbers = sum(all(map(is_number, values_in(text))) for text in texts)
        if name in OURS or 2 * numbers <= len(texts):
            continue
        if _holds_no_rating(name) and fold(name) not in map(fold, dimensions):
            others.append(name)
        else:
            values.append(name)
    return values, others


def _holds_no_rating(name: str) -> bool:
    words = words_of(name) or [""]
    # Reading a table names a column with no title after its position.
    untitled = re.fullmatch(r"column_\d+", name)
    counted = words[0] in ("n", "number") and len(words) > 1
    return bool(untitled or counted or words[-1] in _NAMES_NO_RATING or _ABOUT_A_RATING & {*words})


def is_rater_name(name: str) -> bool:
    return bool(_RATER.fullmatch(fold(name))) and not _holds_no_rating(name)


def rating_columns(
    table: SourceTable, numeric: list[str], dimensions: Collection[str], wide: Wide | None
) -> tuple[list[str], str]:
    """The columns that hold ratings, and whether each is a rater or a dimension."""
    judged = {fold(name) for name in dimensions} or {DEFAULT_DIMENSION}
    single = [name for name in numeric if not _SUMMARIES & {*words_of(name)}] or numeric
    like_raters = [name for name in single if is_rater_name(name)]
    if wide == "raters" or (not wide and "dimension" in table.cells):
        return like_raters or _on_one_scale(table, single), "rater"
    if wide or "rater" in table.cells or judged & set(map(fold, numeric)):
        return [name for name in numeric if not is_rater_name(name)] or numeric, "dimension"
    if like_raters:
        return like_raters, "rater"
    raise InputError(
        f"{table.name} has no column 'score', and its columns {listing(numeric)} could be raters "
        "or dimensions. Say which with --wide raters or --wide dimensions, or name the one that "
        f"holds the ratings with --columns score={numeric[0]}."
    )


def _on_one_scale(table: SourceTable, names: list[str]) -> list[str]:
    """Raters share a scale, so a column that goes far beyond the others' is something else."""
    highest = {name: table.numbers(name).max() for name in names}
    usual = sorted(highest.values())[(len(names) - 1) // 2]
    if odd := [name for name in names if highest[name] > 3 * usual > 0]:
        raise InputError(
            f"In {table.name}, the column {odd[0]!r} reaches {highest[odd[0]]:g} and the other "
            f"raters about {usual:g}. If it holds no ratings, delete it. If it does, correct the "
            "value, or put all the raters on one scale."
        )
    return names
