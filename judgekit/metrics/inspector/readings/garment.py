"""One garment in the result against its own photograph: likeness, colour, cut and print."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from skimage.color import deltaE_ciede2000, lab2xyz, xyz2lab

from judgekit.metrics.inspector import maps, phrases
from judgekit.metrics.inspector.gauges import GAUGES, GaugeReading
from judgekit.metrics.inspector.locating import Changes, GivenGarment
from judgekit.metrics.inspector.maps import Box, Map
from judgekit.metrics.inspector.photos import GarmentCrop, Photo

_ANOTHER_GARMENT = 2.25
"""The harm from which low likeness means another garment, and not a poor copy of this one."""
_ANOTHER_COLOUR = 15
WHOLLY_WRONG = ("likeness", "presence")
"""The gauges whose defect is a wrong garment."""
_SHADE = 0.85
"""Cloth on a body is in its own shade, and returns down to this share of a flat shot's light."""
_PLACES: dict[str, Box] = {"neckline": (0.2, 0, 0.8, 0.3), "hem": (0, 0.7, 1, 1)}


@dataclass(frozen=True)
class WornGarment:
    """A given garment, and what stands in its place in the result."""

    number: int
    name: str
    given: GivenGarment
    mask: Map
    view: GarmentCrop
    changes: Changes

    def reading(
        self, gauge: str, value: float, fault: str, sound: str, part: Box = maps.WHOLE
    ) -> GaugeReading:
        """`part` is in shares of the garment's own box."""
        box = maps.part_of(maps.box_of(self.mask), part)
        return GaugeReading(
            gauge, float(value), fault, sound, self.given.kind.region, box, self.number
        )


def likeness(worn: WornGarment) -> Iterator[GaugeReading]:
    cosine = float(worn.view.embedding.whole @ worn.given.view.embedding.whole)
    gauge = GAUGES["likeness"]
    figures = f"likeness {cosine:.2f} against {gauge.sound:.2f} for real photographs"
    repainted = np.average(
        worn.changes.repainted, weights=maps.resized(worn.mask, worn.changes.parts)
    )
    # A person who wore this very garment already is rightly left unchanged.
    if repainted < 0.02 and gauge.harm(cosine) > 0.5:
        fault = f"The person's clothes are unchanged where the {worn.name} should be ({figures})."
        yield worn.reading("presence", 1, fault, "")
        yield worn.reading("likeness", cosine, "", figures)
        return
    fault = f"What is worn does not look like the given {worn.name} ({figures})."
    other = gauge.harm(cosine) >= _ANOTHER_GARMENT
    yield worn.reading("likeness", cosine, fault if other else "", figures)


def substitution(worn: WornGarment, readings: Sequence[GaugeReading]) -> Iterator[GaugeReading]:
    """Quite another colour, with another pattern or cut, is another garment of the same kind."""
    faults = {reading.gauge: reading.value for reading in readings if reading.is_defect}
    other = [gauge for gauge in ("pattern", "cut") if gauge in faults]
    if other and faults.get("colour", 0) > _ANOTHER_COLOUR and not faults.keys() & WHOLLY_WRONG:
        fault = f"What is worn is not the given {worn.name}: its colour and its {other[0]} differ."
        yield worn.reading("presence", 1, fault, "")


def colour(worn: WornGarment) -> Iterator[GaugeReading]:
    """The difference of the mean colours that the scene's light cannot account for."""
    given, shown = (
        maps.some(v.colours[maps.core(v.mask, 4)], 1000) for v in (worn.given.view, worn.view)
    )
    light = _light(worn.changes.result, worn.mask) / _light(worn.given.photo, worn.given.mask)
    gain, cast = np.clip(light[1], 0.3, 2), np.clip(light / light[1], 0.4, 1.5)
    gains = np.geomspace(_SHADE * min(gain, 1), max(gain, 1), 4)
    lights = np.array([each * cast**share for each, share in product(gains, (0, 0.3, 0.6, 1))])
    lit = xyz2lab(lab2xyz(given) * lights[:, None]).mean(axis=1)
    # Lightness counts half, as is the rule for textiles.
    differences = deltaE_ciede2000(lit, np.broadcast_to(shown.mean(axis=0), lit.shape), kL=2)
    figure = f"colour difference {differences.min():.0f}"
    change = _in_words(lit[differences.argmin()], shown.mean(axis=0))
    fault = f"The {worn.name} is {change} than the given one ({figure})."
    yield worn.reading("colour", differences.min(), fault, figure)


