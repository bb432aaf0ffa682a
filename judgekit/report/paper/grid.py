"""Draws the figure's grid of pictures. All lengths are in inches, from the top left."""

import statistics
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from judgekit.media.images import CheckedImage
from judgekit.report.canvas import FAINT, GREY, VERMILION, Plot, label, labels

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions."""

_DPI, _GAP = 400, 0.02
_LARGEST_TYPE, _SMALLEST_TYPE, _CAPTION_TYPE = 8.0, 4.0, 7.0
_LETTER, _LINE = 0.62 / 72, 1.5 / 72
"""A letter's usual width and a line's height, for each point of type."""


@dataclass(frozen=True)
class Tile:
    picture: CheckedImage | None
    under: str = ""
    absent: str = ""
    """What stands in the place of a missing picture."""


def grid_plot(
    titles: Sequence[str],
    rows: Sequence[Sequence[Tile]],
    width: float,
    box: Box | None,
    caption: str,
) -> Plot:
    side = (width + _GAP) / len(titles) - _GAP
    fitting = side / _LETTER / max(map(len, titles))
    points = float(np.clip(fitting, _SMALLEST_TYPE, _LARGEST_TYPE))
    line = points * _LINE
    heights = [side * _shape(row) for row in rows]
    zoom = (box[3] - box[1]) / (box[2] - box[0]) if box else 0
    scores = line if any(tile.under for row in rows for tile in row) else 0
    steps = [tall + (tall * zoom + _GAP if box else 0) + scores + _GAP for tall in heights]
    lines = textwrap.wrap(label(caption, len(caption)), int(width / _LETTER / _CAPTION_TYPE * 1.1))
    height = line + sum(steps) + len(lines) * _CAPTION_TYPE * _LINE

    def draw(axes: Axes) -> None:
        axes.get_figure(root=True).set_layout_engine("none")  # type: ignore[union-attr]
        axes.set_position((0, 0, 1, 1))
        axes.set_axis_off()
        lefts = [at * (side + _GAP) for at in range(len(titles))]
        fitted = labels(titles, max(5, round(side / _LETTER / points)))
        for left, title in zip(lefts, fitted, strict=True):
            axes.text(left + side / 2, 0.72 * line, title, size=points, ha="center")
        top = line
        for row, tall, step in zip(rows, heights, steps, strict=True):
            for left, tile in zip(lefts, row, strict=True):
                _draw_tile(axes, tile, (left, top, side, tall), box, points)
                if box and tile.picture:
                    _place(axes, tile.picture, (left, top + tall + _GAP, side, tall * zoom), box)
                baseline = top + step - _GAP - 0.28 * line
                axes.text(left + side / 2, baseline, tile.under, size=points, ha="center")
            top += step
        axes.text(0, top + _GAP, "\n".join(lines), size=_CAPTION_TYPE, va="top")
        axes.set(xlim=(0, width), ylim=(height, 0))

    return Plot("Results", caption, draw, (width, height), _DPI)


def _shape(row: Sequence[Tile]) -> float:
    """The height over the width that most of its pictures have."""
    sizes = [tile.picture.size for tile in row if tile.picture]
    return statistics.median_low([height / width for width, height in sizes] or [1])


def _draw_tile(axes: Axes, tile: Tile, cell: Box, box: Box | None, points: float) -> None:
    """`cell` is left, top, width and height."""
    left, top, width, height = cell
    if tile.picture:
        left, top, width, height = _place(axes, tile.picture, cell, None)
        if box:
            corner = (left + box[0] * width, top + box[1] * height)
            size = (box[2] - box[0]) * width, (box[3] - box[1]) * height
            axes.add_patch(Rectangle(corner, *size, fill=False, color=VERMILION, linewidth=0.6))
    elif tile.absent:
        axes.add_patch(Rectangle((left, top), width, height, color=FAINT, linewidth=0))
        centre = left + width / 2, top + height / 2
        axes.text(*centre, tile.absent, size=points, color=GREY, ha="center", va="center")


def _place(axes: Axes, picture: CheckedImage, cell: Box, crop: Box | None) -> Box:
    """As large as fits in the cell, never stretched or cut. Returns where it went."""
    left, top, width, height = cell
    image = picture.view(round(_DPI * max(width, height)), crop).pil()
    scale = min(width / image.width, height / image.height)
    wide, tall = scale * image.width, scale * image.height
    left, top = left + (width - wide) / 2, top + (height - tall) / 2
    extent = (left, left + wide, top + tall, top)
    axes.imshow(np.asarray(image), extent=extent, aspect="auto", interpolation="lanczos")
    return left, top, wide, tall
