"""`audit`: from a claim and its evidence to a verdict."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from pydantic import ValidationError

from judgekit.analysis.audit import advice, words
from judgekit.analysis.audit.claims import Claim, read_claim
from judgekit.analysis.audit.facts import AuditFacts, facts_from_figures, facts_from_scores
from judgekit.analysis.audit.findings import findings
from judgekit.analysis.audit.result import AuditResult
from judgekit.analysis.loading.api import Reading, Sources, as_list, load
from judgekit.analysis.loading.scoreset import PEOPLE, ScoreSet
from judgekit.config import load_config
from judgekit.errors import InputError
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.stats.base import DRAWS
from judgekit.text import listing, names, require_known


def audit(
    scores: Sources | ScoreSet | None = None,
    human: Sources | None = None,
    *,
    claim: Claim | str | os.PathLike[str] | None = None,
    system: str | None = None,
    judge: str | None = None,
    trained_against: str | Iterable[str] | None = None,
    baselines: str | Iterable[str] | None = None,
    omitted: str | Iterable[str] | None = None,
    dimension: str | None = None,
    margin: float | None = None,
    no_worse_than: float | None = None,
    by: str | Iterable[str] | None = None,
    suspects: Iterable[tuple[str, str]] = (),
    screen: bool = False,
    draws: int = DRAWS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> AuditResult:
    """Test that `system` beats its baselines, on the most independent evidence there is.

    The result's `verdict` is "supported", "inconclusive", "not supported" or "reversed".

    Args:
        scores: Run folders, tables of scores, data frames, or a loaded `ScoreSet`.
        human: Tables of people's ratings of the same items.
        claim: A claim file or a `Claim`. The arguments from `system` to `by` take the place
            of its fields.
        system: The system that is claimed to lead.
        judge: Whose scores the claim was made with: a judge's label, or "people".
        trained_against: The judges that the system was tuned against. An empty list declares
            none, and `None` leaves it unknown.
        baselines: The systems that it is claimed to beat. By default, all the others.
        omitted: Known baselines that the evidence leaves out.
        dimension: What it leads on. By default, the overall score.
        margin: The claimed lead, on the scale of `judge`.
        no_worse_than: Claims no lead, only that the system is not worse than its baselines by this
            much, on the scale of `judge`.
        by: Slices, such as "category", in each of which the claim must hold too.
        suspects: More pairs of a judge and a system to test for overlap.
        screen: Whether to test every judge and system for overlap.
        draws: How many resamples the intervals rest on.
        seed: Fixes the resamples, so that the same call gives the same figures.
        **reading: How to read the files; see `Reading`.
    """
    lists = {
        "trained_against": trained_against,
        "baselines": baselines,
        "omitted": omitted,
        "by": by,
    }
    given: dict[str, Any] = {key: names(each) for key, each in lists.items() if each is not None}
    single = {"system": system, "judge": judge, "dimension": dimension}
    sizes = {"margin": margin, "no_worse_than": no_worse_than}
    given |= {key: value for key, value in (single | sizes).items() if value is not None}
    stated = _claim(claim, given)
    data = _evidence(stated, scores, human, reading)
    if data is None:
        if stated.by:
            raise InputError("Testing by slice takes each item's scores, not published means.")
        stated = stated.spelt_as((table.scorer for table in stated.published), "judge")
        config = stated.added_to(load_config(reading.get("config")))
        facts = facts_from_figures(stated, stated.judge or stated.published[0].scorer, config)
        return _result(facts, draws, seed)
    stated = _spelt_as_in(data, stated)
    data, suspects = data.under(stated.added_to(data.config)), list(suspects)
    require_known("system", [stated.system, *(name for _, name in suspects)], data.systems)
    require_known("system", stated.baselines if "baselines" in given else (), data.systems)
    require_known("judge", [name for name, _ in suspects], data.scorers)
    stated = stated.model_copy(update={"dimension": _dimension(data, stated)})
    must_exist = "judge" in given or bool(stated.no_worse_than)
    scorer = _claims_scorer(data, stated, must_exist)
    facts = facts_from_scores(
        stated, scorer, data, suspects=suspects, screen=screen, draws=draws, seed=seed
    )
    return _result(facts, draws, seed)


def _spelt_as_in(data: ScoreSet, claim: Claim) -> Claim:
    judges = [*data.scorers, *(each.judge for each in data.scorers.values())]
    tuning = ("trained_against", "filtered_against", "selected_against")
    claim = claim.spelt_as(judges, "judge", *tuning).spelt_as(data.dimensions(), "dimension")
    claim = claim.spelt_as(data.systems, "system", "baselines", "omitted")
    return _claim(claim, {})


def _claim(source: Claim | str | os.PathLike[str] | None, given: dict[str, Any]) -> Claim:
    if source is None and "system" not in given:
        raise InputError(
            "Say what is claimed, with --system and --judge or with --claim FILE. "
            "`judgekit audit --init claim.toml` writes a file to fill in."
        )
    if source is not None:
        given = dict(source if isinstance(source, Claim) else read_claim(source)) | given
    try:
        return Claim(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        where = f" ({problem['loc'][0]})" if problem["loc"] else ""
        raise InputError(f"The claim cannot be used{where}: {cause}.") from None


def _evidence(
    claim: Claim, scores: Sources | ScoreSet | None, human: Sources | None, reading: Reading
) -> ScoreSet | None:
    """The scores and ratings. Arguments go before the claim's own files."""
    if isinstance(scores, ScoreSet):
        return load(scores, human, **reading)
    scores, human = as_list(scores) or claim.scores, as_list(human) or claim.human
    if not scores and not human:
        if not claim.published:
            raise InputError(
                "The claim has no evidence. Give scores, ratings or [[published]] figures."
            )
        return None
    options = claim.reading | reading
    options["config"] = claim.added_to(load_config(reading.get("config")))
    return load(scores, human, **options)


