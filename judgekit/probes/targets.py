"""Which dimensions of a rubric a fault should lower."""

from collections.abc import Mapping

from judgekit.data.items import GARMENT, PERSON, RESULT
from judgekit.probes.spoilers import Probe
from judgekit.scoring.rubric_grader import RubricGrader

WORDS: Mapping[str, set[str]] = {
    GARMENT: {"fit", "garment", "clothing", "outfit"},
    PERSON: {"body", "identity", "person", "face"},
    "anatomy": {"body", "anatomy", "physical", "physics"},
    "colour": {"colour", "color"},
    "print": {"print", "pattern", "texture"},
    "match": {"semantic", "alignment", "adherence", "match"},
    "quality": {"quality", "perceptual", "realism", "sharpness"},
    "overall": {"overall"},
}
"""For each thing that a fault harms, the words in the names of dimensions that judge it."""


def dimensions_for(probe: Probe, grader: RubricGrader) -> tuple[str, ...]:
    """By their names where those tell, else by what the judge is shown for each."""
    for harmed in probe.spoils:
        if named := [d for d in grader.info.dimensions if WORDS[harmed] & set(d.split("_"))]:
            return tuple(named)
    shown = _shown(grader)
    if probe.against or probe.requires:
        return tuple(name for name, seen in shown.items() if seen & set(probe.against))
    return tuple(name for name, seen in shown.items() if seen <= {*grader.needs.texts})


def _shown(grader: RubricGrader) -> dict[str, set[str]]:
    """For each dimension, the reference images and texts that reach the judge."""
    spec = grader.rubric.spec
    shown: dict[str, set[str]] = {}
    if grader.protocol == "direct":
        for call in spec.calls:
            shown |= dict.fromkeys(call.dimensions, {*call.images, *spec.texts} - {RESULT})
        return shown
    for check in spec.checks:
        seen = shown.setdefault(check.dimension, set())
        seen |= {check.reference} if check.reference else set()
        seen |= {text for text in spec.texts if text in check.ask}
        seen |= {o.image for name, o in spec.observations.items() if f"seen.{name}" in check.ask}
    return shown
