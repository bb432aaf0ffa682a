"""From runs and score tables to scorers and their measures."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from judgekit import runs
from judgekit.analysis.loading.calibrated import origin
from judgekit.analysis.loading.calibrated.applying import calibrated_rows
from judgekit.analysis.loading.calibrated.inputs import CalibrationInputs
from judgekit.analysis.loading.calibrated.stored import is_calibration, load_calibration
from judgekit.analysis.loading.layouts import Source, read_scores
from judgekit.analysis.loading.scoreset import ScoreColumn
from judgekit.circularity import declare, lineage_for
from judgekit.config import Config
from judgekit.errors import InputError
from judgekit.lineage import Lineage
from judgekit.schema import ANY_DIMENSION, DEFAULT_DIMENSION, ITEM, PROSE, ScorerId
from judgekit.stats.base import TIE_DECIMALS
from judgekit.text import count, listing, require_known

_GAPS = {
    **dict.fromkeys(("ok", ""), "empty"),
    **dict.fromkeys(("refused", "blocked", "truncated", "unparseable", "error"), "judge_failed"),
    "not_assessed": "judge_failed",
    "no_result": "no_result",
    "bad_input": "bad_input",
}
_MODEL = "_model"
_VARIANT = ["rubric", "protocol", _MODEL]
"""Scores under one label that differ in one of these are different scorers'."""


@dataclass
class Provenance:
    """What run folders know about their judges beyond the scores."""

    lineages: dict[tuple[str, str], Lineage] = field(default_factory=dict)
    """By label and model."""
    settings: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)


def gather_scores(
    sources: Iterable[Source], columns: Mapping[str, str], notes: list[str]
) -> tuple[pd.DataFrame, Provenance]:
    """All the sources' rows in one table. A calibration among them is applied to the rest."""
    frames, provenance = [], Provenance()
    tables, calibrations = [], []
    for source in sources:
        if isinstance(source, str | os.PathLike) and is_calibration(source):
            calibrations.append(load_calibration(source))
            continue
        tables.append(source)
        if isinstance(source, str | os.PathLike) and runs.is_run(Path(source)):
            run = runs.open_run(Path(source))
            frame = run.scores().drop(columns=PROSE)
            notes.extend(run.notes)
            frame[_MODEL] = frame["judge"].map({name: j.model for name, j in run.judges.items()})
            for label, judge in run.judges.items():
                provenance.lineages[label, judge.model] = judge.lineage
                provenance.settings.setdefault(label, []).append(judge.identity)
            frames.append(frame)
        else:
            frames.append(read_scores(source, columns, notes))
    evidence = CalibrationInputs(_joined(frames, notes), tables, columns)
    if not calibrations:
        return evidence.rows, provenance
    made = [
        calibrated_rows(each, evidence, notes).drop(columns="rationale") for each in calibrations
    ]
    return pd.concat([evidence.rows, _joined(made, notes)], ignore_index=True), provenance