def _dimension(data: ScoreSet, claim: Claim) -> str:
    candidates = data.dimensions([claim.dimension] if claim.dimension else ())
    candidates = [name for name in candidates if data.judged(name)] or candidates
    if len(candidates) > 1 and not candidates[0].startswith(DEFAULT_DIMENSION):
        raise InputError(
            f"Which dimension is claimed? Give --dimension {listing(candidates, 12, 'or')}."
        )
    return candidates[0]


def _claims_scorer(data: ScoreSet, claim: Claim, must_exist: bool) -> str:
    """The scorer behind the claim's judge. A claim file's judge need not be in the data."""
    columns = data.judged(str(claim.dimension))
    labels = list(dict.fromkeys(data.scorers[each.scorer].judge for each in columns))
    if claim.judge is None and len(labels) > 1:
        raise InputError(
            f"Which judge was the claim made with? Give --judge {listing(labels, 12, 'or')}."
        )
    label = claim.judge or next(iter(labels), PEOPLE)
    # Of one label's rubrics or protocols, the one under which the system was scored.
    claimed_items = data.place[1] == data.systems.index(claim.system)
    matching = [m for m in columns if label in (m.scorer, data.scorers[m.scorer].judge)]
    if matching:
        return max(matching, key=lambda each: int(each.seen[claimed_items].sum())).scorer
    if must_exist:
        require_known("judge", [label], [*labels, *([PEOPLE] if data.ratings else [])])
    return label


def _result(facts: AuditFacts, draws: int, seed: int) -> AuditResult:
    grounds = words.grounds(facts)
    verdict, noticed = grounds[0][0], tuple(findings(facts))
    said = {each.text for each in noticed}
    result = AuditResult(
        conclusion="",
        notes=tuple(note for note in facts.notes if note not in said),
        verdict=verdict,
        evidence=facts.evidence,
        circular=facts.circular,
        claim=facts.claim.statement(),
        system=facts.claim.system,
        judge=facts.judge,
        dimension=facts.claim.dimension,
        deciding_baseline=next((each.baseline for each in (*facts.deciding, *facts.leads)), None),
        reasons=tuple(sentence for _, sentence in grounds),
        findings=noticed,
        limits=tuple(advice.limits(facts)),
        next_steps=tuple(advice.next_steps(facts, verdict)),
        declared=tuple(facts.links),
        panel=tuple(facts.panel),
        margins=tuple(facts.leads),
        slices=tuple(facts.slices),
        overlap=tuple(facts.overlap),
        published=tuple(facts.published),
        draws=draws,
        seed=seed,
    )
    return replace(result, conclusion=words.conclusion(facts, verdict))
