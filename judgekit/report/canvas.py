"""How a plot is styled, drawn and saved. Each is one panel, as wide as a column or a phone."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from judgekit.io.files import write_atomic

# Blue and vermilion stay apart in every common kind of colour blindness. Shape says it again.
BLUE, VERMILION, INK, GREY, FAINT = "#0b5cad", "#c94f00", "#1b2230", "#7c8594", "#e6e9ee"
_STYLE: dict[str, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["Inter", "Helvetica Neue", "Segoe UI", "Arial", "DejaVu Sans"],
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "svg.fonttype": "none",  # Text stays text, so the reader's fonts cover any script.
    "svg.hashsalt": "judgekit",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
_LONGEST_LABEL, _USUAL_LABEL = 40, 16


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    draw: Callable[[Axes], None]
    size: tuple[float, float]
    """In inches."""

    @property
    def name(self) -> str:
        """For a file."""
        return re.sub(r"[\W_]+", "-", self.title.lower()).strip("-")[:60]

    @cached_property
    def url(self) -> str:
        return data_url("image/svg+xml", self.render("svg"))

    def render(self, format: Literal["svg", "pdf"]) -> bytes:
        out = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure(self.size, layout="constrained")
            self.draw(figure.add_subplot())
            figure.savefig(out, format=format, metadata=_UNDATED[format])
        return out.getvalue()


def data_url(mime: str, content: bytes) -> str:
    return f"data:{mime};base64,{base64.b64encode(content).decode()}"


def label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """A name that fits beside an axis, without the characters that XML forbids."""
    text = "".join(sign if sign.isprintable() else " " for sign in text)
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def width_for(names: Iterable[str]) -> float:
    """In inches: one column, and more where long names would squeeze the axes."""
    widths = (sum(1 + (not sign.isascii()) for sign in label(name)) for name in names)
    return 3.6 + 0.07 * max(0, max(widths, default=0) - _USUAL_LABEL)


def save_plots(plots: Iterable[Plot], folder: Path) -> list[Path]:
    written: list[Path] = []
    for number, plot in enumerate(plots, 1):
        for format in ("svg", "pdf"):
            written.append(folder / f"{number:02}-{plot.name}.{format}")
            write_atomic(written[-1], plot.render(format))
    return written
