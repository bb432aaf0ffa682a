"""The verdict on a claim, and the sentences that give its grounds and its limits.

These say that a judge favours a system. Why it does is not in the data, so they never say.
"""

from collections.abc import Iterator

from judgekit.analysis.audit.claims import Claim
from judgekit.analysis.audit.facts import AuditFacts
from judgekit.analysis.audit.published import PublishedMargin
from judgekit.analysis.audit.result import Lead
from judgekit.analysis.audit.verdicts import Verdict, refutes, standing
from judgekit.output.results import signed
from judgekit.stats.base import FEWEST_CLUSTERS, FEWEST_DECISIVE, Estimate
from judgekit.text import count, listing

Ground = tuple[Verdict, str]
"""The best verdict that one consideration allows, and the consideration."""


def grounds(facts: AuditFacts) -> list[Ground]:
    """Worst for the claim first. The first one's verdict is the audit's."""
    checks = (_from_evidence, _from_size, _from_slices, _from_omissions, _from_circularity)
    considered = [ground for check in checks for ground in check(facts)]
    return sorted(considered, key=lambda ground: standing(ground[0]))


def _from_evidence(facts: AuditFacts) -> Iterator[Ground]:
    if not facts.deciding:
        yield "inconclusive", _no_evidence(facts)
        return
    worst = facts.deciding[0]
    yield worst.verdict, _in_words(facts, worst)
    if isinstance(worst, PublishedMargin):
        return
    if others := [each.baseline for each in facts.deciding[1:] if each.verdict != "supported"]:
        yield "inconclusive", f"The claim is not shown against {listing(others)} either."


def _from_size(facts: AuditFacts) -> Iterator[Ground]:
    """A claimed size is tested on its own scale, whatever other evidence there is."""
    size, tested = facts.claim.size, facts.by_claims_judge
    if not size or not facts.deciding or facts.deciding[0] in tested:
        return
    if not tested:
        yield (
            "inconclusive",
            f"The claimed {abs(size):g} is on the scale of {facts.judge}, whose scores are not in "
            "the evidence, so it could not be tested.",
        )
    else:
        verdict = max(tested[0].verdict, "not supported", key=standing)
        yield verdict, _in_words(facts, tested[0])


def _from_slices(facts: AuditFacts) -> Iterator[Ground]:
    """A slice that the claim names must bear it out. Any other can only count against it."""
    named = bool(facts.claim.by)
    against = [
        s for s in facts.slices if refutes(s.verdict) or (named and s.verdict != "supported")
    ]
    if against:
        worst = against[0]
        yield max(worst.verdict, "not supported", key=standing), _in_words(facts, worst)
    if others := [*dict.fromkeys(s.where for s in against if s.where != against[0].where)]:
        yield "inconclusive", f"The claim is not shown where {listing(others, joint='or')} either."
    if named and facts.slices and not against:
        yield "supported", f"It holds in every {listing(facts.claim.by)}."


def _in_words(facts: AuditFacts, lead: Lead | PublishedMargin) -> str:
    if isinstance(lead, PublishedMargin):
        return _figures_in_words(facts, lead)
    who = lead.scorer
    if lead.role == "panel":
        who = f"independent judges ({listing(facts.panel)})"
    where = f", where {lead.where}" if lead.slice else ""
    return f"By {who}{where}, {_lead_in_words(facts, lead)}."


def _no_evidence(facts: AuditFacts) -> str:
    if facts.leads:
        return f"There are no ratings, no scores by {facts.judge}, and no independent judge."
    return f"Nothing in the evidence compares {facts.claim.system} with a baseline."


def _lead_in_words(facts: AuditFacts, lead: Lead) -> str:
    system = facts.claim.system
    failures = count(lead.missing, "missing result")
    if lead.with_failures:
        size = signed(lead.with_failures, lead.digits).in_words()
        return (
            f"counting its {failures} as worst, the lead of {system} over {lead.baseline} is "
            f"{size}{_reading(facts, lead, lead.with_failures)}"
        )
    if not lead.n:
        return f"{system} and {lead.baseline} have no scored input in common"
    if not lead.margin:
        return "every item has the same score"
    if lead.margin.low is None:
        return (
            f"{system} and {lead.baseline} share too few inputs for an interval, which takes "
            f"{FEWEST_CLUSTERS} independent ones"
        )
    size = f"{lead.figure.in_words()} on {count(lead.n, 'input')}"
    text = f"the lead of {system} over {lead.baseline} is {size}"
    if lead.verdict == "supported" and len(facts.deciding) > 1 and not facts.claim.size:
        text = (
            f"{system} leads every baseline in the data; the closest is {lead.baseline}, at {size}"
        )
    if facts.rests_on_missing(lead):
        worst = " to ".join(signed(lead.worst_case, lead.digits).ends)
        lacking = {system: lead.missing, lead.baseline: lead.baseline_missing}
        whose = listing(f"{n:,} of {name}" for name, n in lacking.items() if n)
        what = "items that a member did not score" if lead.role == "panel" else "missing results"
        text = f"{text}, but {worst} once {what} ({whose}) count as worst"
        if lead.claimed and lead.scorer != facts.judge:
            text += f"; on this scale the claim needs more than about {lead.claimed:+.2g}"
        return text
    text += _reading(facts, lead, lead.margin)
    if lead.verdict == "supported" and lead.missing:
        text += f"; that survives counting its {failures} as worst"
    return text


