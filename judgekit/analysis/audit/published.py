"""What published means and sample sizes can show by themselves, allowing for their rounding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from judgekit.analysis.audit.claims import Claim, Published
from judgekit.analysis.audit.verdicts import Verdict, verdict_of
from judgekit.stats import power
from judgekit.stats.base import Estimate

TYPICAL_SDS = (0.3, 0.5, 0.7, 1.0)
"""A range to reason with, for paired differences on a scale up to 5. They are assumptions."""


@dataclass(frozen=True)
class Scenario:
    """What the sample could show if paired differences had this SD."""

    sd: float
    half_width: float
    detectable_margin: float
    inputs_needed: int
    inputs_needed_at_most: int | None
    """For the smallest margin that rounding allows; `None` if that is no margin at all."""


@dataclass(frozen=True)
class PublishedMargin:
    """The ends of `margin` and `break_even_sd` are the limits of rounding, not an interval."""

    scorer: str
    baseline: str
    omitted: bool
    """Whether the baseline's figure comes from another source."""
    figures: tuple[str, str]
    """The system's and the baseline's, as printed."""
    n: int | None
    margin: Estimate
    break_even_sd: Estimate | None
    """The margin is significant only if paired differences have a smaller SD than this."""
    interval: Estimate | None
    """Only where the SD is published."""
    scenarios: tuple[Scenario, ...]
    verdict: Verdict
    digits: int


def published_margins(claim: Claim) -> list[PublishedMargin]:
    return [margin for table in claim.published for margin in _of_table(table, claim)]


def _of_table(table: Published, claim: Claim) -> Iterator[PublishedMargin]:
    ours = table.means[claim.system]
    wanted = [name for name in table.means if claim.claims_best or name in claim.baselines]
    compared = {name: table.means[name] for name in wanted if name != claim.system}
    claimed = claim.margin if table.scorer == claim.judge else 0
    for baseline, theirs in (table.elsewhere | compared).items():
        digits = max(map(_decimals, (ours, theirs)))
        gap = (ours - theirs) * (1 if table.higher_is_better else -1)
        slack = sum(Decimal("0.5").scaleb(-_decimals(figure)) for figure in (ours, theirs))
        margin = Estimate(*(float(end) + 0.0 for end in (gap, gap - slack, gap + slack)))
        omitted, break_even, interval = baseline not in compared, None, None
        scenarios: list[Scenario] = []
        # A figure from another run has no pairs, and no sample size in common.
        if table.n and not omitted:
            n, several = table.n, len(compared)
            if table.sd:
                noise = power.half_width(table.sd, n, comparisons=several)
                interval = Estimate.around(margin.value, noise + float(slack))
            if gap > 0:
                ends = (float(gap), max(float(gap - slack), 0), float(gap + slack))
                break_even = Estimate(
                    *(power.break_even_sd(m, n, comparisons=several) for m in ends)
                )
                scenarios = [_scenario(sd, ends, n, several) for sd in _sds(table)]
        short = gap <= 0 or margin.below(claimed)
        verdict = verdict_of(interval, claimed)
        verdict = "not supported" if short and not interval else verdict
        figures = f"{ours:f}", f"{theirs:f}"
        about = table.scorer, baseline, omitted, figures, None if omitted else table.n
        yield PublishedMargin(
            *about, margin, break_even, interval, tuple(scenarios), verdict, digits
        )


def _decimals(figure: Decimal) -> int:
    return max(-int(figure.as_tuple().exponent), 0)


def _sds(table: Published) -> list[float]:
    if table.sd:
        return [table.sd]
    largest = float(max(map(abs, table.means.values())))
    top = next((top for top in (1, 5, 10, 100) if largest <= top), largest)
    return [round(sd * top / 5, 6) for sd in TYPICAL_SDS]


def _scenario(sd: float, margins: Sequence[float], n: int, comparisons: int) -> Scenario:
    as_printed, smallest = margins[:2]
    return Scenario(
        sd,
        power.half_width(sd, n, comparisons=comparisons),
        power.detectable_margin(sd, n, comparisons=comparisons),
        power.inputs_needed(as_printed, sd, comparisons=comparisons),
        power.inputs_needed(smallest, sd, comparisons=comparisons) if smallest else None,
    )
