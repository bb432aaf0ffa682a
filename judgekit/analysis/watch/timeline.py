"""A score set by training step: which scorer is the reward, and which are held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from judgekit.analysis.loading.scoreset import PEOPLE, ScoreColumn, ScoreSet
from judgekit.analysis.loading.tables.steps import step_numbers
from judgekit.analysis.margins import ScoreGrid
from judgekit.analysis.missing import Presence
from judgekit.circularity import closest
from judgekit.errors import InputError
from judgekit.lineage import CIRCULAR, Relation
from judgekit.schema import STEP, trained_system
from judgekit.stats.arrays import Floats, Ints
from judgekit.stats.base import TIE_DECIMALS
from judgekit.stats.bootstrap import ratio
from judgekit.stats.decisions.falls import spread
from judgekit.text import count, listing, require_known

Step = int | float


@dataclass(frozen=True, eq=False)
class Series:
    """One scorer's view of one dimension. Its grid is inputs by steps."""

    grid: ScoreGrid
    main: bool
    """Whether this is the dimension that stands for the scorer."""
    relation: Relation | None
    """To the reward. `None` for the reward itself, and for people."""

    @property
    def scorer(self) -> str:
        return self.grid.column.scorer

    @property
    def dimension(self) -> str:
        return self.grid.column.dimension

    @property
    def table(self) -> Floats:
        return self.grid.table

    @property
    def related(self) -> bool:
        return self.relation in CIRCULAR

    @cached_property
    def scored(self) -> list[int]:
        """The columns of the steps that it scored."""
        return list(np.flatnonzero(np.isfinite(self.table).any(axis=0)).tolist())

    @cached_property
    def sd(self) -> float:
        return spread(self.table)


@dataclass(frozen=True, eq=False)
class Timeline:
    data: ScoreSet
    steps: list[Step]
    column: Ints
    """Each item's place among the steps; -1 if it has none."""
    draws: int
    seed: int

    @classmethod
    def of(cls, data: ScoreSet, notes: list[str], *, draws: int, seed: int) -> "Timeline":
        numbers = step_numbers(data)
        column, steps = pd.factorize(numbers, sort=True)
        if not len(steps):
            raise InputError("No item has a step. Give --step a column that holds numbers.")
        if (column < 0).any():
            systems = listing(data.items["system"][column < 0].unique())
            notes.append(f"Left out {count((column < 0).sum(), 'item')} with no step ({systems}).")
        _require_one_run(data, notes)
        whole = [int(step) if step.is_integer() else step for step in steps.tolist()]
        return cls(data, whole, column, draws, seed)

    def table(self, values: Floats) -> Floats:
        """Per-item values as inputs by steps. An input's results at one step are averaged."""
        shape = len(self.data.inputs), len(self.steps)
        used = np.isfinite(values) & (self.column >= 0)
        cell = self.data.place[0][used] * shape[1] + self.column[used]
        total, number = (
            np.bincount(cell, each, shape[0] * shape[1]) for each in (values[used], None)
        )
        return ratio(total, number).reshape(shape).round(TIE_DECIMALS)

    def grid(self, scores: ScoreColumn) -> ScoreGrid:
        table = self.table(scores.oriented)
        scored = Presence(np.isfinite(table), np.isnan(table))
        cluster = self.data.input_cluster
        return ScoreGrid(scores, table, cluster, scored, scored, self.draws, self.seed)

    def series(self, scorer: str, dimensions: Sequence[str], reward: str | None) -> list[Series]:
        """The scorer's chosen dimensions, or all its own if it has none of them. Main one first."""
        by_dimension = {c.dimension: c for c in self.data.every_column if c.scorer == scorer}
        order = [name for name in self.data.dimensions(dimensions) if name in by_dimension]
        order = order or [name for name in self.data.dimensions() if name in by_dimension]
        # A metric stands under every dimension, with the very same values.
        distinct: dict[int, ScoreColumn] = {}
        for name in order:
            distinct.setdefault(id(by_dimension[name].values), by_dimension[name])
        relation = self._relation(scorer, reward) if reward and scorer != PEOPLE else None
        grids = [self.grid(each) for each in distinct.values()]
        return [Series(grid, at == 0, relation) for at, grid in enumerate(grids)]

    def _relation(self, scorer: str, reward: str) -> Relation:
        """A reward may be made of several judges, and then none of them is held out."""
        direct = closest(*(self.data.scorers[name].lineages for name in (scorer, reward)))
        return direct if direct in CIRCULAR else [*_declared_ties(self.data, scorer), direct][0]

    def ends(self, columns: slice) -> tuple[Step, Step]:
        """The first and last step of a stretch."""
        return self.steps[columns.start], self.steps[columns.stop - 1]


def _require_one_run(data: ScoreSet, notes: list[str]) -> None:
    """Two training runs must not be averaged, since one could hide the other's fall."""
    runs = trained_systems(data)
    if len(runs) > 1:
        raise InputError(
            f"{listing(runs)} each occur at several steps, so these are several training runs. "
            f"Choose one with --where system={runs[0]}."
        )
    placed = data.items[data.items[STEP] != ""]
    if placed.duplicated(["input", STEP]).any():
        notes.append(
            "An input's several results at one step count as samples, and are averaged. If they "
            "come from different training runs, choose one with --where."
        )


def trained_systems(data: ScoreSet) -> list[str]:
    """The systems that occur at several steps, under the names that the scores gave them."""
    return sorted({trained_system(name) for name in data.systems if trained_system(name) != name})


def _declared_ties(data: ScoreSet, scorer: str) -> list[Relation]:
    """How a scorer is related to whatever these systems are declared to be trained with.

    Choosing a checkpoint comes after training, and makes no judge a reward.
    """
    names = [
        name for name in (*trained_systems(data), *data.systems) if name in data.config.systems
    ]
    systems = {n: data.config.systems[n].model_copy(update={"selected_against": ()}) for n in names}
    in_training = data.under(data.config.model_copy(update={"systems": systems}))
    links = [in_training.link(scorer, name) for name in names]
    return [link.relation for link in links if link.circular]


def declared_reward(data: ScoreSet) -> str:
    """The one judge among the scores that these systems are declared to be tuned against."""
    rewards = [name for name in data.scorers if "same model" in _declared_ties(data, name)]
    if len(rewards) != 1:
        raise InputError(
            "Name the judge that the system is trained against, as in --reward "
            f"{listing(rewards or data.scorers, joint='or')}."
        )
    return rewards[0]


def held_out_scorers(data: ScoreSet, reward: str, chosen: Sequence[str]) -> list[str]:
    """People first, then the chosen judges, or by default all but the reward."""
    people = [PEOPLE] if data.ratings else []
    require_known("judge", [reward], data.scorers)
    require_known("judge", chosen, [*data.scorers, *people])
    if reward in chosen:
        raise InputError(
            f"{reward} is the reward, so it is not held out. Give --held-out another judge, or "
            "ratings with --human."
        )
    others = chosen or [name for name in data.scorers if name != reward]
    return list(dict.fromkeys([*people, *others]))