def _joined(frames: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    names = [*ITEM, "judge", "dimension", "status", "served_model", *_VARIANT]
    rows = pd.concat(frames or [pd.DataFrame({"score": []})], ignore_index=True)
    for name in names:
        rows[name] = rows[name].astype("str").fillna("") if name in rows else ""
    return _without_failed_scores(rows, notes)


def _without_failed_scores(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    status = rows["status"].str.lower()
    if len(odd := status[~status.isin(list(_GAPS))]):
        raise InputError(
            f"The status {odd.iloc[0]!r} is not one of {listing(filter(None, _GAPS), 10, 'or')}. "
            "Change it, or rename the column if it means something else."
        )
    rows["status"] = status.map(_GAPS)
    filled = (rows["status"] != "empty") & rows["score"].notna()
    if filled.any():
        notes.append(f"Left out {count(filled.sum(), 'score')} whose status is not ok.")
    return rows.assign(score=rows["score"].mask(filled))


def name_scorers(
    rows: pd.DataFrame, provenance: Provenance, config: Config, mixed: list[str]
) -> tuple[pd.DataFrame, dict[str, ScorerId]]:
    """Add a `_scorer` column, keeping apart the scores that one label made in different ways."""
    scorers = {}
    names = rows["judge"].copy()
    for judge, own in rows.groupby("judge"):
        label = str(judge)
        ways = own[["dimension", *_VARIANT]].drop_duplicates()
        # A table exported from a run no longer names the model, but is not another model's.
        stated = ways.mask(ways == "").groupby("dimension").nunique().max()
        differing = [column for column in _VARIANT if stated[column] > 1]
        parts = list(own.groupby(differing)) if differing else [((), own)]
        for way, part in parts:
            name = f"{label} ({', '.join(str(w) or 'unstated' for w in way)})" if way else label
            names[part.index] = name
            scorers[name] = _scorer(name, label, part, provenance, config)
            if len(served := _stated(part["served_model"])) > 1:
                mixed.append(f"The scores of {name} come from several models: {listing(served)}.")
            if "scale_max" in part and part.groupby("dimension")["scale_max"].nunique().max() > 1:
                mixed.append(f"The scores of {name} are on more than one scale and do not compare.")
        if differing:
            what = listing(column.strip("_") for column in differing)
            mixed.append(
                f"The scores of {label} were made with more than one {what} and do not compare, "
                f"so they are kept apart as {listing(names[own.index].unique())}."
            )
        elif changed := _changed_settings(provenance.settings.get(label, [])):
            mixed.append(f"The runs of {label} differ in their settings: {listing(changed)}.")
    return rows.assign(_scorer=names), scorers


def _stated(column: "pd.Series[str]") -> list[str]:
    return sorted({name for cell in column.unique() for name in cell.split(";") if name})


def _changed_settings(settings: list[Mapping[str, Any]]) -> list[str]:
    keys = sorted({key for each in settings for key in each})
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]


def _scorer(
    name: str, label: str, rows: pd.DataFrame, provenance: Provenance, config: Config
) -> ScorerId:
    """The one place where a scorer gets its lineages."""
    recorded = [provenance.lineages[label, model] for model in rows[_MODEL].unique() if model]
    guessed = [lineage_for(label, config, model) for model in _stated(rows["served_model"]) or [""]]
    # Even a judge of unknown origin is the same model as itself.
    lineages = [e.model_copy(update={"model": e.model or label}) for e in recorded or guessed]
    rubric = next(iter(_stated(rows["rubric"])), None)
    scorer = ScorerId(name, label, tuple(dict.fromkeys(lineages)), rubric, bool(recorded))
    return declare(replace(scorer, ingredients=origin.ingredients(rows)), config)


def measures_of(
    rows: pd.DataFrame, items: int, lower_is_better: Collection[str], notes: list[str]
) -> list[ScoreColumn]:
    """A measure for each scorer and dimension, from rows that know their `item`."""
    key = [name for name in ("item", "_scorer", "dimension", "repeat") if name in rows]
    if repeated := int(rows[rows["score"].notna()].duplicated(key).sum()):
        notes.append(
            f"Found {count(repeated, 'duplicate score row')} (same item, judge and dimension), "
            "and averaged them as repeats."
        )
    measures = []
    for (scorer, dimension), own in rows.groupby(["_scorer", "dimension"]):
        mean = own.groupby("item")["score"].mean().round(TIE_DECIMALS).reindex(range(items))
        gaps = np.full(items, "", dtype=object)
        gaps[own["item"].to_numpy()] = own["status"].to_numpy()
        gaps[mean.notna().to_numpy()] = ""
        flipped = bool({scorer, own["judge"].iloc[0], dimension} & set(lower_is_better))
        name, values = str(scorer), mean.to_numpy(dtype=float)
        higher = not flipped and direction_of(own, f"{name} on {dimension}")
        measures.append(ScoreColumn(name, str(dimension), values, higher, bounds_of(own), gaps))
    return measures


def named_dimensions(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows["dimension"].unique() if name != ANY_DIMENSION]


def under_every_dimension(measures: list[ScoreColumn], rated: Iterable[str]) -> list[ScoreColumn]:
    """With each measure of `any` dimension repeated under all that were judged or rated."""
    own = [each for each in measures if each.dimension != ANY_DIMENSION]
    taken = {(each.scorer, each.dimension) for each in own}
    dimensions = dict.fromkeys([*(each.dimension for each in own), *rated]) or [DEFAULT_DIMENSION]
    return own + [
        replace(each, dimension=name)
        for each in measures
        for name in dimensions
        if each.dimension == ANY_DIMENSION and (each.scorer, name) not in taken
    ]


def direction_of(rows: pd.DataFrame, whose: str) -> bool:
    """Whether higher is better, which it is unless the rows say otherwise."""
    said = set(rows["higher_is_better"].dropna()) if "higher_is_better" in rows else set()
    if len(said) > 1:
        raise InputError(f"higher_is_better is both true and false for {whose}. Make it one.")
    return bool(said.pop()) if said else True


def bounds_of(rows: pd.DataFrame) -> tuple[float, ...]:
    stated = [rows[name].dropna().unique() for name in ("scale_min", "scale_max") if name in rows]
    return tuple(float(end) for ends in stated for end in ends)


def choose_judges(rows: pd.DataFrame, judges: Collection[str]) -> pd.DataFrame:
    require_known("judge", judges, rows["judge"].unique())
    return rows[rows["judge"].isin(list(judges))] if judges else rows
