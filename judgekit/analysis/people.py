"""People's ratings as evidence: helped by the judges where that is valid, and rater by rater."""

from dataclasses import replace

import numpy as np

from judgekit.analysis.loading.scoreset import Ratings, ScoreColumn, ScoreSet
from judgekit.analysis.margins import ScoreGrid, grid_of
from judgekit.stats import means
from judgekit.stats.arrays import Floats, Mask
from judgekit.text import count, listing

FEW_RATERS = 5
"""Below this, a result is shown for each rater and is said to hold for those raters."""


def grid_of_people(
    data: ScoreSet, ratings: Ratings, notes: list[str], *, draws: int, seed: int
) -> ScoreGrid:
    """The MOS, helped by the judges where that is valid. Says which it is in `notes`."""
    grid = grid_of(data, ratings.mos, draws=draws, seed=seed)
    rated = np.asarray(np.isfinite(grid.table).any(axis=1))
    predicted = _prediction(data, ratings.mos.dimension, rated)
    rest = int((np.isfinite(predicted).any(axis=1) & ~rated).sum())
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
    return replace(grid, predicted=predicted) if helped else grid


def _prediction(data: ScoreSet, dimension: str, rated: Mask) -> Floats:
    """The judges' mean standard score, for every system on each input that was rated or scored.

    Where the judges failed, it is the system's mean. Dropping that rating instead would make the
    sample less than random.
    """
    judges = [each for each in data.judged(dimension) if each.varies]
    standard = [(j.oriented - np.nanmean(j.oriented)) / np.nanstd(j.values) for j in judges]
    table = data.grid(means.column_means(np.reshape(standard, (-1, len(data.items)))))
    filled = np.where(np.isfinite(table), table, np.nan_to_num(means.column_means(table)))
    return np.where((rated | np.isfinite(table).any(axis=1))[:, None], filled, np.nan)


def each_rater(data: ScoreSet, ratings: Ratings) -> list[ScoreColumn]:
    """A column for each rater, where there are so few that each one matters."""
    if not 1 < len(ratings.raters) < FEW_RATERS:
        return []
    columns = []
    for rater, rows in ratings.each.groupby("rater"):
        values = np.full(len(data.items), np.nan)
        values[rows["item"].to_numpy()] = rows["score"].to_numpy()
        name = str(rater) if str(rater).lower().startswith("rater") else f"rater {rater}"
        columns.append(replace(ratings.mos, scorer=name, values=values))
    return columns
