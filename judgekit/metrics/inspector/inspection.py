"""One item from its images to its readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from PIL.Image import Image

from judgekit.media.images import BadImage, CheckedImage
from judgekit.metrics.inspector import locating, maps, photos, phrases
from judgekit.metrics.inspector.gauges import GaugeReading
from judgekit.metrics.inspector.locating import GivenGarment, Scene
from judgekit.metrics.inspector.maps import Map
from judgekit.metrics.inspector.models import Models
from judgekit.metrics.inspector.phrases import BodyPart
from judgekit.metrics.inspector.readings import copies, garment, person, surroundings
from judgekit.metrics.inspector.readings.garment import WornGarment

_LARGEST_SIDE = 1024
_SMALLEST_SIDE = 64
_INPUTS_KEPT = 32
"""The systems of one input share its photographs, which take about 4 MB each."""
_SMALLEST_GARMENT = 0.004
_SMALLEST_ACCESSORY = 0.015
"""Shares of the result. Below them an item spans too few patches to be compared."""
_OF_ANY_ITEM = (garment.likeness, garment.colour, garment.smears, copies.pasted)
_OF_CLOTHES = (garment.traits, garment.length, garment.contrast, copies.design)
_OF_THE_PERSON = (person.head, person.skin, person.limbs, person.bare, person.width, person.framing)
_OF_THE_REST = (
    *(surroundings.background, surroundings.other_clothes, surroundings.accessories),
    *(surroundings.leftovers, surroundings.invented),
)


@dataclass(frozen=True)
class Inspection:
    readings: Sequence[GaugeReading]
    garments: dict[int, str]
    """What each garment that was assessed is called, by its number."""
    passed_over: Sequence[str]
    """A sentence for each garment that was not."""
    unexplained: Map
    dressed: Map
    """The pixels of the result that were taken for the garments."""


class Bench:
    """Holds the models, and the inputs that were last read."""

    def __init__(self, models: Models, side: int = _LARGEST_SIDE) -> None:
        self._models = models
        self._open = partial(_open, side=min(max(side, photos.SIDE), _LARGEST_SIDE))
        self._person = lru_cache(_INPUTS_KEPT)(lambda i: photos.read_person(self._open(i), models))
        self._garment = lru_cache(_INPUTS_KEPT)(
            lambda i: photos.read_garment(self._open(i), models)
        )
        self._given = lru_cache(_INPUTS_KEPT)(lambda g, parts: locating.cut_out(g, parts, models))

    def inspect(
        self, before: CheckedImage, garments: Sequence[CheckedImage], result: CheckedImage
    ) -> Inspection:
        shown = self._person(before)
        changes = locating.compare(shown, photos.read_photo(self._open(result), self._models))
        given = {}
        for number, image in enumerate(garments, 1):
            photo = self._garment(image)
            if made_out := self._given(photo, locating.meant_parts(photo, changes)):
                given[number] = made_out
        scene = locating.locate(changes, list(given.values()))
        readings = list(surroundings.blur(scene))
        if not shown.shows(BodyPart.BACKGROUND).all():
            readings += [reading for read in _OF_THE_PERSON for reading in read(scene)]
        names: dict[int, str] = {}
        passed_over = [
            f"No garment could be made out in garment photo {number}."
            for number in range(1, len(garments) + 1)
            if number not in given
        ]
        for (number, each), mask in zip(given.items(), scene.worn, strict=True):
            name = each.kind.name if len(garments) == 1 else f"{each.kind.name} (garment {number})"
            if obstacle := _obstacle(each, mask, scene):
                passed_over.append(f"The {name} was not assessed: {obstacle}.")
            else:
                names[number] = name
                readings += self._read_garment(number, name, each, mask, scene)
        # Without a garment's place, its arrival would count as a change to everything else.
        if names:
            readings += [reading for read in _OF_THE_REST for reading in read(scene)]
        heat = surroundings.unexplained(scene)
        return Inspection(_plainest(readings), names, passed_over, heat, scene.dressed)

    def _read_garment(
        self, number: int, name: str, given: GivenGarment, mask: Map, scene: Scene
    ) -> Iterator[GaugeReading]:
        if mask.mean() < _SMALLEST_GARMENT:
            fault = f"Nothing like the {name} was found in the result."
            yield GaugeReading("presence", 1, fault, "", given.kind.region, maps.WHOLE, number)
            return
        view = photos.close_up(scene.changes.result, mask, self._models)
        worn = WornGarment(number, name, given, mask, view, scene.changes)
        reads = (*_OF_ANY_ITEM, *_OF_CLOTHES) if given.kind.covers else _OF_ANY_ITEM
        readings = [reading for read in reads for reading in read(worn)]
        yield from readings
        yield from garment.substitution(worn, readings)


def _open(image: CheckedImage, side: int) -> Image:
    if min(image.size) < _SMALLEST_SIDE or max(image.size) > 8 * min(image.size):
        raise BadImage(
            f"an image of {image.size[0]}x{image.size[1]} is too small or too narrow to inspect; "
            f"give one with at least {_SMALLEST_SIDE} pixels on each side"
        )
    return image.view(side).pil()


def _obstacle(given: GivenGarment, mask: Map, scene: Scene) -> str:
    """Why a garment cannot be compared, if it cannot. An untouched photo shows none of them."""
    if np.mean(scene.changes.difference > locating.VISIBLE) < 0.0005:
        return ""
    if given.kind == phrases.COLLAGE:
        return "it shows several items, so give each as an image of its own"
    if not given.kind.covers and mask.mean() < _SMALLEST_ACCESSORY:
        return "it is too small in the result, or hidden, or missing"
    if given.kind == phrases.TOP and any(g.kind == phrases.JACKET for g in scene.garments):
        return "the jacket hides most of it"
    return ""


def _plainest(readings: Sequence[GaugeReading]) -> list[GaugeReading]:
    """One cause trips many gauges, and only the cause is named. All still count in the scores."""
    defects = [reading for reading in readings if reading.is_defect]
    wrong = {r.garment for r in defects if r.gauge in garment.WHOLLY_WRONG}
    blurred = any(r.gauge == "blur" and r.harm > 1 for r in defects)

    def follows(reading: GaugeReading) -> bool:
        if blurred:
            return reading.gauge not in ("blur", "colour", "presence")
        return reading.garment in wrong and reading.gauge not in (*garment.WHOLLY_WRONG, "colour")

    return [replace(reading, fault="") if follows(reading) else reading for reading in readings]
