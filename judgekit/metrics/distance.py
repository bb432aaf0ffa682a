"""`distance`: how far each system's results lie, as a set, from a set of real photographs."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from judgekit.aliases import Progress, StrPath, no_progress
from judgekit.config import cache_folder
from judgekit.datasets.items import PERSON, REFERENCE, RESULT, Item, Needs
from judgekit.datasets.load import DataSource, load_dataset
from judgekit.datasets.results import index_images
from judgekit.errors import InputError
from judgekit.media.images import ImageSource
from judgekit.metrics import inception
from judgekit.metrics.distance_result import (
    ENOUGH_IMAGES,
    INCEPTION,
    Distance,
    DistanceResult,
    conclude,
)
from judgekit.metrics.encoder import DEFAULT_EXTRACTOR, EXTRACTORS, Encoder
from judgekit.metrics.features import encode_all, open_all
from judgekit.stats import distances
from judgekit.stats.arrays import Floats
from judgekit.stats.base import FEWEST_CLUSTERS, ROUGH_CLUSTERS, Estimate
from judgekit.text import count, listing

FEWEST_IMAGES = 2
PARTS = 20
_WIDTHS = {**EXTRACTORS, INCEPTION: inception.WIDTH}

FeaturesBySystem = Mapping[str, Mapping[str, Floats]]
"""Features by system and input."""


def distance(
    data: DataSource = ".",
    *,
    real: StrPath | None = None,
    extractor: str = DEFAULT_EXTRACTOR,
    columns: Mapping[str, str] | None = None,
    pairs: str | None = None,
    results: Sequence[StrPath] = (),
    height: int | None = None,
    weights: StrPath | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> DistanceResult:
    """Fréchet and kernel distances from each system's results to a set of real photographs.

    Args:
        data: A manifest, a data folder, a DataFrame or rows.
        real: A folder of photographs. By default, the data's reference images, or else its person
            images.
        extractor: `dinov2-small`, `dinov2-base` or `dinov2-large`; or `inception-clean`, which
            gives FID and KID.
        columns, pairs, results: How the data is read, as for `score`.
        height: For FID and KID: every image is first resized to this many pixels.
        weights: For FID and KID: a local copy of the published Inception file.
        seed: Of the parts that the intervals are made from.
        progress: Called with the stage, how much of it is done, and its size.
    """
    encoder = _encoder(extractor, height, weights)
    dataset = load_dataset(
        data, Needs(), columns=columns, pairs=pairs, results=[Path(p) for p in results]
    )
    notes, problems = list(dataset.notes), list[str]()
    name, sources = _real_set(dataset.items, real)
    photos = open_all(enumerate(sources), problems).values()
    made = open_all(
        (((i.system, i.input), s) for i in dataset.items for s in i.images.get(RESULT, ())),
        problems,
    )
    with closing(encoder):
        truth = encode_all(encoder, {p.sha256: p for p in photos}, problems, progress)
        vectors = encode_all(encoder, made, problems, progress)
    if problems:
        notes.append(f"Left out {count(len(problems), 'image')}, first {problems[0]}.")
    width = _WIDTHS[extractor]
    by_system: dict[str, dict[str, Floats]] = {item.system: {} for item in dataset.items}
    for (system, input_id), vector in vectors.items():
        by_system[system][input_id] = vector[:width]
    compared = _comparable(by_system, notes)
    if not compared or len(truth) < FEWEST_IMAGES:
        raise InputError(
            f"A distance takes {FEWEST_IMAGES} or more readable images on each side; there are "
            f"{len(vectors):,} results in all and {len(truth):,} in {name}. {' '.join(notes)}"
        )
    photographs = np.array([truth[digest][:width] for digest in sorted(truth)])
    # KID as published keeps the pair of a result and its own photograph, so it is kept here too.
    related = {} if extractor == INCEPTION else _own_photographs(dataset.items, sorted(truth))
    rows = _measure(compared, photographs, related, seed)
    notes += _warnings(rows, len(truth), width)
    if copies := sum(image.sha256 in truth for image in made.values()):
        notes.append(f"The real set holds {count(copies, 'result')}, which flatters the distance.")
    result = DistanceResult(
        conclusion="",
        notes=tuple(notes),
        distances=tuple(rows),
        extractor=encoder.name,
        real=name,
        real_images=len(truth),
        seed=seed,
        paired=all(item.images.get(REFERENCE) for item in dataset.items),
    )
    return replace(result, conclusion=conclude(result))


def _encoder(
    extractor: str, height: int | None, weights: StrPath | None
) -> Encoder | inception.Inception:
    if extractor not in _WIDTHS:
        raise InputError(f"There is no extractor {extractor!r}. Use {' or '.join(_WIDTHS)}.")
    if extractor == INCEPTION:
        return inception.Inception(height, Path(weights) if weights else None)
    if height is not None or weights:
        raise InputError(f"--height and --weights go with --extractor {INCEPTION}.")
    return Encoder(extractor, cache_folder())


def _real_set(items: Sequence[Item], folder: StrPath | None) -> tuple[str, list[ImageSource]]:
    if folder is not None:
        if not Path(folder).is_dir():
            raise InputError(f"{folder} is not a folder. --real takes a folder of photographs.")
        files = index_images(Path(folder)).values()
        return os.fspath(folder), [file for same_name in files for file in same_name]
    for role in (REFERENCE, PERSON):
        sources = [source for item in items for source in item.images.get(role, ())]
        if sources:
            unique = {s if isinstance(s, Hashable) else id(s): s for s in sources}
            return f"the {role} images", list(unique.values())
    raise InputError("The data has no reference or person images. Give a folder with --real.")


def _own_photographs(items: Sequence[Item], real: Sequence[str]) -> dict[str, set[int]]:
    """For each input, the places among the `real` hashes of its person and reference images."""
    place = {digest: at for at, digest in enumerate(real)}
    sources = {
        (item.input, role): source
        for item in items
        for role in (PERSON, REFERENCE)
        for source in item.images.get(role, ())
    }
    places: dict[str, set[int]] = {}
    for (name, _), image in open_all(sources.items(), []).items():
        if image.sha256 in place:
            places.setdefault(name, set()).add(place[image.sha256])
    return places


def _comparable(by_system: FeaturesBySystem, notes: list[str]) -> FeaturesBySystem:
    """Each system on the inputs that all of them have, since the distances depend on both the
    number and the kind of images."""
    kept = {
        name: features for name, features in by_system.items() if len(features) >= FEWEST_IMAGES
    }
    if few := sorted(by_system.keys() - kept.keys()):
        notes.append(f"Left out {listing(few)}, with fewer than {FEWEST_IMAGES} results.")
    most = max(map(len, kept.values()), default=0)
    shared = set.intersection(*map(set, kept.values())) if kept else set()
    if all(len(features) == len(shared) for features in kept.values()):
        return kept
    if len(shared) < max(FEWEST_IMAGES, most / 2):
        notes.append(
            "The systems share too few inputs, so each is measured on its own. Their distances "
            "also reflect their inputs and numbers, and do not compare."
        )
        return kept
    sizes = listing(f"{name} has {len(features):,}" for name, features in kept.items())
    notes.append(f"Used the {count(len(shared), 'input')} that every system has ({sizes}).")
    return {name: {key: features[key] for key in shared} for name, features in kept.items()}


def _measure(
    by_system: FeaturesBySystem, real: Floats, photographs: Mapping[str, set[int]], seed: int
) -> list[Distance]:
    """Nearest first."""
    frechet, kernel = {}, {}
    for system, features in sorted(by_system.items()):
        parts = min(PARTS, len(real), len(features))
        # The same seed deals systems with the same inputs alike, which pairs their differences.
        rng = np.random.default_rng(seed)
        real_part, part = (rng.permutation(n) % parts for n in (len(real), len(features)))
        made = np.array([features[key] for key in sorted(features)])
        sets = made, real, part, real_part, parts if parts >= FEWEST_CLUSTERS else 0
        frechet[system] = distances.frechet_jackknife(*sets)
        related = [
            (row, at) for row, key in enumerate(sorted(features)) for at in photographs.get(key, ())
        ]
        # In a tiny set the related pairs may be all that there are.
        related = related if len(related) < len(features) * (len(real) - 1) else []
        kernel[system] = distances.kernel_jackknife(*sets, related)
    order = sorted(kernel, key=lambda system: kernel[system][0])
    paired = _all_equal(features.keys() for features in by_system.values())
    estimate = distances.jackknife_estimate
    return [
        Distance(
            system,
            len(by_system[system]),
            _not_negative(estimate(frechet[system])),
            estimate(kernel[system]),
            estimate(kernel[system] - kernel[order[0]]) if paired and at else None,
        )
        for at, system in enumerate(order)
    ]


def _not_negative(estimate: Estimate) -> Estimate:
    return replace(estimate, low=estimate.low and max(estimate.low, 0.0))


def _all_equal(values: Iterable[object]) -> bool:
    first, *rest = values
    return all(each == first for each in rest)


def _warnings(rows: Sequence[Distance], real: int, width: int) -> list[str]:
    fewest = min(real, *(row.n for row in rows))
    notes = []
    if fewest < ENOUGH_IMAGES:
        singular = ""
        if fewest <= width:
            singular = f", too few to estimate a covariance of {width} features"
        notes.append(
            f"Small sample: the smallest set has {count(fewest, 'image')}{singular}. The Fréchet "
            "distance is then much too high, by an amount that differs between systems and that "
            "its interval does not cover. Prefer the kernel distance, which is unbiased."
        )
    if fewest < FEWEST_CLUSTERS:
        notes.append(f"Intervals need {FEWEST_CLUSTERS} images in each set.")
    elif fewest < ROUGH_CLUSTERS:
        notes.append(f"Intervals from fewer than {ROUGH_CLUSTERS} images are rough.")
    return notes
