"""The monotone curve that carries a judge's scale onto the raters' before PLCC and RMSE."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import optimize, special

from judgekit.stats.arrays import Floats
from judgekit.stats.base import CannotTell

FEWEST_POINTS = 10
"""Four parameters pass through a handful of points whatever they are."""


@dataclass(frozen=True)
class Logistic:
    """`floor + rise * sigmoid((x - centre) / width)`."""

    floor: float
    rise: float
    centre: float
    width: float

    def __call__(self, x: Floats) -> Floats:
        return self.floor + self.rise * special.expit((x - self.centre) / self.width)


def fit_logistic(x: Floats, y: Floats) -> Logistic:
    """Least squares. Floor and rise have a closed form, so only centre and width are searched."""
    if len(x) < FEWEST_POINTS:
        raise CannotTell(f"the logistic fit needs {FEWEST_POINTS} items")
    values, level, count = np.unique(x, return_inverse=True, return_counts=True)
    if len(values) < 2:
        raise CannotTell("every item has the same score")
    target, share = np.bincount(level, y) / count, count / len(x)
    middle, unit, mean = x.mean(), x.std(), y.mean()

    def curve(shape: Floats) -> Logistic:
        centre, width = middle + unit * shape[0], unit * np.exp(shape[1])
        step = special.expit((values - centre) / width)
        centred = step - share @ step
        spread = share @ centred**2
        rise = share @ (centred * target) / spread if spread > 1e-18 else 0.0
        return Logistic(*map(float, (mean - rise * (share @ step), rise, centre, width)))

    def misses(shape: Floats) -> Floats:
        return np.asarray((curve(shape)(values) - target) * np.sqrt(count))

    starts = np.array(list(product(np.linspace(-2, 2, 5), (-1.0, 0.0, 2.0))))
    start = min(starts, key=lambda shape: float(np.sum(misses(shape) ** 2)))
    # The bounds, in SDs of x, run from nearly a step to nearly a straight line.
    return curve(optimize.least_squares(misses, start, bounds=([-5, -2], [5, 4])).x)
