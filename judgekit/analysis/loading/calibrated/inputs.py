"""What a calibration reads: scores, checklist probabilities and image features, item by item."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from judgekit.analysis.loading.calibrated.stored import Predictor
from judgekit.analysis.loading.sources import MODEL, ScoreRows
from judgekit.datasets.items import RESULT
from judgekit.errors import InputError
from judgekit.schema import ITEM, ItemKey
from judgekit.stats.arrays import Floats
from judgekit.stats.base import TIE_DECIMALS
from judgekit.text import listing

_KEY = ["judge", "dimension", "check"]
_WAYS = {"rubric": "rubric", "protocol": "protocol", "model": MODEL}
_HASH_LENGTH = 16


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """Frozen features of the result images. `judgekit.image_features` computes them."""

    extractor: str
    vectors: Mapping[ItemKey, Floats]
    hashes: Mapping[ItemKey, str] = field(default_factory=dict)
    """The SHA-256 of each image, where known."""

    def matrix(self, items: pd.MultiIndex) -> Floats:
        """A row for each item; NaN where it has no features."""
        shapes = {np.shape(vector) for vector in self.vectors.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise InputError("Image features need a flat vector an item, all of one length.")
        absent = np.full(shape, np.nan)
        return np.array([self.vectors.get(item, absent) for item in items], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class CalibrationInputs:
    source: ScoreRows
    features: ImageFeatures | None = None

    @property
    def rows(self) -> pd.DataFrame:
        return self.source.rows

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Items by judge, dimension and a check of 0."""
        return _wide(self.rows.assign(check=0))

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Likewise for how well each check was passed, averaged over an item's garments."""
        rows = self.source.with_prose()[[*ITEM, "judge", "dimension", "details"]]
        checks = [
            (*key, *check)
            for *key, details in rows[rows["details"] != ""].itertuples(index=False)
            for check in _passed(details)
        ]
        return _wide(pd.DataFrame(checks, columns=[*ITEM, *_KEY, "score"]))

    @cached_property
    def images(self) -> dict[ItemKey, str]:
        """A hash of each item's result image, where a run or the features give it."""
        hashes = dict(self.features.hashes) if self.features else {}
        for run in self.source.runs:
            for item, entry in run.items.items():
                for image in entry.images.get(RESULT, ()):
                    hashes[item] = image.sha256
        return {item: digest[:_HASH_LENGTH] for item, digest in hashes.items()}

    def offered(self) -> list[Predictor]:
        """Scores first, then checks."""
        keys = [*self.scores.columns, *self.checks.columns]
        return [Predictor.model_validate(dict(zip(_KEY, key, strict=True))) for key in keys]

    def matrix(self, items: pd.MultiIndex, columns: Sequence[Predictor]) -> Floats:
        """Items by columns. NaN where there is no value."""
        matrix = np.full((len(items), len(columns)), np.nan)
        for at, column in enumerate(columns):
            table = self.checks if column.check else self.scores
            if (key := (column.judge, column.dimension, column.check)) in table:
                matrix[:, at] = table[key].reindex(items)
        return matrix

    def ways(self, judge: str) -> dict[str, str]:
        """The rubric, protocol and model behind a label, each empty where it is not stated."""
        rows, ways = self.rows[self.rows["judge"] == judge], {}
        for name, column in _WAYS.items():
            # A label may cover two rubrics, as long as they score different dimensions.
            stated = rows.loc[rows[column] != "", ["dimension", column]].drop_duplicates()
            values = sorted(set(stated[column]))
            if stated["dimension"].duplicated().any():
                raise InputError(
                    f"The scores of {judge} were made with more than one {name} "
                    f"({listing(values)}), and a calibration reads one. Leave the others out, or "
                    "give them another label."
                )
            ways[name] = ";".join(values)
        return ways


def enough_scores(x: Floats, columns: Sequence[Predictor]) -> np.ndarray:
    """Whether each row has half of its scores, and its image features if there are any."""
    known = np.isfinite(x)
    scores = known[:, : sum(not column.check for column in columns)]
    return np.asarray((scores.mean(axis=1) >= 0.5) & known[:, len(columns) :].all(axis=1))


def _wide(rows: pd.DataFrame) -> pd.DataFrame:
    means = rows.dropna(subset="score").groupby([*ITEM, *_KEY])["score"].mean()
    return means.astype(float).round(TIE_DECIMALS).unstack(_KEY).sort_index(axis=1)


def _passed(details: str) -> list[tuple[int, float]]:
    """Another tool's `details` may hold anything, and then there are no checks."""
    try:
        checks = [(int(c["check"]), float(c["passed"])) for c in _within(json.loads(details))]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        return []
    return [(number, passed) for number, passed in checks if number > 0 and math.isfinite(passed)]


def _within(details: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """A score's own checks, and those of the sub-scores that it was derived from."""
    yield from details.get("checks", ())
    for part in details.get("of", {}).values():
        yield from _within(part.get("details", {}))
