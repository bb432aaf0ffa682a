"""What `rank` finds, and its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, field
from itertools import groupby
from typing import Literal

from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.analysis.rank.gaps import GroupGaps, gap_tables
from judgekit.output.results import (
    NOT_IN_JSON,
    Cell,
    EstimateCell,
    Result,
    Table,
    arrow,
    percent,
    signed,
)
from judgekit.stats.base import Estimate
from judgekit.text import count, listing

_GAPS = ("No result", "Judge failed", "Bad input", "Not known")
COULD_LEAD, CIRCULAR = "*", "†"
_CIRCULAR_NOTE = f" {CIRCULAR} Circular: the system was tuned against this judge or a relative."
_RAGGED_NOTE = (
    " Where a system lacks some inputs, its mean is adjusted for how hard they are, going by the "
    "inputs that each pair shares."
)


@dataclass(frozen=True)
class Coverage:
    """What became of each input for one system. The last five add up to the first."""

    inputs: int
    scored: int
    no_result: int
    judge_failed: int
    bad_input: int
    unexplained: int
    """No row, or an empty score without a status."""


@dataclass(frozen=True)
class Standing:
    system: str
    mean: Estimate | None
    usable: Estimate | None
    coverage: Coverage
    circular: bool | None
    """Whether the scorer is circular for this system; `None` where that is unknown."""
    rank: int | None = None
    best_rank: int | None = None
    worst_rank: int | None = None
    win_rate: Estimate | None = None
    rank_if_missing_is_worst: int | None = None
    plain_mean: float | None = None
    """Of all its own scores, with no adjustment. It cannot be compared between systems."""


@dataclass(frozen=True)
class Margin:
    """By how much system A is better than B: the difference of their means."""

    system_a: str
    system_b: str
    n: int
    """The inputs that both have."""
    clusters: int
    margin: Estimate
    win_rate: Estimate | None
    better: str | None
    equivalent: bool | None
    """`None` unless a bound for equivalence was given."""
    worst_case: Estimate
    """The margin's interval, widened to hold when either system's missing results count as worst.

    `better` and `equivalent` are decided on this.
    """
    missing_a: int
    """The inputs that B has and A lacks."""
    missing_b: int

    @property
    def rests_on_missing(self) -> bool:
        """Whether a lead is clear on the scores that exist, but not in the worst case."""
        return not self.better and (self.margin.above() or self.margin.below())


@dataclass(frozen=True)
class Ranking:
    """One group of systems under one scorer, best first."""

    scorer: str
    dimension: str
    group: int
    """Systems that share no inputs are ranked apart, in groups numbered from 1."""
    higher_is_better: bool
    method: Literal["mean", "ppi++"]
    inputs: int
    shared: bool
    """Whether every system has all these inputs. If not, some means are adjusted."""
    rough: bool
    usable_at: float | None
    equivalent_within: float | None
    standings: tuple[Standing, ...]
    margins: tuple[Margin, ...]
    order_survives_missing: bool | None
    reason: str | None
    """Why there are no ranks, or no intervals."""
    worst_score: float
    """What a missing result counts as in the worst case."""
    worst_is_stated: bool
    """Whether that is the known end of the scale, or assumed."""
    sparse_design: bool
    """Whether each input has only some of the systems, so that not every gap is a failure."""
    digits: int = field(default=3, metadata=NOT_IN_JSON)

    @property
    def arrow(self) -> str:
        return arrow(self.higher_is_better)

    @property
    def ranked(self) -> list[Standing]:
        return [each for each in self.standings if each.rank]

    @property
    def firsts(self) -> list[str]:
        """The system with the best mean, or those that share it."""
        return [each.system for each in self.standings if each.rank == 1]

    def standing(self, system: str) -> Standing | None:
        return next((each for each in self.standings if each.system == system), None)

    def pair(self, a: str, b: str) -> Margin | None:
        return next((m for m in self.margins if {m.system_a, m.system_b} == {a, b}), None)

    def lead(self, a: str, b: str) -> EstimateCell:
        """By how much `a` is better than `b`."""
        pair = self.pair(a, b)
        if not pair:
            return EstimateCell(None)
        return signed(pair.margin if pair.system_a == a else -pair.margin, self.digits)


@dataclass(frozen=True, kw_only=True)
class RankResult(Result):
    heading = "Ranking"
    rankings: tuple[Ranking, ...]
    """By dimension, then group, then scorer, with people first."""
    by_rater: tuple[Ranking, ...]
    """Where there are fewer than five raters."""
    gaps: tuple[GroupGaps, ...] = ()
    """Between the groups of each column of `by`."""
    cluster: str
    draws: int
    seed: int

    def sets(self) -> list[list[Ranking]]:
        """The rankings of the same systems on the same dimension."""
        return [list(same) for _, same in groupby(self.rankings, lambda r: (r.dimension, r.group))]

    def tables(self) -> list[Table]:
        tables: list[Table] = []
        for same in self.sets():
            leads = leading(same)
            for ranking in same:
                tables += self._of_ranking(ranking, detail=ranking not in leads)
            if len(same) > len(leads):
                tables.append(self._across(same, "judges", detail=False))
            tables += self._top_margin(same, leads[0])
        for group in sorted({ranking.group for ranking in self.rankings}):
            same = [ranking for ranking in self.rankings if ranking.group == group]
            tables.append(self._across(same, "paper", detail=True))
        ranked = {ranking.dimension for ranking in self.rankings}
        return [*tables, *gap_tables([each for each in self.gaps if each.dimension in ranked])]

    def _where(self, ranking: Ranking) -> str:
        grouped = any(each.group > 1 for each in self.rankings)
        return ranking.dimension + (f", group {ranking.group}" if grouped else "")

    def _of_ranking(self, ranking: Ranking, detail: bool) -> Iterator[Table]:
        about = f"{ranking.scorer}: {self._where(ranking)}"
        scope = {"dimension": ranking.dimension, "scorer": ranking.scorer}
        rates = ["Wins"] if ranking.usable_at is None else ["Wins", "Usable"]
        means = ["Mean"] if ranking.shared else ["Mean", "Unadjusted"]
        header = ["System", "Rank", "Could be", *means, *rates, "Scored"]
        rows = [_standing_row(each, ranking) for each in ranking.standings]
        title = f"Ranking by {about} {ranking.arrow}"
        title += "" if ranking.shared else ", with adjusted means"
        yield Table("ranking", title, header, rows, self._footnote(ranking), scope, detail)
        complete = all(each.coverage.scored == each.coverage.inputs for each in ranking.standings)
        yield Table(
            "coverage",
            f"Coverage by {about}",
            ["System", "Inputs", "Scored", *_GAPS, "Rank if missing is worst"],
            [
                [s.system, *astuple(s.coverage), s.rank_if_missing_is_worst]
                for s in ranking.standings
            ],
            scope=scope,
            detail=detail or complete,
        )
        yield Table(
            "margins",
            f"Margins by {about}",
            ["A", "B", "n", "A's lead", "A wins", "Finding"],
            [_margin_row(each, ranking) for each in ranking.margins],
            "The intervals of the leads hold together, at 95%.",
            scope,
            detail=True,
            labels=2,
        )

    def _footnote(self, ranking: Ranking) -> str:
        who = "all these systems have" if ranking.shared else "are compared"
        text = f"Means over the {count(ranking.inputs, 'input')} that {who}"
        text += ", narrowed by the judges (PPI++)." if ranking.method == "ppi++" else "."
        text += "" if ranking.shared else _RAGGED_NOTE
        text += f" Intervals and ranks hold together at 95%, resampling by {self.cluster}. "
        text += "Wins: against another system on the same input, a tie counting a half."
        if ranking.usable_at is not None:
            text += f" Usable: {ranking.usable_at:g} or better; no result counts as unusable."
        return text + _circular_note([ranking])

    def _across(self, rankings: Sequence[Ranking], name: str, detail: bool) -> Table:
        """Systems by scorers and dimensions."""
        one_dimension = len({each.dimension for each in rankings}) == 1
        one_scorer = len({each.scorer for each in rankings}) == 1

        def title(ranking: Ranking) -> str:
            if one_dimension:
                return f"{ranking.scorer} {ranking.arrow}"
            scorer = "" if one_scorer else f"{ranking.scorer} "
            return f"{scorer}{ranking.dimension} {ranking.arrow}"

        def figure(ranking: Ranking, system: str) -> EstimateCell:
            standing = ranking.standing(system)
            if not standing:
                return EstimateCell(None)
            mark = COULD_LEAD if standing.best_rank == 1 else ""
            mark += circular_mark(standing.circular)
            leads = standing.worst_rank == 1 and not standing.circular
            return EstimateCell(standing.mean, ranking.digits, mark=mark, strong=leads)

        ragged = "" if all(ranking.shared for ranking in rankings) else _RAGGED_NOTE
        subject = self._where(rankings[0]) if one_dimension else "each dimension"
        return Table(
            name,
            f"Mean scores by {rankings[0].scorer if one_scorer else 'each scorer'}: {subject}",
            ["System", *map(title, rankings)],
            [[s.system, *(figure(r, s.system) for r in rankings)] for s in rankings[0].standings],
            f"Simultaneous 95% intervals. {COULD_LEAD} First, or tied for first: no system is "
            f"clearly better.{ragged}{_circular_note(rankings)}",
            {"dimension": rankings[0].dimension} if name == "judges" else {},
            detail,
        )

    def _top_margin(self, same: Sequence[Ranking], lead: Ranking) -> Iterator[Table]:
        """The margin that decides first place, as each scorer and each of few raters sees it."""
        key = lead.dimension, lead.group
        raters = [each for each in self.by_rater if (each.dimension, each.group) == key]
        if len(lead.ranked) < 2 or len(same) + len(raters) < 2:
            return
        a, b = (each.system for each in lead.ranked[:2])
        rows: list[list[Cell]] = []
        for ranking in [same[0], *raters, *same[1:]]:
            pair = ranking.pair(a, b)
            circular = any(s.circular for s in ranking.standings if s.system in (a, b))
            first = listing(ranking.firsts) or None
            name = ranking.scorer + circular_mark(circular)
            rows.append([name, ranking.lead(a, b), _finding(pair) if pair else None, first])
        marked = any(str(row[0]).endswith(CIRCULAR) for row in rows)
        yield Table(
            "lead",
            f"Lead of {a} over {b}: {self._where(lead)}",
            ["Scorer", "Lead", "Finding", "Puts first"],
            rows,
            "Each on its own scale, with intervals that allow for comparing every pair."
            + (_CIRCULAR_NOTE if marked else ""),
            {"dimension": lead.dimension},
        )


def leading(same: Sequence[Ranking]) -> list[Ranking]:
    """People, where they could rank the systems. Otherwise no judge goes before another."""
    able = [each for each in same if each.ranked] or list(same)
    return able[:1] if able[0].scorer == PEOPLE else able


def circular_mark(circular: bool | None) -> str:
    return CIRCULAR if circular else ""


def _circular_note(rankings: Sequence[Ranking]) -> str:
    marked = any(each.circular for ranking in rankings for each in ranking.standings)
    return _CIRCULAR_NOTE if marked else ""


def _margin_row(pair: Margin, ranking: Ranking) -> list[Cell]:
    lead = signed(pair.margin, ranking.digits)
    wins = percent(pair.win_rate)
    return [pair.system_a, pair.system_b, pair.n, lead, wins, _finding(pair)]


def _standing_row(standing: Standing, ranking: Ranking) -> list[Cell]:
    best, worst = standing.best_rank, standing.worst_rank
    means = [EstimateCell(standing.mean, ranking.digits, mark=circular_mark(standing.circular))]
    if not ranking.shared:
        plain = standing.plain_mean
        means.append(EstimateCell(None if plain is None else Estimate(plain), ranking.digits))
    rates = [standing.win_rate]
    if ranking.usable_at is not None:
        rates.append(standing.usable)
    return [
        standing.system,
        standing.rank,
        None if best is None else f"{best}" if best == worst else f"{best} to {worst}",
        *means,
        *map(percent, rates),
        f"{standing.coverage.scored} of {standing.coverage.inputs}",
    ]


def _finding(margin: Margin) -> str:
    if margin.equivalent:
        return "equivalent" + (f", {margin.better} slightly better" if margin.better else "")
    if margin.rests_on_missing:
        return "rests on missing results"
    return f"{margin.better} is better" if margin.better else "cannot tell"
