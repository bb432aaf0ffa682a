"""The verdict on a case, and the sentences that give its grounds and its limits.

These say that a judge favours a system. Why it does is not in the data, so they never say.
"""

from collections.abc import Iterator

from judgekit.analysis.audit.facts import AuditFacts
from judgekit.analysis.audit.findings import excess_in_words
from judgekit.analysis.audit.published import PublishedMargin
from judgekit.analysis.audit.result import Lead
from judgekit.analysis.audit.verdicts import Verdict, standing
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.circularity import independent_presets
from judgekit.output.results import EstimateCell
from judgekit.stats import power
from judgekit.stats.base import FEWEST_CLUSTERS, ROUGH_CLUSTERS
from judgekit.text import count, listing

Ground = tuple[Verdict, str]
"""The best verdict that one consideration allows, and the consideration."""


def grounds(facts: AuditFacts) -> list[Ground]:
    """Worst for the claim first. The first one's verdict is the audit's."""
    considered = [*_from_evidence(facts), *_from_omissions(facts), *_from_circularity(facts)]
    return sorted(considered, key=lambda ground: standing(ground[0]))


def _rests_on_people(facts: AuditFacts) -> bool:
    return bool(facts.deciding) and facts.deciding[0].scorer == PEOPLE


def _from_evidence(facts: AuditFacts) -> Iterator[Ground]:
    if not facts.deciding:
        yield "inconclusive", _no_evidence(facts)
        return
    worst = facts.deciding[0]
    if isinstance(worst, PublishedMargin):
        yield worst.verdict, _figures_in_words(facts, worst)
        return
    yield worst.verdict, _lead_in_words(facts, worst)
    if others := [each.baseline for each in facts.deciding[1:] if each.verdict != "supported"]:
        yield "inconclusive", f"The claim is not shown against {listing(others)} either."


def _no_evidence(facts: AuditFacts) -> str:
    if facts.leads:
        return f"There are no ratings, no scores by {facts.judge}, and no independent judge."
    return f"Nothing in the evidence compares {facts.claim.system} with a baseline."


def _lead_in_words(facts: AuditFacts, lead: Lead) -> str:
    system, who = facts.claim.system, lead.scorer
    if facts.evidence == "panel":
        who = f"independent judges ({listing(facts.panel)})" if len(facts.panel) > 1 else who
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
    if lead.verdict == "supported" and len(facts.deciding) > 1:
        closest = f"the closest is {lead.baseline}, at {size}"
        return f"By {who}, {system} leads every baseline in the data; {closest}."
    text = f"By {who}, the lead of {system} over {lead.baseline} is {size}"
    if lead.verdict == "not supported":
        kind = "real, but " if lead.margin.above() else ""
        return f"{text}: {kind}short of the claimed {facts.claim.margin:g}."
    endings = {
        "reversed": f": {lead.baseline} is the better.",
        "inconclusive": ": either could be the better.",
        "supported": ".",
    }
    return text + endings[lead.verdict]


def _figures_in_words(facts: AuditFacts, lead: PublishedMargin) -> str:
    text = (
        f"By {lead.scorer}, {facts.claim.system} has {lead.figures[0]} against {lead.figures[1]} "
        f"for {lead.baseline}"
    )
    if lead.interval:
        size = EstimateCell(lead.interval, lead.digits + 1, "signed").in_words()
        if lead.verdict == "not supported":
            size += f", short of the claimed {facts.claim.margin:g}"
        return f"{text}; with the published SD the lead is {size}."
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


def _from_omissions(facts: AuditFacts) -> Iterator[Ground]:
    claim = facts.claim
    needed = [name for name in facts.omitted if claim.claims_best or name in claim.baselines]
    ahead = [m for m in facts.published if m.baseline in needed and m.margin.value <= 0]
    for each in ahead:
        yield (
            "not supported",
            f"{each.baseline}, which is left out, reports {each.figures[1]} by {each.scorer} "
            f"against {each.figures[0]} for {claim.system}.",
        )
    if rest := [name for name in needed if all(each.baseline != name for each in ahead)]:
        yield "inconclusive", f"The evidence has no comparison with {listing(rest)}."


def _from_circularity(facts: AuditFacts) -> Iterator[Ground]:
    if _rests_on_people(facts) or not facts.deciding:
        return
    system, scorer = facts.claim.system, facts.deciding[0].scorer
    link = next((each for each in facts.links if each.judge == scorer), None)
    if facts.circular or (link and link.circular):
        yield (
            "inconclusive",
            f"{facts.judge if facts.circular else scorer} is circular for {system}, so only people "
            "can support the claim: even independent judges share its errors.",
        )
    elif facts.evidence != "panel" and link and link.circular is None:
        yield (
            "inconclusive",
            f"The verdict rests on {scorer} alone, which may not be independent of {system}.",
        )
    elif facts.circular is None and facts.own_test and facts.own_test.flagged:
        yield (
            "inconclusive",
            f"{facts.judge} favours {system}, whose tuning is unknown, so only people can support "
            "the claim: even independent judges share its errors.",
        )


