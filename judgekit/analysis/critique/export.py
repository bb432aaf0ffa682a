"""Critiques as data that other tools read. Every row says that a model labelled it."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet

from judgekit.analysis.critique.compute import FROM_CHECKLIST
from judgekit.analysis.critique.folders import EXPORT_VERSION, IMAGES, export_folder
from judgekit.analysis.critique.images import Flaw, ImageCritique
from judgekit.analysis.critique.result import Critiques
from judgekit.datasets.items import RESULT
from judgekit.errors import InputError
from judgekit.io.files import replacing, write_atomic
from judgekit.media.images import Embedded, source_at
from judgekit.rubric.spec import Spec
from judgekit.runs.records import ItemEntry
from judgekit.text import count

log = logging.getLogger(__name__)
ExportRow = dict[str, Any]
Files = Mapping[str, list[str]]


def export_critiques(
    critiques: Critiques,
    to: str | os.PathLike[str],
    *,
    format: Literal["dataset", "chat", "parquet"] = "dataset",
) -> int:
    """Write the critiques, and return the number of rows.

    `dataset` and `chat` write a folder with its images, for `datasets.load_dataset(to)`.
    `parquet` writes one file with a row for every item, to join to the source data.
    """
    if format not in _WRITERS:
        raise InputError(f"There is no export {format!r}. Choose {', '.join(_WRITERS)}.")
    return _WRITERS[format](critiques, Path(to))


def provenance(critiques: Critiques) -> ExportRow:
    names = ("label_source", "judge", "model", "rubric", "protocol")
    return {name: getattr(critiques, name) for name in names}


def _findings(critiques: Critiques, image: ImageCritique) -> ExportRow:
    dimensions = critiques.run.judges[critiques.judge].dimensions
    return {
        "input": image.input,
        "system": image.system,
        "critique": image.text,
        "defects": None if image.defects is None else list(map(asdict, image.defects)),
        "strengths": list(image.strengths),
        **{f"score_{name}": (image.scores or {}).get(name) for name in dimensions},
        **provenance(critiques),
    }


def _types(row: ExportRow) -> dict[str, Any]:
    """Declared, so that a column has one type whether or not anything was found."""
    flaw = {each.name: pa.string() for each in fields(Flaw)} | {"garment": pa.int64()}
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


def _feature(name: str, kind: Any) -> ExportRow:
    """A column as a dataset card declares it."""
    if column := re.fullmatch(r"(.+)_file_name(s?)", name):
        return {"name": column[1], "list" if column[2] else "dtype": "image"}
    listed = pa.types.is_list(kind)
    kind = kind.value_type if listed else kind
    if pa.types.is_struct(kind):
        parts = [{"name": part.name, "dtype": str(part.type)} for part in kind]
        return {"name": name, "list" if listed else "struct": parts}
    return {"name": name, "list" if listed else "dtype": str(kind)}


def _write_dataset(critiques: Critiques, folder: Path) -> int:
    spec = critiques.run.rubric(critiques.judge).spec
    slices = dict.fromkeys(name for item in critiques.run.items.values() for name in item.fields)

    def row(image: ImageCritique, item: ItemEntry, files: Files) -> ExportRow:
        # `datasets` turns X_file_name into an image column X, and X_file_names into a list.
        images: ExportRow = {f"{RESULT}_file_name": files[RESULT][0]}
        for role, wanted in spec.images.items():
            several = wanted.most > 1
            images[f"{role}_file_name{'s' * several}"] = files[role] if several else files[role][0]
        # Nested, so that no column of the user's is taken for a file name or for one of ours.
        own = {"fields": {name: item.fields.get(name) for name in slices}} if slices else {}
        return {**images, **_findings(critiques, image), **own}

    scored = [image for image in critiques.images if image.text]
    written, last = _write_folder(critiques, scored, folder, "critiques", row)
    _write_card(critiques, folder, [_feature(*column) for column in _types(last).items()])
    return written


def _write_chat(critiques: Critiques, folder: Path) -> int:
    spec = critiques.run.rubric(critiques.judge).spec
    checklist = critiques.protocol == "checklist"

    def row(image: ImageCritique, item: ItemEntry, files: Files) -> ExportRow:
        return {
            "messages": [
                {"role": "user", "content": _question(spec, item, files)},
                {"role": "assistant", "content": [_text(image.text or "")]},
            ],
            "file_names": [name for own in files.values() for name in own],
            "input": image.input,
            "system": image.system,
            **provenance(critiques),
            "from_checklist": checklist,
        }

    listed = [image for image in critiques.images if image.defects is not None]
    written, _ = _write_folder(critiques, listed, folder, "chat", row)
    _write_card(critiques, folder, [])
    if checklist:
        log.warning(f"Warning: {FROM_CHECKLIST} A model tuned on it will learn its templates.")
    return written


def _question(spec: Spec, item: ItemEntry, files: Files) -> list[ExportRow]:
    """As a judge is asked: no system, and no file name."""
    parts = [_text(f"{name.capitalize()}: {item.fields[name]}") for name in spec.texts]
    for role, own in files.items():
        for number in range(1, len(own) + 1):
            title = role.capitalize() + (f" {number}" if len(own) > 1 else "")
            parts += [_text(f"{title}:"), {"type": "image"}]
    questions = (f"- {name}: {each.question}" for name, each in spec.dimensions.items())
    task = (
        "Critique the result: what is wrong, where and how severely, and what is right. "
        f"Then score it from {spec.scale.min} to {spec.scale.max}."
    )
    return [*parts, _text("\n".join([task, *questions]))]


def _text(text: str) -> ExportRow:
    return {"type": "text", "text": text}


def _write_folder(
    critiques: Critiques,
    images: list[ImageCritique],
    folder: Path,
    kind: str,
    row: Callable[[ImageCritique, ItemEntry, Files], ExportRow],
) -> tuple[int, ExportRow]:
    """Returns the number of rows, and the last of them."""
    if not images:
        raise InputError(f"{critiques.judge} gave no defect list, so there is nothing to tune on.")
    if lacking := len(critiques.images) - len(images):
        log.warning(f"{folder} leaves out {count(lacking, 'item')} without a whole critique.")
    written, last = 0, {}
    with export_folder(folder, kind) as copies, replacing(folder / "metadata.jsonl") as scratch:
        with scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for image in images:
                item = critiques.run.items[image.input, image.system]
                if files := copies.of_item(item, critiques.run.judges[critiques.judge].images):
                    last = row(image, item, files)
                    file.write(json.dumps(last, ensure_ascii=False) + "\n")
                    written += 1
        copies.report(written)
    return written, last


def _write_card(critiques: Critiques, folder: Path, features: list[ExportRow]) -> None:
    config = {"config_name": "default", "data_files": ["metadata.jsonl", f"{IMAGES}/*"]}
    # `datasets` knows a folder in its cache by name and card alone, and would serve the old rows.
    with (folder / "metadata.jsonl").open("rb") as rows:
        config["description"] = f"Rows {hashlib.file_digest(rows, 'sha256').hexdigest()[:16]}"
    configs = [config | ({"features": features} if features else {})]
    facts = json.dumps(provenance(critiques), indent=2).replace("\n", "\n    ")
    write_atomic(
        folder / "README.md",
        "---\nannotations_creators: [machine-generated]\n"
        f"configs: {json.dumps(configs, ensure_ascii=False)}\n---\n\n"
        "# Model-labelled image critiques\n\n"
        "A model made these labels, and no person has checked them. "
        f"{FROM_CHECKLIST * (critiques.protocol == 'checklist')}\n\n    {facts}\n\n"
        "The images keep the licence of the data that they came from.\n",
    )


def _write_parquet(critiques: Critiques, path: Path) -> int:
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path} should end in .parquet.")
    data = Path(critiques.run.info.data)
    root = data if data.is_dir() else data.parent
    items = [critiques.run.items[image.input, image.system] for image in critiques.images]
    origins = [_origin(item, root) for item in items]
    if path.resolve() in {data, *(root / o["source_file"] for o in origins if o["source_file"])}:
        raise InputError(f"{path} is the data that was scored. Write to another file.")
    rows = [
        {**_findings(critiques, image), "status": image.status, "reason": image.reason, **origin}
        for image, origin in zip(critiques.images, origins, strict=True)
    ]
    types = _types(rows[0])
    schema = pa.schema(types, {"judgekit-critiques": str(EXPORT_VERSION)})
    with replacing(path) as scratch:
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows, schema), scratch)
    return len(rows)


def _origin(item: ItemEntry, root: Path) -> ExportRow:
    """What finds the item again in data that has no `input` column."""

    def relative(path: Path) -> str:
        inside = (each for each in (path, path.resolve()) if each.is_relative_to(root))
        return next((each.relative_to(root) for each in inside), path).as_posix()

    sources = [source_at(i.source) for own in item.images.values() for i in own if i.source]
    embedded = next((source for source in sources if isinstance(source, Embedded)), None)
    result = next(iter(item.images.get(RESULT, ())), None)
    file = source_at(result.source) if result and result.source else None
    return {
        "result_path": relative(file) if isinstance(file, Path) else None,
        "result_sha256": result and result.sha256,
        "source_file": embedded and relative(embedded.shard),
        "source_row": embedded and embedded.row,
    }


_WRITERS = {"dataset": _write_dataset, "chat": _write_chat, "parquet": _write_parquet}
