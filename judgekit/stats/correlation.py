"""Agreement between two scorers of the same rows, in every resample at once.

Resampling changes how often a row occurs but never its place in the order. So the rank statistics
sort once, merge rows with the same pair of values into a cell, and then only count. A resample in
which either side is constant gives NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from judgekit.stats.base import TIE_DECIMALS, Floats, Ints, codes, summing
from judgekit.stats.bootstrap import Bootstrap, ratio

_LARGEST_R = 0.9999
"""Fisher's z of a perfect correlation is infinite, and would decide any average alone."""


@dataclass(frozen=True)
class _Cells:
    """The distinct pairs of levels."""

    of_row: Ints
    x: Ints
    y: Ints

    @classmethod
    def of(cls, x: Floats, y: Floats) -> "_Cells":
        level_x, level_y = codes(x), codes(y)
        base = level_y.max() + 1
        pairs, of_row = np.unique(level_x * base + level_y, return_inverse=True)
        return cls(of_row, pairs // base, pairs % base)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


def _correlation(cross: Floats, spread_x: Floats, spread_y: Floats) -> Floats:
    return np.clip(ratio(cross, np.sqrt(spread_x * spread_y)), -1, 1)


def _centred_ranks(count: Floats) -> tuple[Floats, Floats]:
    """Twice each level's mid-rank, less the mean rank, and the sum of their squares over rows."""
    through = np.cumsum(count, axis=0)
    rank = 2 * through - count - through[-1]
    return rank, _dot(count * rank, rank)


def spearman(x: Floats, y: Floats, resamples: Bootstrap) -> Floats:
    """SROCC, corrected for ties."""
    cells = _Cells.of(x, y)
    by_x, by_y = summing(cells.x), summing(cells.y)
    parts = []
    for count in resamples.tallies(cells.of_row):
        rank_x, spread_x = _centred_ranks(by_x @ count)
        rank_y, spread_y = _centred_ranks(by_y @ count)
        count *= rank_y[cells.y]
        parts.append(_correlation(_dot(by_x @ count, rank_x), spread_x, spread_y))
    return np.concatenate(parts)


def _merge_steps(x: Ints, y: Ints) -> list[tuple[Ints, Ints, Ints, Ints]]:
    """The comparisons of a merge sort on `x`, which are the same in every resample.

    At each step, every cell in the upper half of a run of levels meets a stretch of the lower half:
    the cells with a larger `y`. Each discordant pair meets exactly once.
    """
    steps = []
    base = int(y.max()) + 1
    for bit in range(int(x.max()).bit_length()):
        run = x >> (bit + 1)
        key = run * base + y
        order = np.argsort(key, kind="stable")
        is_upper = (x[order] >> bit) & 1 == 1
        lower, upper = order[~is_upper], order[is_upper]
        start = np.searchsorted(key[lower], key[upper], side="right")
        stop = np.searchsorted(key[lower], (run[upper] + 1) * base)
        steps.append((lower, upper, start, stop))
    return steps


def kendall(x: Floats, y: Floats, resamples: Bootstrap) -> Floats:
    """KRCC (tau-b), in time `cells * log(levels)` a resample and memory linear in the rows."""
    cells = _Cells.of(x, y)
    coarse, fine = sorted((cells.x, cells.y), key=np.max)
    steps = _merge_steps(coarse, fine)
    by_x, by_y = summing(cells.x), summing(cells.y)
    parts = []
    for count in resamples.tallies(cells.of_row):
        discordant = np.zeros(count.shape[1])
        before = np.zeros((len(count) + 1, count.shape[1]))
        for lower, upper, start, stop in steps:
            np.cumsum(count.take(lower, 0), axis=0, out=before[1 : len(lower) + 1])
            discordant += _dot(count.take(upper, 0), before.take(stop, 0) - before.take(start, 0))
        # Ordered pairs of rows, a row with itself included: such pairs are ties and cancel.
        pairs = count.sum(axis=0) ** 2
        same_x, same_y, same_both = (_dot(c, c) for c in (by_x @ count, by_y @ count, count))
        untied = pairs - same_x - same_y + same_both
        parts.append(_correlation(untied - 4 * discordant, pairs - same_x, pairs - same_y))
    return np.concatenate(parts)


def pearson(x: Floats, y: Floats, resamples: Bootstrap) -> Floats:
    """Pearson's r."""
    x, y = x - x.mean(), y - y.mean()
    n, sx, sy, xx, yy, xy = resamples.totals(np.ones(len(x)), x, y, x * x, y * y, x * y)

    def spread(squares: Floats, total: Floats) -> Floats:
        # In a constant resample the two terms differ by rounding error alone.
        left = n * squares - total**2
        return np.where(left > 1e-12 * n * squares, left, 0)

    return _correlation(n * xy - sx * sy, spread(xx, sx), spread(yy, sy))


def root_mean_square(errors: Floats, resamples: Bootstrap) -> Floats:
    squares, n = resamples.totals(errors**2, np.ones(len(errors)))
    return np.sqrt(ratio(squares, n))


def pairwise_accuracy(x: Floats, y: Floats, group: Ints, resamples: Bootstrap) -> Floats:
    """Of the pairs within a group that `y` tells apart, the share that `x` orders the same way.

    A tie in `x` earns a half, so that guessing and never deciding both score 0.5.
    """
    order = np.argsort(group, kind="stable")
    credit, pairs = np.zeros(len(x)), np.zeros(len(x))
    for gap in range(1, int(np.bincount(group).max())):
        a, b = order[gap:], order[:-gap]
        counted = (group[a] == group[b]) & (y[a] != y[b])
        pairs[a] += counted
        credit[a] += counted * (1 + np.sign(x[a] - x[b]) * np.sign(y[a] - y[b])) / 2
    earned, possible = resamples.totals(credit, pairs)
    return ratio(earned, possible)


def between_groups(
    x: Floats, y: Floats, group: Ints, resamples: Bootstrap
) -> tuple[Floats, Floats]:
    """SROCC and Pearson's r between the groups' means. The groups are fixed, not resampled."""
    place = (resamples.cluster, codes(group))

    def totals(values: Floats) -> Floats:
        return np.hstack(list(resamples.weigh(sparse.csr_array((values, place)).toarray())))

    def across(a: Floats, b: Floats) -> Floats:
        a, b = ((v - v.mean(axis=0)).round(12) for v in (a, b))
        return _correlation(_dot(a, b), _dot(a, a), _dot(b, b))

    size = totals(np.ones(len(x)))
    mean_x, mean_y = (ratio(totals(v), size).round(TIE_DECIMALS) for v in (x, y))
    ranks = [np.asarray(stats.rankdata(mean, axis=0), np.float64) for mean in (mean_x, mean_y)]
    return across(*ranks), across(mean_x, mean_y)


def fisher_mean(correlations: Sequence[Floats]) -> Floats:
    """`tanh(mean(atanh(r)))` in each resample, over the correlations that exist in it."""
    z = np.arctanh(np.clip(correlations, -_LARGEST_R, _LARGEST_R))
    return np.tanh(ratio(np.nansum(z, axis=0), np.isfinite(z).sum(axis=0)))
