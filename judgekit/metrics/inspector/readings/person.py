"""The person in the result against their photo. It asks what changed, never what they are like."""

from collections.abc import Iterator

import numpy as np
from skimage.color import deltaE_ciede2000

from judgekit.metrics.inspector import maps
from judgekit.metrics.inspector.gauges import GaugeReading
from judgekit.metrics.inspector.locating import VISIBLE, Scene
from judgekit.metrics.inspector.maps import Map
from judgekit.metrics.inspector.phrases import BodyPart

FEWEST_PATCHES = 3
IDENTIFYING = ("head", "limbs", "bare")
"""The gauges that can see another person. Strangers can share a frame, a width or a skin colour."""


def head(scene: Scene) -> Iterator[GaugeReading]:
    place = scene.still_visible(BodyPart.HEAD)
    if _shows_enough(scene, BodyPart.HEAD):
        change = float(scene.changes.loss[place].mean())
        figure = f"changed by {change:.2f}"
        fault = f"The face or hair differs from the person's photo ({figure})."
        yield GaugeReading(
            "head", change, fault, f"face and hair {figure}", "head", maps.box_of(place)
        )


def skin(scene: Scene) -> Iterator[GaugeReading]:
    """Of what is bare in both photographs, at the same place."""
    changes = scene.changes
    bare = scene.still_visible(BodyPart.SKIN, BodyPart.HEAD) & (changes.kept > 0.6)
    if bare.sum() < FEWEST_PATCHES:
        return
    before, after = changes.before, changes.result.colours
    pixels = (maps.resized(bare, after) > 0.5) & maps.like_skin(before) & maps.like_skin(after)
    if pixels.sum() > 200:
        old, new = (np.median(colours[pixels], axis=0) for colours in (before, after))
        change = float(deltaE_ciede2000(old, new))
        figure = f"colour difference {change:.0f}"
        fault = f"The skin or hair has another colour than in the person's photo ({figure})."
        yield GaugeReading(
            "skin", change, fault, f"skin {figure}", "whole_body", maps.box_of(pixels)
        )


def limbs(scene: Scene) -> Iterator[GaugeReading]:
    """The worse half of the arms, hands and legs that no garment has covered."""
    changes, place = scene.changes, scene.still_visible(BodyPart.SKIN)
    if not _shows_enough(scene, BodyPart.SKIN):
        return
    worst = _worse_half(place, changes.loss)
    change = float(changes.loss[worst].mean())
    figure = f"changed by {change:.2f}"
    moved = changes.lost_anywhere[worst].mean() < change / 2
    fault = "has moved" if moved else "is redrawn, moved or missing"
    yield GaugeReading(
        "limbs",
        change,
        f"An arm, hand or leg of the person's photo {fault} ({figure}).",
        f"bare limbs {figure}",
        "whole_body",
        maps.box_of(maps.pieces(worst)[0]),
        tag="pose_changed" if moved else None,
    )


def bare(scene: Scene) -> Iterator[GaugeReading]:
    """A chin, a neck and a hand together, where neither head nor limbs show enough alone."""
    parts = (BodyPart.HEAD, BodyPart.SKIN)
    if _shows_enough(scene, *parts) and not any(_shows_enough(scene, part) for part in parts):
        worst = _worse_half(scene.still_visible(*parts), scene.changes.loss)
        change = float(scene.changes.loss[worst].mean())
        figure = f"changed by {change:.2f}"
        fault = f"The little skin and hair that shows differs from the person's photo ({figure})."
        sound = f"the little skin and hair that shows {figure}"
        yield GaugeReading("bare", change, fault, sound, "whole_body", maps.box_of(worst))


def width(scene: Scene) -> Iterator[GaugeReading]:
    """Of the parts that stayed, since a new garment rightly has an outline of its own."""
    changes = scene.changes
    place = scene.still_visible(BodyPart.SKIN, *scene.kept_clothes)
    if place.sum() < 2 * FEWEST_PATCHES:
        return
    before, after = (maps.smoothed(c[..., 0], 1) for c in (changes.before, changes.result.colours))
    pixels = (maps.resized(place, after) > 0.2) & ~maps.grown(scene.dressed, 3)
    places, light = maps.some(maps.centres(after)[pixels], 800), maps.some(after[pixels], 800)

    def misfit(ratio: float, shift: float) -> float:
        moved = places.copy()
        middle = places[:, 1].mean()
        moved[:, 1] = (places[:, 1] - middle) / ratio + middle + shift
        return float(np.log1p(((maps.sampled(before, moved) - light) / 3) ** 2).mean())

    ratios, shifts = np.linspace(0.76, 1.24, 17), np.linspace(-0.02, 0.02, 7)
    misfits: Map = np.array([min(misfit(ratio, shift) for shift in shifts) for ratio in ratios])
    # A body that was redrawn fits no width well, and the best of those means nothing.
    fits = misfits.min() < 0.8 * misfits[len(ratios) // 2]
    if not fits and changes.repainted[place].mean() > 0.5:
        return
    ratio = float(ratios[misfits.argmin()]) if fits else 1.0
    figure = f"{ratio:.0%} as wide as in the person's photo"
    fault = f"The body is {'narrower' if ratio < 1 else 'wider'}: {figure}."
    yield GaugeReading(
        "width", abs(ratio - 1), fault, f"body {figure}", "whole_body", maps.box_of(place)
    )


def framing(scene: Scene) -> Iterator[GaugeReading]:
    overlay = scene.changes.overlay
    moved = float(np.max(np.abs(overlay.shift) + np.abs(np.subtract(overlay.stretch, 1)) / 2))
    figure = f"moved by {moved:.0%} of the image"
    fault = f"The picture is zoomed or shifted: its edge has {figure}."
    yield GaugeReading("framing", moved, fault, f"frame {figure}", "whole_image")


def _shows_enough(scene: Scene, *parts: BodyPart) -> bool:
    """The wall beside an arm is often taken for skin, and it is the same whoever stands there."""
    person, place = scene.changes.person, scene.still_visible(*parts)
    if (background := person.shows(BodyPart.BACKGROUND)).any():
        wall = np.median(maps.resized(person.colours, background)[background], axis=0)
        apart = np.linalg.norm(scene.changes.before - wall, axis=2) > 2 * VISIBLE
        place = place & (maps.resized(apart, place) > 0.25)
    return bool(place.sum() >= FEWEST_PATCHES)


def _worse_half(place: Map, loss: Map) -> Map:
    return np.asarray(place & (loss >= np.median(loss[place])))
