"""Parting a run's items into manifests by their scores."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit.aliases import StrPath
from judgekit.analysis.calibrate.compute import apply_calibration
from judgekit.analysis.critique.folders import ExportFolder, ExportRow, export_folder
from judgekit.analysis.critique.images import ImageCritique
from judgekit.analysis.critique.result import Critiques
from judgekit.analysis.critique.rows import provenance, score_columns
from judgekit.analysis.loading.calibrated.stored import Calibration, load_calibration
from judgekit.errors import InputError
from judgekit.io.tables import write_table
from judgekit.media.images import BadImage, source_at
from judgekit.runs.records import ImageEntry, ScaleInfo
from judgekit.schema import ITEM
from judgekit.stats.arrays import at_least
from judgekit.text import require_known

_Sorter = Callable[[ImageCritique], tuple[str, ExportRow]]
"""Gives an image's manifest, and the columns that say why."""


@dataclass(frozen=True)
class Filtered:
    """How many items each manifest has."""

    kept: int
    rejected: int
    unscored: int


def filter_manifest(
    critiques: Critiques,
    to: StrPath,
    *,
    threshold: float | Mapping[str, float] | Calibration | StrPath,
) -> Filtered:
    """Part a run's items into `kept.csv`, `rejected.csv` and `unscored.csv`.

    An item that lacks one of the scores, and fails no other, is neither kept nor rejected.

    Args:
        critiques: What `critique` returned.
        to: The folder to write.
        threshold: The least score on every dimension, or on each one named; or a calibration that
            has a threshold, or its file.
    """
    folder = Path(to)
    if isinstance(threshold, Calibration | str | os.PathLike):
        sort = _by_calibration(critiques, load_calibration(threshold))
    else:
        least = _thresholds(threshold, critiques.run.judges[critiques.judge].dimensions)
        sort = partial(_part_for, least=least)
    roles = critiques.spec.images
    several = [name for name, role in roles.items() if role.most > 1]
    parts: dict[str, list[ExportRow]] = {"kept": [], "rejected": [], "unscored": []}
    with export_folder(folder, "manifests") as copies:
        for image in critiques.images:
            item = critiques.run.items[image.input, image.system]
            part, findings = sort(image)
            row: ExportRow = {"input": item.input, "system": item.system}
            row |= {role: _cell(entries, folder, copies) for role, entries in item.images.items()}
            if image.status == "bad_input":
                # A run lists only readable images, and half an outfit must not pass for a whole.
                row |= dict.fromkeys(several, "")
            row |= item.fields
            row |= score_columns(critiques, image)
            row |= findings
            row |= {
                name if name.startswith("label_") else f"label_{name}": value
                for name, value in provenance(critiques).items()
            }
            parts[part].append(row)
        columns = list(dict.fromkeys(key for rows in parts.values() for row in rows for key in row))
        for name, rows in parts.items():
            write_table(pd.DataFrame(rows, columns=columns), folder / f"{name}.csv")
    return Filtered(**{name: len(rows) for name, rows in parts.items()})


def _by_calibration(critiques: Critiques, calibration: Calibration) -> _Sorter:
    threshold = calibration.threshold
    if not threshold:
        raise InputError(
            f"The calibration {calibration.name} has no threshold. Calibrate with --usable-at, and "
            "see that it finds one."
        )
    table = apply_calibration(calibration, critiques.run.folder)
    rows = table[table["dimension"] == threshold.dimension].set_index(ITEM).to_dict("index")
    rule = f"{threshold.dimension} by {calibration.name} is worse than {threshold.score:g}"

    def sort(image: ImageCritique) -> tuple[str, ExportRow]:
        row = rows.get((image.input, image.system))
        if not row or not row["passes"]:
            return "unscored", {"why": image.reason or (row["rationale"] if row else "")}
        part, why = ("kept", "") if row["passes"] == "yes" else ("rejected", rule)
        return part, {"score_calibrated": row["score"], "why": why}

    return sort


def _part_for(image: ImageCritique, least: Mapping[str, float]) -> tuple[str, ExportRow]:
    scores = image.scores or {}
    given = [name for name in least if name in scores]
    if low := [name for name in given if not at_least(np.array(scores[name]), least[name])]:
        return "rejected", {"why": "; ".join(f"{name} is below {least[name]:g}" for name in low)}
    if lacking := [name for name in least if name not in scores]:
        unassessed = "; ".join(f"{name} was not assessed" for name in lacking)
        return "unscored", {"why": image.reason or unassessed}
    return "kept", {"why": ""}


def _thresholds(
    threshold: float | Mapping[str, float], dimensions: Mapping[str, ScaleInfo]
) -> Mapping[str, float]:
    least = threshold if isinstance(threshold, Mapping) else dict.fromkeys(dimensions, threshold)
    if not least:
        raise InputError("The threshold names no dimension. Give a number, as in fit=3.5.")
    require_known("dimension", least, dimensions)
    for name, value in least.items():
        low, high = dimensions[name].min, dimensions[name].max
        if low is not None and high is not None and not low <= value <= high:
            raise InputError(f"{name} runs from {low:g} to {high:g}, so {value:g} cannot part it.")
    return least


def _cell(images: tuple[ImageEntry, ...], folder: Path, copies: ExportFolder) -> str:
    """Files are pointed to where they lie. Images inside Parquet shards are copied out."""
    paths = []
    for image in images:
        try:
            source = source_at(image.source)
            paths.append(_path(source, folder) if isinstance(source, Path) else copies.copy(image))
        except BadImage as error:
            raise InputError(
                f"A manifest needs image files, but {error}. Score the data from files."
            ) from None
    return json.dumps(paths) if any(";" in path for path in paths) else ";".join(paths)


def _path(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # another Windows drive
        return file.as_posix()
