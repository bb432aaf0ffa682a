"""Drawing boxes and heat maps on a result."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont

BOX_COLOUR = (0, 87, 255)
HEAT_COLOUR = (255, 40, 0)
HEAT_OPACITY = 0.7
"""At the digit 9. It falls with the digit's square, so that a faint map leaves the result clear."""


def with_boxes(image: Image.Image, boxes: Mapping[str, Sequence[float]]) -> Image.Image:
    """A copy with each box, given as fractions, outlined and labelled."""
    image = image.copy()
    pen, line = ImageDraw.Draw(image), max(2, max(image.size) // 200)
    font = ImageFont.load_default(7 * line)
    corners = {
        label: [round(part * side) for part, side in zip(box, image.size * 2, strict=True)]
        for label, box in boxes.items()
    }
    for left, top, right, bottom in corners.values():
        # The white edge shows on clothes of the box's own colour.
        pen.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline="white", width=line + 2)
        pen.rectangle((left, top, right, bottom), outline=BOX_COLOUR, width=line)
    taken: list[tuple[float, float]] = []
    side = 9 * line
    for label, (left, top, _, _) in corners.items():
        left, top = min(left, image.width - side), min(top, image.height - side)
        while any(abs(left - x) < side and abs(top - y) < side for x, y in taken):
            left += side
        taken.append((left, top))
        pen.rectangle((left, top, left + side, top + side), fill=BOX_COLOUR)
        pen.text((left + side / 2, top + side / 2), label, "white", font, anchor="mm")
    return image


def with_heat(image: Image.Image, rows: Sequence[str]) -> Image.Image:
    """In grey, so that only the heat is coloured. `rows` have a digit for each cell."""
    width = max(map(len, rows))
    digits = "".join(row.ljust(width, "0") for row in rows)
    opacity = bytes(round(255 * HEAT_OPACITY * (int(digit) / 9) ** 2) for digit in digits)
    grid = Image.frombytes("L", (width, len(rows)), opacity)
    heat = Image.new("RGB", image.size, HEAT_COLOUR)
    grey = image.convert("L").convert("RGB")
    return Image.composite(heat, grey, grid.resize(image.size, Image.Resampling.BILINEAR))
