"""The photographs side by side: what changed, and where each garment is worn in the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from judgekit.metrics.inspector import alignment, maps, phrases
from judgekit.metrics.inspector.alignment import Overlay
from judgekit.metrics.inspector.maps import Map
from judgekit.metrics.inspector.models import Models
from judgekit.metrics.inspector.photos import (
    GarmentCrop,
    GarmentPhoto,
    ParsedPhoto,
    Photo,
    close_up,
    shared_among_alike,
)
from judgekit.metrics.inspector.phrases import CLOTHES, BodyPart, GarmentKind

VISIBLE = 6.0
"""A distance in CIELAB that is plain to see, and beyond what compression does."""


@dataclass(frozen=True)
class Changes:
    """The person's photo laid over the result. Maps are on the result's grids."""

    person: ParsedPhoto
    result: Photo
    overlay: Overlay
    before: Map
    """The colours of the person's photo."""
    parts: Map
    """The chance of each `BodyPart` in the person's photo."""
    difference: Map
    """In CIELAB, pixel by pixel."""
    likeness: Map
    """Of each patch of the result, a row each, to each patch of the person's photo."""
    near: Map
    """Which of those pairs lie at the same place, give or take a patch."""

    @cached_property
    def kept(self) -> Map:
        """Each patch's likeness to what was at its place."""
        return self.on_patches(np.where(self.near, self.likeness, 0).max(axis=1))

    @cached_property
    def repainted(self) -> Map:
        """The share of each patch's pixels that visibly changed."""
        return maps.resized(self.difference > VISIBLE, self.result.patches)

    @cached_property
    def changed(self) -> Map:
        """From 0 to 1: a patch has other colours and a slightly other look, or quite another."""
        recoloured = self.repainted * np.clip((0.97 - self.kept) / 0.1, 0, 1)
        return np.asarray(np.clip(np.maximum(recoloured, (0.9 - self.kept) / 0.15), 0, 1))

    @cached_property
    def loss(self) -> Map:
        """1 less `kept`, only where pixels changed: new clothes alter the look of all around."""
        return np.asarray((1 - self.kept) * np.minimum(4 * self.repainted, 1))

    @cached_property
    def lost_anywhere(self) -> Map:
        """1 less the likeness of what was at each place to its best match in the result."""
        lost = 1 - self.likeness.max(axis=0).reshape(self.person.patches.shape[:2])
        return maps.sampled(lost, self.overlay(maps.centres(self.result.patches)))

    @cached_property
    def parts_now(self) -> Map:
        """The chance of each `BodyPart` in the result, from the patches that it looks like."""
        weights = special.softmax(self.likeness / 0.05, axis=1)
        return np.asarray(weights @ maps.rows(self.person.parts)).reshape(self.parts.shape)

    def on_patches(self, values: Map) -> Map:
        return values.reshape(self.result.patches.shape[:2])


@dataclass(frozen=True, eq=False)
class GivenGarment:
    photo: GarmentPhoto
    mask: Map
    view: GarmentCrop
    kind: GarmentKind


@dataclass(frozen=True)
class Scene:
    changes: Changes
    garments: Sequence[GivenGarment]
    worn: Sequence[Map]
    """For each garment, the pixels of the result that stand in its place. There may be none."""
    explained: Map
    """Each patch's best likeness to any patch of any input."""

    @cached_property
    def dressed(self) -> Map:
        """The pixels of all the garments."""
        return np.asarray(np.any([np.zeros_like(self.changes.difference), *self.worn], axis=0))

    @cached_property
    def clear(self) -> Map:
        """The patches that no garment reaches."""
        return maps.resized(maps.grown(self.dressed, 3), self.explained) < 0.1

    @cached_property
    def replaced_clothes(self) -> list[BodyPart]:
        cover, parts = maps.resized(self.dressed, self.explained), self.changes.parts.argmax(axis=2)
        given = {part for garment in self.garments for part in garment.kind.covers}
        return [
            part
            for part in CLOTHES
            if part in given or cover[parts == part].sum() > 0.4 * np.sum(parts == part)
        ]

    @cached_property
    def kept_clothes(self) -> list[BodyPart]:
        """Those that should have stayed. Half of a dress cannot, once the other is replaced."""
        person = self.changes.person
        if self.replaced_clothes and all(person.shows(part).any() for part in CLOTHES):
            colours = maps.resized(person.colours, person.patches)
            upper, lower = (np.median(colours[person.shows(part)], axis=0) for part in CLOTHES)
            if np.linalg.norm(upper - lower) < VISIBLE:
                return []
        return [part for part in CLOTHES if part not in self.replaced_clothes]

    def still_visible(self, *parts: BodyPart) -> Map:
        """The patches where the person's photo has these parts, and no garment now lies."""
        changes = self.changes
        in_frame = np.abs(changes.overlay(maps.centres(self.clear)) - 0.5).max(axis=2) < 0.5
        return np.asarray((changes.parts[..., parts].sum(axis=2) > 0.5) & self.clear & in_frame)


def compare(person: ParsedPhoto, result: Photo) -> Changes:
    overlay = _line_up(person, result)
    places = overlay(maps.centres(result.patches))
    apart = maps.rows(places)[:, None] - maps.rows(maps.centres(person.patches))
    before = maps.sampled(person.colours, overlay(maps.centres(result.colours)))
    return Changes(
        person=person,
        result=result,
        overlay=overlay,
        before=before,
        parts=maps.sampled(person.parts, places),
        difference=_difference(before, result.colours),
        likeness=maps.rows(result.patches) @ maps.rows(person.patches).T,
        near=np.abs(apart * person.patches.shape[:2]).max(axis=2) < 1.5,
    )