def _reading(facts: AuditFacts, lead: Lead, interval: Estimate) -> str:
    """What an interval says of the claim, to end a sentence with."""
    size = f"{abs(facts.claim.size):g}"
    if lead.scorer != facts.judge:
        size += f" (about {abs(lead.claimed):.2g} on this scale)"
    if lead.claimed < 0:
        if interval.below(lead.claimed):
            return f": it is worse by more than {size}"
        could = "is not" if interval.above(lead.claimed) else "could be"
        return f": it {could} worse by more than {size}"
    if interval.below():
        return f": {lead.baseline} is the better"
    real = "real, but " if interval.above() else ""
    if interval.below(lead.claimed):
        return f": {real}short of the claimed {size}"
    if not interval.above():
        if lead.clusters < FEWEST_DECISIVE:
            return f": fewer than {FEWEST_DECISIVE} inputs never show a lead"
        return ": either could be the better"
    if lead.verdict != "supported":
        return f": real, but not shown to reach the claimed {size}"
    return f", more than the claimed {size}" if lead.claimed and lead.scorer == facts.judge else ""


def _figures_in_words(facts: AuditFacts, lead: PublishedMargin) -> str:
    claim = facts.claim
    text = (
        f"By {lead.scorer}, {claim.system} has {lead.figures[0]} against {lead.figures[1]} for "
        f"{lead.baseline}"
    )
    if lead.interval:
        size = signed(lead.interval, lead.digits + 1).in_words()
        if claim.size and lead.on_claimed_scale:
            size += f", and the claim needs more than {claim.size:+g}"
        return f"{text}; with the published SD the lead is {size}."
    if lead.verdict == "not supported":
        if claim.no_worse_than:
            return f"{text}, which is worse by {claim.no_worse_than:g} or more."
        what = "less than the claimed" if lead.margin.value > 0 else "no"
        return f"{text}, which is {what} lead."
    if not lead.break_even_sd:
        return f"{text}; without both a sample size and an SD, that is inconclusive."
    return (
        f"{text}. That is inconclusive: over {lead.n:,} inputs it is significant only if paired "
        f"differences have an SD below {lead.break_even_sd.value:.3f}, and none is published."
    )


def _from_omissions(facts: AuditFacts) -> Iterator[Ground]:
    claim = facts.claim
    needed = [name for name in facts.omitted if claim.claims_best or name in claim.baselines]
    ahead = [m for m in facts.published if m.baseline in needed and _is_ahead(claim, m)]
    for each in ahead:
        yield (
            "not supported",
            f"{each.baseline}, which is left out, reports {each.figures[1]} by {each.scorer} "
            f"against {each.figures[0]} for {claim.system}.",
        )
    if rest := [name for name in needed if all(each.baseline != name for each in ahead)]:
        yield "inconclusive", f"The evidence has no comparison with {listing(rest)}."


def _is_ahead(claim: Claim, figures: PublishedMargin) -> bool:
    return refutes(figures.verdict) if claim.no_worse_than else figures.margin.value <= 0


def _from_circularity(facts: AuditFacts) -> Iterator[Ground]:
    if facts.rests_on_people or not facts.deciding:
        return
    system, scorer = facts.claim.system, facts.deciding[0].scorer
    link = next((each for each in facts.links if each.judge == scorer), None)
    if facts.circular or (link and link.circular):
        yield (
            "inconclusive",
            f"{facts.judge if facts.circular else scorer} is circular for {system}, so only people "
            "can support the claim: even independent judges share its errors.",
        )
    elif facts.evidence == "people":
        yield "inconclusive", f"A model made the ratings, and may not be independent of {system}."
    elif facts.evidence != "panel" and link and link.circular is None and not _is_plain_gate(facts):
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


def _is_plain_gate(facts: AuditFacts) -> bool:
    """A buyer cannot declare a vendor's tuning, and must still be able to ask "no worse?"."""
    return (
        bool(facts.claim.no_worse_than) and not facts.config.systems[facts.claim.system].targets()
    )


def conclusion(facts: AuditFacts, verdict: Verdict) -> str:
    """The verdict, what it rests on, and what is known of the claim's judge."""
    basis = {
        "people": "people's ratings" if facts.rests_on_people else "a model's labels",
        "panel": "independent judges" if len(facts.panel) > 1 else "one independent judge",
        "claim_judge": "the claim's own judge",
        "published": "published figures",
    }[facts.evidence]
    text = f'The claim "{facts.claim.statement()}" is {verdict}, on the evidence of {basis}'
    if any(isinstance(e, Lead) and e.with_failures for e in facts.deciding[:1]):
        text += ", with missing results counted as worst"
    faults = []
    if facts.circular:
        faults.append("is circular")
    if facts.own_test and facts.own_test.flagged:
        faults.append(f"favours {facts.claim.system}")
    return text + (f"; its judge, {facts.judge}, {' and '.join(faults)}." if faults else ".")
