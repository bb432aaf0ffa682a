"""Parting a run's items into manifests by their scores."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from judgekit.analysis.critique.export import ExportRow, provenance
from judgekit.analysis.critique.folders import ImageCopies, export_folder
from judgekit.analysis.critique.result import Critiques
from judgekit.errors import InputError
from judgekit.io.tables import write_table
from judgekit.media.images import BadImage, source_at
from judgekit.runs.records import ImageEntry, ScaleInfo
from judgekit.stats.base import TIE_DECIMALS
from judgekit.text import require_known


@dataclass(frozen=True)
class Filtered:
    """How many items each manifest has."""

    kept: int
    rejected: int
    unscored: int


def filter_manifest(
    critiques: Critiques, to: str | os.PathLike[str], *, threshold: float | Mapping[str, float]
) -> Filtered:
    """Write `kept.csv`, `rejected.csv` and `unscored.csv` into the folder `to`.

    An item is kept if it scores at least `threshold` on every dimension, or on each one named.
    An item with no score is neither kept nor rejected.
    """
    folder, dimensions = Path(to), critiques.run.judges[critiques.judge].dimensions
    least = _thresholds(threshold, dimensions)
    roles = critiques.run.rubric(critiques.judge).spec.images
    several = [name for name, role in roles.items() if role.most > 1]
    parts: dict[str, list[ExportRow]] = {"kept": [], "rejected": [], "unscored": []}
    with export_folder(folder, "manifests") as copies:
        for image in critiques.images:
            item, scores = critiques.run.items[image.input, image.system], image.scores or {}
            low = [d for d in least if scores and round(scores[d] - least[d], TIE_DECIMALS) < 0]
            row: ExportRow = {"input": item.input, "system": item.system}
            row |= {role: _cell(own, folder, copies) for role, own in item.images.items()}
            if image.status == "bad_input":
                # A run lists only readable images, and half an outfit must not pass for a whole.
                row |= dict.fromkeys(several, "")
            row |= item.fields
            row |= {f"score_{name}": scores.get(name) for name in dimensions}
            row["why"] = "; ".join(f"{d} is below {least[d]:g}" for d in low) or image.reason
            row |= {
                name if name.startswith("label_") else f"label_{name}": value
                for name, value in provenance(critiques).items()
            }
            parts["rejected" if low else "kept" if scores else "unscored"].append(row)
        columns = list(dict.fromkeys(key for rows in parts.values() for row in rows for key in row))
        for name, rows in parts.items():
            write_table(pd.DataFrame(rows, columns=columns), folder / f"{name}.csv")
    return Filtered(**{name: len(rows) for name, rows in parts.items()})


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


def _cell(images: tuple[ImageEntry, ...], folder: Path, copies: ImageCopies) -> str:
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
