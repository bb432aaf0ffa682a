"""From one scorer's comparisons on one dimension to wins, strengths and position bias."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from judgekit.analysis.compare.points import PairPoints
from judgekit.analysis.compare.result import HeadToHead, PairwiseStanding, Standings
from judgekit.analysis.loading.tables.table import PAIR
from judgekit.stats.arrays import Floats, Ints, summing
from judgekit.stats.base import FEWEST_CLUSTERS, ROUGH_CLUSTERS, CannotTell, Estimate
from judgekit.stats.bootstrap import ratio
from judgekit.stats.bradley_terry import bradley_terry
from judgekit.stats.means import column_means, margin_reach, rates, simultaneous_means
from judgekit.text import count, listing

Note = Callable[[str], None]
_OUTCOMES = (1, 0.5, 0)


def standings_of(
    compared: PairPoints, people: PairPoints | None, note: Note, draws: int, seed: int
) -> Standings:
    """`people` are the raters' comparisons on the same dimension."""
    played = np.isfinite(compared.points).any(axis=1)
    if (size := len(np.unique(compared.cluster[played]))) < ROUGH_CLUSTERS:
        intervals = "there are no intervals" if size < FEWEST_CLUSTERS else "intervals are rough"
        note(f"With {count(size, 'independent input')}, {intervals}")
    pairs = _head_to_heads(compared, note, draws, seed)
    _remark_on(pairs, compared, note)
    strengths = _strengths(compared, note, draws, seed)
    systems = {system for pair in compared.pairs for system in pair}
    beaten = [pair.system for pair in pairs if pair.decided]
    winner = next((name for name in systems if beaten.count(name) == len(systems) - 1), None)
    standings = _standings(pairs, strengths, winner)
    if winner and strengths[winner].value < max(each.value for each in strengths.values()):
        note(f"{winner} beats every other system, though one that wins by more has more strength")
    place = {standing.system: at for at, standing in enumerate(standings)}
    answers, steady = compared.answers, compared.steady
    return Standings(
        judge=compared.scorer,
        dimension=compared.dimension,
        inputs=len(set(np.asarray(compared.input)[played])),
        winner=winner,
        pairs=tuple(sorted(pairs, key=lambda pair: (place[pair.system], place[pair.opponent]))),
        standings=standings,
        position_bias=None if answers is None else _position_bias(answers),
        consistency=None if steady is None else _rate(steady["same"], steady["cluster"]),
        agreement_with_people=None if people is None else _agreement(compared, people),
    )


def _rate(values: "pd.Series[float] | Floats", cluster: "pd.Series[int] | Ints") -> Estimate | None:
    if not len(values):
        return None
    return rates(np.asarray(values, dtype=float)[:, None], np.asarray(cluster))[0]


def _head_to_heads(compared: PairPoints, note: Note, draws: int, seed: int) -> list[HeadToHead]:
    """Each pair, from the side of the system that has at least half the points."""
    flip, cluster = column_means(compared.points) < 0.5, compared.cluster
    points = np.where(flip, 1 - compared.points, compared.points)
    forfeits = np.where(flip, compared.forfeits[1], compared.forfeits[0])
    shares = worst = _shares(points, cluster, draws, seed)
    if forfeits.any():
        worst = _shares(np.where(forfeits, 0, points), cluster, draws, seed)
    outcomes = (np.where(np.isnan(points), np.nan, points == each) for each in _OUTCOMES)
    win, tie, loss = (list(filter(None, rates(each, cluster))) for each in outcomes)
    wins, ties, losses = ((points == each).sum(axis=0).tolist() for each in _OUTCOMES)
    missing, lopsided = forfeits.sum(axis=0).tolist(), _in_one_order(compared, note)
    pairs = []
    for at, names in enumerate(compared.pairs):
        system, opponent = names[::-1] if flip[at] else names
        worst_case = shares[at].covering(worst[at].low) if missing[at] else shares[at]
        pairs.append(
            HeadToHead(
                system=system,
                opponent=opponent,
                n=wins[at] + ties[at] + losses[at],
                wins=wins[at],
                ties=ties[at],
                losses=losses[at],
                win_rate=win[at],
                tie_rate=tie[at],
                loss_rate=loss[at],
                share=shares[at],
                decided=worst_case.above(0.5) and names not in lopsided,
                missing=missing[at],
                worst_case=worst_case,
            )
        )
    return pairs


def _shares(points: Floats, cluster: Ints, draws: int, seed: int) -> list[Estimate]:
    """Wilson's interval holds for a clean sweep, and the joint one for many pairs at once."""
    played = np.isfinite(points).any(axis=1)
    leads, cluster = points[played] - 0.5, cluster[played]
    reach = margin_reach(leads, 0.5)
    joint = simultaneous_means(leads, cluster, reach=reach, balanced=True, draws=draws, seed=seed)
    shares = []
    for alone, lead in zip(rates(leads + 0.5, cluster), joint, strict=True):
        if alone and lead:
            together = lead.moved(0.5)
            shares.append(alone.covering(together.low, together.high).within(0, 1))
    return shares