def traits(worn: WornGarment) -> Iterator[GaugeReading]:
    """Sleeves, neckline and so on, wherever the garment's own photograph shows them clearly."""
    kind = worn.given.kind
    for trait in (trait for trait in phrases.TRAITS if kind in trait.nouns):
        given, shown = (
            phrases.option_chances(view.embedding.whole, trait, kind)
            for view in (worn.given.view, worn.view)
        )
        if given.max() < (0.75 if trait.name == "pattern" else 0.45):
            continue
        was, now = (list(trait.options)[chances.argmax()] for chances in (given, shown))
        hellinger = np.sqrt(max(1 - np.sqrt(given * shown).sum(), 0))
        figure = f"{given.max():.0%} likely in its photo, {shown[given.argmax()]:.0%} here"
        fault = f"The given {worn.name} seems to have {was}, and the result's does not ({figure})."
        yield worn.reading(
            "pattern" if trait.name == "pattern" else "cut",
            hellinger,
            fault if was != now else "",
            f"{was} {figure}",
            _PLACES.get(trait.name, maps.WHOLE),
        )


def length(worn: WornGarment) -> Iterator[GaugeReading]:
    """Only for what hangs free: a top may be tucked in, and the frame may cut off a hem."""
    cut_off = worn.mask[-3:].any() or worn.given.mask[-1].any()
    if worn.given.kind not in (phrases.DRESS, phrases.SKIRT) or cut_off:
        return
    ratio = _slenderness(worn.view.mask) / _slenderness(worn.given.view.mask)
    figure = f"length for its width {ratio:.0%} of the given one's"
    fault = f"The {worn.name} is too {'long' if ratio > 1 else 'short'} ({figure})."
    yield worn.reading("length", abs(np.log(ratio)), fault, figure, _PLACES["hem"])


def contrast(worn: WornGarment) -> Iterator[GaugeReading]:
    """Only a loss counts, since folds add contrast to any cloth."""
    ratio = _texture(worn.view) / _texture(worn.given.view)
    figure = f"{ratio:.0%} of the given one's contrast"
    fault = f"The print or texture of the {worn.name} is faint or missing ({figure})."
    yield worn.reading("contrast", -np.log(ratio), fault, figure)


def smears(worn: WornGarment) -> Iterator[GaugeReading]:
    rise = phrases.damage(worn.view.embedding.whole) - phrases.damage(
        worn.given.view.embedding.whole
    )
    figure = f"smearing {rise:+.1f} against its photo"
    yield worn.reading(
        "smears", rise, f"The {worn.name} looks smeared or distorted ({figure}).", figure
    )


def _light(photo: Photo, garment: Map) -> Map:
    """The colour of the light as XYZ, taken to be that of the brightest things around."""
    around = photo.colours[~garment] if not garment.all() else maps.rows(photo.colours)
    brightest = around[around[:, 0] >= np.quantile(around[:, 0], 0.8)]
    return np.asarray(np.maximum(lab2xyz(brightest.mean(axis=0)), 0.01))


def _in_words(given: Map, shown: Map) -> str:
    lighter, redder, yellower = shown - given
    changes = {
        "lighter" if lighter > 0 else "darker": abs(lighter) / 2,
        _along(given[1], shown[1], "green", "red"): abs(redder),
        _along(given[2], shown[2], "blue", "yellow"): abs(yellower),
    }
    plain = [word for word, size in changes.items() if size >= max(changes.values()) / 2]
    return " and ".join(sorted(plain, key=lambda word: -changes[word])[:2])


def _along(given: float, shown: float, low: str, high: str) -> str:
    """A faded blue is "less blue", and only what has become yellow is "more yellow"."""
    if abs(shown) < abs(given):
        return f"less {high if given > 0 else low}"
    return f"more {high if shown > 0 else low}"


def _slenderness(mask: Map) -> float:
    widths = mask.sum(axis=1)
    widths = widths[widths > 0.2 * widths.max()]
    return len(widths) / float(np.median(widths[: len(widths) // 2 + 1]))


def _texture(view: GarmentCrop) -> float:
    """The contrast of details between a hundredth and a twentieth of the garment's size."""
    detail = maps.smoothed(view.colours, 1) - maps.smoothed(view.colours, 5)
    around = maps.smoothed(np.sum(detail**2, axis=2), 6)
    energy = np.median(around[maps.core(view.mask, 10)])  # of the cloth, and not of one label
    return float(np.sqrt(energy + 2.5**2))  # so that grain on plain cloth counts for nothing
