"""Runs as one file that other tools read."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from judgekit.aliases import StrPath
from judgekit.errors import InputError
from judgekit.io.tables import write_table
from judgekit.runs.reading import open_run

log = logging.getLogger(__name__)


def export(runs: StrPath | Iterable[StrPath], to: StrPath) -> pd.DataFrame:
    """Write runs' scores and rationales as one table, and return it.

    Args:
        runs: One run folder or several.
        to: A file ending in .csv, .tsv, .jsonl, .xlsx or .parquet.
    """
    paths = [runs] if isinstance(runs, str | os.PathLike) else runs
    opened = [open_run(path) for path in {Path(path).resolve(): path for path in paths}.values()]
    if not opened:
        raise InputError("There is nothing to export. Give at least one run folder.")
    frame = pd.concat([run.scores() for run in opened], ignore_index=True)
    write_table(frame, to)
    for note in (note for run in opened for note in run.notes):
        log.warning(note)
    return frame
