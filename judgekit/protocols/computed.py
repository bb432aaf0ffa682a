"""Scores that are worked out from other scores, under either protocol."""

import math
from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from statistics import fmean

from judgekit.rubric.spec import Combine, Dimension, Spec
from judgekit.runs.records import Judgement, Score

MARK = "[From checklist answers]"
"""Opens every rationale that is not the judge's own reasoning about the images."""
_COMBINED: Mapping[Combine, tuple[str, Callable[[Sequence[float]], float]]] = {
    "mean": ("mean", fmean),
    "min": ("lowest", min),
    "geometric": ("geometric mean", lambda values: math.prod(values) ** (1 / len(values))),
}


def completed(spec: Spec, judgements: Sequence[Judgement]) -> Judgement:
    """One judgement from those on an item's calls, with the derived scores and no sub-scores."""
    scores = {name: score for judgement in judgements for name, score in judgement.scores.items()}
    sources = {name: score.of for name, score in spec.scores.items()}
    for name in TopologicalSorter(sources).static_order():
        if sources[name]:
            scores[name] = _derived(spec, spec.scores[name], scores)
    defects = dict.fromkeys(
        defect for judgement in judgements for defect in judgement.defects or ()
    )
    return Judgement(
        scores={name: scores[name] for name in spec.dimensions},
        defects=None if any(v.defects is None for v in judgements) else tuple(defects),
        strengths=tuple(dict.fromkeys(text for v in judgements for text in v.strengths)),
    )


def across_images(dimension: Dimension, grades: Sequence[Score]) -> Score:
    """One score from the grade of each image. A dimension without `each` has just one grade."""
    if len(grades) == 1:
        return grades[0]
    named = {f"{dimension.each} {number}": grade for number, grade in enumerate(grades, 1)}
    return _combined(dimension.across, named, inner=named)


def _derived(spec: Spec, dimension: Dimension, scores: Mapping[str, Score]) -> Score:
    sources = {name: scores[name] for name in dimension.of}
    hidden = {name: score for name, score in sources.items() if name in spec.subscores}
    if len(sources) == len(hidden) == 1:
        return scores[dimension.of[0]]
    return _combined(dimension.combine, sources, inner=hidden)


def _combined(how: Combine, sources: Mapping[str, Score], inner: Mapping[str, Score]) -> Score:
    """`inner` are the sources with no row of their own, so this score keeps what they say."""
    word, combine = _COMBINED[how]
    listed = ", ".join(f"{name} {score.score:.3g}" for name, score in sources.items())
    marked = any(score.rationale.startswith(MARK) for score in sources.values())
    reasons = [
        f"{name.replace('_', ' ').capitalize()}: {score.rationale.removeprefix(MARK).strip()}"
        for name, score in sorted(inner.items(), key=lambda item: item[1].score)
    ]
    kept = {
        name: score.model_dump(exclude_defaults=True) if name in inner else {"score": score.score}
        for name, score in sources.items()
    }
    return Score(
        score=round(combine([score.score for score in sources.values()]), 6),
        rationale=" ".join([*[MARK] * marked, f"The {word} of {listed}.", *reasons]),
        readout="computed",
        details={"combine": how, "of": kept},
    )
