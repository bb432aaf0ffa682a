"""What a metric is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from judgekit.datasets.items import Role
from judgekit.lineage import Lineage
from judgekit.media.images import BadImage, CheckedImage
from judgekit.metrics import encoder

_SHAPE_TOLERANCE = 0.02
"""Generators round their sides to multiples of 8 or 16, which changes the shape this little."""


@dataclass(frozen=True)
class MetricInput:
    """An item's images by role, and the means to look at them."""

    images: Mapping[str, Sequence[CheckedImage]]
    image_size: int
    encoder: encoder.Encoder


@dataclass(frozen=True)
class Measured:
    value: float
    rationale: str
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Metric:
    description: str
    measure: Callable[[MetricInput], Measured]
    """Raises `BadImage` for images on which the metric has no meaning."""
    images: Mapping[str, Role]
    """What it reads beside the result."""
    lineage: Lineage
    bounds: tuple[float, float | None]
    higher_is_better: bool = True
    encodes: bool = False
    """Whether it runs DINOv2."""

    def missing(self) -> str | None:
        """What must be installed first."""
        if self.encodes:
            return encoder.missing()
        if find_spec("skimage") is None:
            return "scikit-image is not installed. Run `pip install scikit-image`."
        return None


def require_same_shape(
    pictures: Mapping[str, Sequence[CheckedImage]], one: str, other: str
) -> None:
    """Pixels can be set against each other after resizing, but not after stretching."""
    (w1, h1), (w2, h2) = pictures[one][0].size, pictures[other][0].size
    if abs(w1 * h2 / (w2 * h1) - 1) > _SHAPE_TOLERANCE:
        raise BadImage(
            f"the {one} is {w1}x{h1} and the {other} {w2}x{h2}, so their pixels do not line up; "
            "crop or resize them to one shape"
        )
