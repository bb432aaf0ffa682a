"""What a few well-known files need that no option can say."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from judgekit.analysis.loading.tables.nested import unpacked
from judgekit.analysis.loading.tables.table import SourceTable
from judgekit.errors import InputError
from judgekit.io.cells import fold

_TWO_RATINGS = r"^\[\s*(\d*\.?\d+)\s*,\s*(\d*\.?\d+)\s*\]$"
_QUESTION = re.compile(r"Q(ID)?\d+([._#]\w+)*|\d+_Q\d+\w*")
_QBENCH = {"vton_model_id", "person_path", "garment_path", "vton_path", "reward"}
_GUESSED = "guess_if_cannot_parse"


def recognised(table: SourceTable, *, human: bool) -> SourceTable:
    table = _qualtrics(table)
    return _qbench(table) if human else _viescore(table)


def _qualtrics(table: SourceTable) -> SourceTable:
    """Under the header come each question's text and, in CSV, a row of import ids."""
    dates = table.cells.get(table.find("StartDate") or "", ())
    if len(dates) < 2 or fold(dates[0]) != "startdate":
        return table
    texts = [cells[0] for cells in table.cells.values()]
    names = {
        name: text if _QUESTION.fullmatch(name) and texts.count(text) == 1 else name
        for name, text in zip(table.cells, texts, strict=True)
    }
    table = table.take(range(2 if "ImportId" in dates[1] else 1, len(dates)))
    titles = {names[n]: names[n] if names[n] != n else t for n, t in table.titles.items()}
    return replace(table, cells={names[n]: c for n, c in table.cells.items()}, titles=titles)


def _viescore(table: SourceTable) -> SourceTable:
    """VIEScore draws a random score for a reply that it cannot parse, and says so in the reason."""
    reasons = table.cells.get("rationale") or table.cells.get("reasoning", ())
    if "status" in table.cells or not any(reason.startswith(_GUESSED) for reason in reasons):
        return table
    statuses = ["unparseable" if reason.startswith(_GUESSED) else "ok" for reason in reasons]
    note = f"In {table.name}, the scores marked {_GUESSED} are random, and count as unparseable."
    return table.with_columns({"status": statuses}).noting(note)


def _qbench(table: SourceTable) -> SourceTable:
    """VTON-QBench's records. An answer of 0, 1 or 2 is a rating of 1, 2 or 3."""
    cells = table.cells
    if table.value or not cells.keys() >= _QBENCH:
        return table
    given = zip(cells["person_path"], cells["garment_path"], strict=True)
    keys = ["_".join(PurePosixPath(path).stem for path in paths) for paths in given]
    ours = {"key": keys, "system": cells["vton_model_id"], "result": cells["vton_path"]}
    table = table.with_columns(ours | dict(cells)).without(_QBENCH)
    if not {"annotator_ids", "answer_ids"} <= cells.keys():
        return table.with_columns({"mos": cells["reward"]})
    table = table.with_columns({"rater": cells["annotator_ids"]})
    table = unpacked(table, "answer_ids", human=True)
    scores = (table.numbers("answer_ids") + 1).astype("str").fillna("")
    return table.with_columns({"score": scores.tolist()}).without(["annotator_ids", "answer_ids"])


def is_imagenhub(table: SourceTable) -> bool:
    firsts = [cells[0] for name, cells in table.cells.items() if name != "uid"]
    only_uid = "uid" in table.cells and "input" not in table.cells and not table.value
    return only_uid and any(text.startswith("[") for text in firsts)


def imagenhub_rows(table: SourceTable, inputs: Collection[str]) -> pd.DataFrame:
    """One rater's file: inputs by systems, with `[semantic, perceptual]` in each cell."""
    cells = pd.Series(table.frame[list(table.titles)].set_index("uid", append=True).stack())
    cells = cells[cells != ""]
    pairs = cells.str.extract(_TWO_RATINGS).astype(float)
    if len(odd := cells[pairs[0].isna()]):
        row, _, system = odd.index[0]
        raise InputError(
            f"{table.name}, row {row}: {odd.iloc[0]!r} in column {system!r} should be two "
            "ratings, as in [1, 0.5]."
        )
    task, _, number = table.origin.stem.rpartition("_rater")
    file = pd.Series(cells.index.get_level_values(1))
    stem = file.str.replace(r"\.\w{3,4}$", "", regex=True)
    # These files name an input by its picture. Take the spelling that the scores use.
    spellings = [stem, file, re.sub(r"\W+", "_", task.lower()) + "/" + stem]
    rows = pd.DataFrame({"input": max(spellings, key=lambda ids: ids.isin(list(inputs)).sum())})
    rows = rows.assign(system=cells.index.get_level_values(2), mos=False)
    rows["rater"] = f"rater{number}" if task else table.name
    semantic, perceptual = pairs.to_numpy().T
    scores = {"semantic": semantic, "perceptual": perceptual}
    scores["overall"] = np.sqrt(semantic * perceptual)
    return pd.concat(rows.assign(dimension=name, score=score) for name, score in scores.items())
