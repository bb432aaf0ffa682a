"""The intervals of plain means over independent values.

It is all the statistics that `score` needs, and uses the standard library alone. Importing
`scipy.special` for `stdtrit`, with the numpy under it, was measured at 0.6 s of CPU, where a whole
cached run of 300 items takes 2 s and loads neither.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

from judgekit.stats.base import ALPHA, FEWEST_CLUSTERS, Estimate


def mean_estimates(samples: Mapping[str, Sequence[float]]) -> dict[str, Estimate]:
    """Student's t intervals, no narrower than inputs unlike any in the sample could make them.

    It is the rule of `means.simultaneous_means`, for intervals that hold one at a time.
    """
    distances = {name: _distances_from_median(values) for name, values in samples.items()}
    # A sample that happened not to vary may yet vary as the others do.
    pooled = _mean_or_zero([each for sample in distances.values() for each in sample])
    return {
        name: _estimate(values, max(_mean_or_zero(distances[name]), pooled))
        for name, values in samples.items()
    }


def _estimate(values: Sequence[float], reach: float) -> Estimate:
    n, mean = len(values), statistics.fmean(values)
    if n < FEWEST_CLUSTERS or not reach:
        return Estimate(mean)
    t = _t_quantile(n - 1)
    variance = math.fsum((value - mean) ** 2 for value in values) / (n - 1)
    unseen_share = t**2 / (n + t**2)
    return Estimate.around(mean, max(t * math.sqrt(variance / n), unseen_share * reach))


def _distances_from_median(values: Sequence[float]) -> list[float]:
    median = statistics.median(values)
    return [abs(value - median) for value in values if not math.isclose(value, median)]


def _mean_or_zero(values: Sequence[float]) -> float:
    return statistics.fmean(values) if values else 0.0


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
