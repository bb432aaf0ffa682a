"""What `audit` finds, and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from judgekit.analysis.audit.favouritism import Overlap
from judgekit.analysis.audit.published import PublishedMargin
from judgekit.analysis.audit.verdicts import EvidenceKind, Verdict
from judgekit.circularity import Link
from judgekit.output.results import NOT_IN_JSON, Cell, EstimateCell, Result, Table, signed
from judgekit.stats.base import Estimate
from judgekit.text import listing

LeadSource = Literal["people", "rater", "panel", "claim_judge", "judge"]
FindingKind = Literal[
    "circular",
    "same_vendor",
    "same_rubric",
    "favoured",
    "omitted_baseline",
    "uneven_failures",
    "selected_on_evaluated_inputs",
    "different_conditions",
    "overstated",
]
_SCREENED_SHOWN = 5
_NOT_FOR_SHARES = (
    " The SDs are assumed for mean scores. A share of yes-or-no answers has a far larger one, "
    "often half its scale: state it as `sd`."
)
_BREAK_EVEN = " A lead is significant only if paired differences have an SD below the break-even."


@dataclass(frozen=True)
class Lead:
    """By how much the claim's system is better than one baseline, under one scorer."""

    scorer: str
    role: LeadSource
    baseline: str
    n: int
    clusters: int
    margin: Estimate | None
    """The intervals of one scorer hold together over the baselines."""
    verdict: Verdict
    method: Literal["mean", "ppi++"]
    sd: float | None
    """Of the paired differences, enlarged by as much as clustering costs."""
    claimed: float
    """What the lead is claimed to exceed, converted to this scorer's scale."""
    worst_case: Estimate | None
    """The interval widened to hold when either system's missing results count as worst."""
    missing: int
    """The inputs that the baseline has and the system lacks."""
    baseline_missing: int
    with_failures: Estimate | None
    """The lead with the worst score for each result that was never made, where that decides."""
    slice: Mapping[str, str] = field(default_factory=dict)
    digits: int = field(default=3, metadata=NOT_IN_JSON)

    @property
    def figure(self) -> EstimateCell:
        return signed(self.margin, self.digits)

    @property
    def where(self) -> str:
        return ", ".join(f"{column} is {value}" for column, value in self.slice.items())


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    text: str


