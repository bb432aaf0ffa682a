"""What an audit cannot tell, and what would settle it."""

from collections.abc import Iterator

from judgekit.analysis.audit.facts import AuditFacts
from judgekit.analysis.audit.findings import excess_in_words
from judgekit.analysis.audit.result import Lead
from judgekit.analysis.audit.verdicts import Verdict
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.circularity import independent_presets
from judgekit.stats import power
from judgekit.stats.base import FEWEST_CLUSTERS, FEWEST_DECISIVE, ROUGH_CLUSTERS
from judgekit.text import count, listing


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
    undecided = [each.where for each in facts.slices if each.verdict == "inconclusive"]
    if undecided and not facts.claim.by:
        where = listing(dict.fromkeys(undecided), 4, "or")
        yield f"Whether it is no worse where {where}. --by makes the verdict wait for that."
    if not facts.rests_on_people:
        yield "Whether people agree: the verdict rests on no ratings of theirs."
    sizes = [each.clusters for each in facts.deciding if isinstance(each, Lead)]
    if any(FEWEST_CLUSTERS <= size < ROUGH_CLUSTERS for size in sizes):
        yield f"The exact lead: under {ROUGH_CLUSTERS} independent inputs give rough intervals."


def next_steps(facts: AuditFacts, verdict: Verdict) -> Iterator[str]:
    """What would settle it."""
    system, by_people = facts.claim.system, facts.rests_on_people
    if verdict == "supported" and by_people:
        return
    if facts.omitted:
        yield f"Score {listing(facts.omitted)} on the same inputs, in the same run as {system}."
    if facts.evidence == "published":
        yield "Obtain each item's scores and ratings, or at least the SD of paired differences."
    if apart := [e.baseline for e in facts.deciding if isinstance(e, Lead) and not e.n]:
        yield (
            f"{system} shares no scored input with {listing(apart, joint='or')}. If they do "
            "different tasks, choose one with --where COLUMN=VALUE or --baseline."
        )
    worst = facts.deciding[0] if facts.deciding else None
    if isinstance(worst, Lead) and facts.rests_on_missing(worst):
        lacking = system if worst.missing else worst.baseline
        yield f"Score the missing results of {lacking}, or narrow the claim with --where."
    elif isinstance(worst, Lead) and worst.n and worst.verdict == "inconclusive":
        yield from _more_inputs(facts, worst)
    if facts.claim.size and not facts.by_claims_judge:
        yield f"Add the scores by {facts.judge}, or state the size on a scale that is in the data."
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
        return
    if lead.clusters < FEWEST_DECISIVE:
        yield f"Add {what}: it takes at least {FEWEST_DECISIVE}, and there are {lead.clusters}."
        return
    bar = lead.claimed if lead.scorer == facts.judge else min(lead.claimed, 0)
    distance = abs(lead.margin.value - bar)
    # So close to the bar, or against a size from another scale, no number would be honest.
    if not lead.sd or distance < lead.sd / 1000 or lead.margin.below(lead.claimed):
        return
    needed = power.inputs_needed(distance, lead.sd, comparisons=len(facts.deciding))
    if needed > lead.n:
        yield (
            f"If the lead over {lead.baseline} really is {lead.figure.value}, deciding takes about "
            f"{float(f'{needed:.2g}'):,.0f} {what} (80% power); there are {lead.n:,}."
        )
    else:
        yield f"Add {what}: the present {lead.n:,} are close to enough."
