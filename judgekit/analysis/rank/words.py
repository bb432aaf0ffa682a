"""A ranking's conclusion and caveats, as sentences."""

from collections.abc import Iterator, Sequence

from judgekit.analysis.loading.scoreset import ScoreSet
from judgekit.analysis.rank.result import Ranking, RankResult, leading
from judgekit.output.results import EstimateCell
from judgekit.stats.base import ROUGH_CLUSTERS
from judgekit.text import listing, verb


def conclude(result: RankResult) -> str:
    """One sentence, about the first dimension that has an answer."""
    sets = result.sets()
    same = next((each for each in sets if any(ranking.ranked for ranking in each)), sets[0])
    lead, *others = leading(same)
    if lead.reason:
        return _without_ranks(lead)
    where = f"On {lead.dimension}" + (
        f" in group {lead.group}" if any(each.group > 1 for each in result.rankings) else ""
    )
    firsts: dict[str, list[str]] = {}
    for ranking in (lead, *others):
        firsts.setdefault(ranking.ranked[0].system, []).append(ranking.scorer)
    if len(firsts) > 1:
        views = listing(f"{system} by {listing(who, 3)}" for system, who in firsts.items())
        return f"{where}, the judges disagree on which system is first: {views}."
    first = lead.ranked[0].system
    text = f"{where}, by {lead.scorer}, {_first_place(lead)}"
    if others:
        text += f"; {listing(each.scorer for each in others)} also {verb(others, 'puts', 'put')} "
        text += f"{first} first"
    if circular := [each.scorer for each in (lead, *others) if each.ranked[0].circular]:
        text += f"; but {listing(circular)} {verb(circular, 'is', 'are')} circular for {first}"
    if lead.ranked[0].rank_if_missing_is_worst != 1:
        text += f"; {first} is not first if missing items count as worst"
    return text + "."


def _without_ranks(ranking: Ranking) -> str:
    only, where = ranking.standings[0], f"On {ranking.dimension}, by {ranking.scorer}"
    if len(ranking.standings) == 1 and only.mean:
        mean = EstimateCell(only.mean, ranking.digits).in_words()
        return f"{where}, the only system, {only.system}, has a mean of {mean}."
    return f"{where}, no system can be called better: {ranking.reason}."


def _first_place(ranking: Ranking) -> str:
    first, *rest = (each.system for each in ranking.ranked)
    pairs = {name: ranking.pair(first, name) for name in rest}
    tied = [name for name, pair in pairs.items() if pair and pair.equivalent]
    open_ = [
        n for n, pair in pairs.items() if n not in tied and not (pair and pair.better == first)
    ]
    if open_:
        return (
            f"{first} comes first but cannot be told from {listing(open_)}: its lead over "
            f"{open_[0]} is {ranking.lead(first, open_[0]).in_words()}"
        )
    if tied:
        within = ranking.equivalent_within
        return f"{first} is tied for first with {listing(tied)}, to within {within:g}"
    return f"{first} is the best, ahead of {rest[0]} by {ranking.lead(first, rest[0]).in_words()}"


def caveats(rankings: Sequence[Ranking], data: ScoreSet) -> list[str]:
    notes = []
    if (groups := max(each.group for each in rankings)) > 1:
        notes.append(f"The systems fall into {groups} groups that share no input, ranked apart.")
    # Many rankings have the same thing to say.
    said: dict[str, dict[str, None]] = {}
    for ranking in rankings:
        for remark in _remarks(ranking, data.unit):
            said.setdefault(remark, {})[ranking.scorer] = None
    notes += [f"By {listing(scorers)}: {remark}." for remark, scorers in said.items()]
    circular = {(r.scorer, s.system): None for r in rankings for s in r.standings if s.circular}
    return notes + [f"{data.link(*pair).explanation} That is circular." for pair in circular]


def _remarks(ranking: Ranking, unit: str) -> Iterator[str]:
    if ranking.reason:
        if len(ranking.standings) > 1:
            yield f"no conclusion on {ranking.dimension}, since {ranking.reason}"
        return
    if not ranking.shared:
        yield (
            "few inputs have a score for every system, so each mean is over the system's own "
            "inputs, and the order comes from margins on the inputs that each pair shares"
        )
    if unscored := [each.system for each in ranking.standings if not each.mean]:
        yield f"{listing(unscored)} {verb(unscored, 'has', 'have')} no score and no rank"
    if ranking.rough:
        yield f"intervals from fewer than {ROUGH_CLUSTERS} {unit}s are rough"
    if any(each.coverage.scored < each.coverage.inputs for each in ranking.ranked):
        fate = "survives" if ranking.order_survives_missing else "does not survive"
        yield f"the order on {ranking.dimension} {fate} counting missing items as worst"
    rates = {each.usable.value for each in ranking.ranked if each.usable}
    if rates in ({0}, {1}):
        which = "every" if rates == {1} else "no"
        yield f"{which} result is usable at {ranking.usable_at:g}; check that this suits the scale"
