"""Critiques as one table, to join to the data that was scored."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from judgekit.analysis.critique.folders import EXPORT_VERSION, ExportRow
from judgekit.analysis.critique.result import Critiques
from judgekit.analysis.critique.rows import Split, column_types, findings
from judgekit.datasets.items import RESULT
from judgekit.errors import InputError
from judgekit.io.files import replacing
from judgekit.media.images import Embedded, source_at
from judgekit.runs.records import ItemEntry


def write_parquet(critiques: Critiques, path: Path, splits: Mapping[str, Split] | None) -> int:
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path} should end in .parquet.")
    data = Path(critiques.run.info.data)
    root = data if data.is_dir() else data.parent
    items = [critiques.run.items[image.input, image.system] for image in critiques.images]
    origins = [_origin(item, root) for item in items]
    if path.resolve() in {data, *(root / o["source_file"] for o in origins if o["source_file"])}:
        raise InputError(f"{path} is the data that was scored. Write to another file.")
    rows = [
        {**findings(critiques, image), "status": image.status, "reason": image.reason, **origin}
        for image, origin in zip(critiques.images, origins, strict=True)
    ]
    if splits:
        rows = [row | {"split": splits[row["input"]]} for row in rows]
    types = column_types(rows[0])
    schema = pa.schema(types, {"judgekit-critiques": str(EXPORT_VERSION)})
    with replacing(path) as scratch:
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows, schema), scratch)
    return len(rows)


def _origin(item: ItemEntry, root: Path) -> ExportRow:
    """What finds the item again in data that has no `input` column."""

    def relative(path: Path) -> str:
        inside = (each for each in (path, path.resolve()) if each.is_relative_to(root))
        return next((each.relative_to(root) for each in inside), path).as_posix()

    sources = [source_at(i.source) for role in item.images.values() for i in role if i.source]
    embedded = next((source for source in sources if isinstance(source, Embedded)), None)
    result = next(iter(item.images.get(RESULT, ())), None)
    file = source_at(result.source) if result and result.source else None
    return {
        "result_path": relative(file) if isinstance(file, Path) else None,
        "result_sha256": result and result.sha256,
        "source_file": embedded and relative(embedded.shard),
        "source_row": embedded and embedded.row,
    }
