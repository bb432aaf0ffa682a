"""`rank`: which systems really differ."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Unpack

import numpy as np
from scipy.sparse import csgraph, csr_array

from judgekit.analysis.loading.api import Reading, Sources, load, names
from judgekit.analysis.loading.scoreset import PEOPLE, ScoreSet
from judgekit.analysis.margins import ScoreGrid, each_rater, grid_of, grid_of_people
from judgekit.analysis.rank.result import Coverage, Margin, Ranking, RankResult, Standing
from judgekit.analysis.rank.words import caveats, conclude
from judgekit.errors import InputError
from judgekit.stats import means
from judgekit.stats.arrays import Floats
from judgekit.stats.base import DRAWS, FEWEST_CLUSTERS, ROUGH_CLUSTERS, Estimate
from judgekit.text import count, require_known

PerScorer = float | Mapping[str, float] | None
"""One number for every scorer, or a number for each by name, since their scales differ."""


def rank(
    scores: Sources | ScoreSet | None = None,
    human: Sources | None = None,
    *,
    systems: str | Iterable[str] = (),
    dimensions: str | Iterable[str] = (),
    usable_at: PerScorer = None,
    equivalent_within: PerScorer = None,
    draws: int = DRAWS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> RankResult:
    """Rank systems under each judge, and first under people where there are ratings.

    Args:
        scores: Run folders, tables of scores, data frames, or a loaded `ScoreSet`.
        human: Tables of people's ratings of the same items.
        systems: Only these systems.
        dimensions: Only these dimensions.
        usable_at: The least usable score: one number, or one for each scorer by name.
        equivalent_within: Two systems are equivalent if the whole interval of their margin is
            within this of zero. One number, or one for each scorer by name.
        draws: How many resamples the intervals rest on.
        seed: Fixes the resamples, so that the same call gives the same figures.
        **reading: How to read the files; see `Reading`.
    """
    data = load(scores, human, **reading)
    chosen = list(dict.fromkeys(names(systems)))
    require_known("system", chosen, data.systems)
    _check(usable_at, "--usable-at", data, lowest=-math.inf)
    _check(equivalent_within, "--equivalent-within", data, lowest=0)
    groups = _groups(data, [data.systems.index(name) for name in chosen or data.systems])
    notes = list(data.notes)

    def rankings(views: list[ScoreGrid]) -> Iterable[Ranking]:
        for number, group in enumerate(groups, 1):
            for view in views:
                scorer = view.measure.scorer
                ranker = _Ranker(data, view, group, number)
                if len(groups) == 1 or ranker.scored:
                    yield ranker.ranking(_for(usable_at, scorer), _for(equivalent_within, scorer))

    by_scorer, by_rater = list[Ranking](), list[Ranking]()
    for dimension in data.dimensions(names(dimensions)):
        views = [grid_of(data, each, draws=draws, seed=seed) for each in data.judged(dimension)]
        if ratings := data.ratings.get(dimension):
            views.insert(0, grid_of_people(data, ratings, notes, draws=draws, seed=seed))
            alone = each_rater(data, ratings)
            by_rater += rankings([grid_of(data, each, draws=draws, seed=seed) for each in alone])
        by_scorer += rankings(views)
    if not any(standing.mean for ranking in by_scorer for standing in ranking.standings):
        raise InputError("There is no score to rank by: every one is missing.")
    result = RankResult(
        rankings=tuple(by_scorer),
        by_rater=tuple(by_rater),
        cluster=data.cluster_by,
        draws=draws,
        seed=seed,
        conclusion="",
        notes=tuple(dict.fromkeys([*notes, *caveats(by_scorer, data)])),
    )
    return replace(result, conclusion=conclude(result))


def _check(setting: PerScorer, flag: str, data: ScoreSet, lowest: float) -> None:
    if isinstance(setting, Mapping):
        require_known("scorer", setting, [*data.scorers, *([PEOPLE] if data.ratings else [])])
    for number in setting.values() if isinstance(setting, Mapping) else [setting]:
        if number is not None and not lowest < number < math.inf:
            raise InputError(f"{flag} takes a {'positive' if lowest == 0 else 'finite'} number.")


def _for(setting: PerScorer, scorer: str) -> float | None:
    return setting.get(scorer) if isinstance(setting, Mapping) else setting


def _connected(present: np.ndarray) -> list[list[int]]:
    """Sets of columns that shared rows connect, directly or through other columns."""
    shared = csr_array(present.astype(float))
    total, label = csgraph.connected_components(shared.T @ shared)
    return [np.flatnonzero(label == each).tolist() for each in range(total)]


def _groups(data: ScoreSet, systems: list[int]) -> list[list[int]]:
    """Systems that were run on different inputs altogether are ranked apart, largest set first."""
    present = data.grid(np.ones(len(data.items), dtype=bool), False)[:, systems]
    groups = [[systems[at] for at in group] for group in _connected(present)]
    alone = [group[0] for group in groups if len(group) == 1]
    joined = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    return [*joined, alone] if alone else joined


def _places(table: Floats, shared: bool) -> list[int]:
    """Each column's rank. Equal ones share the better rank."""
    strength = means.strengths(table[np.isfinite(table).all(axis=1)] if shared else table)
    return [1 + int((strength > ours).sum()) for ours in strength]


