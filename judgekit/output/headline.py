"""What a headline says about every dimension, where `overall` does not stand for the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from judgekit.output.results import EstimateCell
from judgekit.stats.base import TIE_DECIMALS, Estimate
from judgekit.text import listing

FAR_BEHIND = 1 / 4
"""Of the scale: a whole level from 1 to 5."""
_MOST_NAMED = 3


@dataclass(frozen=True)
class DimensionMeans:
    name: str
    means: Mapping[str, Estimate]
    """By system."""
    firsts: Sequence[str]
    """The systems with the best mean. Empty where the means cannot be compared."""
    scale: tuple[float, float] | None
    """Its lowest and highest score, where those are stated and higher is better."""


def across_dimensions(dimensions: Sequence[DimensionMeans]) -> str:
    """Who leads on each, and who fails on one. Empty where neither can be said.

    A system fails where its mean is in the lower half of the scale, or `FAR_BEHIND` the best.
    """
    led: dict[str, list[str]] = {}
    for each in dimensions:
        if each.firsts:
            led.setdefault(listing(each.firsts, _MOST_NAMED), []).append(each.name)
    leaders = [f"{systems} on {listing(names, len(names))}" for systems, names in led.items()]
    sentences = [f"The best mean is that of {', and of '.join(leaders)}."] if leaders else []
    on_top = {system for each in dimensions for system in each.firsts}
    failures = {each.name: list(_failures(each, on_top)) for each in dimensions if each.scale}
    for name, failing in failures.items():
        if failing:
            sentences.append(f"On {name}, {listing(failing, _MOST_NAMED)}.")
    if passed := [name for name, failing in failures.items() if not failing]:
        sentences.append(f"No system's mean is low on {listing(passed, len(passed), 'or')}.")
    return " ".join(sentences)


def _failures(dimension: DimensionMeans, on_top: set[str]) -> Iterator[str]:
    """The worst first, but after any that leads elsewhere, which a short list must not drop."""
    low, high = dimension.scale or (0, 0)
    bar, means = (low + high) / 2, dimension.means
    if dimension.firsts:
        bar = max(bar, means[dimension.firsts[0]].value - FAR_BEHIND * (high - low))
    for system in sorted(means, key=lambda system: (system not in on_top, means[system].value)):
        mean = means[system]
        if round(mean.value - bar, TIE_DECIMALS) < 0:
            verb = "fails" if mean.high is None or mean.below(bar) else "may fail"
            yield f"{system} {verb} with a mean of {EstimateCell(mean, digits=2).in_words()}"
