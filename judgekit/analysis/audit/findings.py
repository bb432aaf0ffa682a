"""What a reader of the claim should know, whatever the verdict."""

from collections.abc import Iterator

import numpy as np

from judgekit.analysis.audit.facts import Case
from judgekit.analysis.audit.favouritism import Overlap
from judgekit.analysis.audit.result import Finding, Lead
from judgekit.analysis.loading.scoreset import PEOPLE
from judgekit.output.results import Figure
from judgekit.stats import means
from judgekit.stats.base import Estimate
from judgekit.text import listing, verb

_UNEVEN = 0.05
"""Failure rates this far apart are worth reporting even where chance could explain them."""
_GAP_WORDS = {"no_result": "no result", "judge_failed": "judge failed", "bad_input": "bad input"}


def findings(case: Case) -> list[Finding]:
    checks = (_declared, _favoured, _omitted, _overstated, _failures, _conditions)
    return [finding for check in checks for finding in check(case)]


def _declared(case: Case) -> Iterator[Finding]:
    system = case.claim.system
    for link in case.links:
        if link.judge == case.judge and link.circular:
            yield Finding("circular", f"The claim's judge is circular. {link.explanation}")
        elif link.relation == "same vendor":
            yield Finding("same_vendor", link.explanation)
    if others := [each.judge for each in case.links if each.circular and each.judge != case.judge]:
        also = "also " * bool(case.circular)
        yield Finding(
            "circular",
            f"{listing(others)} {verb(others, 'is', 'are')} {also}circular for {system}.",
        )
    if same := [each.judge for each in case.links if each.same_rubric]:
        yield Finding(
            "same_rubric", f"{listing(same)} applied the rubric that {system} was tuned with."
        )
    if case.config.systems[system].selected_on_evaluated_inputs:
        yield Finding(
            "selected_on_evaluated_inputs",
            f"{system} was selected on the inputs that it is evaluated on, which flatters it under "
            "every scorer, people included. The intervals do not allow for that.",
        )


def excess_in_words(test: Overlap) -> str:
    return f"{Figure(test.excess, 2, 'signed').in_words()} SD"


def _favoured(case: Case) -> Iterator[Finding]:
    for test in case.overlap:
        if test.flagged:
            reference = "people" if test.reference == "people" else "independent judges"
            yield Finding(
                "favoured",
                f"{test.judge} favours {test.system}: next to the other systems, it scores it "
                f"{excess_in_words(test)} higher than {reference} give reason to.",
            )


def _omitted(case: Case) -> Iterator[Finding]:
    claim = case.claim
    if case.omitted:
        what = verb(case.omitted, "a known baseline", "known baselines")
        yield Finding(
            "omitted_baseline", f"The evidence leaves out {listing(case.omitted)}, {what}."
        )
    if case.data and claim.baselines:
        named = (claim.system, *claim.baselines)
        if unnamed := [name for name in case.data.systems if name not in named]:
            fate = (
                "it is tested against them too" if claim.claims_best else "it says nothing of them"
            )
            yield Finding(
                "omitted_baseline",
                f"The data hold systems that the claim does not name ({listing(unnamed)}); {fate}.",
            )


def _overstated(case: Case) -> Iterator[Finding]:
    own = [each for each in case.leads if each.scorer == case.judge and each not in case.deciding]
    short = [each for each in own if each.margin and each.margin.below(case.claim.margin)]
    if short and case.claim.margin:
        lead = min(short, key=lambda each: each.margin.value if each.margin else 0)
        yield Finding(
            "overstated",
            f"By the claim's own judge the lead over {lead.baseline} is {lead.figure.in_words()}, "
            f"short of the claimed {case.claim.margin:g}.",
        )


def _failures(case: Case) -> Iterator[Finding]:
    """Margins are taken on the inputs that both systems have, which hides who failed."""
    data, dimension = case.data, str(case.claim.dimension)
    leads = [each for each in case.deciding if isinstance(each, Lead) and each.n]
    if not data or not leads:
        return
    measures = {each.scorer: each for each in data.judged(dimension)}
    if dimension in data.ratings:
        measures[PEOPLE] = data.ratings[dimension].mos
    systems = [case.claim.system, *(each.baseline for each in leads)]
    columns, said = [data.systems.index(name) for name in systems], []
    for scorer in dict.fromkeys(name for name in (case.judge, leads[0].scorer) if name in measures):
        asked, gaps = data.gaps(measures[scorer], columns)
        missing = (gaps[asked] != "").astype(float)
        if not missing.any() or (counts := missing.sum(axis=0).tolist()) in said:
            continue
        said.append(counts)
        found = means.simultaneous_means(missing[:, :1] - missing[:, 1:], data.input_cluster[asked])
        if uneven := [at for at, gap in enumerate(found, 1) if gap and _is_uneven(gap)]:
            parts = [_missing_in_words(systems[at], gaps[asked, at]) for at in (0, *uneven)]
            yield Finding(
                "uneven_failures",
                f"Scores by {scorer} are missing unevenly: {listing(parts)}. Margins leave those "
                "inputs out; `judgekit rank` shows the order with them counted as worst.",
            )


def _is_uneven(gap: Estimate) -> bool:
    return gap.above() or gap.below() or abs(gap.value) >= _UNEVEN


def _missing_in_words(system: str, gaps: np.ndarray) -> str:
    kinds = [f"{n} {words}" for kind, words in _GAP_WORDS.items() if (n := (gaps == kind).sum())]
    why = f" ({', '.join(kinds)})" if kinds else ""
    return f"{(gaps != '').sum()} of {len(gaps)} for {system}{why}"


def _conditions(case: Case) -> Iterator[Finding]:
    for text in case.data.mixed if case.data else ():
        yield Finding("different_conditions", text)
    if apart := list(dict.fromkeys(each.baseline for each in case.published if each.omitted)):
        yield Finding(
            "different_conditions",
            f"The figure for {listing(apart)} comes from a separate run, whose prompts, model "
            "version and settings may differ. It cannot show a reversal.",
        )
