"""Critiques as data that other tools read."""

import hashlib
import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import pyarrow as pa

from judgekit.aliases import StrPath
from judgekit.analysis.critique.compute import FROM_CHECKLIST
from judgekit.analysis.critique.conversations import SHAPES, conversation_of, llama_factory_index
from judgekit.analysis.critique.folders import IMAGES, ExportFolder, ExportRow, Files, export_folder
from judgekit.analysis.critique.images import ImageCritique
from judgekit.analysis.critique.pairs import ChosenAndRejected, preferences
from judgekit.analysis.critique.parquet import write_parquet
from judgekit.analysis.critique.pictures import write_pictures
from judgekit.analysis.critique.result import Critiques
from judgekit.analysis.critique.rows import (
    Split,
    column_types,
    findings,
    provenance,
    split_inputs,
)
from judgekit.datasets.items import RESULT
from judgekit.errors import InputError
from judgekit.text import count, require_choice

log = logging.getLogger(__name__)
ExportFormat = Literal[
    "dataset", "chat", "parquet", "pairs", "trl", "swift", "llama-factory", "pictures"
]
_METADATA = "metadata.jsonl"
_FLAT = ("swift", "llama-factory")
"""These read a file of rows with paths in it. The others are folders of images for `datasets`."""


@dataclass(frozen=True)
class _Entry:
    """One row to come: the results of one input that it shows, and how it is made from them."""

    images: Sequence[ImageCritique]
    row: Callable[..., ExportRow]
    """Takes the files of each."""


def export_critiques(
    critiques: Critiques,
    to: StrPath,
    *,
    format: ExportFormat = "dataset",
    test_share: float | None = None,
    seed: int = 0,
    pair_by: str | None = None,
    min_gap: float | None = None,
) -> int:
    """Write the critiques, and return the number of rows.

    Args:
        critiques: What `critique` returned.
        to: A new or empty folder, or an earlier export of this format. A file for "parquet".
        format: "dataset", "chat" and "pairs" (chosen and rejected results) load with
            `datasets.load_dataset(to)`. "trl", "swift" and "llama-factory" are for those trainers.
            "parquet" has a row for every item, to join to the source data. "pictures" draws each
            critique with its boxes and heat map.
        test_share: The share of inputs to hold out, with all their results, as a test split.
        seed: Chooses those inputs.
        pair_by: The dimension that orders a pair. By default `overall` where it covers the others,
            and otherwise a result's lowest score.
        min_gap: How far a pair's scores must differ. By default an eighth of the scale.
    """
    require_choice("format", format, ExportFormat)
    path = Path(to)
    splits = None if test_share is None else split_inputs(critiques, test_share, seed)
    if format == "pictures":
        return write_pictures(critiques, path)
    if format == "parquet":
        return write_parquet(critiques, path, splits)
    if format == "pairs":
        entries = [
            _Entry([pair.chosen, pair.rejected], partial(_pair_row, critiques, pair))
            for pair in preferences(critiques, pair_by, min_gap)
        ]
    else:
        entries = _image_entries(critiques, format, path)
    written = _write_folder(critiques, entries, path, format, splits)
    if format in SHAPES and critiques.protocol == "checklist":
        log.warning(f"Warning: {FROM_CHECKLIST} A model tuned on it will learn its templates.")
    if format == "chat":
        log.warning(
            f"Warning: ms-swift would take the `system` column of {path} for the system prompt, "
            "and show the model which system made each result. For ms-swift, use --swift."
        )
    return written


def _image_entries(critiques: Critiques, format: str, folder: Path) -> list[_Entry]:
    if format == "dataset":
        slices = {name: None for item in critiques.run.items.values() for name in item.fields}
        images = [image for image in critiques.images if image.text]
        row = partial(_dataset_row, critiques, slices)
    else:
        images = [image for image in critiques.images if image.defects is not None]
        row = partial(_conversation_row, critiques, format, folder.resolve())
    if not images:
        raise InputError(f"{critiques.judge} gave no defect list, so there is nothing to tune on.")
    if lacking := len(critiques.images) - len(images):
        log.warning(f"{folder} leaves out {count(lacking, 'item')} without a whole critique.")
    return [_Entry([image], partial(row, image)) for image in images]


def _dataset_row(
    critiques: Critiques, slices: Iterable[str], image: ImageCritique, files: Files
) -> ExportRow:
    row = {f"{RESULT}_file_name": files[RESULT][0]} | _given_columns(critiques, files)
    row |= findings(critiques, image)
    fields = critiques.run.items[image.input, image.system].fields
    # Nested, so that no column of the user's is taken for a file name or for one of ours.
    return row | {"fields": {name: fields.get(name) for name in slices}} if slices else row


