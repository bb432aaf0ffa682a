"""What the sources hold beyond their scores: rationales, defects, pictures and run records."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from judgekit.analysis.critique.defects import DefectRates, defect_rates
from judgekit.analysis.loading.layouts import Source
from judgekit.analysis.loading.scoreset import ScoreSet
from judgekit.datasets.items import GARMENT, PERSON, REFERENCE, Needs, Role
from judgekit.datasets.load import DataSource, load_dataset
from judgekit.errors import InputError
from judgekit.io.tables import read_table
from judgekit.media.images import ImageSource, source_at
from judgekit.runs import Run, is_run, open_run
from judgekit.schema import DEFAULT_DIMENSION, ITEM, ItemKey

_VARIANT = ["rubric", "protocol", "model"]
_COLUMNS = [*ITEM, "judge", "dimension", "repeat", "run", "status", "rationale", "defects"]
_COLUMNS += ["served_model", "readout", *_VARIANT]
_ANY_PICTURES = Needs({role: Role(0, 16) for role in (PERSON, GARMENT, REFERENCE)})


@dataclass(frozen=True)
class Located:
    source: ImageSource
    sha256: str = ""
    """What it was when a judge saw it."""


@dataclass(frozen=True, eq=False)
class SourceDetails:
    runs: Sequence[Run]
    rows: pd.DataFrame
    """The sources' text for the items under analysis, with a scorer's name as `judge`."""
    pictures: Mapping[ItemKey, Mapping[str, Sequence[Located]]]
    """By item and role."""
    texts: Mapping[ItemKey, Mapping[str, str]]
    """What the systems were told, such as a prompt."""
    defects: Sequence[DefectRates]
    """For each judge and system."""
    notes: tuple[str, ...]


def gather(
    sources: Sequence[Source],
    scores: ScoreSet,
    data: DataSource | None,
    columns: Mapping[str, str],
) -> SourceDetails:
    runs, frames = [], []
    for source in sources:
        if isinstance(source, str | os.PathLike) and is_run(source):
            runs.append(run := open_run(source))
            frame, models = run.scores(), {name: each.model for name, each in run.judges.items()}
            frame = frame.assign(model=frame["judge"].map(models))
        else:
            frame = read_table(source, expect=_COLUMNS, columns=columns).frame
            judge = "judge" if isinstance(source, pd.DataFrame) else Path(source).stem
            unstated = {"judge": judge, "dimension": DEFAULT_DIMENSION}
            frame = frame.assign(**{k: v for k, v in unstated.items() if k not in frame})
        frames.append(frame.reindex(columns=_COLUMNS).astype("str").fillna(""))
    rows = pd.concat(frames or [pd.DataFrame(columns=_COLUMNS, dtype="str")], ignore_index=True)
    rows = _under_scorers(rows.merge(scores.items[ITEM]), scores)
    pictures, texts = _shown(runs, data, columns)
    try:
        defects = defect_rates(rows) if (rows["defects"] != "").any() else []
    except InputError as error:
        # Another tool's table may use that column's name for something else.
        note = f"Defects are left out. {error}"
        return SourceDetails(runs, rows.assign(defects=""), pictures, texts, [], (note,))
    return SourceDetails(runs, rows, pictures, texts, defects, ())


def _under_scorers(rows: pd.DataFrame, scores: ScoreSet) -> pd.DataFrame:
    """One label under two rubrics is two scorers, whose names say what tells them apart."""
    ways = rows[["judge", *_VARIANT]].drop_duplicates()
    names = []
    for label, *way in ways.itertuples(index=False):
        said = {label, *(each or "unstated" for each in way)}
        own = (name for name, scorer in scores.scorers.items() if scorer.judge == label)
        fits = (n for n in own if n == label or set(n[len(label) + 2 : -1].split(", ")) <= said)
        names.append(next(fits, ""))
    rows = rows.merge(ways.assign(scorer=names))
    return rows.assign(judge=rows["scorer"])[rows["scorer"] != ""]


def _shown(
    runs: Sequence[Run], data: DataSource | None, columns: Mapping[str, str]
) -> tuple[dict[ItemKey, dict[str, list[Located]]], dict[ItemKey, dict[str, str]]]:
    pictures: dict[ItemKey, dict[str, list[Located]]] = {}
    texts: dict[ItemKey, dict[str, str]] = {}
    hashes: dict[tuple[ItemKey, str, int], str] = {}
    for run in runs:
        read = {name for judge in run.judges.values() for name in judge.texts} | {"prompt"}
        for key, entry in run.items.items():
            texts.setdefault(key, {}).update({k: v for k, v in entry.fields.items() if k in read})
            for role, images in entry.images.items():
                found = [Located(source_at(e.source), e.sha256) for e in images if e.source]
                pictures.setdefault(key, {})[role] = found
                hashes |= {(key, role, at): each.sha256 for at, each in enumerate(images)}
    if data is not None:
        known = {k: v for k, v in columns.items() if k in (*ITEM, *_ANY_PICTURES.images, "result")}
        for item in load_dataset(data, _ANY_PICTURES, columns=known).items:
            key = (item.input, item.system)
            if prompt := item.fields.get("prompt"):
                texts.setdefault(key, {}).setdefault("prompt", prompt)
            for role, sources in item.images.items():
                pictures.setdefault(key, {})[role] = [
                    Located(source, hashes.get((key, role, at), ""))
                    for at, source in enumerate(sources)
                ]
    return pictures, texts
