"""From measurements in their own units to one scale, which is the same for every input.

A reading's harm is 0 at what sound photographs give, and 1 at a fault that is seen at a glance.
The total is the root of the sum of their squares, so it is never below the worst one, and each
unit of the total halves the distance to the bottom of the scale.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from judgekit.metrics.inspector.maps import Box

Aspect = Literal["fit", "body_compatibility", "preservation", "realism"]
NAMED_FROM = 0.75
"""The harm from which a reading is reported as a defect: about 3.4 on a scale of 1 to 5."""
_ROUNDING = 8.0
"""The bend at 0 is rounded, so that good results do not all tie."""


@dataclass(frozen=True)
class Gauge:
    aspects: tuple[Aspect, ...]
    tag: str
    sound: float
    faulty: float
    most: float = 4.0
    """The most harm that this measurement alone can establish."""

    def harm(self, value: float) -> float:
        steps = (value - self.sound) / (self.faulty - self.sound)
        rounded = max(steps, 0) + math.log1p(math.exp(-_ROUNDING * abs(steps))) / _ROUNDING
        return min(rounded, self.most)


@dataclass(frozen=True)
class GaugeReading:
    gauge: str
    value: float
    fault: str
    """What is wrong if the value is high enough, as a sentence. Empty if it cannot be put so."""
    sound: str
    """What was measured, as a phrase, for when no fault is named."""
    region: str
    box: Box | None = None
    garment: int | None = None
    """Which of the item's garments, from 1."""
    tag: str | None = None
    """Where it is not the gauge's usual one."""

    @property
    def harm(self) -> float:
        return GAUGES[self.gauge].harm(self.value)

    @property
    def is_defect(self) -> bool:
        return bool(self.fault) and self.harm >= NAMED_FROM


# docs/inspector.md says how each was set, and benchmarks/inspector/constants.py prints the ones
# that come from photographs and their spoiled twins.
GAUGES = {
    "likeness": Gauge(("fit",), "wrong_garment", sound=0.85, faulty=0.76),
    "presence": Gauge(("fit",), "wrong_garment", sound=0, faulty=0.25),
    "colour": Gauge(("fit",), "wrong_colour", sound=2.7, faulty=7.5, most=2),
    "cut": Gauge(("fit",), "wrong_cut", sound=0.13, faulty=0.41, most=1.25),
    "length": Gauge(("fit",), "wrong_cut", sound=0.15, faulty=0.45, most=1.25),
    "pattern": Gauge(("fit",), "wrong_print", sound=0.05, faulty=0.6, most=1.25),
    "contrast": Gauge(("fit",), "wrong_print", sound=0.15, faulty=1.0, most=1.5),
    "design": Gauge(("fit",), "wrong_print", sound=0.57, faulty=0.45, most=1.25),
    "pasted": Gauge(("fit", "realism"), "unnatural_drape", sound=0.9, faulty=0.925, most=3),
    "leftover": Gauge(("fit",), "old_clothing", sound=0.001, faulty=0.004, most=1.25),
    "head": Gauge(("body_compatibility",), "person_changed", sound=0.05, faulty=0.15),
    "skin": Gauge(("body_compatibility",), "person_changed", sound=4, faulty=12, most=2),
    "limbs": Gauge(("body_compatibility",), "distorted_body", sound=0.1, faulty=0.3, most=2),
    "bare": Gauge(("body_compatibility",), "person_changed", sound=0.1, faulty=0.3, most=2),
    "width": Gauge(("body_compatibility",), "build_changed", sound=0.03, faulty=0.1, most=2),
    "framing": Gauge(("body_compatibility",), "pose_changed", sound=0.03, faulty=0.2, most=1),
    "background": Gauge(("preservation",), "scene_changed", sound=0.05, faulty=0.3, most=3),
    "clothes": Gauge(("preservation",), "scene_changed", sound=0.08, faulty=0.25, most=2),
    "accessory": Gauge(("preservation",), "scene_changed", sound=0.15, faulty=0.35, most=1),
    "blur": Gauge(("realism",), "blur", sound=0.0005, faulty=0.004),
    "smears": Gauge(("realism",), "artifacts", sound=0.76, faulty=5, most=1.25),
    "invented": Gauge(("realism",), "artifacts", sound=0.01, faulty=0.06, most=1.25),
}


def standing(readings: Iterable[GaugeReading]) -> float:
    """From 1, for no harm at all, down towards 0."""
    return float(2 ** -math.hypot(*(reading.harm for reading in readings)))
