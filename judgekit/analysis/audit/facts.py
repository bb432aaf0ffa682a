"""Everything that is measured for an audit, before any of it is put into words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from judgekit.analysis.audit.claims import Claim
from judgekit.analysis.audit.favouritism import Overlap, independent_judges, measure_overlap
from judgekit.analysis.audit.published import PublishedMargin, published_margins
from judgekit.analysis.audit.result import Lead, LeadSource
from judgekit.analysis.audit.verdicts import EvidenceKind, standing, verdict_of
from judgekit.analysis.loading.scoreset import PEOPLE, ScoreColumn, ScoreSet, panel_of
from judgekit.analysis.margins import ScoreGrid, grid_of
from judgekit.analysis.people import each_rater, grid_of_people
from judgekit.circularity import Link, closest, lineage_for, link
from judgekit.config import Config
from judgekit.schema import ScorerId


@dataclass(frozen=True)
class AuditFacts:
    claim: Claim
    """With its judge and dimension filled in."""
    judge: str
    config: Config
    evidence: EvidenceKind
    deciding: Sequence[Lead | PublishedMargin]
    """The evidence's comparisons, worst for the claim first."""
    links: Sequence[Link]
    """The claim's judge's first, unless the claim is by people."""
    published: Sequence[PublishedMargin]
    data: ScoreSet | None = None
    leads: Sequence[Lead] = ()
    panel: Sequence[str] = ()
    overlap: Sequence[Overlap] = ()
    notes: Sequence[str] = ()

    @property
    def circular(self) -> bool | None:
        return False if self.judge == PEOPLE else self.links[0].circular

    @property
    def own_test(self) -> Overlap | None:
        """The peer-line test of the claim's judge and system."""
        return self.overlap[0] if self.overlap and self.judge != PEOPLE else None

    @property
    def omitted(self) -> list[str]:
        """Known baselines that the evidence has nothing on."""
        claim = self.claim
        known = [*claim.omitted, *claim.baselines]
        known += [each.baseline for each in self.published if each.omitted or claim.claims_best]
        present = [each.baseline for each in self.deciding]
        return [name for name in dict.fromkeys(known) if name not in present]


def _worst_first(comparison: Lead | PublishedMargin) -> tuple[int, float]:
    margin = comparison.margin
    return standing(comparison.verdict), margin.value if margin else np.inf


def _links(
    claim: Claim, judges: Iterable[str], config: Config, data: ScoreSet | None
) -> list[Link]:
    known = data.scorers if data else {}
    scorers = [
        known.get(name) or ScorerId(name, name, (lineage_for(name, config),))
        for name in dict.fromkeys(judges)
        if name != PEOPLE
    ]
    return [link(each, claim.system, config, [*known.values(), *scorers]) for each in scorers]


def case_from_figures(claim: Claim, judge: str, config: Config) -> AuditFacts:
    """Rests on the most independent of the published tables."""
    published = published_margins(claim)
    links = _links(claim, [judge, *(table.scorer for table in claim.published)], config, None)
    order = [PEOPLE, *(each.judge for each in links if each.relation == "independent"), judge]
    order += [each.judge for each in links]
    tables = ([m for m in published if m.scorer == name and not m.omitted] for name in order)
    deciding = sorted(next(filter(None, tables), []), key=_worst_first)
    return AuditFacts(claim, judge, config, "published", deciding, links, published)


