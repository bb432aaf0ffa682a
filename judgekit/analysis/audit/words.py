"""The verdict on a case, and the sentences that give its grounds and its limits.

These say that a judge favours a system. Why it does is not in the data, so they never say.
"""

from collections.abc import Iterator

from judgekit.analysis.audit.facts import Case
from judgekit.analysis.audit.findings import excess_in_words
from judgekit.analysis.audit.published import PublishedMargin
from judgekit.analysis.audit.result import Lead
from judgekit.analysis.audit.verdicts import Verdict, standing
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.circularity import independent_presets
from judgekit.output.results import Figure
from judgekit.stats import power
from judgekit.stats.base import FEWEST_CLUSTERS, ROUGH_CLUSTERS
from judgekit.text import count, listing

Ground = tuple[Verdict, str]
"""The best verdict that one consideration allows, and the consideration."""


def grounds(case: Case) -> list[Ground]:
    """Worst for the claim first. The first one's verdict is the audit's."""
    found = [*_from_evidence(case), *_from_omissions(case), *_from_circularity(case)]
    return sorted(found, key=lambda ground: standing(ground[0]))


def _rests_on_people(case: Case) -> bool:
    return bool(case.deciding) and case.deciding[0].scorer == PEOPLE


def _from_evidence(case: Case) -> Iterator[Ground]:
    if not case.deciding:
        yield "inconclusive", _no_evidence(case)
        return
    worst = case.deciding[0]
    if isinstance(worst, PublishedMargin):
        yield worst.verdict, _figures_in_words(case, worst)
        return
    yield worst.verdict, _lead_in_words(case, worst)
    if others := [each.baseline for each in case.deciding[1:] if each.verdict != "supported"]:
        yield "inconclusive", f"The claim is not shown against {listing(others)} either."


def _no_evidence(case: Case) -> str:
    if case.leads:
        return f"There are no ratings, no scores by {case.judge}, and no independent judge."
    return f"Nothing in the evidence compares {case.claim.system} with a baseline."


def _lead_in_words(case: Case, lead: Lead) -> str:
    system, who = case.claim.system, lead.scorer
    if case.evidence == "panel":
        who = f"independent judges ({listing(case.panel)})" if len(case.panel) > 1 else who
    if not lead.n:
        return f"By {who}, {system} and {lead.baseline} have no scored input in common."
    if not lead.margin:
        return f"By {who}, every item has the same score."
    if lead.margin.low is None:
        return (
            f"By {who}, {system} and {lead.baseline} share too few inputs for an interval, which "
            f"takes {FEWEST_CLUSTERS} independent ones."
        )
    size = f"{lead.figure.in_words()} on {count(lead.n, 'input')}"
    if lead.verdict == "supported" and len(case.deciding) > 1:
        closest = f"the closest is {lead.baseline}, at {size}"
        return f"By {who}, {system} leads every baseline in the data; {closest}."
    text = f"By {who}, the lead of {system} over {lead.baseline} is {size}"
    if lead.verdict == "not supported":
        kind = "real, but " * lead.margin.above()
        return f"{text}: {kind}short of the claimed {case.claim.margin:g}."
    endings = {
        "reversed": f": {lead.baseline} is the better.",
        "inconclusive": ": either could be the better.",
        "supported": ".",
    }
    return text + endings[lead.verdict]


def _figures_in_words(case: Case, lead: PublishedMargin) -> str:
    text = (
        f"By {lead.scorer}, {case.claim.system} has {lead.figures[0]} against {lead.figures[1]} "
        f"for {lead.baseline}"
    )
    if lead.interval:
        size = Figure(lead.interval, lead.digits + 1, "signed").in_words()
        short = f", short of the claimed {case.claim.margin:g}" * (lead.verdict == "not supported")
        return f"{text}; with the published SD the lead is {size}{short}."
    if lead.verdict == "not supported":
        return (
            f"{text}, which is {'less than the claimed' if lead.margin.value > 0 else 'no'} lead."
        )
    if not lead.break_even_sd:
        return f"{text}; with no sample size or spread given, that is inconclusive."
    return (
        f"{text}. That is inconclusive: over {lead.n:,} inputs it is significant only if paired "
        f"differences have an SD below {lead.break_even_sd.value:.3f}, and none is published."
    )


def _from_omissions(case: Case) -> Iterator[Ground]:
    claim = case.claim
    needed = [name for name in case.omitted if claim.claims_best or name in claim.baselines]
    ahead = [m for m in case.published if m.baseline in needed and m.margin.value <= 0]
    for each in ahead:
        yield (
            "not supported",
            f"{each.baseline}, which is left out, reports {each.figures[1]} by {each.scorer} "
            f"against {each.figures[0]} for {claim.system}.",
        )
    if rest := [name for name in needed if all(each.baseline != name for each in ahead)]:
        yield "inconclusive", f"The evidence has no comparison with {listing(rest)}."


