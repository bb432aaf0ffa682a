"""Arithmetic on arrays that cover an image. Places are shares of it, so any two sizes line up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, special
from skimage.color import rgb2lab

Map = NDArray[Any]
"""Rows by columns, with or without channels. A mask is a map of booleans."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
_COLOUR_BINS = (13, 22, 22)


def to_lab(image: Image.Image, scale: float) -> Map:
    """The CIELAB colours of an image, resized by `scale`."""
    size = (max(8, round(image.width * scale)), max(8, round(image.height * scale)))
    return np.asarray(rgb2lab(image.resize(size, Image.Resampling.LANCZOS)), dtype=np.float32)


def rows(values: Map) -> Map:
    """One row for each cell."""
    return values.reshape(-1, values.shape[-1])


def some(values: Map, most: int = 2000) -> Map:
    """Evenly spaced rows, which are enough for a fit or a mean."""
    return values.take(np.linspace(0, len(values) - 1, min(most, len(values))).astype(int), axis=0)


def unit(vectors: Map) -> Map:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def sigmoid(values: Map) -> Map:
    return np.asarray(special.expit(values))


def resized(values: Map, like: Map) -> Map:
    """On the grid of another map: averaged if that is coarser, interpolated if it is finer."""
    if values.ndim == 3:
        return np.stack([resized(channel, like) for channel in np.moveaxis(values, 2, 0)], axis=2)
    method = Image.Resampling.BOX if len(like) < len(values) else Image.Resampling.BILINEAR
    size = (like.shape[1], like.shape[0])
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, method))


def centres(like: Map) -> Map:
    """The place of each cell, as down and across."""
    down, across = ((np.arange(count) + 0.5) / count for count in like.shape[:2])
    return np.stack(np.meshgrid(down, across, indexing="ij"), axis=2)


def sampled(values: Map, places: Map) -> Map:
    """The values at places given as down and across. Beyond the edge, the edge is repeated."""
    if values.ndim == 3:
        return np.stack([sampled(channel, places) for channel in np.moveaxis(values, 2, 0)], -1)
    cells = np.moveaxis(places * values.shape - 0.5, -1, 0)
    return np.asarray(ndimage.map_coordinates(values, cells, np.float32, order=1, mode="nearest"))


def inside(values: Map, box: Box, like: Map) -> Map:
    """The part of a map within a box, on the grid of another map."""
    left, top, right, bottom = box
    return sampled(values, centres(like) * (bottom - top, right - left) + (top, left))


def box_of(mask: Map, margin: float = 0.0) -> Box:
    """Around a mask that is not empty. The margin is a share of its longer side."""
    ys, xs = np.nonzero(mask)
    pad = margin * (max(np.ptp(ys), np.ptp(xs)) + 1)
    cells = np.array([xs.min() - pad, ys.min() - pad, xs.max() + 1 + pad, ys.max() + 1 + pad])
    left, top, right, bottom = np.clip(cells / (mask.shape[::-1] * 2), 0, 1).tolist()
    return left, top, right, bottom


def part_of(box: Box, part: Box) -> Box:
    """A box that is given in shares of another box, in shares of the image."""
    left, top, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
    return (
        left + part[0] * width,
        top + part[1] * height,
        left + part[2] * width,
        top + part[3] * height,
    )


def smoothed(values: Map, sigma: float) -> Map:
    return np.asarray(ndimage.gaussian_filter(values, sigma, axes=(0, 1)))


def edges(colours: Map) -> Map:
    """The range of colour around each pixel."""
    ranges = ndimage.morphological_gradient(colours, size=(3, 3, 1))
    return np.asarray(np.linalg.norm(ranges, axis=2))


def like_skin(colours: Map) -> Map:
    """Skin of every shade lies in one small range of hue and colourfulness."""
    chroma = colours[..., 1] + 1j * colours[..., 2]
    hue = np.angle(chroma, deg=True)
    return np.asarray((hue > 20) & (hue < 80) & (np.abs(chroma) > 8) & (np.abs(chroma) < 50))


def grown(mask: Map, cells: int) -> Map:
    return np.asarray(ndimage.binary_dilation(mask, iterations=cells))


def shrunk(mask: Map, cells: int) -> Map:
    return np.asarray(ndimage.binary_erosion(mask, iterations=cells))


def core(mask: Map, cells: int) -> Map:
    """Without its rim, unless it is all rim."""
    inner = shrunk(mask, cells)
    return inner if inner.any() else mask


def filled(mask: Map) -> Map:
    return np.asarray(ndimage.binary_fill_holes(mask))


def pieces(mask: Map, least: float = 0.0) -> list[Map]:
    """The connected pieces, largest first, down to the share `least` of the largest."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())[1:]
    order = np.argsort(-sizes, kind="stable")
    return [labels == index + 1 for index in order if sizes[index] >= least * sizes[order[0]]]


def without_specks(mask: Map, least: float) -> Map:
    return np.asarray(np.any([np.zeros_like(mask), *pieces(mask, least)], axis=0))


def colour_odds(colours: Map, weights: Map, others: Map) -> Map:
    """The log of how much commoner each pixel's colour is under one weighting than another."""
    steps = np.clip((colours + np.array([0, 64, 64])) / (8, 6, 6), 0, np.subtract(_COLOUR_BINS, 1))
    bins = np.ravel_multi_index(tuple(np.moveaxis(steps.astype(int), 2, 0)), _COLOUR_BINS)

    def shares(weighting: Map) -> Map:
        counts = np.bincount(bins.ravel(), weighting.ravel(), int(np.prod(_COLOUR_BINS)))
        counts = ndimage.gaussian_filter(counts.reshape(_COLOUR_BINS), 0.5).ravel()
        return np.asarray(counts / max(counts.sum(), 1e-9) + 1e-5)

    return np.asarray(np.clip(np.log(shares(weights) / shares(others)), -3, 3)[bins])


def snapped(chance: Map, colours: Map) -> Map:
    """A mask from a coarse map of chances, with its outline moved onto the edges of colour."""
    belief = np.clip(resized(chance, colours), 0.02, 0.98)
    prior = special.logit(belief)
    for _ in range(3):
        belief = sigmoid(prior + smoothed(colour_odds(colours, belief**2, (1 - belief) ** 2), 1.2))
    return np.asarray(belief > 0.5)
