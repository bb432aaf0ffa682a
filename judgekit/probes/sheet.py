"""A picture of a few items beside their twins, to see that the faults are real."""

import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from judgekit.datasets.items import CheckedItem
from judgekit.errors import InputError
from judgekit.io.files import replacing
from judgekit.media.images import CheckedImage
from judgekit.probes.design import ProbeDesign, one_of_each_input
from judgekit.probes.spoilers import Probe, Unsuited

ROWS = 9
WIDTH, HEIGHT, LINE, MARGIN = 210, 280, 22, 8
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def write_sheet(design: ProbeDesign, path: Path) -> None:
    """A row for each of the first inputs: the true item's images, then what each probe changed."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End it in .png or .jpg.")
    items = one_of_each_input(design.items, design.seed)[:ROWS]
    probes = [probe for probe in design.probes if probe.kind != "retest"]
    across, down = WIDTH + MARGIN, HEIGHT + 2 * LINE + MARGIN
    columns = len(items[0].images) + len(probes)
    sheet = Image.new("RGB", (MARGIN + columns * across, MARGIN + len(items) * down), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for row, checked in enumerate(items):
        top = MARGIN + row * down
        title = f"input {checked.item.input}, system {checked.item.system}"
        pen.text((MARGIN, top), " ".join(title.split())[:200], "black", font)
        tiles: dict[str, CheckedImage | str] = {
            role: own[0] if own else "none" for role, own in checked.images.items()
        }
        tiles |= {probe.name: _change(design, checked, probe) for probe in probes}
        for column, (name, tile) in enumerate(tiles.items()):
            left = MARGIN + column * across
            pen.text((left, top + LINE), name, "#555555", font)
            if isinstance(tile, str):
                lines = textwrap.fill(tile, 22, max_lines=12)
                pen.text((left, top + 3 * LINE), lines, "#555555", font)
            else:
                image = tile.view(HEIGHT).pil()
                image.thumbnail((WIDTH, HEIGHT))
                sheet.paste(image, (left, top + 2 * LINE))
    with replacing(path) as scratch:
        sheet.save(scratch, _FORMATS[path.suffix.lower()], quality=90)


def _change(design: ProbeDesign, checked: CheckedItem, probe: Probe) -> CheckedImage | str:
    try:
        twin = design.twin(checked, probe)
    except Unsuited as why:
        return f"Left out: {why}."
    images = (own[0] for role, own in twin.images.items() if own != checked.images[role])
    texts = (text for name, text in twin.item.fields.items() if text != checked.item.fields[name])
    return next(images, None) or next(texts, "No pixel changed.")
