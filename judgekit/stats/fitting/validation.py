"""Predictions for rows that a model has not seen, and intervals from their errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from judgekit.stats.arrays import Floats, Ints, codes
from judgekit.stats.base import ALPHA

FEWEST_ERRORS = math.ceil(1 / ALPHA)
"""Fewer cannot bound the next error with 95% confidence."""
_ERRORS_A_BAND, _MOST_BANDS = 300, 5


def deal_folds(cluster: Ints, y: Floats, folds: int, rng: np.random.Generator) -> Ints:
    """Each row's fold. A cluster stays whole, and the folds get about the same mean of `y`.

    Were a fold's mean high, the mean of the others would be low, and a model that knows nothing
    would seem to have things backwards.
    """
    group = codes(cluster)
    mean = np.bincount(group, y) / np.bincount(group)
    order = np.lexsort((rng.random(len(mean)), mean))
    rounds = [rng.permutation(folds) for _ in range(0, len(mean), folds)]
    fold = np.empty(len(mean), dtype=np.intp)
    fold[order] = np.concatenate(rounds)[: len(mean)]
    return fold[group]


def out_of_fold(fold: Ints, predict: Callable[[Ints, Ints], Floats]) -> Floats:
    """`predict` is given the rows to learn from, and the rows to predict."""
    predicted = np.empty(len(fold))
    for each in np.unique(fold):
        held = np.flatnonzero(fold == each)
        predicted[held] = predict(np.flatnonzero(fold != each), held)
    return predicted


@dataclass(frozen=True, eq=False)
class Bands:
    """Cross-conformal prediction intervals (Vovk, 2015).

    With enough rows each range of predictions has its own width, since people agree more about
    plain failures than about middling results.
    """

    edges: Floats
    half_widths: Floats

    @classmethod
    def fit(cls, predicted: Floats, actual: Floats) -> "Bands":
        """From out-of-fold predictions."""
        errors = np.abs(actual - predicted)
        for bands in range(min(len(errors) // _ERRORS_A_BAND, _MOST_BANDS), 1, -1):
            edges = np.quantile(predicted, np.arange(1, bands) / bands)
            band = np.searchsorted(edges, predicted)
            # Tied predictions can leave a band nearly empty.
            if np.bincount(band, minlength=bands).min() >= _ERRORS_A_BAND / 2:
                return cls(edges, np.array([_bound(errors[band == b]) for b in range(bands)]))
        return cls(np.zeros(0), np.array([_bound(errors)]))

    def half_width(self, predicted: Floats) -> Floats:
        return self.half_widths[np.searchsorted(self.edges, predicted)]


def _bound(errors: Floats) -> float:
    place = math.ceil((len(errors) + 1) * (1 - ALPHA))
    return float(np.sort(errors)[min(place, len(errors)) - 1])


def held_out_half_widths(predicted: Floats, actual: Floats, fold: Ints) -> Floats:
    """Each row's half-width from the other folds' errors alone, to check coverage with."""
    return out_of_fold(
        fold,
        lambda rest, held: Bands.fit(predicted[rest], actual[rest]).half_width(predicted[held]),
    )