def _remark_on(pairs: list[HeadToHead], compared: PairPoints, note: Note) -> None:
    if fragile := [pair for pair in pairs if pair.rests_on_missing]:
        leads = listing((f"{pair.system} over {pair.opponent}" for pair in fragile), 4)
        note(f"The lead of {leads} does not survive counting its missing comparisons as losses")
    mean = compared.means
    if turned := [p for p in pairs if p.decided and mean and mean[p.system] < mean[p.opponent]]:
        leads = listing((f"{pair.system} against {pair.opponent}" for pair in turned), 4)
        note(f"{leads} wins more often but has the worse mean score, which rank and audit go by")


def _strengths(compared: PairPoints, note: Note, draws: int, seed: int) -> dict[str, Estimate]:
    systems = sorted({system for pair in compared.pairs for system in pair})
    pairs = np.array([[systems.index(system) for system in pair] for pair in compared.pairs])
    played = np.isfinite(compared.points).any(axis=1)
    points, cluster = compared.points[played], compared.cluster[played]
    try:
        fitted = bradley_terry(pairs, points, cluster, draws=draws, seed=seed)
    except CannotTell as why:
        note(f"There are no strengths, because {why}")
        return {}
    if fitted.separated:
        note(
            "Some systems never lost to or tied with those below them, so the data set no upper "
            "limit to that gap, and the strengths have no intervals"
        )
    return dict(zip(systems, fitted.log, strict=True))


def _standings(
    pairs: list[HeadToHead], strengths: dict[str, Estimate], winner: str | None
) -> tuple[PairwiseStanding, ...]:
    """The winner first, and then by strength."""
    tallies: dict[str, Ints] = {}
    for pair in pairs:
        record = np.array([pair.wins, pair.ties, pair.losses])
        for system, outcomes in ((pair.system, record), (pair.opponent, record[::-1])):
            tallies[system] = tallies.get(system, 0) + outcomes
    ranked = sorted(
        tallies, key=lambda s: (s != winner, -strengths[s].value if strengths else 0, s)
    )
    return tuple(
        PairwiseStanding(system, wins, ties, losses, strengths.get(system))
        for system in ranked
        for wins, ties, losses in [tallies[system].tolist()]
    )


def _in_one_order(compared: PairPoints, note: Note) -> set[tuple[str, str]]:
    if compared.answers is None:
        return set()
    orders = compared.answers.groupby(PAIR)["order"].agg(["nunique", "first"])
    lopsided = set(orders.index[(orders["nunique"] == 1) & (orders["first"] != "")])
    if lopsided:
        note(
            f"{count(len(lopsided), 'pair')} of systems met in one order only, such as "
            f"{listing(min(lopsided))}. A win there may be position bias, so none counts as shown"
        )
    return lopsided


def _position_bias(answers: pd.DataFrame) -> Estimate | None:
    """Each pair's two orders weigh alike, or a better system that is mostly first would show."""
    shown = answers[answers["order"] != ""]
    shown = shown[shown.groupby(PAIR)["order"].transform("nunique") == 2]
    first = shown["points"].where(shown["order"] == "ab", 1 - shown["points"])
    size = shown.groupby(PAIR)["points"].transform("size")
    weight = size / 2 / shown.groupby([*PAIR, "order"])["points"].transform("size")
    share = _rate(0.5 + weight * (first - 0.5), shown["cluster"])
    if share is None:
        return None
    ends = [2 * end - 1 for end in (share.low, share.high) if end is not None]
    return Estimate(2 * share.value - 1, *ends)


def _agreement(judge: PairPoints, people: PairPoints) -> Estimate | None:
    """How often the judge's outcome is that of a rater of the same comparison."""
    inputs, row = np.unique(judge.input, return_inverse=True)
    judged = np.isin(people.input, inputs)
    place = {pair: at for at, pair in enumerate(judge.pairs)}
    shared = [at for at, pair in enumerate(people.pairs) if pair in place]
    ours = judge.points[:, [place[people.pairs[at]] for at in shared]]
    theirs = people.points[judged][:, shared]
    of_input = np.searchsorted(inputs, np.asarray(people.input)[judged])
    votes = {each: (summing(row) @ (ours == each).astype(float))[of_input] for each in _OUTCOMES}
    alike = sum(votes[each] * (theirs == each) for each in _OUTCOMES)
    agreed = ratio(np.asarray(alike), sum(votes.values()) * np.isfinite(theirs))
    cluster = np.broadcast_to(people.cluster[judged, None], agreed.shape)
    return _rate(agreed[np.isfinite(agreed)], cluster[np.isfinite(agreed)])
