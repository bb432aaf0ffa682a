"""The lowest score from which a stated share of images is usable, with 95% confidence.

Thresholds are tested from strict to loose, as in Learn then Test (Angelopoulos, Bates, Candès,
Jordan and Lei, 2021), so that choosing among them costs no confidence.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from judgekit.stats.arrays import Floats, Ints, codes, summing
from judgekit.stats.base import ALPHA

_TRIALS = 200
_STARTS = ALPHA ** (1.7 * 2.0 ** np.arange(7))
"""Testing begins afresh where faultless images would give these p-values. Each takes twice the
images of the one before, and the first has room for one fault."""


def lowest_threshold(
    score: Floats, usable: NDArray[np.bool_], cluster: Ints, share: float
) -> float | None:
    """Of new images that score this or more, `share` are usable. `None` if no score shows that."""
    trials = np.unique(np.quantile(score, np.arange(_TRIALS) / _TRIALS, method="lower"))[::-1]
    passes, by_cluster = (score[:, None] >= trials).astype(float), summing(codes(cluster))
    passed, good = by_cluster @ passes, by_cluster @ (passes * usable[:, None])
    allowances, chances = _allowances(passed, share), _chance(passed, good, share)
    lowest, level = None, 0.0
    for trial, allowance, chance in zip(trials, allowances, chances, strict=True):
        # A test that succeeds hands its error rate on (Wiens's fallback procedure, 2003).
        level += allowance
        if level and chance <= level:
            lowest = float(trial)
        else:
            level = 0.0
    return lowest


def _allowances(passed: Floats, share: float) -> Floats:
    """The error rate that each threshold starts with. It depends on the scores alone.

    A strict threshold can fail merely because few images pass it, so there are several starts.
    One that lets nearly every image pass seldom succeeds, and gets less.
    """
    if_faultless = _chance(passed, passed, share)
    enough = [p for p in _STARTS if if_faultless.min() <= p] or [ALPHA]
    starts = [np.argmax(if_faultless <= p) for p in enough]
    weight = np.zeros(passed.shape[1])
    weight[starts] = 1.1 - passed[:, starts].sum(axis=0) / passed[:, -1].sum()
    return ALPHA * weight / float(weight.sum())


def fewest_clusters(share: float) -> int:
    """How many clusters must pass, with every image usable, before `share` can be promised."""
    return int(np.ceil(np.log(ALPHA) / np.log(share)))


def _chance(passed: Floats, good: Floats, share: float) -> Floats:
    """The p-value of "at most `share` of passing images are usable", for each threshold.

    The arguments are clusters by thresholds: the images that pass, and the usable ones of those.
    Images of one input fail together, and a sample may hold none of the inputs that do. So one
    more cluster is imagined, as large as that of the average passing image, in which none is
    usable. The sample size is then the effective one. With one image a cluster, this is exactly
    the test of Clopper and Pearson.
    """
    imagined = (passed**2).sum(axis=0) / passed.sum(axis=0)
    total = passed.sum(axis=0) + imagined
    rate = good.sum(axis=0) / total
    squares = ((good - rate * passed) ** 2).sum(axis=0) + (rate * imagined) ** 2
    size = np.minimum(rate * (1 - rate) * total**2 / np.maximum(squares, 1e-12), total)
    return np.where(rate > 0, special.betainc(rate * size, (1 - rate) * size, share), 1.0)
