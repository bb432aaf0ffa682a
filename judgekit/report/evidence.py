"""What the sources hold beyond their scores: rationales, defects, pictures and run records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from judgekit.analysis.critique.defects import DefectRates, defect_rates
from judgekit.analysis.loading.scoreset import SCORER, ScoreSet
from judgekit.analysis.loading.sources import MODEL, ScoreRows
from judgekit.datasets.items import GARMENT, PERSON, REFERENCE, Needs, Role
from judgekit.datasets.load import DataSource, load_dataset
from judgekit.errors import InputError
from judgekit.media.images import ImageSource, source_at
from judgekit.runs import Run
from judgekit.schema import ITEM, ItemKey

_COLUMNS = [*ITEM, "judge", "dimension", "repeat", "run", "status", "rationale", "defects"]
_COLUMNS += ["details", "served_model", "readout", "rubric", "protocol", "model"]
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
    scores: ScoreSet, runs: Sequence[Run], data: DataSource | None, columns: Mapping[str, str]
) -> SourceDetails:
    """The pictures are those of `runs`, or of `data` where that has them."""
    rows = scores.source.with_prose()
    rows = rows.assign(judge=rows[SCORER], model=rows[MODEL])
    rows = rows.reindex(columns=_COLUMNS).astype("str").fillna("").reset_index(drop=True)
    pictures, texts = _shown(runs, scores.source, data, columns)
    try:
        defects = defect_rates(rows) if (rows["defects"] != "").any() else []
    except InputError as error:
        # Another tool's table may use that column's name for something else.
        note = f"Defects are left out. {error}"
        return SourceDetails(runs, rows.assign(defects=""), pictures, texts, [], (note,))
    return SourceDetails(runs, rows, pictures, texts, defects, ())


def _shown(
    runs: Sequence[Run], source: ScoreRows, data: DataSource | None, columns: Mapping[str, str]
) -> tuple[dict[ItemKey, dict[str, list[Located]]], dict[ItemKey, dict[str, str]]]:
    pictures: dict[ItemKey, dict[str, list[Located]]] = {}
    texts: dict[ItemKey, dict[str, str]] = {}
    hashes: dict[tuple[ItemKey, str, int], str] = {}
    for run in runs:
        read = {name for judge in run.judges.values() for name in judge.texts} | {"prompt"}
        for item_key, entry in run.items.items():
            key = source.key_of(item_key, {**entry.fields, "run": run.folder.resolve().name})
            texts.setdefault(key, {}).update({k: v for k, v in entry.fields.items() if k in read})
            for role, images in entry.images.items():
                located = [Located(source_at(e.source), e.sha256) for e in images if e.source]
                pictures.setdefault(key, {})[role] = located
                hashes |= {(key, role, at): each.sha256 for at, each in enumerate(images)}
    if data is not None:
        known = {k: v for k, v in columns.items() if k in (*ITEM, *_ANY_PICTURES.images, "result")}
        for item in load_dataset(data, _ANY_PICTURES, columns=known).items:
            key = source.key_of((item.input, item.system), item.fields)
            if prompt := item.fields.get("prompt"):
                texts.setdefault(key, {}).setdefault("prompt", prompt)
            for role, sources in item.images.items():
                pictures.setdefault(key, {})[role] = [
                    Located(each, hashes.get((key, role, at), ""))
                    for at, each in enumerate(sources)
                ]
    return pictures, texts
