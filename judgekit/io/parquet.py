"""Opening Parquet files, as tables or for their images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from judgekit.errors import InputError


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """A Parquet file set up for streaming. Damage found while reading it is an InputError."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def holds_bytes(arrow_type: Any) -> bool:
    """Whether a column holds files: bytes, Hugging Face's `{bytes, path}`, or lists of them."""
    from pyarrow import types

    if types.is_struct(arrow_type):
        return any(field.name == "bytes" for field in arrow_type)
    if hasattr(arrow_type, "value_type"):
        return holds_bytes(arrow_type.value_type)
    return "binary" in str(arrow_type)
