"""A calibration's scores for new items, as rows like any other judge's."""

import numpy as np
import pandas as pd

from judgekit.analysis.loading.calibrated.inputs import CalibrationInputs, enough_scores
from judgekit.analysis.loading.calibrated.origin import COLUMN, Origin
from judgekit.analysis.loading.calibrated.stored import (
    VERSION,
    Calibration,
    FittedDimension,
    SourceJudge,
    on_scale,
    short_hash,
)
from judgekit.errors import InputError
from judgekit.lineage import lineage_of
from judgekit.schema import ITEM, ItemKey
from judgekit.stats.arrays import Floats
from judgekit.text import count, listing

_DRIFT = 1.0
"""In standard deviations of the scores that it was fitted on."""
_DRIFT_FROM = 10
"""The mean of fewer items strays that far by chance."""


def calibrated_rows(
    calibration: Calibration, evidence: CalibrationInputs, notes: list[str]
) -> pd.DataFrame:
    """A row for each dimension and each item that one of its judges was asked about."""
    _require_sources(calibration, evidence)
    rows = evidence.rows[evidence.rows["judge"].isin(list(calibration.judges))]
    items = pd.MultiIndex.from_frame(rows[ITEM].drop_duplicates())
    # An item that the system or the data failed stays that kind of failure.
    blamed = rows[rows["status"].isin(["no_result", "bad_input"])].groupby(ITEM)["status"].max()
    failure = blamed.reindex(items).fillna("error").to_numpy()
    shared = {
        "judge": calibration.name,
        "protocol": f"calibrated@{short_hash([calibration.model_dump_json()])[:8]}",
    }
    frames = []
    for dimension, model in calibration.dimensions.items():
        who = f"{calibration.name} on {dimension}"
        x = _matrix(calibration, model, evidence, items)
        frame = _scores(model, x, failure).assign(**shared, dimension=dimension)
        frame[COLUMN] = _origins(calibration, model, evidence, items)
        frames.append(items.to_frame(index=False).join(frame))
        notes += _caveats(who, model, x)
    table = pd.concat(frames, ignore_index=True)
    return table[list(dict.fromkeys([*ITEM, "judge", "dimension", *table]))]


def _require_sources(calibration: Calibration, evidence: CalibrationInputs) -> None:
    name, extractor = calibration.name, calibration.extractor
    columns = dict.fromkeys(c for model in calibration.dimensions.values() for c in model.columns)
    absent = [
        column
        for column in columns
        if (column.judge, column.dimension, column.check)
        not in (evidence.checks if column.check else evidence.scores)
    ]
    if absent:
        raise InputError(
            f"The calibration {name} reads {listing(absent, most=4)}, which these scores lack. "
            "Give runs of the same judges under the same labels; a table needs its `details` "
            "column for checks."
        )
    for label, source in calibration.judges.items():
        for what, now in evidence.ways(label).items():
            before = getattr(source, what)
            if before and now and not set(before.split(";")) <= set(now.split(";")):
                raise InputError(
                    f"The calibration {name} was fitted on {label} with the {what} {before}, and "
                    f"these scores have {now}. Score with that {what}, or calibrate again."
                )
    if extractor and extractor != (evidence.features and evidence.features.extractor):
        raise InputError(
            f"The calibration {name} also reads {extractor} features of the images, and an "
            "analysis runs no model. Write its scores with `judgekit calibrate SCORES --apply "
            "FILE.json --to calibrated.csv` (in Python, `apply_calibration` with `features`), "
            "and list that table."
        )


def _matrix(
    calibration: Calibration,
    model: FittedDimension,
    evidence: CalibrationInputs,
    items: pd.MultiIndex,
) -> Floats:
    x = evidence.matrix(items, model.columns)
    if calibration.extractor and evidence.features:
        x = np.hstack([x, evidence.features.matrix(items)])
    if x.shape[1] != len(model.weights):
        wanted, given = (width - len(model.columns) for width in (len(model.weights), x.shape[1]))
        raise InputError(f"{calibration.name} reads {wanted} features an image, not {given}.")
    return x


def _scores(model: FittedDimension, x: Floats, failure: np.ndarray) -> pd.DataFrame:
    usable = enough_scores(x, model.columns)
    score = np.where(usable, on_scale(model.ridge.predict(x), model.scale), np.nan)
    reach = model.bands.half_width(score)
    low, high = on_scale(score - reach, model.scale), on_scale(score + reach, model.scale)
    wanted = len(model.columns)
    present = np.isfinite(x[:, :wanted]).sum(axis=1)
    rationale = [
        f"Predicted MOS {value:.2f} (95% prediction interval {least:.2f} to {most:.2f}), from "
        f"{has} of its {wanted} scores and checks."
        if ok
        else "The item lacks more than half of the scores, or the image, that this judge reads."
        for value, least, most, has, ok in zip(score, low, high, present, usable, strict=True)
    ]
    return pd.DataFrame({"score": score, "score_low": low, "score_high": high}).assign(
        status=np.where(usable, "ok", failure),
        rationale=rationale,
        readout=np.where(usable, "computed", ""),
        scale_min=model.scale[0],
        scale_max=model.scale[1],
        higher_is_better=model.higher_is_better,
    )


def _origins(
    calibration: Calibration,
    model: FittedDimension,
    evidence: CalibrationInputs,
    items: pd.MultiIndex,
) -> list[str]:
    judges = dict(calibration.judges)
    if extractor := calibration.extractor:
        judges.setdefault(extractor, SourceJudge(lineages=(lineage_of(extractor),)))
    text = {
        fitted: Origin(
            version=VERSION, judges=judges, fitted=fitted, ratings=model.ratings
        ).model_dump_json(exclude_defaults=True)
        for fitted in (False, True)
    }
    seen = set(model.items.values()) - {""}

    def was_fitted(item: ItemKey) -> bool:
        """By the image where both sides know it; otherwise the same ids are the same item."""
        before, now = model.items.get(short_hash(item)), evidence.images.get(item)
        return now in seen or (before is not None and not (before and now))

    return [text[was_fitted(item)] for item in items]


def _caveats(who: str, model: FittedDimension, x: Floats) -> list[str]:
    usable = enough_scores(x, model.columns)
    values = np.ma.masked_invalid(x[usable, : len(model.columns)])
    notes = []
    if not model.agrees:
        notes.append(f"{who} showed no agreement with people when it was fitted.")
    if gaps := int(np.ma.getmaskarray(values).any(axis=1).sum()):
        notes.append(f"{who}: {count(gaps, 'item')} lacked some scores, which count as average.")
    if len(values) >= _DRIFT_FROM:
        ridge, width = model.ridge, len(model.columns)
        shift = (abs(values.mean(axis=0) - ridge.centre[:width]) / ridge.spread[:width]).filled(0)
        if shift.max() > _DRIFT:
            notes.append(
                f"{who}: these results are unlike those it was fitted on (the mean of "
                f"{model.columns[int(shift.argmax())]} is {shift.max():.1f} standard deviations "
                "away), so its scores and intervals may not hold."
            )
    return notes
