"""Means and paired margins under one scorer. `rank` and `audit` both rest on these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from judgekit.analysis.loading.scoreset import Ratings, ScoreColumn, ScoreSet
from judgekit.stats import means
from judgekit.stats.arrays import Floats, Ints
from judgekit.stats.base import TIE_DECIMALS, Estimate
from judgekit.text import count, listing

FEW_RATERS = 5
"""Below this, a result is shown for each rater and is said to hold for those raters."""


@dataclass(frozen=True)
class PairedMargin:
    """By how much the first of two systems is the better, on the inputs that both have."""

    n: int
    clusters: int
    estimate: Estimate | None
    sd: float | None
    """Of the paired differences, enlarged by as much as clustering costs."""


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    """One scorer's inputs-by-systems table, in which higher is better."""

    measure: ScoreColumn
    table: Floats
    cluster: Ints
    draws: int
    seed: int
    predicted: Floats | None = None
    """The judges' guess at the same table, where they may sharpen a random sample of ratings."""

    @property
    def method(self) -> Literal["mean", "ppi++"]:
        return "mean" if self.predicted is None else "ppi++"

    def means(self, systems: Sequence[int], *, shared: bool) -> list[Estimate | None]:
        """On the scorer's own scale. With `shared`, over the inputs that all the systems have."""

        def columns(table: Floats) -> Floats:
            part = table[:, list(systems)]
            return np.where(np.isnan(part).any(axis=1, keepdims=True) & shared, np.nan, part)

        guess = None if self.predicted is None else columns(self.predicted)
        estimates = self._estimate(columns(self.table), guess, balanced=True)
        return [each and self._on_own_scale(each) for each in estimates]

    def _on_own_scale(self, mean: Estimate) -> Estimate:
        mean, ends = mean if self.measure.higher_is_better else -mean, self.measure.bounds
        if mean.low is None or mean.high is None or len(set(ends)) < 2:
            return mean
        low, high = max(mean.low, min(ends)), min(mean.high, max(ends))
        return Estimate(mean.value, min(low, mean.value), max(high, mean.value))

    def differences(self, pairs: Sequence[tuple[int, int]]) -> Floats:
        """Inputs by pairs: by how much the first system of a pair is the better."""
        return _differences(self.table, pairs)

    def margins(self, pairs: Sequence[tuple[int, int]]) -> list[PairedMargin]:
        """With intervals that hold together."""
        gaps = self.differences(pairs)
        guess = None if self.predicted is None else _differences(self.predicted, pairs)
        sizes = np.isfinite(gaps).sum(axis=0).tolist()
        clusters = means.cluster_counts(gaps, self.cluster).tolist()
        sds = [sd or None for sd in means.effective_sd(gaps, self.cluster).tolist()]
        return list(map(PairedMargin, sizes, clusters, self._estimate(gaps, guess), sds))

    def _estimate(
        self, table: Floats, guess: Floats | None, balanced: bool = False
    ) -> list[Estimate | None]:
        rows = np.isfinite(table).any(axis=1)
        if not rows.any():
            return [None] * table.shape[1]
        how = {"draws": self.draws, "seed": self.seed}
        if guess is None:
            return means.simultaneous_means(
                table[rows], self.cluster[rows], balanced=balanced, **how
            )
        # A rated input that lacks one of these systems is out altogether: it is not unrated.
        rows |= np.isnan(self.table).all(axis=1)
        return means.assisted_means(table[rows], guess[rows], self.cluster[rows], **how)


def _differences(table: Floats, pairs: Sequence[tuple[int, int]]) -> Floats:
    first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return (table[:, first] - table[:, second]).round(TIE_DECIMALS)


def grid_of(data: ScoreSet, measure: ScoreColumn, *, draws: int, seed: int) -> ScoreGrid:
    return ScoreGrid(measure, data.grid(measure.oriented), data.input_cluster, draws, seed)


def grid_of_people(
    data: ScoreSet, ratings: Ratings, notes: list[str], *, draws: int, seed: int
) -> ScoreGrid:
    """The MOS, helped by the judges where that is valid. Says which it is in `notes`."""
    mos, table = ratings.mos, data.grid(ratings.mos.oriented)
    judges = [each for each in data.judged(mos.dimension) if each.varies]
    predicted = None
    if judges:
        standard = [(j.oriented - np.nanmean(j.oriented)) / np.nanstd(j.values) for j in judges]
        predicted = data.grid(means.column_means(np.array(standard)))
    rated = np.isfinite(table).any(axis=1)
    rest = _unrated(predicted, rated)
    enough = len(np.unique(data.input_cluster[rated])) >= means.FEWEST_RATED
    helped = ratings.random and enough and rest > 1
    share = f"People rated {rated.sum():,} of {count(rated.sum() + rest, 'input')}"
    if helped:
        notes.append(
            f"{share}, drawn at random. The judges' scores of the rest narrow the intervals "
            "(PPI++); any bias of theirs cancels."
        )
    elif rest and not ratings.random:
        notes.append(
            f"{share}, and their result holds for those. If they were drawn at random, "
            "--random-sample lets the judges' scores of the rest narrow the intervals."
        )
    elif rest > 1:
        needed = count(means.FEWEST_RATED, data.unit)
        notes.append(f"{share}. The judges can narrow the intervals once {needed} are rated.")
    if 0 < len(ratings.raters) < FEW_RATERS:
        notes.append(
            f"There {'is' if len(ratings.raters) == 1 else 'are'} only "
            f"{count(len(ratings.raters), 'rater')} ({listing(ratings.raters)}): the result holds "
            "for those raters, and other people may differ."
        )
    return ScoreGrid(mos, table, data.input_cluster, draws, seed, predicted if helped else None)


def _unrated(predicted: Floats | None, rated: NDArray[Any]) -> int:
    return 0 if predicted is None else int((np.isfinite(predicted).any(axis=1) & ~rated).sum())


def each_rater(data: ScoreSet, ratings: Ratings) -> list[ScoreColumn]:
    """A measure for each rater, where there are so few that each one matters."""
    if not 1 < len(ratings.raters) < FEW_RATERS:
        return []
    measures = []
    for rater, rows in ratings.each.groupby("rater"):
        values = np.full(len(data.items), np.nan)
        values[rows["item"].to_numpy()] = rows["score"].to_numpy()
        name = str(rater) if str(rater).lower().startswith("rater") else f"rater {rater}"
        measures.append(
            ScoreColumn(name, ratings.mos.dimension, values, ratings.mos.higher_is_better)
        )
    return measures
