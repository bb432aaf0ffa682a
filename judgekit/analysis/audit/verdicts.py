"""The four verdicts, and how an interval decides between them."""

from typing import Literal, get_args

from judgekit.stats.base import Estimate

Verdict = Literal["reversed", "not supported", "inconclusive", "supported"]
"""From worst to best for the claim."""
EvidenceKind = Literal["people", "panel", "claim_judge", "published"]
"""From most to least independent."""


def verdict_of(margin: Estimate | None, claimed: float = 0) -> Verdict:
    """On "the system leads by `claimed`", given an interval for its lead."""
    if margin is None:
        return "inconclusive"
    if margin.below():
        return "reversed"
    if margin.below(claimed):
        return "not supported"
    return "supported" if margin.above() else "inconclusive"


def standing(verdict: Verdict) -> int:
    """A key by which the worst verdict comes first."""
    return get_args(Verdict).index(verdict)