def case_from_scores(
    claim: Claim,
    judge: str,
    data: ScoreSet,
    *,
    suspects: Sequence[tuple[str, str]],
    screen: bool,
    draws: int,
    seed: int,
) -> AuditFacts:
    dimension, notes = str(claim.dimension), list(data.notes)
    judges = sorted(data.judged(dimension), key=lambda each: each.scorer != judge)
    links = _links(claim, [judge, *(each.scorer for each in judges)], data.config, data)
    others = [name for name in data.systems if name != claim.system]
    baselines = [name for name in others if claim.claims_best or name in claim.baselines]
    panel = _panel(data, claim, links, judge, baselines)

    views: list[tuple[LeadSource, ScoreGrid]] = []
    measures: list[tuple[LeadSource, ScoreColumn]] = []
    if ratings := data.ratings.get(dimension):
        views.append(("people", grid_of_people(data, ratings, notes, draws=draws, seed=seed)))
        measures += [("rater", each) for each in each_rater(data, ratings)]
    elif data.ratings:
        notes.append(f"People did not rate {dimension}, so their ratings were not used.")
    if len(panel) > 1:
        measures.append(("panel", panel_of(panel, data.panel_name)))
    measures += [("claim_judge" if each.scorer == judge else "judge", each) for each in judges]
    views += [(role, grid_of(data, each, draws=draws, seed=seed)) for role, each in measures]
    leads = [
        lead for role, view in views for lead in _leads(data, claim, judge, baselines, role, view)
    ]

    by_panel = data.panel_name if len(panel) > 1 else "".join(each.scorer for each in panel)
    sources: dict[EvidenceKind, str] = {"people": PEOPLE, "panel": by_panel, "claim_judge": judge}
    options = {
        kind: [each for each in leads if each.scorer == who] for kind, who in sources.items()
    }
    usable = [kind for kind, compared in options.items() if any(map(_has_interval, compared))]
    present = [kind for kind, compared in options.items() if compared]
    evidence: EvidenceKind = (usable + present)[0] if present else "claim_judge"
    if options["people"] and evidence != "people":
        notes.append("Too few inputs have ratings of the system and a baseline to rest on them.")
    named = [(name, claim.system) for name in _suspected_judges(data, claim, judge)]
    return AuditFacts(
        claim,
        judge,
        data.config,
        evidence,
        sorted(options[evidence], key=_worst_first),
        links,
        published_margins(claim),
        data,
        leads,
        [each.scorer for each in panel],
        measure_overlap(data, dimension, [*named, *suspects], screen=screen),
        notes,
    )


def _has_interval(lead: Lead) -> bool:
    return bool(lead.margin and lead.margin.low is not None)


def _panel(
    data: ScoreSet, claim: Claim, links: Sequence[Link], judge: str, baselines: Sequence[str]
) -> list[ScoreColumn]:
    """The independent judges, if there is any besides the claim's own."""
    members = [
        each
        for each in independent_judges(data, str(claim.dimension), claim.system)
        if not any(data.link(each.scorer, name).circular for name in baselines)
    ]
    if judge != PEOPLE and links[0].relation != "independent":
        # With nothing declared, the claim's judge is the one that tuning would have aimed at.
        lineages = data.scorers[judge].lineages if judge in data.scorers else None
        lineages = lineages or (lineage_for(judge, data.config),)
        declares = data.config.systems[claim.system].targets()
        allowed = ("independent", "unknown") if declares else ("independent",)
        members = [
            m for m in members if closest(lineages, data.scorers[m.scorer].lineages) in allowed
        ]
    return members if any(each.scorer != judge for each in members) else []


def _suspected_judges(data: ScoreSet, claim: Claim, judge: str) -> list[str]:
    """The claim's judge, and each one that the system's declaration names."""
    suspects = [] if judge == PEOPLE else [judge]
    scorers = [data.scorers[each.scorer] for each in data.judged(str(claim.dimension))]
    for _, target in data.config.systems[claim.system].targets():
        model = [lineage_for(target, data.config)]
        labelled = [each.name for each in scorers if target in (each.name, each.judge)]
        suspects += labelled or [
            s.name for s in scorers if closest(s.lineages, model) == "same model"
        ]
    return suspects


def _leads(
    data: ScoreSet,
    claim: Claim,
    judge: str,
    baselines: Sequence[str],
    role: LeadSource,
    view: ScoreGrid,
) -> list[Lead]:
    ours = data.systems.index(claim.system)
    pairs = [(ours, data.systems.index(name)) for name in baselines]
    scorer = view.measure.scorer
    # A claimed size means something only on the scale that it was claimed on.
    claimed = claim.margin if scorer == judge else 0
    leads = []
    for baseline, paired in zip(baselines, view.margins(pairs), strict=True):
        margin = paired.estimate if view.measure.varies else None
        leads.append(
            Lead(
                scorer=scorer,
                role=role,
                baseline=baseline,
                n=paired.n,
                clusters=paired.clusters,
                margin=margin,
                verdict=verdict_of(margin, claimed),
                method=view.method,
                sd=paired.sd,
                digits=view.measure.digits,
            )
        )
    return leads