def _from_circularity(case: Case) -> Iterator[Ground]:
    if _rests_on_people(case) or not case.deciding:
        return
    system, scorer = case.claim.system, case.deciding[0].scorer
    own = next((each for each in case.links if each.judge == scorer), None)
    if case.circular or (own and own.circular):
        yield (
            "inconclusive",
            f"{case.judge if case.circular else scorer} is circular for {system}, so only people "
            "can support the claim: even independent judges share its errors.",
        )
    elif case.evidence != "panel" and own and own.circular is None:
        yield (
            "inconclusive",
            f"The verdict rests on {scorer} alone, which may not be independent of {system}.",
        )
    elif case.circular is None and case.own_test and case.own_test.flagged:
        yield (
            "inconclusive",
            f"{case.judge} favours {system}, whose tuning is unknown, so only people can support "
            "the claim: even independent judges share its errors.",
        )


def limits(case: Case) -> Iterator[str]:
    """What the audit cannot tell."""
    if case.circular is None:
        yield f"Whether {case.judge} is circular. {case.links[0].explanation}"
    for test in (each for each in case.overlap if each.named and not each.flagged):
        subject = f"Whether {test.judge} favours {test.system}"
        if test.excess:
            fooled = " A panel that shares the taste would hide it." * (test.reference == "panel")
            size = excess_in_words(test)
            yield f"{subject}. No flag is not a clearance: the excess is {size}.{fooled}"
        else:
            yield f"{subject}: {test.reason}."
    if any(each.flagged for each in case.overlap):
        yield (
            "Why a judge favours a system. Tuning against it, a shared origin and an innocent "
            "taste look the same in scores."
        )
    if screened := [each for each in case.overlap if not each.named]:
        tested = sum(each.flagged is not None for each in screened)
        yield (
            f"Whether other overlap exists. Screening could test {tested} of "
            f"{count(len(screened), 'pair')}, and it finds only large effects."
        )
    if case.evidence == "published":
        yield "Whether a judge favours the system. That takes each item's scores, not means."
    if not _rests_on_people(case):
        yield "Whether people agree: the verdict rests on no ratings."
    sizes = [each.clusters for each in case.deciding if isinstance(each, Lead)]
    if any(FEWEST_CLUSTERS <= size < ROUGH_CLUSTERS for size in sizes):
        yield f"The exact lead: under {ROUGH_CLUSTERS} independent inputs give rough intervals."


def next_steps(case: Case, verdict: Verdict) -> Iterator[str]:
    """What would settle it."""
    system, by_people = case.claim.system, _rests_on_people(case)
    if verdict == "supported" and by_people:
        return
    if case.omitted:
        yield f"Score {listing(case.omitted)} on the same inputs, in the same run as {system}."
    if case.evidence == "published":
        yield "Obtain each item's scores and ratings, or at least the SD of paired differences."
    worst = case.deciding[0] if case.deciding else None
    if isinstance(worst, Lead) and worst.verdict == "inconclusive":
        yield from _more_inputs(case, worst)
    if not by_people:
        yield "Have people rate a random sample of the inputs, blind. `judgekit plan` draws one."
    if case.circular is None and not case.config.systems[system].targets():
        yield f"Declare what {system} was tuned against, with --trained-against J or `none`."
    elif case.circular is None:
        yield "Declare each judge's lineage under [judges.NAME], in the claim or judgekit.toml."
    if case.circular and not case.panel and (presets := independent_presets([system], case.config)):
        yield f"For a cheaper check, score with independent judges, such as {listing(presets[:3])}."


def _more_inputs(case: Case, lead: Lead) -> Iterator[str]:
    what = "rated inputs" if lead.scorer == PEOPLE else "inputs"
    if not lead.margin or lead.margin.low is None:
        yield (
            f"Compare {case.claim.system} and {lead.baseline} on more of the same {what}, or "
            "narrow the claim with --baseline or --where."
        )
    elif lead.sd and lead.margin.value:
        size = abs(lead.margin.value)
        needed = power.inputs_needed(size, lead.sd, comparisons=len(case.deciding))
        if needed > lead.n:
            yield (
                f"If the gap to {lead.baseline} really is {size:.{lead.digits}f}, showing it takes "
                f"about {float(f'{needed:.2g}'):,.0f} {what} (80% power); there are {lead.n:,}."
            )
        else:
            yield f"Add {what}: the present {lead.n:,} are close to enough."


def conclusion(case: Case, verdict: Verdict) -> str:
    """The verdict, what it rests on, and what is known of the claim's judge."""
    basis = {
        "people": "people's ratings",
        "panel": "independent judges" if len(case.panel) > 1 else "one independent judge",
        "claim_judge": "the claim's own judge",
        "published": "published figures",
    }[case.evidence]
    text = f'The claim "{case.claim.statement()}" is {verdict}, on the evidence of {basis}'
    facts = ["is circular"] * bool(case.circular)
    facts += [f"favours {case.claim.system}"] * bool(case.own_test and case.own_test.flagged)
    return text + (f"; its judge, {case.judge}, {' and '.join(facts)}." if facts else ".")
