"""Pairs of results for one input, of which the judge clearly prefers one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

from judgekit.analysis.critique.images import ImageCritique
from judgekit.analysis.critique.result import Critiques
from judgekit.datasets.items import RESULT
from judgekit.errors import InputError
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.stats.base import TIE_DECIMALS
from judgekit.text import listing, require_known

GAP_SHARE = 1 / 8
"""Of the scale: half a level from 1 to 5. A smaller gap is mostly the judge's noise."""


@dataclass(frozen=True)
class ChosenAndRejected:
    chosen: ImageCritique
    rejected: ImageCritique
    scores: tuple[float, float]
    """Of the chosen and the rejected result."""
    basis: str


def preferences(
    critiques: Critiques, by: str | None, min_gap: float | None
) -> list[ChosenAndRejected]:
    """Every pair whose scores differ by `min_gap`. A result with no such score is in none."""
    spec = critiques.spec
    require_known("dimension", [by] if by else [], spec.dimensions)
    # An `overall` that asks about realism alone would choose a sharp picture of the wrong garment.
    names = [by or DEFAULT_DIMENSION] if by or spec.is_holistic else list(spec.dimensions)
    basis = names[0] if len(names) == 1 else f"the lowest of {listing(names, len(names))}"
    gap = GAP_SHARE * (spec.scale.max - spec.scale.min) if min_gap is None else min_gap
    if not gap > 0:
        raise InputError(f"--min-gap must be above 0, not {gap:g}.")
    of_input = defaultdict(list)
    for image in critiques.images:
        if (score := _lowest(image, names)) is not None:
            of_input[image.input].append((image, score))
    pairs = [
        ChosenAndRejected(chosen, rejected, (high, low), basis)
        for scored in of_input.values()
        for (chosen, high), (rejected, low) in permutations(scored, 2)
        if round(high - low - gap, TIE_DECIMALS) >= 0 and _comparable(critiques, chosen, rejected)
    ]
    if not pairs:
        raise InputError(
            f"No input has two results that differ by {gap:g} on {basis}. "
            "Score several systems on the same inputs, or lower --min-gap."
        )
    return pairs


def _lowest(image: ImageCritique, names: Sequence[str]) -> float | None:
    scores = image.scores or {}
    return min(scores[name] for name in names) if scores.keys() >= set(names) else None


def _comparable(critiques: Critiques, *images: ImageCritique) -> bool:
    """Two different results, made from the same images and texts."""
    judge = critiques.run.judges[critiques.judge]
    first, second = (critiques.run.items[image.input, image.system] for image in images)
    with_first_result = second.model_copy(
        update={"images": second.images | {RESULT: first.images[RESULT]}}
    )
    return second.content(judge) != first.content(judge) == with_first_result.content(judge)
