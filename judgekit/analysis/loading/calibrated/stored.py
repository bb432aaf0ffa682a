"""A calibration as plain data. docs/calibration.md describes the file."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self, TypeGuard

import numpy as np
from pydantic import Field, model_validator

from judgekit.errors import InputError
from judgekit.io.files import read_text, write_atomic
from judgekit.io.versioned import read_versioned
from judgekit.lineage import Lineage
from judgekit.runs.records import Stored
from judgekit.stats.arrays import Floats
from judgekit.stats.base import Estimate
from judgekit.stats.fitting.ridge import Ridge
from judgekit.stats.fitting.validation import Bands

FORMAT = "judgekit-calibration"
VERSION = 1
DECIMALS = 6
_LARGEST_BYTES = 2**30


class Predictor(Stored):
    """One number that a calibration reads for each item."""

    judge: str
    dimension: str
    check: int = 0
    """The number of a checklist question in the rubric; 0 for the score itself."""

    def __str__(self) -> str:
        score = f"{self.judge} on {self.dimension}"
        return f"{score}, check {self.check}" if self.check else score


class SourceJudge(Stored):
    """A judge as it was when the calibration was fitted. What is empty was not stated."""

    lineages: tuple[Lineage, ...] = Field(min_length=1)
    rubric: str = ""
    protocol: str = ""
    model: str = ""


class FittedDimension(Stored):
    """The fit for one dimension."""

    columns: tuple[Predictor, ...] = Field(min_length=1)
    """Scores, then checks. Image features follow them in the three lists below."""
    centre: list[float]
    spread: list[Annotated[float, Field(gt=0)]]
    weights: list[float]
    intercept: float
    landmarks: list[list[float]]
    heights: list[float]
    edges: list[float]
    half_widths: list[Annotated[float, Field(ge=0)]]
    scale: tuple[float, float]
    higher_is_better: bool
    srocc: Estimate | None
    """Out of fold, with whole inputs held out."""
    agrees: bool
    items: dict[str, str]
    """What it was fitted to: a hash of each item's ids, and of its result image where known."""
    ratings: str
    """A hash that knows those ratings again under other ids."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        scores = sum(not column.check for column in self.columns)
        if not (
            len(self.columns) <= len(self.centre) == len(self.spread) == len(self.weights)
            and [len(point) for point in self.landmarks] == [scores] * len(self.heights)
            and len(self.half_widths) == len(self.edges) + 1
        ):
            raise ValueError("its lists differ in length")
        return self

    @property
    def ridge(self) -> Ridge:
        centre, spread, weights = map(np.array, (self.centre, self.spread, self.weights))
        landmarks, heights = np.array(self.landmarks), np.array(self.heights)
        return Ridge(centre, spread, weights, self.intercept, landmarks, heights)

    @property
    def bands(self) -> Bands:
        return Bands(np.array(self.edges), np.array(self.half_widths))


class Threshold(Stored):
    """Of new images that pass it, `usable_share` are usable, with 95% confidence."""

    dimension: str
    score: float
    """The worst calibrated score that passes."""
    usable_at: float
    """The worst MOS of a usable image."""
    usable_share: float = Field(gt=0, lt=1)


class Calibration(Stored):
    """A judge made from other judges' scores and people's ratings."""

    format: Literal["judgekit-calibration"] = "judgekit-calibration"
    version: int = VERSION
    judgekit: str
    name: str = Field(min_length=1)
    """Its label among the judges."""
    judges: dict[str, SourceJudge]
    extractor: str | None = None
    """Of the image features, if it reads any."""
    dimensions: dict[str, FittedDimension] = Field(min_length=1)
    threshold: Threshold | None = Field(default=None, exclude_if=lambda value: value is None)
    """Left out when there is none, since the file's text identifies the calibrated judge."""

    @model_validator(mode="after")
    def _names_its_judges(self) -> Self:
        if self.threshold and self.threshold.dimension not in self.dimensions:
            raise ValueError("its threshold is on a dimension that it does not score")
        for model in self.dimensions.values():
            if {column.judge for column in model.columns} - self.judges.keys():
                raise ValueError("it reads a judge whose lineage it does not give")
            if (len(model.weights) > len(model.columns)) != bool(self.extractor):
                raise ValueError("its weights do not match its extractor")
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomic(require_json_name(path), self.model_dump_json(indent=1) + "\n")


def require_json_name(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"A calibration is saved as JSON, so end the name {path} in .json.")
    return Path(path)


def is_calibration(source: object) -> TypeGuard[Calibration | str | os.PathLike[str]]:
    """Whether a source is a calibration and not a table of scores, which may be JSON too."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, Calibration)
    path = Path(source)
    if path.suffix.lower() != ".json" or not path.is_file():
        return False
    return f'"{FORMAT}"' in read_text(path, _LARGEST_BYTES)


def load_calibration(source: Calibration | str | os.PathLike[str]) -> Calibration:
    """Read what `calibrate` saved."""
    if isinstance(source, Calibration):
        return source
    fix = "Make one with `judgekit calibrate SCORES --human RATINGS --to FILE.json`."
    return read_versioned(Path(source), Calibration, "calibration", fix)


def short_hash(parts: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:16]


def on_scale(predicted: Floats, scale: tuple[float, float]) -> Floats:
    return np.clip(predicted, *scale).round(DECIMALS)