def _pair_row(
    critiques: Critiques, pair: ChosenAndRejected, chosen: Files, rejected: Files
) -> ExportRow:
    fields = critiques.run.items[pair.chosen.input, pair.chosen.system].fields
    texts = {name: fields[name] for name in critiques.spec.texts}
    return {
        "chosen_file_name": chosen[RESULT][0],
        "rejected_file_name": rejected[RESULT][0],
        **_given_columns(critiques, chosen),
        "input": pair.chosen.input,
        "system_chosen": pair.chosen.system,
        "system_rejected": pair.rejected.system,
        "score_chosen": pair.scores[0],
        "score_rejected": pair.scores[1],
        "ordered_by": pair.basis,
        "critique_chosen": pair.chosen.text,
        "critique_rejected": pair.rejected.text,
        **provenance(critiques),
        **({"fields": texts} if texts else {}),
    }


def _given_columns(critiques: Critiques, files: Files) -> ExportRow:
    """`datasets` turns X_file_name into an image column X, and X_file_names into a list."""
    columns: ExportRow = {}
    for name, role in critiques.spec.images.items():
        if role.most > 1:
            columns[f"{name}_file_names"] = files[name]
        else:
            columns[f"{name}_file_name"] = files[name][0]
    return columns


def _conversation_row(
    critiques: Critiques, format: str, folder: Path, image: ImageCritique, files: Files
) -> ExportRow:
    item = critiques.run.items[image.input, image.system]
    conversation = conversation_of(critiques.spec, item, files, image.text or "")
    if format == "swift":  # which looks for images from the working folder
        conversation = replace(conversation, images=[str(folder / i) for i in conversation.images])
    # Trainers put columns named `input` and `system` into the prompt.
    prefix = "" if format == "chat" else "item_"
    return {
        **SHAPES[format](conversation),
        f"{prefix}input": image.input,
        f"{prefix}system": image.system,
        **provenance(critiques),
        "from_checklist": critiques.protocol == "checklist",
    }


def _write_folder(
    critiques: Critiques,
    entries: Sequence[_Entry],
    folder: Path,
    format: str,
    splits: Mapping[str, Split] | None,
) -> int:
    roles = critiques.run.judges[critiques.judge].images
    nested = splits is not None and format not in _FLAT
    rows: dict[str, list[ExportRow]] = defaultdict(list)
    with export_folder(folder, "critiques" if format == "dataset" else format) as export:
        for entry in entries:
            split = splits[entry.images[0].input] if splits else "train"
            items = [critiques.run.items[image.input, image.system] for image in entry.images]
            files = [export.copy_item(item, roles, split if nested else "") for item in items]
            if all(files):
                rows[split].append(entry.row(*files))
        written = sum(map(len, rows.values()))
        export.report(written)
        if splits and len(rows) < 2:
            log.warning(
                f"Every row of {folder} is in the {next(iter(rows))} split: the other inputs "
                "gave no row. Try another --seed or --test-share, or for pairs a lower "
                "--min-gap."
            )
        place = "{}.jsonl" if format in _FLAT else f"{{}}/{_METADATA}" if nested else _METADATA
        names = {split: place.format(split) for split in get_args(Split) if split in rows}
        for split, name in names.items():
            export.write_rows(name, rows[split])
        if format == "llama-factory":
            export.write("dataset_info.json", json.dumps(llama_factory_index(names), indent=2))
        example = next(iter(rows.values()))[0]
        _write_card(critiques, export, names, {} if format in SHAPES else column_types(example))
    return written


def _write_card(
    critiques: Critiques, export: ExportFolder, names: Mapping[str, str], types: Mapping[str, Any]
) -> None:
    """`names` has each split's file of rows."""
    # `datasets` knows a folder in its cache by name and card alone, and would serve the old rows.
    digest = hashlib.sha256(b"".join((export.path / name).read_bytes() for name in names.values()))
    config: dict[str, object] = {
        "config_name": "default",
        "data_files": [{"split": split, "path": _patterns(name)} for split, name in names.items()],
        "description": f"Rows {digest.hexdigest()[:16]}",
    }
    if types:
        config["features"] = [_feature(name, kind) for name, kind in types.items()]
    facts = json.dumps(provenance(critiques), indent=2).replace("\n", "\n    ")
    caveat = f" {FROM_CHECKLIST}" if critiques.protocol == "checklist" else ""
    export.write(
        "README.md",
        "---\nannotations_creators: [machine-generated]\n"
        f"configs: {json.dumps([config], ensure_ascii=False)}\n---\n\n"
        "# Model-labelled image critiques\n\n"
        f"A model made these labels, and no person has checked them.{caveat}\n\n    {facts}\n\n"
        "The images keep the licence of the data that they came from.\n",
    )


def _patterns(rows: str) -> list[str]:
    return [rows, rows.replace(_METADATA, f"{IMAGES}/*")] if _METADATA in rows else [rows]


def _feature(name: str, kind: Any) -> ExportRow:
    """A column as a dataset card declares it."""
    if column := re.fullmatch(r"(.+)_file_name(s?)", name):
        return {"name": column[1], "list" if column[2] else "dtype": "image"}
    return _field(name, kind)


def _field(name: str, kind: Any) -> ExportRow:
    listed = pa.types.is_list(kind)
    kind = kind.value_type if listed else kind
    if pa.types.is_struct(kind):
        parts = [_field(part.name, part.type) for part in kind]
        return {"name": name, "list" if listed else "struct": parts}
    return {"name": name, "list" if listed else "dtype": str(kind)}
