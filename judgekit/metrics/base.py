"""The contract between judgekit and a scorer that is no language model.

Subclass `Metric`, or `SingleScoreMetric` for one number, and register the class under the entry
point `judgekit.metrics`. docs/metrics.md has an example.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from judgekit.config import JudgeSettings, Settings
from judgekit.datasets.items import CheckedItem, Role
from judgekit.judges.base import read_options
from judgekit.lineage import Lineage, lineage_of
from judgekit.media.images import BadImage, CheckedImage
from judgekit.rubric import Rubric
from judgekit.runs.records import Defect, HeatMap, Judgement, ScaleInfo, Score
from judgekit.schema import ANY_DIMENSION

__all__ = [
    "BadImage",
    "Defect",
    "HeatMap",
    "ImagesByRole",
    "Judgement",
    "Metric",
    "Role",
    "ScaleInfo",
    "Score",
    "SingleScoreMetric",
    "computed",
    "read_options",
]

ImagesByRole = Mapping[str, Sequence[CheckedImage]]

_SHAPE_TOLERANCE = 0.02
"""Generators round their sides to multiples of 8 or 16, which changes the shape this little."""


class Metric(ABC):
    """Making one is free: no heavy import and no download. Load those when first needed."""

    images: Mapping[str, Role] = {}
    """The images that it reads beside the result."""
    concurrency = 2
    """`measure` is called from this many threads."""
    cached = False
    """Whether its judgements are kept in the cache. Then `identity` needs a version of its own."""
    follows_rubric = False
    """Whether it scores a rubric's dimensions on that rubric's scale. It then needs one."""

    def __init__(self, name: str, settings: JudgeSettings, rubric: Rubric | None) -> None:
        self.name = name
        self.settings = settings
        self.rubric = rubric
        """None unless it follows a rubric, and also when it is made only to be listed."""

    @property
    @abstractmethod
    def scales(self) -> Mapping[str, ScaleInfo]:
        """Its dimensions, each with its range and direction."""

    @property
    def lineage(self) -> Lineage:
        """What it is built on, which decides what it counts as independent of in an audit."""
        return lineage_of(self.name)

    def identity(self) -> Mapping[str, Any]:
        """What can change its scores. A run is not resumed if this has changed."""
        return {"image_size": self.settings.image_size, **self.settings.options}

    def missing(self) -> str | None:
        """What must be installed before it can be used here, if anything."""
        return None

    def start(self, items: Sequence[CheckedItem], cache: Path | None) -> None:  # noqa: B027
        """Called before the first item. `cache` is a folder that it may keep files in, if any."""

    @abstractmethod
    def measure(self, images: ImagesByRole) -> Judgement:
        """A score for each dimension, or under `unscored` why there is none; and any defects.

        Raises `BadImage` for images on which the metric has no meaning at all.
        """

    def close(self) -> None:  # noqa: B027
        """Release what it has loaded. Safe to call twice, or without `start`."""


class DimensionOption(Settings):
    """Of a metric that gives one number: the dimension that it is to stand for."""

    dimension: str = Field(default=ANY_DIMENSION, min_length=1)


class SingleScoreMetric(Metric):
    """One number for an item, under the dimension that the user names in its options."""

    scale: ScaleInfo

    def __init__(self, name: str, settings: JudgeSettings, rubric: Rubric | None) -> None:
        super().__init__(name, settings, rubric)
        self.dimension = read_options(DimensionOption, settings, f"metric:{name}").dimension

    @property
    def scales(self) -> Mapping[str, ScaleInfo]:
        return {self.dimension: self.scale}

    def identity(self) -> Mapping[str, Any]:
        return {**super().identity(), "dimension": self.dimension}

    def measure(self, images: ImagesByRole) -> Judgement:
        return Judgement(scores={self.dimension: self.score(images)})

    @abstractmethod
    def score(self, images: ImagesByRole) -> Score:
        """Raises `BadImage` for images on which the metric has no meaning."""


def computed(value: float, rationale: str, **details: Any) -> Score:
    """A measured value as a score. The rationale says what was measured."""
    return Score(
        score=round(float(value), 6), rationale=rationale, readout="computed", details=details
    )


def require_same_shape(images: ImagesByRole, one: str, other: str) -> None:
    """Pixels can be set against each other after resizing, but not after stretching."""
    (w1, h1), (w2, h2) = images[one][0].size, images[other][0].size
    if abs(w1 * h2 / (w2 * h1) - 1) > _SHAPE_TOLERANCE:
        raise BadImage(
            f"the {one} is {w1}x{h1} and the {other} {w2}x{h2}, so their pixels do not line up; "
            "crop or resize them to one shape"
        )
