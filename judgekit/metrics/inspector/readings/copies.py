"""Whether the garment's design was carried over, and whether its photo was merely pasted on."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage
from skimage.feature import match_template

from judgekit.metrics.inspector import alignment, maps
from judgekit.metrics.inspector.alignment import Overlay
from judgekit.metrics.inspector.gauges import GAUGES, GaugeReading
from judgekit.metrics.inspector.locating import VISIBLE
from judgekit.metrics.inspector.maps import Map
from judgekit.metrics.inspector.photos import GarmentCrop
from judgekit.metrics.inspector.phrases import TOP
from judgekit.metrics.inspector.readings.garment import WornGarment

_LEGIBLE = 24
"""The fewest pixels, in the result as given, across a design that can be compared."""


def design(worn: WornGarment) -> Iterator[GaugeReading]:
    """A logo, lettering or picture on the chest, looked for in the result stroke by stroke."""
    given = worn.given.view
    mark = _mark(given) if worn.given.kind == TOP else None
    if mark is None:
        return
    ys, xs = np.nonzero(mark)
    if np.ptp(xs) / worn.view.zoom < _LEGIBLE:
        return
    # Along Fisher's direction of colour the design stands out, and the cloth's stripes do not.
    cloth = given.colours[maps.core(given.mask, 4) & ~mark]
    contrast = given.colours[mark].mean(axis=0) - cloth.mean(axis=0)
    ink = np.linalg.solve(np.cov(cloth.T) + 9 * np.eye(3), contrast)
    strokes, searched = (_strokes(view.colours @ ink) for view in (given, worn.view))
    match = _best_match(strokes[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1], searched)
    figure = f"the design on the front matches by {match:.2f} of 1"
    fault = (
        f"The logo, lettering or picture on the {worn.name} is changed, hidden or missing "
        f"(best match {match:.2f} of 1)."
    )
    yield worn.reading("design", match, fault, figure, maps.box_of(mark, 0.2))


def pasted(worn: WornGarment) -> Iterator[GaugeReading]:
    """Cloth that is worn bends and takes new shadows. A pasted photo keeps every one it had."""
    given, result = worn.given, worn.changes.result
    among = maps.resized(given.mask, given.photo.patches) > 0.5
    guesses = [
        alignment.by_patches(given.photo.patches, result.patches, among),
        _box_onto_box(given.mask, worn.mask),
    ]
    # The garment's photo is brought to the size that it would have in the result.
    size = np.sqrt(worn.mask.sum() / given.mask.sum()) * len(given.mask) / given.photo.image.height
    light = maps.to_lab(given.photo.image, min(float(size), 1))[..., 0]
    mask = maps.resized(given.mask, light) > 0.5
    inner, outlined = maps.shrunk(mask, 4), maps.shrunk(mask, 1)
    if inner.sum() < 200:
        return
    places, other = maps.centres(light), result.colours[..., 0]
    for blur in (2.0, 0.7):
        fitted, searched = maps.smoothed(light, blur), maps.smoothed(other, blur)
        guesses = [alignment.by_light(fitted, outlined, searched, guesses)]
    laid = maps.sampled(other, guesses[0](places))
    ours, theirs = (_shading(each, outlined)[inner] for each in (light, laid))
    match = float(maps.unit(ours) @ maps.unit(theirs))
    fault = (
        f"The {worn.name} is its photo pasted flat: every fold and shadow is where it was "
        f"(correlation {match:.2f})."
    )
    # A drawing, or a flat cloth, may be repeated exactly and still be fitted to the body around it.
    fitted_in = match > GAUGES["pasted"].sound and _redrawn_around(worn, guesses[0]) > 0.03
    yield worn.reading("pasted", 0 if fitted_in else match, fault, "")


def _redrawn_around(worn: WornGarment, overlay: Overlay) -> float:
    """The area that changed and is no part of the garment's photo, as a share of the garment's."""
    changes, given = worn.changes, worn.given
    places = overlay.inverse(maps.centres(changes.difference))
    covered = maps.grown(maps.sampled(given.mask * 1.0, places) > 0.5, 3)
    apart = maps.sampled(given.photo.colours, places) - changes.result.colours
    ground = maps.grown(np.linalg.norm(apart, axis=2) < VISIBLE / 2, 3)
    return float(np.sum((changes.difference > VISIBLE) & ~covered & ~ground) / worn.mask.sum())


def _mark(view: GarmentCrop) -> Map | None:
    """The one place inside a garment that stands out in colour, if there is just one."""
    inner = maps.shrunk(maps.filled(view.mask), 14)
    ys = np.nonzero(view.mask)[0]
    inner[: int(ys.min() + 0.18 * np.ptp(ys))] = False  # the collar and its label
    if inner.sum() < 0.2 * view.mask.sum():
        return None
    blurred = maps.smoothed(view.colours, 3)  # fine stripes and dots become an even ground
    distance = np.linalg.norm(blurred - np.median(blurred[inner], axis=0), axis=2)
    marked = inner & (distance > max(12, 4 * np.median(distance[inner])))
    if not marked.any():
        return None
    group = maps.pieces(maps.grown(marked, 7))[0]
    alone = np.sum(marked & group) > 0.6 * marked.sum() and group.sum() < 0.8 * inner.sum()
    # Cloth bends between the lines of a design, so only its largest block is compared.
    block = maps.pieces(maps.grown(marked & group, 3))[0]
    height, width = np.ptp(np.nonzero(block), axis=1)
    return block if alone and height < 2 * width else None  # tall and thin is a gap or a placket


def _strokes(ink: Map) -> Map:
    return np.asarray(maps.smoothed(ink, 1.5) - maps.smoothed(ink, 5))


def _best_match(pattern: Map, image: Map) -> float:
    """The highest correlation anywhere, at the sizes and tilts that wearing can give."""
    image, best = image[::2, ::2], 0.0
    for size, narrowing, tilt in product((0.7, 0.82, 0.95, 1.1, 1.28), (0.82, 1), (-7, 0, 7)):
        sized = ndimage.zoom(pattern, (size / 2, size * narrowing / 2), order=1)
        turned = ndimage.rotate(sized, tilt, reshape=False, order=1)
        if min(turned.shape) > 1 and np.less_equal(turned.shape, image.shape).all():
            best = max(best, float(match_template(image, turned).max()))
    return min(best, 1.0)


def _shading(light: Map, mask: Map) -> Map:
    """Folds, seams and print, without the overall brightness or what lies outside the mask."""
    fine, broad = (
        maps.smoothed(light * mask, sigma) / np.maximum(maps.smoothed(mask * 1.0, sigma), 1e-6)
        for sigma in (0.8, 3)
    )
    return np.asarray(fine - broad)


def _box_onto_box(mask: Map, other: Map) -> Overlay:
    (start, end), (other_start, other_end) = (
        np.reshape(maps.box_of(each), (2, 2))[:, ::-1] for each in (mask, other)
    )
    stretch = (other_end - other_start) / (end - start)
    shift = other_start - 0.5 - (start - 0.5) * stretch
    return Overlay(tuple(stretch.tolist()), tuple(shift.tolist()))
