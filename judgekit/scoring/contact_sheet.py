"""A picture of a few items as they were resolved, to see that the right images meet."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from judgekit.datasets.items import CheckedItem
from judgekit.io.files import replacing
from judgekit.media.images import BadImage

ROWS = 6
TILE = 220
MARGIN = 12
LINE = 22


def write_contact_sheet(items: Sequence[CheckedItem], path: Path) -> None:
    """One item of each of the first inputs, then more of those inputs if there is room."""
    items = [checked for checked in items if checked.status == "ok"] or items
    firsts = {checked.item.input: checked for checked in reversed(items)}
    shown = sorted(items, key=lambda checked: firsts[checked.item.input] is not checked)[:ROWS]
    columns = max(sum(map(len, checked.images.values())) for checked in shown) if shown else 0
    row_height = TILE + 2 * LINE + MARGIN
    sheet = Image.new(
        "RGB", (MARGIN + columns * (TILE + MARGIN), MARGIN + len(shown) * row_height), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, checked in enumerate(shown):
        top = MARGIN + row * row_height
        title = f"input {checked.item.input}, system {checked.item.system}"
        pen.text((MARGIN, top), " ".join(title.split())[:200], fill="black", font=font)
        tiles = [(role, picture) for role in checked.images for picture in checked.images[role]]
        for column, (role, picture) in enumerate(tiles):
            left = MARGIN + column * (TILE + MARGIN)
            pen.text((left, top + LINE), role, fill="#555555", font=font)
            try:
                sheet.paste(picture.view(TILE).pil(), (left, top + 2 * LINE))
            except BadImage:  # the check before it reads a file's structure, not every pixel
                pen.text((left, top + 2 * LINE), "cannot be decoded", fill="red", font=font)
    with replacing(path) as scratch:
        sheet.save(scratch, "PNG")
