"""Where an image comes from, and how to read it or find it again."""

import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from judgekit.io import limits

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

_EMBEDDED = "parquet:"


class BadImage(Exception):
    """An image cannot be used. The message is the cause."""


@dataclass(frozen=True, slots=True)
class Embedded:
    """An image inside a Parquet shard. Only an address, so it can go to another process."""

    shard: Path
    row: int
    """From 0, within the shard."""
    column: str
    position: int = 0
    """Which one, where the cell holds a list of images."""


ImageSource: TypeAlias = Union[Path, bytes, "Image", "NDArray[Any]", Embedded]


def locator_of(source: ImageSource) -> str:
    """Text from which `source_at` gets the source back; empty for an image in memory."""
    if isinstance(source, Embedded):
        address = [str(source.shard), source.row, source.column, source.position]
        return _EMBEDDED + json.dumps(address, ensure_ascii=False)
    return str(source.absolute()) if isinstance(source, Path) else ""


def source_at(locator: str) -> ImageSource:
    """The source that a `CheckedImage.locator` points to."""
    if not locator:
        raise BadImage("the image was given in memory, so there is no file to go back to")
    if not locator.startswith(_EMBEDDED):
        return Path(locator)
    try:
        shard, row, column, position = json.loads(locator.removeprefix(_EMBEDDED))
        return Embedded(Path(shard), int(row), str(column), int(position))
    except (ValueError, TypeError):
        raise BadImage(f"{locator!r} is not the address of an image") from None


def describe(source: ImageSource) -> str:
    """The source as a message names it."""
    if isinstance(source, Embedded):
        return f"{source.shard}, row {source.row + 1}, column {source.column}"
    return str(source) if isinstance(source, Path) else f"given in memory ({type(source).__name__})"


def read_image_file(path: Path) -> bytes:
    try:
        status = os.stat(path)  # noqa: PTH116 (the hot path)
        if not stat.S_ISREG(status.st_mode):
            raise BadImage("it is a folder or a device, not a file")
        check_file_size(status.st_size)
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise BadImage("the file does not exist") from None
    except (OSError, ValueError) as error:
        raise BadImage(f"the file cannot be read ({getattr(error, 'strerror', error)})") from None


def check_file_size(size: int) -> None:
    if size > limits.IMAGE_BYTES:
        raise BadImage(
            f"the file has {size / 2**20:,.0f} MB, over the limit of {limits.IMAGE_BYTES >> 20} MB"
        )


def check_pixel_count(width: int, height: int) -> None:
    if not width or not height:
        raise BadImage("the image has no pixels")
    if width * height > limits.IMAGE_PIXELS:
        raise BadImage(
            f"the image is {width}x{height}, over the limit of {limits.IMAGE_PIXELS:,} pixels"
        )
