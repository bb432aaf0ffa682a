"""All that is neither the new garment nor the body: what should have stayed, and what is new."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFilter

from judgekit.metrics.inspector import maps
from judgekit.metrics.inspector.gauges import GaugeReading
from judgekit.metrics.inspector.locating import VISIBLE, Changes, Scene
from judgekit.metrics.inspector.maps import Map
from judgekit.metrics.inspector.phrases import JACKET, BodyPart
from judgekit.metrics.inspector.readings.person import FEWEST_PATCHES

_EXPLAINED = 0.75
"""A likeness that a patch of cloth or skin reaches with its counterpart in another photo."""
_SHARPNESS_SIDE = 512
_BLURS = (0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 12.0)


def background(scene: Scene) -> Iterator[GaugeReading]:
    changes = scene.changes
    figure = maps.grown(changes.parts[..., BodyPart.BACKGROUND] < 0.5, 1)
    place = scene.clear & ~figure
    if place.sum() < 4 * FEWEST_PATCHES:
        return
    share = float(changes.repainted[place].mean())
    worst = place & (changes.repainted >= min(0.3, changes.repainted[place].max()))
    fault = f"The background differs from the person's photo ({share:.0%} of it has changed)."
    sound = f"{share:.0%} of the background changed"
    yield GaugeReading("background", share, fault, sound, "background", maps.box_of(worst))


def other_clothes(scene: Scene) -> Iterator[GaugeReading]:
    for part in scene.kept_clothes:
        place = scene.still_visible(part)
        if place.sum() >= 2 * FEWEST_PATCHES:
            half, region = ("upper", "torso") if part == BodyPart.UPPER else ("lower", "legs")
            change = float(scene.changes.loss[place].mean())
            figure = f"changed by {change:.2f}"
            fault = f"Clothing on the {half} body that should have stayed differs ({figure})."
            sound = f"the {half} body's clothes {figure}"
            yield GaugeReading("clothes", change, fault, sound, region, maps.box_of(place))


def accessories(scene: Scene) -> Iterator[GaugeReading]:
    """The most changed of the things worn or carried. A given accessory may replace one."""
    if not all(garment.kind.covers for garment in scene.garments):
        return
    changes = scene.changes
    things = [p for p in maps.pieces(scene.still_visible(BodyPart.ACCESSORY)) if p.sum() > 1]
    lost = np.minimum(changes.lost_anywhere, changes.loss)
    if things:
        worst = max(things, key=lambda thing: lost[thing].mean())
        change = float(lost[worst].mean())
        figure = f"changed by {change:.2f}"
        fault = f"Something that the person wore or carried is gone or redrawn ({figure})."
        sound = f"accessories {figure}"
        yield GaugeReading("accessory", change, fault, sound, "whole_body", maps.box_of(worst))


def leftovers(scene: Scene) -> Iterator[GaugeReading]:
    """Pixels of the replaced clothing that are still there, beside the new garment."""
    changes = scene.changes
    replaced = scene.replaced_clothes
    if not replaced or any(garment.kind == JACKET for garment in scene.garments):
        return  # a jacket goes over what was there
    before, dressed = changes.before, scene.dressed
    chance = changes.parts[..., replaced].sum(axis=2)
    old = maps.snapped(chance, before)
    covered = maps.shrunk(old & dressed, 2)
    if covered.sum() < 100:
        return
    typical = maps.smoothed(maps.colour_odds(before, covered, ~old), 1) > 0.5
    same = np.linalg.norm(maps.smoothed(before - changes.result.colours, 1), axis=2) < 2 * VISIBLE
    left = old & typical & same & ~maps.like_skin(before) & ~maps.grown(dressed, 2)
    candidates = maps.pieces(maps.grown(maps.shrunk(left, 1), 1))[:32]
    scrap = next((piece for piece in candidates if _torn_off(piece, changes)), None)
    if scrap is None:
        yield GaugeReading("leftover", 0, "", "no scrap of the old clothing found", "whole_body")
    elif (share := float(scrap.sum() / old.sum())) < 0.2:  # more is a layer, such as a jacket
        fault = f"A piece of the replaced clothing remains ({share:.1%} of it)."
        sound = f"{share:.1%} of the old clothing may remain"
        yield GaugeReading("leftover", share, fault, sound, "whole_body", maps.box_of(scrap, 0.2))


def unexplained(scene: Scene) -> Map:
    """For each patch, from 0 to 1: it has changed, and it looks like nothing in any input."""
    strange = np.clip((_EXPLAINED - scene.explained) / 0.3, 0, 1)
    return np.asarray(strange * np.minimum(2 * scene.changes.repainted, 1))


def invented(scene: Scene) -> Iterator[GaugeReading]:
    """A shorter sleeve rightly uncovers skin and background that neither input shows."""
    changes = scene.changes
    uncovered = changes.parts_now[..., [BodyPart.BACKGROUND, BodyPart.SKIN]].sum(axis=2) > 0.5
    outside = maps.resized(scene.dressed, uncovered) < 0.3
    patches = maps.pieces(outside & ~uncovered & (unexplained(scene) > 0.5))
    figure = max(np.sum(changes.parts[..., BodyPart.BACKGROUND] < 0.5), 1)
    share = float(patches[0].sum() / figure) if patches else 0.0
    fault = f"An area looks like nothing in either input ({share:.0%} of the figure's size)."
    sound = f"{share:.0%} of the figure unexplained by the inputs"
    box = maps.box_of(patches[0]) if patches else None
    yield GaugeReading("invented", share, fault, sound, "whole_body", box)


def blur(scene: Scene) -> Iterator[GaugeReading]:
    """How much the person's photo must be blurred to be as soft, away from the garments."""
    changes = scene.changes
    side = min(_SHARPNESS_SIDE, max(changes.person.image.size))
    before, after = (
        image.convert("L").resize(_fitted(image.size, side))
        for image in (changes.person.image, changes.result.image)
    )
    away = ~maps.grown(scene.dressed | (changes.difference > 5 * VISIBLE), 4)
    if away.mean() < 0.1 or np.asarray(before).std() < 1:
        return
    target, ladder = _crispness(after, away), [_crispness(before, away)]
    while ladder[-1] > target and len(ladder) < len(_BLURS):
        softer = before.filter(ImageFilter.GaussianBlur(_BLURS[len(ladder)]))
        ladder.append(min(_crispness(softer, away), ladder[-1]))
    share = float(np.interp(-target, np.negative(ladder), _BLURS[: len(ladder)])) / side
    figure = f"blur {share:.2%} of the longer side"
    fault = f"The result is softer than the person's photo ({figure})."
    yield GaugeReading("blur", share, fault, figure, "whole_image", maps.WHOLE)


def _torn_off(piece: Map, changes: Changes) -> bool:
    """Its colour went on around it in the person's photo, and no longer does."""
    colour = np.median(changes.before[piece], axis=0)
    around = maps.grown(piece, 5) & ~maps.grown(piece, 1)
    before, after = (
        np.mean(np.linalg.norm(colours[around] - colour, axis=1) < 2.5 * VISIBLE)
        for colours in (changes.before, changes.result.colours)
    )
    return bool(after < 0.2 and before - after > 0.08)


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    return max(8, round(size[0] * side / max(size))), max(8, round(size[1] * side / max(size)))


def _crispness(grey: Image.Image, mask: Map) -> float:
    """The steepest edges as they are, over those of a thumbnail: contrast cancels out."""
    steepness = []
    for image in (grey, grey.resize(_fitted(grey.size, 48))):
        light = np.asarray(image, np.float32)
        squares = np.square(np.gradient(light)).sum(axis=0)
        steepness.append(np.average(np.square(squares), weights=maps.resized(mask, light)) ** 0.25)
    return float(steepness[0] / (steepness[1] + 1e-6))
