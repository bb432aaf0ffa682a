"""Which columns of a wide table hold scores or ratings, and what each of them stands for."""

import re
from collections.abc import Collection

import pandas as pd

from judgekit.analysis.loading.options import Wide
from judgekit.analysis.loading.tables.nested import values_in
from judgekit.analysis.loading.tables.table import OURS, SourceTable, word_set, words_of
from judgekit.errors import InputError
from judgekit.io.cells import fold, parse_number
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.text import listing

_RATER = re.compile(r"(r|s|p|h|u|human|user|worker)?\d+|(rater|annotator|subject|observer).+")
_NUMBERED_RATER = re.compile(r"(rater|annotator|observer)\d+")
_ABOUT_A_RATING = word_set(
    "time times timestamp date duration elapsed latency seconds secs sec ms minutes std stdev "
    "stddev sd var variance sem stderr ci ci95 num unnamed"
)
"""A column with one of these words in its name holds no rating."""
_NAMES_NO_RATING = word_set(
    "id ids idx index key no nr number count n age seed epoch step width height tokens cost batch "
    "session trial round"
)
"""Nor does one whose name ends in one of these."""
_SUMMARIES = word_set("mean avg average median mos total sum min max consensus")
"""Beside raters, a column with one of these is worked out from them."""
_SAMPLE = 500
_FEWEST_TELLING_ROWS = 5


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
    One named as any of the `dimensions`, or as in `rater3`, counts whatever it holds.
    """
    values, others = list[str](), list[str]()
    for name, cells in table.cells.items():
        texts = [text for text in cells[:_SAMPLE] if text] or [text for text in cells if text]
        numbers = sum(all(map(is_number, values_in(text))) for text in texts)
        if name in OURS or not texts:
            continue
        if fold(name) in map(fold, dimensions) or _NUMBERED_RATER.fullmatch(fold(name)):
            values.append(name)
        elif 2 * numbers > len(texts):
            (others if _holds_no_rating(name) else values).append(name)
    return values, others


def _holds_no_rating(name: str) -> bool:
    words = words_of(name) or [""]
    # Reading a table names a column with no title after its position.
    untitled = re.fullmatch(r"column_\d+", name)
    someone = words in (["subject"], ["participant"], ["user"], ["person"])
    counted = words[0] in ("n", "number") and len(words) > 1
    return bool(
        untitled
        or someone
        or counted
        or words[-1] in _NAMES_NO_RATING
        or _ABOUT_A_RATING & {*words}
    )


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
        return like_raters or _plausible_raters(table, single), "rater"
    if wide or "rater" in table.cells or judged & set(map(fold, numeric)):
        return [name for name in numeric if not is_rater_name(name)] or numeric, "dimension"
    if like_raters:
        return like_raters, "rater"
    raise InputError(
        f"{table.name} has no column 'score', and its columns {listing(numeric)} could be raters "
        "or dimensions. Say which with --wide raters or --wide dimensions, or name the one that "
        f"holds the ratings with --columns score={numeric[0]}."
    )


def _worked_out(column: "pd.Series[float]", earlier: pd.DataFrame) -> bool:
    """Whether it is the mean, sum, SD or range of the columns before it, up to rounding."""
    spread = earlier.max(axis=1) - earlier.min(axis=1)
    if (spread > 0).sum() < _FEWEST_TELLING_ROWS:
        return False
    deviations = (earlier.std(axis=1, ddof=ddof) for ddof in (0, 1))
    summaries = (earlier.mean(axis=1), earlier.sum(axis=1), spread, *deviations)
    return any((column - each).abs().max() < 0.051 for each in summaries)


def _plausible_raters(table: SourceTable, names: list[str]) -> list[str]:
    """Where names say nothing: less the columns worked out from others, and all on one scale."""
    kept = pd.DataFrame(index=table.frame.index)
    for name in names:
        if not _worked_out(table.numbers(name), kept):
            kept[name] = table.numbers(name)
    names, highest = list(map(str, kept)), kept.max().to_dict()
    usual = sorted(highest.values())[(len(names) - 1) // 2]
    if odd := [name for name in names if highest[name] > 3 * usual > 0]:
        raise InputError(
            f"In {table.name}, the column {odd[0]!r} reaches {highest[odd[0]]:g} and the other "
            f"raters about {usual:g}. If it holds no ratings, delete it. If it does, correct the "
            "value, or put all the raters on one scale."
        )
    return names
