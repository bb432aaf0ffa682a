"""The columns that exports share. Every row says that a model labelled it."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, Literal

import pyarrow as pa

from judgekit.analysis.critique.defects import Flaw
from judgekit.analysis.critique.folders import ExportRow
from judgekit.analysis.critique.images import ImageCritique
from judgekit.analysis.critique.result import Critiques
from judgekit.datasets.lots import lot
from judgekit.errors import InputError

Split = Literal["train", "test"]


def provenance(critiques: Critiques) -> ExportRow:
    names = ("label_source", "judge", "model", "rubric", "protocol")
    return {name: getattr(critiques, name) for name in names}


def findings(critiques: Critiques, image: ImageCritique) -> ExportRow:
    return {
        "input": image.input,
        "system": image.system,
        "critique": image.text,
        "defects": None if image.defects is None else list(map(asdict, image.defects)),
        "strengths": list(image.strengths),
        **score_columns(critiques, image),
        **provenance(critiques),
    }


def score_columns(critiques: Critiques, image: ImageCritique) -> ExportRow:
    return {f"score_{name}": (image.scores or {}).get(name) for name in critiques.spec.dimensions}


def column_types(row: ExportRow) -> dict[str, Any]:
    """Declared, so that a column has one type whether or not anything was found."""
    flaw = {each.name: pa.string() for each in fields(Flaw)}
    flaw |= {"garment": pa.int64(), "box": pa.list_(pa.float64())}
    known = {
        "defects": pa.list_(pa.struct(flaw)),
        "strengths": pa.list_(pa.string()),
        "fields": pa.struct(dict.fromkeys(row.get("fields", ()), pa.string())),
        "source_row": pa.int64(),
    }
    return {
        name: known.get(name, pa.float64() if name.startswith("score_") else pa.string())
        for name in row
    }


def split_inputs(critiques: Critiques, test_share: float, seed: int) -> Mapping[str, Split]:
    """Over all the run's inputs, so that every export from it has the same split.

    Inputs are ordered by a hash, so adding some moves only the few that lie at the cut.
    """
    if not 0 < test_share < 1:
        raise InputError(f"--test-share is a share between 0 and 1, such as 0.1, not {test_share}.")
    inputs = {name for name, _ in critiques.run.items}
    if len(inputs) < 2:
        raise InputError("A split by input needs at least two inputs. Leave out --test-share.")

    held_out = min(max(1, round(test_share * len(inputs))), len(inputs) - 1)
    order = sorted(inputs, key=lambda name: lot(seed, name))
    return {name: "test" if place < held_out else "train" for place, name in enumerate(order)}
