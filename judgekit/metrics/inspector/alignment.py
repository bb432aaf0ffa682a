"""Laying one photograph over another, by stretching and shifting it along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from judgekit.metrics.inspector import maps
from judgekit.metrics.inspector.maps import Map

_FEWEST_MATCHES = 8


@dataclass(frozen=True)
class Overlay:
    """From places in one image to places in another. Both pairs are down, then across."""

    stretch: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)

    def __call__(self, places: Map) -> Map:
        return np.asarray((places - 0.5) * self.stretch + 0.5 + self.shift)

    def inverse(self, places: Map) -> Map:
        return np.asarray((places - 0.5 - self.shift) / self.stretch + 0.5)


def by_patches(patches: Map, others: Map, among: Map | None = None) -> Overlay:
    """Fitted to the patches that are each other's best match. `among` masks the first map."""
    chosen = np.ones(patches.shape[:2], bool) if among is None else among
    if chosen.sum() < _FEWEST_MATCHES:
        return Overlay()
    likeness = patches[chosen] @ maps.rows(others).T
    best = likeness.argmax(axis=1)
    mutual = likeness.argmax(axis=0)[best] == np.arange(len(best))
    if mutual.sum() < _FEWEST_MATCHES:
        return Overlay()
    starts, ends = (
        maps.centres(patches)[chosen][mutual],
        maps.rows(maps.centres(others))[best[mutual]],
    )

    def misfit(numbers: Map) -> Map:
        return np.ravel(_overlay(numbers)(starts) - ends)

    return _overlay(optimize.least_squares(misfit, [1, 1, 0, 0], loss="cauchy", f_scale=0.02).x)


def by_light(light: Map, where: Map, other: Map, guesses: Sequence[Overlay]) -> Overlay:
    """The overlay near one of the guesses under which `other` best matches `light` in a mask."""
    places, target = maps.some(maps.centres(light)[where]), maps.some(light[where])
    gradient = np.moveaxis(np.array(np.gradient(other)), 0, 2) * other.shape

    def misfit(numbers: Map) -> Map:
        return np.asarray(maps.sampled(other, _overlay(numbers)(places)) - target)

    def slopes(numbers: Map) -> Map:
        along = maps.sampled(gradient, _overlay(numbers)(places))
        return np.hstack([along * (places - 0.5), along])

    # The loss is robust, since what a try-on has rightly changed must not pull the fit.
    fits = [
        optimize.least_squares(
            misfit,
            [*guess.stretch, *guess.shift],
            slopes,
            loss="cauchy",
            f_scale=3,
            max_nfev=15,
            ftol=1e-3,
        )
        for guess in guesses
    ]
    return _overlay(min(fits, key=lambda fit: fit.cost).x)


def _overlay(numbers: Map) -> Overlay:
    down, across, lower, further = numbers.tolist()
    return Overlay((down, across), (lower, further))
