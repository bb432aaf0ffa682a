"""One photograph at a time: its patches, the parts of the person in it, and a garment's outline."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import linalg, ndimage, special
from skimage.filters import threshold_otsu

from judgekit.metrics.inspector import maps, phrases
from judgekit.metrics.inspector.maps import Box, Map
from judgekit.metrics.inspector.models import Embedding, Models
from judgekit.metrics.inspector.phrases import BodyPart

SIDE = 256
"""Masks and colours are worked out with the longer side at this many pixels."""
_CLOSE_UP_AREA = 190**2
"""A garment is resized to this many pixels, so that its size in the frame does not matter."""
_CLOSE_UP_SIDE = 320
_PAPER = 245
_CONTEXT = 0.3
"""How much of what surrounds a garment shows in its close-up: enough to see where it ends."""


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image.Image
    colours: Map
    patches: Map


@dataclass(frozen=True, eq=False)
class ParsedPhoto(Photo):
    parts: Map
    """For each patch, the chance of each `BodyPart`."""

    def shows(self, *parts: BodyPart) -> Map:
        return np.isin(self.parts.argmax(axis=2), parts)


@dataclass(frozen=True, eq=False)
class GarmentCrop:
    """A garment cut from its photograph."""

    box: Box
    colours: Map
    mask: Map
    zoom: float
    """Pixels here for each pixel of the photograph."""
    embedding: Embedding
    seen: Box
    """The square that the embedding covers, which may reach beyond the photograph."""


@dataclass(frozen=True, eq=False)
class GarmentPhoto(ParsedPhoto):
    product: tuple[Map, GarmentCrop] | None
    """The garment's mask and close-up, if it is shown alone on a plain ground."""


def read_photo(image: Image.Image, models: Models) -> Photo:
    return Photo(image, maps.to_lab(image, SIDE / max(image.size)), models.patches(image))


def read_person(image: Image.Image, models: Models) -> ParsedPhoto:
    photo = read_photo(image, models)
    return ParsedPhoto(**vars(photo), parts=_parts(photo, models.embedding(image), maps.WHOLE))


def read_garment(image: Image.Image, models: Models) -> GarmentPhoto:
    photo = read_photo(image, models)
    mask = _foreground(photo)
    if mask is None:
        parts = _parts(photo, models.embedding(image), maps.WHOLE)
        return GarmentPhoto(**vars(photo), parts=parts, product=None)
    view = close_up(photo, mask, models)
    parts = _parts(photo, view.embedding, view.seen)
    shown = parts.argmax(axis=2)[maps.resized(mask, parts) > 0.5]
    # A face lower down is a print.
    head = np.sum(shown[: len(shown) // 4] == BodyPart.HEAD)
    worn = head > 0.015 * len(shown) or np.sum(shown == BodyPart.SKIN) > 0.08 * len(shown)
    return GarmentPhoto(**vars(photo), parts=parts, product=None if worn else (mask, view))


def close_up(photo: Photo, mask: Map, models: Models) -> GarmentCrop:
    box = maps.box_of(mask, 0.06)
    left, top, right, bottom = np.multiply(box, photo.image.size * 2).round().astype(int).tolist()
    crop = photo.image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    native = max(crop.size)
    crop.thumbnail((_CLOSE_UP_SIDE, _CLOSE_UP_SIDE), Image.Resampling.LANCZOS)
    pixels = np.asarray(crop)
    cover = maps.inside(mask, box, pixels)
    shown = np.clip(2.2 * maps.smoothed(cover, max(crop.size) / 80), 0, 1)[..., None]
    faded = _PAPER + (pixels - np.float32(_PAPER)) * (_CONTEXT + (1 - _CONTEXT) * shown)
    side = max(crop.size)
    x, y = (side - crop.width) // 2, (side - crop.height) // 2
    square = Image.new("RGB", (side, side), (_PAPER,) * 3)
    square.paste(Image.fromarray(faded.astype(np.uint8)), (x, y))
    corners = (-x, -y, side - x, side - y)
    seen = maps.part_of(box, tuple(np.divide(corners, crop.size * 2).tolist()))
    scale = min(float(np.sqrt(_CLOSE_UP_AREA / max(cover.sum(), 1))), 2 * SIDE / side)
    colours, zoom = maps.to_lab(crop, scale), scale * side / native
    inner = maps.resized(cover, colours)
    return GarmentCrop(box, colours, inner >= inner.max() / 2, zoom, models.embedding(square), seen)


def shared_among_alike(values: Map, patches: Map) -> Map:
    """Each patch's values, averaged with those of the patches that look like it."""
    vectors = maps.rows(patches)
    weights = special.softmax(vectors @ vectors.T / 0.1, axis=1)
    return np.asarray(weights @ values.reshape(len(vectors), -1)).reshape(values.shape)


def _parts(photo: Photo, embedding: Embedding, seen: Box) -> Map:
    left, top, right, bottom = seen
    places = (maps.centres(photo.patches) - (top, left)) / (bottom - top, right - left)
    parts = maps.sampled(phrases.part_chances(embedding.cells), places)
    # SigLIP fills a blank wall with whatever else is in the picture, where DINOv2 sets the figure
    # apart. In a busy scene DINOv2 may set the sky apart instead, and SigLIP needs no help.
    figure = _figure(photo.patches)
    if np.average(parts[..., BodyPart.BACKGROUND], weights=figure) < 0.4:
        busy = maps.resized(maps.edges(photo.colours) > 15, figure)
        figure = np.maximum(figure, np.minimum(2 * busy, 1))
        parts = parts * figure[..., None]
        parts[..., BodyPart.BACKGROUND] += 1 - figure
    return shared_among_alike(parts, photo.patches)


def _figure(patches: Map) -> Map:
    """The chance that a patch is foreground, from the patches' first principal component."""
    centred = maps.rows(patches) - maps.rows(patches).mean(axis=0)
    _, axis = linalg.eigh(centred.T @ centred, subset_by_index=[centred.shape[1] - 1] * 2)
    component = (centred @ axis).reshape(patches.shape[:2])
    side = (component - threshold_otsu(component)) / (component.std() + 1e-9)
    border = np.concatenate([side[0], side[:, 0], side[:, -1]])
    return maps.sigmoid(-4 * side if np.median(border) > 0 else 4 * side)


def _foreground(photo: Photo) -> Map | None:
    """All that stands on a plain ground, if the ground is plain."""
    colours = photo.colours
    rim = ~maps.shrunk(np.ones(colours.shape[:2], bool), 2)
    distance = np.linalg.norm(colours - np.median(colours[rim], axis=0), axis=2)
    if np.mean(distance[rim] < 8) < 0.8:
        return None
    figure = maps.resized(_figure(photo.patches), colours) > 0.5
    sure, outlines, pale = maps.core(figure, 8), maps.edges(colours), distance < 12
    for faintest in (4, 2):
        smooth = (outlines < faintest) & pale
        mask = ~(maps.grown(ndimage.binary_propagation(rim & smooth, mask=smooth), 1) & pale)
        if np.sum(mask & sure) > 0.75 * sure.sum():
            break
    else:  # white on white, with no outline to stop the ground from flooding it
        mask = maps.grown(maps.shrunk(mask, 1), 1) | maps.shrunk(maps.filled(figure), 4)
    if not mask.any():
        return None
    if np.mean(distance[maps.core(mask, 4)] < 8) < 0.15:
        # The garment has not the ground's colour, so these are gaps, as under an arm.
        mask &= ~(maps.grown(maps.shrunk(smooth & (distance < 3), 1), 3) & pale)
    return maps.without_specks(mask, 0.05) if mask.any() else None
