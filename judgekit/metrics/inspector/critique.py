"""From readings to a judgement. Every sentence in it states something that was measured."""

from collections.abc import Mapping, Sequence

import numpy as np

from judgekit.metrics.base import Defect, HeatMap, Judgement, Score, computed
from judgekit.metrics.inspector.gauges import GAUGES, GaugeReading, standing
from judgekit.metrics.inspector.inspection import Inspection
from judgekit.metrics.inspector.readings.person import IDENTIFYING
from judgekit.rubric.spec import Spec
from judgekit.text import listing

_HEAT = "How unlike both the person's photo and the garments' each changed part of the result is."
_SEVERITY_FROM = ((2, "severe"), (1, "moderate"), (0, "minor"))
_WORTH_A_WORD = 0.4
"""The harm from which a reading that is no defect is given as the reason for a lower score."""
_MAIN = ("likeness", "colour", "head", "bare", "skin", "background", "blur")
"""The figures that are given for a sound result."""
_PERSON = "body_compatibility"
_NO_HEAD = "Too little of the head shows to compare it."
_NO_IDENTITY = (
    "Too little skin or hair shows in both images to tell whether the person is the same."
)
_WHOLE_ASPECT = {
    _PERSON: "No person could be made out in the person's photo.",
    "realism": "Nothing in the result could be compared with the person's photo.",
}


def judgement(
    inspection: Inspection, spec: Spec, aspects: Mapping[str, tuple[str, ...]]
) -> Judgement:
    """`aspects` gives those that each dimension covers. Other dimensions are left unscored."""
    readings = sorted(inspection.readings, key=lambda reading: -reading.harm)
    scores, unscored = {}, {}
    for name in spec.dimensions:
        if name not in aspects:
            unscored[name] = f"inspector has no measurement for {name}."
        elif reason := _why_not(inspection, aspects[name]):
            unscored[name] = reason
        else:
            scores[name] = _score(_about(readings, aspects[name]), inspection, spec)
    defects = [reading for reading in readings if reading.is_defect]
    digits = np.rint(9 * inspection.unexplained).astype(int)
    return Judgement(
        scores=scores,
        unscored=unscored,
        defects=tuple(_defect(each) for each in defects if _tag(each) in spec.defects),
        strengths=tuple(_strengths(readings, inspection)),
        critique=" ".join([_explanation(readings, inspection), *inspection.passed_over]),
        heat_map=HeatMap(rows=tuple("".join(map(str, row)) for row in digits), meaning=_HEAT),
    )


def _about(readings: Sequence[GaugeReading], aspects: Sequence[str]) -> list[GaugeReading]:
    """Of several garments only the worst counts, so that an outfit loses nothing by its size."""
    chosen = [r for r in readings if set(GAUGES[r.gauge].aspects) & set(aspects)]
    numbers = sorted({reading.garment for reading in chosen if reading.garment})
    worst = min(numbers, key=lambda n: standing(r for r in chosen if r.garment == n), default=None)
    return [reading for reading in chosen if reading.garment in (None, worst)]


def _why_not(inspection: Inspection, aspects: Sequence[str]) -> str:
    """A score over several aspects needs them all, since the one left out may be the worst."""
    for aspect in aspects:
        if not _about(inspection.readings, [aspect]):
            if aspect in _WHOLE_ASPECT:
                return _WHOLE_ASPECT[aspect]
            return " ".join(inspection.passed_over) or "Too little lies outside the garment."
        if aspect == _PERSON and _unseen(inspection.readings) == _NO_IDENTITY:
            return _NO_IDENTITY
    return ""


def _unseen(readings: Sequence[GaugeReading]) -> str:
    """What could not be compared of the person, if the readings are about a person at all."""
    gauges = {reading.gauge for reading in _about(readings, [_PERSON])}
    if not gauges or "head" in gauges:
        return ""
    return _NO_IDENTITY if gauges.isdisjoint(IDENTIFYING) else _NO_HEAD


def _score(readings: Sequence[GaugeReading], inspection: Inspection, spec: Spec) -> Score:
    value = spec.scale.min + (spec.scale.max - spec.scale.min) * standing(readings)
    measured = {reading.gauge: round(reading.value, 4) for reading in reversed(readings)}
    return computed(round(value, 3), _explanation(readings, inspection), measured=measured)


def _explanation(readings: Sequence[GaugeReading], inspection: Inspection) -> str:
    return f"{_summary(readings, inspection)} {_unseen(readings)}".strip()


def _summary(readings: Sequence[GaugeReading], inspection: Inspection) -> str:
    """The faults, worst first. With none, what lowered the score most, or what was measured."""
    if faults := [reading.fault for reading in readings if reading.is_defect]:
        return " ".join(faults[:4])
    worded = [reading for reading in readings if reading.sound]
    if doubts := [reading for reading in worded if reading.harm >= _WORTH_A_WORD]:
        return f"No one fault could be named. Furthest from sound: {_figures(doubts, inspection)}."
    main = sorted(worded, key=lambda reading: list(GAUGES).index(reading.gauge))
    main = [reading for reading in main if reading.gauge in _MAIN] or main
    return f"No fault was measured: {_figures(main, inspection)}."


def _figures(readings: Sequence[GaugeReading], inspection: Inspection) -> str:
    groups: dict[int | None, list[str]] = {}
    for reading in readings[:4]:
        groups.setdefault(reading.garment, []).append(reading.sound)
    return "; ".join(
        (f"for the {inspection.garments[number]}, " if number else "") + listing(phrases, 4)
        for number, phrases in groups.items()
    )


def _strengths(readings: Sequence[GaugeReading], inspection: Inspection) -> list[str]:
    good = {(r.gauge, r.garment) for r in readings if r.harm < _WORTH_A_WORD}
    strengths = [
        f"The {name} has the given one's look and colour"
        for number, name in inspection.garments.items()
        if {("likeness", number), ("colour", number)} <= good
        and not any(reading.is_defect for reading in readings if reading.garment == number)
    ]
    subjects = {"head": "head", "background": "background", "blur": "sharpness"}
    if kept := [subject for gauge, subject in subjects.items() if (gauge, None) in good]:
        strengths.append(f"Kept from the person's photo: {listing(kept)}")
    return strengths


def _tag(reading: GaugeReading) -> str:
    return reading.tag or GAUGES[reading.gauge].tag


def _defect(reading: GaugeReading) -> Defect:
    left, top, right, bottom = (round(edge, 3) for edge in reading.box or (0, 0, 1, 1))
    return Defect(
        tag=_tag(reading),
        garment=reading.garment,
        region=reading.region,
        severity=next(word for least, word in _SEVERITY_FROM if reading.harm >= least),
        note=reading.fault,
        box=(left, top, right, bottom),
    )
