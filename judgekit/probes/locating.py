"""Where the garment is in a result, from the item's own images and with no model.

The garment is where the result differs from the person's photo and has the colours of the
garment's photo. Neither clue assumes a plain background or a centred body.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from judgekit.stats.arrays import Floats

Region = NDArray[np.bool_]

SIDE = 192
"""Regions are found at this size."""
_PALETTE = 12
_SAME_COLOUR = 22.0
"""A distance in YCbCr, with the colour axes doubled: light and shade change Y the most."""
_PLAUSIBLE_AREA = (0.004, 0.75)


def garment_region(
    result: Image.Image, garments: Sequence[Image.Image], person: Image.Image | None
) -> Region | None:
    """The pixels of `result` that show a given garment; None if there is no such place."""
    colours = _colours(result)
    alike = _likeness(colours, np.vstack([_palette(garment) for garment in garments]))
    change = np.ones_like(alike)
    if person:
        before = _colours(person.resize(result.size))
        change = np.minimum(np.linalg.norm(colours - before, axis=2) / (3 * _SAME_COLOUR), 1)
    # Smoothing removes the thin outlines that a slightly moved body leaves in the difference.
    evidence = ndimage.gaussian_filter(change * (0.1 + alike), 3)
    if evidence.max() < 0.1:
        return None
    core = _heaviest_part(evidence > 0.55 * evidence.max(), evidence)
    region = _grown(core, colours, evidence, change)
    return region if _PLAUSIBLE_AREA[0] < region.mean() < _PLAUSIBLE_AREA[1] else None


def busiest_region(image: Image.Image) -> Region:
    """The patch with the most fine detail, for items that come with no garment photo."""
    energy = ndimage.gaussian_filter(_contrast(image), SIDE / 20)
    return _heaviest_part(energy >= np.quantile(energy, 0.85), energy)


def inner(region: Region) -> Region:
    """Without its rim, unless it is all rim."""
    worn = np.asarray(ndimage.binary_erosion(region, border_value=1))
    return worn if worn.any() else region


def print_share(image: Image.Image, region: Region) -> float:
    """How much of the region lies on a sharp edge. Folds are soft, and prints are not."""
    return float(np.mean(_contrast(image)[inner(inner(inner(region)))] > 2 * _SAME_COLOUR))


def _contrast(image: Image.Image) -> Floats:
    """The range of colour around each pixel."""
    return np.asarray(ndimage.morphological_gradient(_colours(image), size=(3, 3, 1)).max(axis=2))


def _colours(image: Image.Image) -> Floats:
    weighted: Floats = np.asarray(image.convert("YCbCr"), dtype=np.float64) * (1, 2, 2)
    return weighted


def _palette(garment: Image.Image) -> Floats:
    """The colours that are commoner in the middle of a garment's photo than at its edge."""
    reduced = garment.quantize(_PALETTE)
    index = np.asarray(reduced)
    height, width = index.shape
    middle = index[height // 4 : height - height // 4, width // 4 : width - width // 4]
    edge = np.concatenate([index[0], index[-1], index[:, 0], index[:, -1]])
    inner, outer = (np.bincount(p.ravel(), minlength=_PALETTE) / p.size for p in (middle, edge))
    own = (inner >= outer) & (inner > 0)
    colours = _colours(reduced.convert("RGB"))
    return np.array([colours[index == entry][0] for entry in np.flatnonzero(own)])


def _likeness(colours: Floats, palette: Floats) -> Floats:
    nearest = np.min([np.linalg.norm(colours - colour, axis=2) for colour in palette], axis=0)
    return np.asarray(np.exp(-0.5 * (nearest / _SAME_COLOUR) ** 2))


def _heaviest_part(region: Region, weight: Floats) -> Region:
    parts, _ = ndimage.label(region)
    totals = np.bincount(parts[region], weight[region] + 1e-9)
    return np.asarray(parts == totals.argmax())


def _grown(core: Region, colours: Floats, evidence: Floats, change: Floats) -> Region:
    """From the surest patch out to the garment's edges, over the colours that are typical of it."""
    bins = np.ravel_multi_index(tuple((colours // 16).astype(int).transpose(2, 0, 1)), (16, 32, 32))
    inside, outside = (
        np.bincount(bins[part], minlength=bins.max() + 1) / max(part.sum(), 1)
        for part in (core, evidence < 0.15 * evidence.max())
    )
    typical = (inside > 1.5 * outside)[bins]
    near = ndimage.maximum_filter(evidence, 9) > 0.25 * evidence.max()
    # Skin can have the garment's colours, but it was there before.
    new = ndimage.median_filter(change, 5) > 0.5 * np.quantile(change[core], 0.25)
    whole = ndimage.binary_opening(ndimage.binary_closing(typical & near & new, iterations=2))
    reached = ndimage.binary_propagation(core & whole, mask=whole)
    # A hole is a logo if it is new too, and else a gap, as between the legs.
    return np.asarray(reached | (ndimage.binary_fill_holes(reached) & new))
