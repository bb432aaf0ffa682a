"""Means, margins and rates over clustered inputs, with gaps allowed.

Tables are inputs by columns. A column is one system's scores, or the paired differences of two.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from judgekit.stats.arrays import Floats, Ints, codes, summing
from judgekit.stats.base import (
    ALPHA,
    DRAWS,
    FEWEST_CLUSTERS,
    ROUGH_CLUSTERS,
    TIE_DECIMALS,
    Estimate,
)
from judgekit.stats.bootstrap import Bootstrap, ratio

FEWEST_RATED = ROUGH_CLUSTERS
"""Rated clusters needed before a judge's help is taken."""
_LEAST_VARIANCE = 0.1
"""A resample's variance, as a share of the sample's. Mostly tied pairs can resample to none."""


def column_means(table: Floats) -> Floats:
    """NaN for an empty column, without a warning."""
    return ratio(np.nansum(table, axis=0), np.isfinite(table).sum(axis=0))


def cluster_counts(table: Floats, cluster: Ints) -> Ints:
    """In how many clusters each column has a value."""
    return np.asarray((summing(cluster) @ np.isfinite(table).astype(float) > 0).sum(axis=0))


def mean_errors(table: Floats, cluster: Ints, fitted: int = 1) -> Floats:
    """Each cluster's part in each column mean's error: `E.T @ E` is the means' covariance.

    `fitted` is how many degrees of freedom have been spent.
    """
    size = cluster_counts(table, cluster).astype(float)
    scale = ratio(np.sqrt(ratio(size, size - fitted)), np.isfinite(table).sum(axis=0))
    sums: Floats = summing(cluster) @ np.nan_to_num(table - column_means(table))
    return sums * np.nan_to_num(scale)


def effective_sd(table: Floats, cluster: Ints) -> Floats:
    """The SD that independent inputs would need for each column's mean to be as uncertain."""
    se = np.linalg.norm(mean_errors(table, cluster), axis=0)
    return np.asarray((se * np.sqrt(np.isfinite(table).sum(axis=0))).round(12))


def _estimates(value: Floats, half_width: Floats, clusters: Ints) -> list[Estimate | None]:
    def one(mean: float, half: float, size: int) -> Estimate | None:
        if size >= FEWEST_CLUSTERS:
            return Estimate.around(mean, half)
        return Estimate(float(mean)) if size else None

    # Rounding error must not put a margin of exactly nothing on one side of zero.
    return list(map(one, value.round(12) + 0.0, half_width, clusters))


def _t_quantile(degrees: Ints, level: float = 1 - ALPHA / 2) -> Floats:
    return np.asarray(special.stdtrit(np.maximum(degrees, 1), level))


def simultaneous_means(
    table: Floats, cluster: Ints, *, balanced: bool = False, draws: int = DRAWS, seed: int = 0
) -> list[Estimate | None]:
    """Column means whose intervals all hold together, by the studentised bootstrap of max |t|.

    With `balanced`, the columns share a quantile of their own |t| rather than one critical value,
    so that a system that nearly always scores the floor does not widen every other's interval.
    """
    cluster = codes(cluster)
    clusters = cluster_counts(table, cluster)
    errors = mean_errors(table, cluster)
    se = np.linalg.norm(errors, axis=0)
    tested = (clusters >= FEWEST_CLUSTERS) & (se > 1e-12)
    critical = _t_quantile(clusters - 1)
    if tested.any():
        seen = np.isfinite(table[:, tested])
        share = summing(cluster) @ (seen / seen.sum(axis=0))
        resamples = Bootstrap.draw(cluster, draws=draws, seed=seed)
        t = _resampled_t(errors[:, tested] / se[tested], share, resamples)
        if balanced:
            place = np.quantile(t.argsort().argsort().max(axis=0), 1 - ALPHA, method="higher")
            joint = np.sort(t)[:, place]
        else:
            joint = np.quantile(t.max(axis=0), 1 - ALPHA)
        critical[tested] = np.maximum(critical[tested], joint)
    return _estimates(column_means(table), critical * se, clusters)


def _resampled_t(errors: Floats, share: Floats, resamples: Bootstrap) -> Floats:
    """|t|, columns by resamples, from errors scaled to a variance of one."""
    size = (share > 0).sum(axis=0)[:, None]
    blocks = []
    for block in resamples.weigh(np.hstack([errors, share, errors**2, errors * share, share**2])):
        total, weight, ee, es, ss = np.split(block, 5)
        shift = np.nan_to_num(ratio(total, weight))
        variance = (ee - 2 * shift * es + shift**2 * ss) * size / (size - 1)
        blocks.append(np.abs(total) / np.sqrt(np.maximum(variance, _LEAST_VARIANCE)))
    return np.hstack(blocks)[:, 1:]


