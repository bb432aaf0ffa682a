"""From one scorer's answers on one dimension to wins, strengths and position bias."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from judgekit.analysis.compare.result import HeadToHead, PairwiseStanding, Standings
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.analysis.loading.tables.table import PAIR
from judgekit.stats.arrays import Floats, Ints
from judgekit.stats.base import CannotTell, Estimate
from judgekit.stats.bradley_terry import bradley_terry
from judgekit.stats.means import rates, simultaneous_means
from judgekit.text import count, listing

MATCH = ["input", *PAIR]
Note = Callable[[str], None]


def verdicts_of(answers: pd.DataFrame) -> pd.DataFrame:
    """A row a match, with `points`, and `steady` where it was seen in both orders.

    A win must hold in every order that was tried, or it is a tie. A judge's match is dropped if
    one order failed, since the other alone would carry the position bias.
    """
    keys = [*MATCH, "rater", "cluster"]
    by_order = np.sign(answers.groupby([*keys, "order"])["points"].mean() - 0.5) / 2 + 0.5
    orders = pd.Series(by_order).groupby(keys).agg(["min", "max", "count", "size"])
    whole = orders["count"] >= (1 if answers["scorer"].iloc[0] == PEOPLE else orders["size"])
    same = orders["min"] == orders["max"]
    steady = same.astype(float).where(orders["count"] > 1)
    points = orders["min"].where(same, 0.5)
    return pd.DataFrame({"points": points, "steady": steady})[whole].reset_index()


def contest_of(
    answers: pd.DataFrame,
    verdicts: pd.DataFrame,
    people: pd.DataFrame | None,
    note: Note,
    draws: int,
    seed: int,
) -> Standings:
    """`people` are the raters' verdicts on the same dimension."""
    turn = verdicts.groupby(MATCH).cumcount()
    grid = verdicts.assign(turn=turn).pivot(
        index=["cluster", "input", "turn"], columns=PAIR, values="points"
    )
    names = [(pair[0], pair[1]) for pair in grid.columns]
    points, cluster = grid.to_numpy(), grid.index.get_level_values("cluster").to_numpy()
    counted = answers.dropna(subset="points").merge(verdicts[MATCH].drop_duplicates())
    lopsided = _in_one_order(counted)
    if lopsided:
        note(
            f"{count(len(lopsided), 'pair')} of systems met in one order only, such as "
            f"{listing(min(lopsided))}. A win there may be position bias, so none counts as shown"
        )
    joint = simultaneous_means(points, cluster, balanced=True, draws=draws, seed=seed)
    pairs = [
        _head_to_head(pair, column, cluster, together, pair not in lopsided)
        for pair, column, together in zip(names, points.T, joint, strict=True)
    ]
    standings = _standings(pairs, _strengths(names, points, cluster, note, draws, seed))
    place = {standing.system: at for at, standing in enumerate(standings)}
    beaten = [pair.system for pair in pairs if pair.decided]
    return Standings(
        judge=answers["scorer"].iloc[0],
        dimension=answers["dimension"].iloc[0],
        inputs=verdicts["input"].nunique(),
        winner=next((s for s in place if beaten.count(s) == len(place) - 1), None),
        pairs=tuple(sorted(pairs, key=lambda pair: (place[pair.system], place[pair.opponent]))),
        standings=standings,
        position_bias=_position_bias(counted),
        consistency=_rate(verdicts["steady"], verdicts["cluster"]),
        agreement_with_people=None if people is None else _agreement(verdicts, people),
    )


def _rate(values: "pd.Series[float] | Floats", cluster: "pd.Series[int] | Ints") -> Estimate | None:
    if not len(values):
        return None
    return rates(np.asarray(values, dtype=float)[:, None], np.asarray(cluster))[0]


def _head_to_head(
    pair: tuple[str, str], points: Floats, cluster: Ints, joint: Estimate | None, fair: bool
) -> HeadToHead:
    seen = np.isfinite(points)
    points, cluster = points[seen], cluster[seen]
    flip = bool(points.mean() < 0.5)
    system, opponent = pair[::-1] if flip else pair
    points = 1 - points if flip else points
    table = np.column_stack([points == 1, points == 0.5, points == 0, points]).astype(float)
    win, tie, loss, share = filter(None, rates(table, cluster))
    if joint and joint.high is not None and share.low is not None and share.high is not None:
        # Wilson's interval holds for a clean sweep, and the joint one for many pairs at once.
        reach = joint.high - joint.value
        low, high = min(share.low, share.value - reach), max(share.high, share.value + reach)
        share = Estimate(share.value, max(low, 0.0), min(high, 1.0))
    wins, ties, losses = map(int, table[:, :3].sum(axis=0))
    decided = fair and share.above(0.5)
    return HeadToHead(
        system, opponent, len(points), wins, ties, losses, win, tie, loss, share, decided
    )


def _strengths(
    names: list[tuple[str, str]], points: Floats, cluster: Ints, note: Note, draws: int, seed: int
) -> dict[str, Estimate]:
    systems = sorted({system for pair in names for system in pair})
    pairs = np.array([[systems.index(system) for system in pair] for pair in names])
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
    pairs: list[HeadToHead], strengths: dict[str, Estimate]
) -> tuple[PairwiseStanding, ...]:
    tallies: dict[str, Ints] = {}
    for pair in pairs:
        record = np.array([pair.wins, pair.ties, pair.losses])
        for system, outcomes in ((pair.system, record), (pair.opponent, record[::-1])):
            tallies[system] = tallies.get(system, 0) + outcomes
    ranked = sorted(tallies, key=lambda s: (-strengths[s].value if strengths else 0, s))
    return tuple(
        PairwiseStanding(system, wins, ties, losses, strengths.get(system))
        for system in ranked
        for wins, ties, losses in [tallies[system].tolist()]
    )


def _in_one_order(answers: pd.DataFrame) -> set[tuple[str, str]]:
    orders = answers.groupby(PAIR)["order"].agg(["nunique", "first"])
    return set(orders.index[(orders["nunique"] == 1) & (orders["first"] != "")])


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


def _agreement(verdicts: pd.DataFrame, people: pd.DataFrame) -> Estimate | None:
    both = verdicts.merge(people[[*MATCH, "points"]], on=MATCH, suffixes=("", "_people"))
    return _rate((both["points"] == both["points_people"]).astype(float), both["cluster"])