def meant_parts(photo: GarmentPhoto, changes: Changes) -> tuple[BodyPart, ...]:
    """Of all that someone else wears, the parts whose counterparts in the result have changed."""
    if photo.product:
        return ()
    likeness = maps.rows(changes.result.patches) @ maps.rows(photo.patches).T
    changed = changes.changed.ravel()[likeness.argmax(axis=0)].reshape(photo.patches.shape[:2])
    shown = [part for part in (*CLOTHES, BodyPart.ACCESSORY) if photo.shows(part).mean() > 0.015]
    shares = {part: float(changed[photo.shows(part)].mean()) for part in shown}
    clothes = {part: share for part, share in shares.items() if part in CLOTHES}
    most = max(clothes.values(), default=0.0)
    if most < 0.15 and shares.get(BodyPart.ACCESSORY, 0) > most:
        return (BodyPart.ACCESSORY,)
    return tuple(part for part, share in clothes.items() if share >= 0.7 * most)


def cut_out(photo: GarmentPhoto, parts: Sequence[BodyPart], models: Models) -> GivenGarment | None:
    """The garment in its photograph, or None if none can be made out."""
    if photo.product:
        mask, view = photo.product
    else:
        mask = maps.snapped(photo.parts[..., list(parts)].sum(axis=2), photo.colours)
        mask = maps.without_specks(mask, 0.15)
        if not parts or mask.mean() < 0.005:
            return None
        view = close_up(photo, mask, models)
    return GivenGarment(photo, mask, view, phrases.kind_of(view.embedding.whole))


def locate(changes: Changes, garments: Sequence[GivenGarment]) -> Scene:
    """A patch is a garment's if it looks more like that than like anything that should stay."""
    patches = maps.rows(changes.result.patches)
    to_staying = [np.where(_staying(changes, garments), changes.likeness, 0).max(axis=1)]
    to_garments = []
    for garment in garments:
        likeness = patches @ maps.rows(garment.photo.patches).T
        cover = maps.resized(garment.mask, garment.photo.patches).ravel()
        to_garments.append(likeness[:, cover >= min(0.5, cover.max())].max(axis=1))
        to_staying.append(likeness[:, cover < 0.02].max(axis=1, initial=0) - 0.05)
    worn = []
    for index, likeness in enumerate(to_garments):
        rival = np.max([*to_staying, *to_garments[:index], *to_garments[index + 1 :]], axis=0)
        worn.append(_worn(changes.on_patches(likeness - rival), changes))
    explained = np.max([changes.likeness.max(axis=1), *to_staying, *to_garments], axis=0)
    return Scene(changes, garments, worn, changes.on_patches(explained))


def _line_up(person: Photo, result: Photo) -> Overlay:
    light, other = (maps.smoothed(photo.colours[..., 0], 1.2) for photo in (result, person))
    rough = alignment.by_patches(result.patches, person.patches)
    fine = alignment.by_light(light, np.ones(light.shape, bool), other, [Overlay(), rough])
    # Against a blank wall, lightness alone would stretch the old outline to fit the new one.
    corners = np.array([[0.1, 0.1], [0.9, 0.9]])
    agreed = np.abs(fine(corners) - rough(corners)).max() < 0.04
    return fine if agreed and all(0.4 < each < 2.5 for each in fine.stretch) else Overlay()


def _difference(before: Map, after: Map) -> Map:
    """It forgives a shift of one pixel, and a slight cast over the whole image."""
    before, after = maps.smoothed(before, 1), maps.smoothed(after, 1)
    before = before + np.clip(np.median(maps.rows(after - before), axis=0), -VISIBLE, VISIBLE)

    def beyond(colours: Map, others: Map) -> Map:
        low = ndimage.minimum_filter(others, (3, 3, 1))
        high = ndimage.maximum_filter(others, (3, 3, 1))
        return np.asarray(np.linalg.norm(colours - np.clip(colours, low, high), axis=2))

    return np.asarray(np.maximum(beyond(before, after), beyond(after, before)))


def _staying(changes: Changes, garments: Sequence[GivenGarment]) -> Map:
    """The patches of the person's photo that no garment has replaced."""
    person = changes.person
    changed = changes.changed.ravel()[np.where(changes.near, changes.likeness, -1).argmax(axis=0)]
    sure = person.shows(BodyPart.BACKGROUND) | (person.parts.max(axis=2) > 0.7)
    staying = np.where(
        person.shows(*CLOTHES).ravel(), changed < 0.4, (changed < 0.5) | sure.ravel()
    )
    for part in {part for garment in garments for part in garment.kind.covers}:
        place = person.shows(part).ravel()
        # If nothing changed there, the old clothes are what must be compared with the garment.
        if place.any():
            staying[place] = (changed[place] < 0.05) & (changed[place].mean() >= 0.15)
    return np.asarray(staying)


def _worn(lead: Map, changes: Changes) -> Map:
    """A mask, from how much better a garment explains each patch than its best rival does."""
    result = changes.result
    chance = shared_among_alike(maps.sigmoid((lead + 0.1 * changes.changed) / 0.04), result.patches)
    was_background = maps.resized(changes.parts[..., BodyPart.BACKGROUND], result.colours) > 0.3
    untouched = was_background & (changes.difference < 2)
    chance = maps.resized(chance, result.colours) * np.where(untouched, 0.3, 1)
    mask = maps.snapped(chance, result.colours)
    return maps.without_specks(mask | (maps.filled(mask) & (chance > 0.5)), 0.15)