def assisted_means(
    human: Floats, judge: Floats, cluster: Ints, *, draws: int = DRAWS, seed: int = 0
) -> list[Estimate | None]:
    """PPI++ (Angelopoulos, Duchi and Zrnic, 2023) for each column, with simultaneous intervals.

    `human` has values on a random sample of the rows, and `judge` on most rows. The judge only
    sharpens the human mean: its bias cancels, and a useless one is given no weight. Errors are
    summed within clusters, so a person may have both rated and unrated inputs.
    """
    cluster = codes(cluster)
    rated = np.isfinite(human)
    # A rating must not be dropped because the judge failed on it, or the sample stops being random.
    on_rated = np.where(np.isfinite(judge), judge, np.nan_to_num(column_means(judge)))
    on_rated = np.where(rated, on_rated, np.nan)
    on_rest = np.where(rated.any(axis=1, keepdims=True), np.nan, judge)
    clusters = cluster_counts(human, cluster)
    helped = (clusters >= FEWEST_RATED) & (cluster_counts(on_rest, cluster) > 1)
    weight = np.where(helped, _judge_weight(human, on_rated, on_rest), 0)

    residual = human - weight * on_rated
    value = column_means(residual) + weight * np.nan_to_num(column_means(on_rest))
    errors = mean_errors(residual, cluster, fitted=2) + weight * mean_errors(on_rest, cluster)
    se = np.linalg.norm(errors, axis=0)
    tested = (clusters >= FEWEST_CLUSTERS) & (se > 1e-12)
    level = _joint_level(errors[:, tested] / se[tested], draws, seed)
    return _estimates(value, _t_quantile(clusters - 2, level) * se, clusters)


def _judge_weight(human: Floats, on_rated: Floats, on_rest: Floats) -> Floats:
    """The weight that makes the interval narrowest. It may pass 1, since the scales differ."""
    n, rest = np.isfinite(human).sum(axis=0), np.isfinite(on_rest).sum(axis=0)
    products = (human - column_means(human)) * (on_rated - column_means(on_rated))
    covariance = ratio(np.nansum(products, axis=0), n - 1)
    every = np.fmax(on_rated, on_rest)
    variance = ratio(np.nansum((every - column_means(every)) ** 2, axis=0), n + rest - 1)
    weight = ratio(covariance * rest, (n + rest) * variance.round(20))
    return np.maximum(np.nan_to_num(weight), 0)


def _joint_level(errors: Floats, draws: int, seed: int) -> float:
    """The quantile at which correlated normal estimates all hold together."""
    if errors.shape[1] < 2:
        return 1 - ALPHA / 2
    root = np.linalg.qr(errors, mode="r")
    normal = np.random.default_rng(seed).standard_normal((draws, len(root))) @ root
    level = special.ndtr(np.quantile(np.abs(normal).max(axis=1), 1 - ALPHA))
    return max(float(level), 1 - ALPHA / 2)


def rates(table: Floats, cluster: Ints) -> list[Estimate | None]:
    """Column means of values from 0 to 1, each with its own Wilson interval.

    The sample size is the effective one, given the clusters. Unlike a bootstrap, this does not
    shrink to a point when every value is 0 or every value is 1.
    """
    cluster = codes(cluster)
    share, clusters = column_means(table), cluster_counts(table, cluster)
    variance = np.sum(mean_errors(table, cluster) ** 2, axis=0).round(20)
    size = np.where(variance > 0, ratio(share * (1 - share), variance), np.maximum(clusters, 1))
    pull = _t_quantile(clusters - 1) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = np.clip([centre - half, centre + half], 0, 1).round(12).tolist()
    return [
        Estimate(rate.value, low[at], high[at]) if rate and rate.low is not None else rate
        for at, rate in enumerate(_estimates(share, half, clusters))
    ]


def rank_ranges(systems: int, margins: Mapping[tuple[int, int], Estimate]) -> list[tuple[int, int]]:
    """Each system's best and worst plausible rank, from simultaneous margins of `a - b`."""
    beats = np.zeros((systems, systems), dtype=bool)
    for (a, b), margin in margins.items():
        beats[a, b], beats[b, a] = margin.above(), margin.below()
    return [(1 + int(beats[:, s].sum()), systems - int(beats[s].sum())) for s in range(systems)]


def strengths(table: Floats) -> Floats:
    """Column effects that best fit the paired differences, whichever inputs each pair shares."""
    seen, values = np.isfinite(table).astype(float), np.nan_to_num(table)
    shared, totals = seen.T @ seen, values.T @ seen
    laplacian = np.diag(shared.sum(axis=1)) - shared
    fitted = np.linalg.lstsq(laplacian, (totals - totals.T).sum(axis=1))[0]
    return np.asarray(fitted.round(TIE_DECIMALS))


def normal_scores(values: Floats) -> Floats:
    """The normal quantile of each value's mid-rank among all of them. Gaps stay gaps."""
    seen = np.isfinite(values)
    level = codes(values[seen].round(TIE_DECIMALS))
    count = np.bincount(level)
    scores = np.full(values.shape, np.nan)
    scores[seen] = special.ndtri((np.cumsum(count) - count / 2) / max(len(level), 1))[level]
    return scores