@dataclass(frozen=True, kw_only=True)
class AuditResult(Result):
    heading = "Audit"
    verdict: Verdict
    evidence: EvidenceKind
    circular: bool | None
    """Whether the claim's judge is circular for its system; `None` where that is unknown."""
    claim: str
    system: str
    judge: str
    dimension: str | None
    deciding_baseline: str | None
    """The baseline against which the claim fares worst on the evidence."""
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...]
    limits: tuple[str, ...]
    """What the audit cannot tell."""
    next_steps: tuple[str, ...]
    """What would settle it."""
    declared: tuple[Link, ...]
    panel: tuple[str, ...]
    margins: tuple[Lead, ...]
    slices: tuple[Lead, ...]
    """Worst for the claim first. The intervals of one scorer hold together over all slices."""
    overlap: tuple[Overlap, ...]
    published: tuple[PublishedMargin, ...]
    draws: int
    seed: int

    def explanation(self) -> Mapping[str, Sequence[str]]:
        return {
            "Why": self.reasons,
            "Findings": [each.text for each in self.findings],
            "What this cannot tell": self.limits,
            "What would settle it": self.next_steps,
        }

    def tables(self) -> list[Table]:
        leads = [self._by_scorer(), *self._baselines(), self._slices()]
        return [*leads, *self._overlap(), *self._published()]

    def _tie(self, lead: Lead) -> str:
        link = next((each for each in self.declared if each.judge == lead.scorer), None)
        if not link:
            return "independent" if lead.role == "panel" and self.circular is not None else ""
        return f"circular: {link.relation}" if link.circular else link.relation

    def _by_scorer(self) -> Table:
        rows: list[list[Cell]] = []
        for lead in self.margins:
            if lead.baseline == self.deciding_baseline:
                leads = [each.worst_case for each in self.margins if each.scorer == lead.scorer]
                beaten = sum(bool(margin and margin.above()) for margin in leads)
                name = f"{lead.scorer} (claim)" if lead.role == "claim_judge" else lead.scorer
                rows.append([name, self._tie(lead), lead.figure, f"{beaten} of {len(leads)}"])
        footnote = (
            "Each on its own scale, with 95% intervals that hold over all the baselines. Relation: "
            "to what the system was tuned against. Clearly beats: how many of all the baselines."
        )
        if any(each.role == "panel" for each in self.margins):
            footnote += f" The panel is {listing(self.panel)}, averaged by their ranks."
        return Table(
            "lead",
            f"Lead of {self.system} over {self.deciding_baseline}, by scorer",
            ["Scorer", "Relation", "Lead", "Clearly beats"],
            rows,
            footnote,
        )

    def _baselines(self) -> Iterator[Table]:
        scorers = {lead.scorer: lead.role for lead in self.margins}
        for scorer, role in scorers.items():
            leads = [lead for lead in self.margins if lead.scorer == scorer]
            leads.sort(key=lambda lead: lead.margin.value if lead.margin else float("-inf"))
            # A panel of one has no row of its own.
            decides = role == self.evidence or (self.evidence, self.panel) == ("panel", (scorer,))
            yield Table(
                "baselines",
                f"Lead of {self.system} over each baseline, by {scorer}",
                ["Baseline", "n", "Lead", "By itself"],
                [[lead.baseline, lead.n, lead.figure, lead.verdict] for lead in leads],
                scope={"scorer": scorer},
                detail=not decides or len(leads) < 2,
            )

    def _slices(self) -> Table:
        return Table(
            "slices",
            f"Lead of {self.system} by slice",
            ["Where", "Scorer", "Baseline", "n", "Lead", "By itself"],
            [[s.where, s.scorer, s.baseline, s.n, s.figure, s.verdict] for s in self.slices],
            "Each scorer's 95% intervals hold over all the slices together.",
            labels=3,
        )

    def _overlap(self) -> Iterator[Table]:
        def table(name: str, title: str, tests: Sequence[Overlap], detail: bool = False) -> Table:
            return Table(
                name,
                title,
                ["Judge", "System", "Against", "Excess", "p", "Flagged"],
                [
                    [
                        each.judge,
                        each.system,
                        each.reference,
                        signed(each.excess, 2),
                        each.p_adjusted and float(f"{each.p_adjusted:.2g}"),
                        "yes" if each.flagged else "no",
                    ]
                    for each in tests
                ],
                "Excess: how far the judge puts the system above the line through its peers, in "
                "within-system SDs, with a 90% interval. p is one-sided, with Holm's correction.",
                detail=detail,
                labels=2,
            )

        tested = sorted((each for each in self.overlap if each.excess), key=lambda t: t.p or 0)
        screened = [each for each in tested if not each.named]
        shown = [t for at, t in enumerate(screened) if t.flagged or at < _SCREENED_SHOWN]
        yield table("overlap", "Does the judge favour the system?", [t for t in tested if t.named])
        yield table("screen", f"The strongest of {len(screened)} pairs screened", shown)
        yield table("screened", "Every pair screened", screened, detail=True)

    def _published(self) -> Iterator[Table]:
        for scorer in dict.fromkeys(each.scorer for each in self.published):
            leads = [each for each in self.published if each.scorer == scorer]
            sized = [each for each in leads if each.scenarios]
            yield Table(
                "published",
                f"Published figures for {self.system}, by {scorer}",
                ["Baseline", "Figures", "Lead", "Break-even SD"],
                [
                    [
                        f"{each.baseline} (omitted)" if each.omitted else each.baseline,
                        " vs ".join(each.figures),
                        signed(each.margin, each.digits),
                        EstimateCell(each.break_even_sd),
                    ]
                    for each in leads
                ],
                "Brackets are the limits of rounding, not confidence intervals."
                + (_BREAK_EVEN if sized else ""),
                {"scorer": scorer},
            )
            if sized:
                yield _scenarios(min(sized, key=lambda each: each.margin.value))


def _scenarios(lead: PublishedMargin) -> Table:
    return Table(
        "power",
        f"What {lead.n:,} inputs can show by {lead.scorer}, against {lead.baseline}",
        [
            "Published SD" if lead.interval else "Assumed SD",
            "95% half-width",
            "Detectable margin",
            "Inputs needed",
            "At most, with rounding",
        ],
        [
            [
                each.sd,
                EstimateCell(Estimate(each.half_width)),
                EstimateCell(Estimate(each.detectable_margin)),
                each.inputs_needed,
                each.inputs_needed_at_most or "no limit",
            ]
            for each in lead.scenarios
        ],
        f"At 80% power. Inputs needed are for the published lead of {lead.margin.value:g}."
        + ("" if lead.interval else _NOT_FOR_SHARES),
        {"scorer": lead.scorer},
    )
