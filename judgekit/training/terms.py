"""How the scores of several dimensions and judges become one reward."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from judgekit.errors import InputError
from judgekit.runs.records import JudgeInfo
from judgekit.schema import DEFAULT_DIMENSION
from judgekit.text import listing, require_choice

Combine = Literal["mean", "worst"]
Range = tuple[float, float]
ScoreKey = tuple[str, str]
"""A judge's label and a dimension."""


@dataclass(frozen=True)
class Term:
    """One judge's score on one dimension, as it enters the reward."""

    judge: str
    dimension: str
    weight: float
    """Those of all the terms add up to 1."""
    zero: float
    """The score that counts as 0."""
    unit: float
    """The rise in the score that counts as 1. It is negative where lower is better."""

    @property
    def name(self) -> str:
        return f"{self.judge}/{self.dimension}"


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    combine: Combine

    def __call__(self, scores: Sequence[float]) -> float:
        """From a score for each term."""
        values = [(s - term.zero) / term.unit for term, s in zip(self.terms, scores, strict=True)]
        if self.combine == "worst":
            return min(values)
        return math.fsum(term.weight * v for term, v in zip(self.terms, values, strict=True))

    def __str__(self) -> str:
        if len(self.terms) == 1:
            return self.terms[0].name
        if self.combine == "worst":
            return f"the worst of {listing((term.name for term in self.terms), 20)}"
        return " + ".join(f"{term.weight:.2g} {term.name}" for term in self.terms)


def make_formula(
    judges: Mapping[str, JudgeInfo],
    weights: Mapping[str, float] | None,
    combine: Combine,
    ranges: Mapping[str, Range],
) -> Formula:
    """`weights` and `ranges` are keyed by a dimension, a judge or `JUDGE/DIMENSION`."""
    require_choice("combine", combine, Combine)
    shares: dict[ScoreKey, float] = defaultdict(float)
    for name, weight in (dict.fromkeys(judges, 1.0) if weights is None else weights).items():
        if not (isinstance(weight, int | float) and 0 <= weight < math.inf):
            raise InputError(
                f"The weight of {name} is {weight!r}. Give a number of 0 or more: a score on which "
                "lower is better is turned round already."
            )
        keys = _named(name, judges)
        if name in judges and combine == "mean" and (name, DEFAULT_DIMENSION) in keys:
            keys = [(name, DEFAULT_DIMENSION)]
        for key in keys if weight else ():
            shares[key] += weight / len(keys)
    if unused := [label for label in judges if label not in {judge for judge, _ in shares}]:
        raise InputError(f"The weights give nothing to {listing(unused)}. Weigh it, or drop it.")
    stated = {
        key: _checked(name, ends) for name, ends in ranges.items() for key in _named(name, judges)
    }
    scales = {judges[label].dimensions[dimension] for label, dimension in shares}
    rescaled = len(scales) > 1 or bool(stated)
    total = sum(shares.values())
    terms = (
        Term(*key, share / total, *_zero_and_unit(key, judges[key[0]], stated.get(key), rescaled))
        for key, share in shares.items()
    )
    return Formula(tuple(terms), combine)


def _named(name: str, judges: Mapping[str, JudgeInfo]) -> list[ScoreKey]:
    every = [
        (label, dimension) for label, judge in judges.items() for dimension in judge.dimensions
    ]
    if keys := [key for key in every if name in (*key, "/".join(key))]:
        return keys
    known = dict.fromkeys([*(dimension for _, dimension in every), *judges])
    raise InputError(
        f"{name!r} is no dimension or judge of this reward. "
        f"Use {listing(known, 20, 'or')}, or JUDGE/DIMENSION."
    )


def _checked(name: str, ends: Range) -> Range:
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(f"The range of {name} is a lower and then a higher score, not {ends!r}.")
    return ends


def _zero_and_unit(
    key: ScoreKey, judge: JudgeInfo, stated: Range | None, rescaled: bool
) -> tuple[float, float]:
    scale = judge.dimensions[key[1]]
    if not rescaled:
        return 0.0, 1.0 if scale.higher_is_better else -1.0
    low, high = stated or (scale.min, scale.max)
    if low is None or high is None:
        raise InputError(
            f"{key[0]} has no end to its scale, so it cannot be set against other scores. Say "
            f'which scores count as 0 and 1, as in ranges={{"{key[0]}": (LOW, HIGH)}}.'
        )
    return (low, high - low) if scale.higher_is_better else (high, low - high)