@dataclass
class _Ranker:
    """Ranks one group of systems under one scorer."""

    data: ScoreSet
    view: ScoreGrid
    group: list[int]
    number: int

    def __post_init__(self) -> None:
        seen = np.isfinite(self.view.table)
        self.scored = [system for system in self.group if seen[:, system].any()]
        self.table = self.view.table[:, self.scored]
        self.asked, self.gaps = self.data.gaps(self.view.measure, self.group)
        complete = int(np.isfinite(self.table).all(axis=1).sum()) if self.scored else 0
        # One system that is mostly missing must not cost all the others their inputs.
        self.shared = complete > 0 and 2 * complete >= np.median(seen[:, self.scored].sum(axis=0))

    def _obstacle(self) -> str | None:
        if len(self.scored) < 2:
            return f"it has scores for {count(len(self.scored), 'system')}"
        if len(_connected(np.isfinite(self.table))) > 1:
            return "its scores of different systems are on different inputs"
        if np.nanmin(self.table) == np.nanmax(self.table):
            return "it gave every item the same score"
        return None

    def ranking(self, usable_at: float | None, equivalent_within: float | None) -> Ranking:
        measure, reason = self.view.measure, self._obstacle()
        size = len(self.scored)
        pairs = [] if reason else list(combinations(range(size), 2))
        margins = self._margins(pairs, equivalent_within) if pairs else {}
        standings = self._standings(usable_at)
        survives = None
        if pairs:
            ranges = means.rank_ranges(size, {pair: m.margin for pair, m in margins.items()})
            places, if_worst = _places(self.table, self.shared), self._places_if_worst()
            for at, (system, wins) in enumerate(zip(self.scored, self._win_rates(), strict=True)):
                standings[system] = replace(
                    standings[system],
                    rank=places[at],
                    best_rank=ranges[at][0],
                    worst_rank=ranges[at][1],
                    win_rate=wins,
                    rank_if_missing_is_worst=if_worst[at],
                )
            survives = all(
                if_worst[b] >= if_worst[a]
                for a in range(size)
                for b in range(size)
                if places[a] < places[b]
            )
        seen = np.isfinite(self.table)
        rows = seen.all(axis=1) if self.shared else seen.any(axis=1)
        clusters = len(np.unique(self.view.cluster[rows]))
        if not reason and not any(each.margin.low is not None for each in margins.values()):
            needed = count(FEWEST_CLUSTERS, self.data.unit)
            reason = f"no two systems share the {needed} that an interval needs"
        return Ranking(
            scorer=measure.scorer,
            dimension=measure.dimension,
            group=self.number,
            higher_is_better=measure.higher_is_better,
            method=self.view.method,
            inputs=int(rows.sum()),
            shared=bool(self.shared),
            rough=min([clusters, *(each.clusters for each in margins.values())]) < ROUGH_CLUSTERS,
            usable_at=usable_at,
            equivalent_within=equivalent_within,
            standings=tuple(sorted(standings.values(), key=lambda s: s.rank or math.inf)),
            margins=tuple(margins.values()),
            order_survives_missing=survives,
            reason=reason,
            digits=measure.digits,
        )

    def _standings(self, usable_at: float | None) -> dict[int, Standing]:
        averages = dict(
            zip(self.scored, self.view.means(self.scored, shared=self.shared), strict=True)
        )
        scorer, standings = self.view.measure.scorer, {}
        for system, usable in zip(self.group, self._usable(usable_at), strict=True):
            name = self.data.systems[system]
            circular = (
                self.data.link(scorer, name).circular if scorer in self.data.scorers else False
            )
            standings[system] = Standing(
                name, averages.get(system), usable, self._coverage(system), circular
            )
        return standings

    def _coverage(self, system: int) -> Coverage:
        gaps = self.gaps[self.asked, self.group.index(system)]
        scored = int(np.isfinite(self.view.table[:, system]).sum())
        kinds = [int((gaps == kind).sum()) for kind in ("no_result", "judge_failed", "bad_input")]
        no_result, judge_failed, bad_input = kinds
        unexplained = len(gaps) - scored - sum(kinds)
        return Coverage(len(gaps), scored, no_result, judge_failed, bad_input, unexplained)

    def _usable(self, threshold: float | None) -> list[Estimate | None]:
        """A system that made nothing made nothing usable. A judge's failure says nothing of it."""
        if threshold is None:
            return [None] * len(self.group)
        table = self.view.table[:, self.group]
        passed = np.where(np.isnan(table), np.nan, table >= self.view.measure.sign * threshold)
        passed[(self.gaps == "no_result") & self.asked[:, None]] = 0
        return means.rates(passed, self.view.cluster)

    def _margins(
        self, pairs: list[tuple[int, int]], within: float | None
    ) -> dict[tuple[int, int], Margin]:
        columns = [(self.scored[a], self.scored[b]) for a, b in pairs]
        gaps = self.view.differences(columns)
        wins = means.rates((np.sign(gaps) + 1) / 2, self.view.cluster)
        margins = {}
        for at, paired in enumerate(self.view.margins(columns)):
            if margin := paired.estimate:
                a, b = (self.data.systems[system] for system in columns[at])
                better = a if margin.above() else b if margin.below() else None
                same = None if within is None else margin.above(-within) and margin.below(within)
                margins[pairs[at]] = Margin(
                    a, b, paired.n, paired.clusters, margin, wins[at], better, same
                )
        return margins

    def _win_rates(self) -> list[Estimate | None]:
        """How often each system beats another on the same input, a tie counting a half."""
        shares = []
        for at in range(self.table.shape[1]):
            others = np.delete(self.table, at, axis=1)
            shares.append(means.column_means((np.sign(self.table[:, at] - others.T) + 1) / 2))
        return means.rates(np.column_stack(shares), self.view.cluster)

    def _places_if_worst(self) -> list[int]:
        measure = self.view.measure
        worst = min([np.nanmin(self.view.table), *(measure.sign * end for end in measure.bounds)])
        return _places(np.nan_to_num(self.table[self.asked], nan=worst), shared=True)
