"""The one loader: from run folders and tables to the `ScoreSet` that every analysis works from."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeGuard, Unpack

import pandas as pd

from judgekit.aliases import StrPath
from judgekit.analysis.loading.calibrated.applying import calibrated_rows
from judgekit.analysis.loading.calibrated.inputs import CalibrationInputs
from judgekit.analysis.loading.calibrated.stored import is_calibration, load_calibration
from judgekit.analysis.loading.comparisons import comparison_table, join_answers, read_answers
from judgekit.analysis.loading.joining import join
from judgekit.analysis.loading.layouts import holds_scores, open_table, read_ratings
from judgekit.analysis.loading.options import (
    Reading,
    ReadingOptions,
    Source,
    Sources,
    as_list,
    names,
)
from judgekit.analysis.loading.scores import named_dimensions
from judgekit.analysis.loading.scoreset import ScoreSet
from judgekit.analysis.loading.sources import ScoreRows, gather_scores
from judgekit.analysis.loading.steps import Steps, with_system
from judgekit.errors import InputError
from judgekit.io.tables import TextTable
from judgekit.runs import is_run
from judgekit.runs.comparisons import is_comparison

__all__ = ["Reading", "Sources", "as_list", "load", "load_comparisons", "load_with", "names"]

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


def load(
    scores: Sources | ScoreSet | None, human: Sources | None = None, **reading: Unpack[Reading]
) -> ScoreSet:
    """Read scores and ratings, and join them on their items.

    Args:
        scores: Run folders, score tables (paths or DataFrames) and saved calibrations. A
            `ScoreSet` is passed through as it is.
        human: Tables of people's ratings, or folders of them.
        **reading: The options that `Reading` describes.
    """
    if isinstance(scores, ScoreSet):
        if human is not None or reading:
            raise InputError("These scores are already loaded. Give ratings and options to load().")
        return scores
    how, notes = ReadingOptions(**reading), list[str]()
    return load_with(_scores(as_list(scores), how, notes), as_list(human), how, notes)


def load_comparisons(
    sources: Sources | ScoreSet | None, human: Sources | None = None, **reading: Unpack[Reading]
) -> ScoreSet:
    """As `load`, where a source may also be a comparison folder or a table of comparisons.

    Scores and ratings stay as they are, and are not expanded into pairs.
    """
    if isinstance(sources, ScoreSet):
        return load(sources, human, **reading)
    how, notes = ReadingOptions(**reading), list[str]()
    given: list[tuple[Source | TextTable, bool]] = [(source, False) for source in as_list(sources)]
    given += [(source, True) for source in _files(as_list(human))]
    if not given:
        raise InputError("There is nothing to compare. Give a folder or a table of comparisons.")
    scores: list[Source | TextTable] = []
    ratings, answers = [], []
    for source, by_people in given:
        if is_calibration(source) or (_is_folder(source) and is_run(source)):
            scores.append(source)
            continue
        if _is_folder(source):
            table = comparison_table(Path(source), notes)
        else:
            table = open_table(source, how.columns)
        if not holds_scores(table):
            answers.append(read_answers(table, notes, human=by_people))
        elif by_people or ("rater" in table.cells and "judge" not in table.cells):
            ratings.append(table)
        else:
            scores.append(table)
    return load_with(_scores(scores, how, notes), ratings, how, notes, answers)


def load_steps(
    scores: Sources, human: Sources | None, column: str, **reading: Unpack[Reading]
) -> ScoreSet:
    """As `load`, with each item's training step from `column` as the slice `steps.STEP`."""
    how, notes = ReadingOptions(**reading), list[str]()
    sources = as_list(scores)
    if not sources:
        raise InputError("There is nothing to analyse. Give a run folder or a table of scores.")
    tables = [
        each if _is_folder(each) else with_system(open_table(each, how.columns), column)
        for each in sources
        if not is_calibration(each)
    ]
    gathered = gather_scores(tables, how, notes)
    steps = Steps.of(gathered.rows, column)
    apart = _calibrated(replace(gathered, rows=steps.scores(gathered.rows)), sources, notes)
    ratings = [steps.ratings(open_table(each, how.columns)) for each in _files(as_list(human))]
    how = replace(how, where=steps.where(how.where))
    return load_with(replace(apart, key_of=steps.key), ratings, how, notes)


def load_with(
    scores: ScoreRows,
    human: Sequence[Source | TextTable],
    how: ReadingOptions,
    notes: list[str],
    answers: Sequence[pd.DataFrame] = (),
) -> ScoreSet:
    """Read the ratings that go with scores which have been gathered already."""
    dimensions = {how.rated_as.get(name, name) for name in named_dimensions(scores.rows)}
    inputs = scores.rows["input"].unique().tolist()
    tables = (open_table(source, how.columns) for source in _files(human))
    frames = [
        read_ratings(table, notes, dimensions=dimensions, inputs=inputs, wide=how.wide)
        for table in tables
    ]
    ratings = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    if frames and ratings["score"].isna().all():
        raise InputError("Every rating is empty. Check the file, or leave out --human.")
    return join(scores, ratings, join_answers(answers), how, notes)


def _scores(
    sources: Sequence[Source | TextTable], how: ReadingOptions, notes: list[str]
) -> ScoreRows:
    scores = gather_scores([each for each in sources if not is_calibration(each)], how, notes)
    return _calibrated(scores, sources, notes)


def _calibrated(
    scores: ScoreRows, sources: Sequence[Source | TextTable], notes: list[str]
) -> ScoreRows:
    """A calibration among the sources is applied to the rest."""
    inputs = CalibrationInputs(scores)
    calibrations = [load_calibration(each) for each in sources if is_calibration(each)]
    made = [calibrated_rows(each, inputs, notes) for each in calibrations]
    return scores.plus(made, notes) if made else scores


def _is_folder(source: object) -> TypeGuard[StrPath]:
    return isinstance(source, str | PathLike) and Path(source).is_dir()


def _files(sources: Sequence[Source | TextTable]) -> list[Source | TextTable]:
    """With each folder of tables replaced by the tables in it."""
    files: list[Source | TextTable] = []
    for source in sources:
        if not _is_folder(source) or is_comparison(source):
            files.append(source)
        elif inside := sorted(p for p in Path(source).iterdir() if p.suffix in _TABLE_SUFFIXES):
            files += inside
        else:
            raise InputError(f"The folder {source} holds no table of ratings.")
    return files
