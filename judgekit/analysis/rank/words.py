"""A ranking's conclusion and caveats, as sentences."""

from collections.abc import Iterator, Sequence

from judgekit.analysis.loading.scoreset import ScoreSet
from judgekit.analysis.missing import SPARSE_DESIGN, assumed_worst
from judgekit.analysis.rank.result import Ranking, RankResult, leading
from judgekit.output.results import EstimateCell
from judgekit.stats.base import FEWEST_DECISIVE, ROUGH_CLUSTERS
from judgekit.text import count, listing, verb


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
    agreed = [name for name in lead.firsts if all(name in each.firsts for each in others)]
    if not agreed:
        return f"{where}, the judges disagree on which system is first: {_views([lead, *others])}."
    first = agreed[0]
    text = f"{where}, by {lead.scorer}, {_first_place(lead, first)}"
    if others:
        text += f"; {listing(each.scorer for each in others)} also {verb(others, 'puts', 'put')} "
        text += f"{first} first"
    places = {r.scorer: s for r in (lead, *others) for s in r.ranked if s.system == first}
    if circular := [scorer for scorer, standing in places.items() if standing.circular]:
        text += f"; but {listing(circular)} {verb(circular, 'is', 'are')} circular for {first}"
    if places[lead.scorer].rank_if_missing_is_worst != 1 and not lead.sparse_design:
        text += f"; {first} is not first if missing items count as worst"
    return text + "."


def _views(rankings: Sequence[Ranking]) -> str:
    scorers: dict[str, list[str]] = {}
    for ranking in rankings:
        scorers.setdefault(listing(ranking.firsts, joint="or"), []).append(ranking.scorer)
    return listing(f"{system} by {listing(who, 3)}" for system, who in scorers.items())


def _without_ranks(ranking: Ranking) -> str:
    only, where = ranking.standings[0], f"On {ranking.dimension}, by {ranking.scorer}"
    if len(ranking.standings) == 1 and only.mean:
        mean = EstimateCell(only.mean, ranking.digits).in_words()
        return f"{where}, the only system, {only.system}, has a mean of {mean}."
    return f"{where}, no system can be called better: {ranking.reason}."


def _first_place(ranking: Ranking, first: str) -> str:
    rest = [each.system for each in ranking.ranked if each.system != first]
    pairs = {name: ranking.pair(first, name) for name in rest}
    tied = [name for name, pair in pairs.items() if pair and pair.equivalent]
    beaten = [name for name, pair in pairs.items() if pair and pair.better == first]
    if undecided := [name for name in rest if name not in (*tied, *beaten)]:
        place = "shares first place and" if len(ranking.firsts) > 1 else "comes first but"
        why = _open_lead(ranking, first, undecided[0])
        return f"{first} {place} cannot be told from {listing(undecided)}: {why}"
    if tied:
        within = ranking.equivalent_within
        return f"{first} is tied for first with {listing(tied)}, to within {within:g}"
    return f"{first} is the best, ahead of {rest[0]} by {ranking.lead(first, rest[0]).in_words()}"


def _open_lead(ranking: Ranking, first: str, other: str) -> str:
    pair = ranking.pair(first, other)
    if not pair:
        return f"it shares no input with {other}"
    text = f"its lead over {other} is {ranking.lead(first, other).in_words()}"
    if pair.rests_on_missing:
        lacks = pair.missing_a if pair.system_a == first else pair.missing_b
        text += f", and does not survive counting its {count(lacks, 'missing result')} as worst"
    elif pair.clusters < FEWEST_DECISIVE:
        text += f", and fewer than {FEWEST_DECISIVE} inputs never show a lead"
    return text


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
    if unbounded := list(dict.fromkeys(r.scorer for r in rankings if _overshoots(r, data))):
        notes.append(
            f"No scale is stated for {listing(unbounded)}, so intervals may pass its ends. State "
            "it in columns, or as in --fill scale_min=1,scale_max=5."
        )
    circular = {(r.scorer, s.system): None for r in rankings for s in r.standings if s.circular}
    return notes + [f"{data.link(*pair).explanation} That is circular." for pair in circular]


def _overshoots(ranking: Ranking, data: ScoreSet) -> bool:
    """Whether an interval reaches beyond every score that was given, with no scale to cut it."""
    column = next(each for each in data.columns(ranking.dimension) if each.scorer == ranking.scorer)
    if column.bounds or not column.varies:
        return False
    given = column.values[column.seen]
    means = (each.mean for each in ranking.standings if each.mean)
    return any(mean.within(given.min(), given.max()) != mean for mean in means)


def _remarks(ranking: Ranking, unit: str) -> Iterator[str]:
    if ranking.reason:
        if len(ranking.standings) > 1:
            yield f"no conclusion on {ranking.dimension}, since {ranking.reason}"
        return
    if not ranking.shared:
        yield (
            "some systems lack inputs that others have, so a mean of a system's own inputs would "
            "mislead, and each is adjusted for how hard the others found those inputs"
        )
    if unscored := [each.system for each in ranking.standings if not each.mean]:
        yield f"{listing(unscored)} {verb(unscored, 'has', 'have')} no score and no rank"
    if ranking.rough:
        yield f"intervals from fewer than {ROUGH_CLUSTERS} {unit}s are rough"
    yield from _on_missing(ranking)
    rates = {each.usable.value for each in ranking.ranked if each.usable}
    if rates in ({0}, {1}):
        which = "every" if rates == {1} else "no"
        yield f"{which} result is usable at {ranking.usable_at:g}; check that this suits the scale"


def _on_missing(ranking: Ranking) -> Iterator[str]:
    if ranking.sparse_design:
        yield SPARSE_DESIGN
    elif any(each.coverage.scored < each.coverage.inputs for each in ranking.ranked):
        fate = "survives" if ranking.order_survives_missing else "does not survive"
        yield f"the order on {ranking.dimension} {fate} counting missing items as worst"
    if fragile := [pair for pair in ranking.margins if pair.rests_on_missing]:
        names = listing((f"{pair.system_a} against {pair.system_b}" for pair in fragile), 4)
        yield f"on {ranking.dimension}, missing results leave {names} undecided"
    if not ranking.worst_is_stated and any(m.missing_a or m.missing_b for m in ranking.margins):
        yield assumed_worst(ranking.worst_score)