def limits(facts: AuditFacts) -> Iterator[str]:
    """What the audit cannot tell."""
    if facts.circular is None:
        yield f"Whether {facts.judge} is circular. {facts.links[0].explanation}"
    for test in (each for each in facts.overlap if each.named and not each.flagged):
        subject = f"Whether {test.judge} favours {test.system}"
        if test.excess:
            text = f"{subject}. No flag is not a clearance: the excess is {excess_in_words(test)}."
            if test.reference == "panel":
                text += " A panel that shares the taste would hide it."
            yield text
        else:
            yield f"{subject}: {test.reason}."
    if any(each.flagged for each in facts.overlap):
        yield (
            "Why a judge favours a system. Tuning against it, a shared origin and an innocent "
            "taste look the same in scores."
        )
    if screened := [each for each in facts.overlap if not each.named]:
        tested = sum(each.flagged is not None for each in screened)
        yield (
            f"Whether other overlap exists. Screening could test {tested} of "
            f"{count(len(screened), 'pair')}, and it finds only large effects."
        )
    if facts.evidence == "published":
        yield "Whether a judge favours the system. That takes each item's scores, not means."
    if not _rests_on_people(facts):
        yield "Whether people agree: the verdict rests on no ratings."
    sizes = [each.clusters for each in facts.deciding if isinstance(each, Lead)]
    if any(FEWEST_CLUSTERS <= size < ROUGH_CLUSTERS for size in sizes):
        yield f"The exact lead: under {ROUGH_CLUSTERS} independent inputs give rough intervals."


def next_steps(facts: AuditFacts, verdict: Verdict) -> Iterator[str]:
    """What would settle it."""
    system, by_people = facts.claim.system, _rests_on_people(facts)
    if verdict == "supported" and by_people:
        return
    if facts.omitted:
        yield f"Score {listing(facts.omitted)} on the same inputs, in the same run as {system}."
    if facts.evidence == "published":
        yield "Obtain each item's scores and ratings, or at least the SD of paired differences."
    worst = facts.deciding[0] if facts.deciding else None
    if isinstance(worst, Lead) and worst.verdict == "inconclusive":
        yield from _more_inputs(facts, worst)
    if not by_people:
        yield "Have people rate a random sample of the inputs, blind. `judgekit plan` draws one."
    if facts.circular is None and not facts.config.systems[system].targets():
        yield f"Declare what {system} was tuned against, with --trained-against J or `none`."
    elif facts.circular is None:
        yield "Declare each judge's lineage under [judges.NAME], in the claim or judgekit.toml."
    if (
        facts.circular
        and not facts.panel
        and (presets := independent_presets([system], facts.config))
    ):
        yield f"For a cheaper check, score with independent judges, such as {listing(presets[:3])}."


def _more_inputs(facts: AuditFacts, lead: Lead) -> Iterator[str]:
    what = "rated inputs" if lead.scorer == PEOPLE else "inputs"
    if not lead.margin or lead.margin.low is None:
        yield (
            f"Compare {facts.claim.system} and {lead.baseline} on more of the same {what}, or "
            "narrow the claim with --baseline or --where."
        )
    elif lead.sd and lead.margin.value:
        size = abs(lead.margin.value)
        needed = power.inputs_needed(size, lead.sd, comparisons=len(facts.deciding))
        if needed > lead.n:
            yield (
                f"If the gap to {lead.baseline} really is {size:.{lead.digits}f}, showing it takes "
                f"about {float(f'{needed:.2g}'):,.0f} {what} (80% power); there are {lead.n:,}."
            )
        else:
            yield f"Add {what}: the present {lead.n:,} are close to enough."


def conclusion(facts: AuditFacts, verdict: Verdict) -> str:
    """The verdict, what it rests on, and what is known of the claim's judge."""
    basis = {
        "people": "people's ratings",
        "panel": "independent judges" if len(facts.panel) > 1 else "one independent judge",
        "claim_judge": "the claim's own judge",
        "published": "published figures",
    }[facts.evidence]
    text = f'The claim "{facts.claim.statement()}" is {verdict}, on the evidence of {basis}'
    faults = []
    if facts.circular:
        faults.append("is circular")
    if facts.own_test and facts.own_test.flagged:
        faults.append(f"favours {facts.claim.system}")
    return text + (f"; its judge, {facts.judge}, {' and '.join(faults)}." if faults else ".")
