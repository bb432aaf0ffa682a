"""The interval of one mean over independent values."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from judgekit.stats.base import ALPHA, FEWEST_CLUSTERS, Estimate


def mean_estimate(values: Sequence[float]) -> Estimate:
    """Student's t interval; none where there are too few values."""
    n, mean = len(values), float(np.mean(values))
    if n < FEWEST_CLUSTERS:
        return Estimate(mean)
    error = np.std(values, ddof=1) / np.sqrt(n)
    return Estimate.around(mean, float(special.stdtrit(n - 1, 1 - ALPHA / 2) * error))
