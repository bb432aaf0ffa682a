"""How far each group's mean is from the mean of the rest."""

import numpy as np
from scipy import special

from judgekit.stats.arrays import Floats, Ints, codes
from judgekit.stats.base import ALPHA, Estimate
from judgekit.stats.means import as_estimates, cluster_counts, column_means, mean_errors


def gaps(inside: Floats, outside: Floats, cluster: Ints, tests: int) -> list[Estimate | None]:
    """Column means of `inside` less those of `outside`. The intervals of `tests` hold together.

    The two sides are different inputs, though they may share clusters.
    """
    cluster = codes(cluster)
    gap = column_means(inside) - column_means(outside)
    errors = mean_errors(inside, cluster) - mean_errors(outside, cluster)
    clusters = np.minimum(cluster_counts(inside, cluster), cluster_counts(outside, cluster))
    critical = -special.stdtrit(np.maximum(clusters - 1, 1), ALPHA / 2 / tests)
    return as_estimates(gap, critical * np.linalg.norm(errors, axis=0), clusters)
