"""How far apart two distributions over categories are, when their samples may be paired."""

from dataclasses import dataclass

import numpy as np

from judgekit.stats.arrays import Floats
from judgekit.stats.base import ALPHA, DRAWS, FEWEST_CLUSTERS, Estimate
from judgekit.stats.bootstrap import Bootstrap, ratio


@dataclass(frozen=True)
class Gap:
    distance: Estimate
    """Total variation."""
    by_chance: float
    """Its mean where the two distributions are the same. No sample's distance is quite zero."""
    p: float


def compare_distributions(a: Floats, b: Floats, *, draws: int = DRAWS, seed: int = 0) -> Gap:
    """`a` and `b` are inputs by categories, with a single 1 in a row, or NaN for an absent input.

    The test permutes: the two values of an input trade places, and the inputs that only one side
    has are dealt out anew. The interval follows from the triangle inequality: the distance errs
    by no more than the size of the error in the shares' differences, which is resampled.
    """
    has_a, has_b = np.isfinite(a[:, 0]), np.isfinite(b[:, 0])
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    totals = Bootstrap.draw(np.arange(len(a)), draws=draws, seed=seed).totals(
        has_a, has_b, *a.T, *b.T
    )
    in_a, in_b = np.split(totals[2:], 2)
    differences = ratio(in_a, totals[0]) - ratio(in_b, totals[1])
    value = float(_size(differences[:, 0]))
    distance = Estimate(value)
    if min(has_a.sum(), has_b.sum()) >= FEWEST_CLUSTERS:
        error = np.nanquantile(_size(differences[:, 1:] - differences[:, :1]), 1 - ALPHA)
        # A difference too rare to be in the sample is in no resample either: the rule of three.
        reach = max(float(error), 3 / int(min(has_a.sum(), has_b.sum())))
        distance = Estimate(value, max(0.0, value - reach), min(1.0, value + reach))

    rng, both, lone = np.random.default_rng(seed), has_a & has_b, has_a ^ has_b
    moves, sizes = np.unique((b - a)[both], axis=0, return_counts=True)
    pool = (a + b)[lone].sum(axis=0).astype(int)
    dealt = rng.multivariate_hypergeometric(pool, int((has_a & lone).sum()), size=draws)
    to_a = a[both].sum(axis=0) + rng.binomial(sizes, 0.5, (draws, len(sizes))) @ moves + dealt
    null = _size((to_a / has_a.sum() - ((a + b).sum(axis=0) - to_a) / has_b.sum()).T)
    return Gap(distance, float(null.mean()), (1 + int((null >= value - 1e-12).sum())) / (1 + draws))


def _size(differences: Floats) -> Floats:
    return np.asarray(np.abs(differences).sum(axis=0) / 2)
