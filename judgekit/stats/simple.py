"""The interval of one mean over independent values.

It is all the statistics that `score` needs, and uses the standard library alone. Importing
`scipy.special` for `stdtrit`, with the numpy under it, was measured at 0.6 s of CPU, where a whole
cached run of 300 items takes 2 s and loads neither.
"""

import math
import statistics
from collections.abc import Sequence

from judgekit.stats.base import ALPHA, FEWEST_CLUSTERS, Estimate


def mean_estimate(values: Sequence[float]) -> Estimate:
    """Student's t interval; none where there are too few values, or they never vary."""
    n, mean = len(values), statistics.fmean(values)
    if n < FEWEST_CLUSTERS or min(values) == max(values):
        return Estimate(mean)
    variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
    return Estimate.around(mean, _t_quantile(n - 1) * math.sqrt(variance / n))


def _t_quantile(freedom: int) -> float:
    """Abramowitz and Stegun, 26.7.5. From 4 degrees of freedom it is within 0.04%."""
    z = statistics.NormalDist().inv_cdf(1 - ALPHA / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
