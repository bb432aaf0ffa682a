"""A sheet of labelled thumbnails, a row for each item, for a person to look over."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from judgekit.errors import InputError
from judgekit.io.files import replacing
from judgekit.media.images import BadImage, CheckedImage
from judgekit.schema import ItemKey

WIDTH, HEIGHT, LINE, MARGIN = 210, 280, 22, 8
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_GREY = "#555555"

Tile = tuple[str, CheckedImage | str]
"""A label, and an image or the words that stand in its place."""


def write_sheet(rows: Mapping[ItemKey, Sequence[Tile]], path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End it in .png or .jpg.")
    across, down = WIDTH + MARGIN, HEIGHT + 2 * LINE + MARGIN
    columns = max(map(len, rows.values()), default=0)
    sheet = Image.new("RGB", (MARGIN + columns * across, MARGIN + len(rows) * down), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for row, ((name, system), tiles) in enumerate(rows.items()):
        top = MARGIN + row * down
        title = " ".join(f"input {name}, system {system}".split())
        pen.text((MARGIN, top), title[:200], "black", font)
        for column, (label, content) in enumerate(tiles):
            left = MARGIN + column * across
            pen.text((left, top + LINE), label, _GREY, font)
            shown = content if isinstance(content, str) else _thumbnail(content)
            if isinstance(shown, str):
                lines = textwrap.fill(shown, 22, max_lines=12)
                pen.text((left, top + 3 * LINE), lines, _GREY, font)
            else:
                sheet.paste(shown, (left, top + 2 * LINE))
    with replacing(path) as scratch:
        sheet.save(scratch, _FORMATS[path.suffix.lower()], quality=90)


def _thumbnail(image: CheckedImage) -> Image.Image | str:
    try:
        thumbnail = image.view(HEIGHT).pil()
    except BadImage:  # the check before it reads a file's structure, not every pixel
        return "This cannot be decoded."
    thumbnail.thumbnail((WIDTH, HEIGHT))
    return thumbnail
