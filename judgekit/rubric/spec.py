"""What a `rubric.toml` may say. docs/rubrics.md describes each key for rubric writers."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from judgekit.config import Settings
from judgekit.data.items import RESULT

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$", max_length=48)]
SEVERITIES = ("minor", "moderate", "severe")
_REPLY_KEYS = ("defects", "strengths")


class Scale(Settings):
    min: int = Field(ge=0)
    max: int = Field(le=100)

    @property
    def levels(self) -> range:
        return range(self.min, self.max + 1)


class ImageRole(Settings):
    about: str
    least: int = Field(default=1, ge=1)
    most: int = Field(default=1, ge=1, le=16)


class Dimension(Settings):
    question: str
    levels: dict[int, str]
    """What can be seen at each level. Levels between two anchors may be left out."""
    combine: Literal["mean", "geometric", "min"] = "mean"
    """How the checklist's checks become one value."""


class Call(Settings):
    """One request under the `direct` protocol."""

    dimensions: tuple[Name, ...] = Field(min_length=1)
    images: tuple[Name, ...] = Field(min_length=1)
    instructions: str
    """The template of what is the same for every item."""
    prompt: str
    """The template that places one item's images and texts."""


class Observation(Settings):
    """Something that the judge puts into words about a reference image."""

    image: Name
    ask: str
    tokens: int = Field(default=24, ge=1, le=256)


class Check(Settings):
    """A yes/no question about the result."""

    dimension: Name
    ask: str
    """A template. It reads the item's texts, and observations as `seen.NAME`."""
    expect: Literal["yes", "no", "same"] = "yes"
    """`same`: the answer that the judge gives for the `reference` image."""
    reference: Name | None = None
    """The check is made once for each image of this role."""
    slack: float = Field(default=1, gt=0, le=1)
    """For `same`: the change in P(yes) at which the check has failed completely."""
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    crop: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom, as fractions of the image."""
    defect: Name
    region: Name
    strength: str | None = None
    """A template for what to say when the check passes clearly."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.expect == "same" and not self.reference:
            raise ValueError('expect = "same" needs a reference image to compare with')
        if self.crop:
            left, top, right, bottom = self.crop
            if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
                raise ValueError("crop is [left, top, right, bottom], as fractions from 0 to 1")
        return self


class Spec(Settings):
    format: Literal[1]
    name: Name
    description: str
    scale: Scale
    images: dict[Name, ImageRole] = {}
    """The images that an item needs beside its result."""
    texts: tuple[Name, ...] = ()
    """The text columns that an item needs."""
    dimensions: dict[Name, Dimension] = Field(min_length=1)
    defects: dict[Name, str] = Field(min_length=1)
    regions: tuple[Name, ...] = Field(min_length=1)
    calls: tuple[Call, ...] = ()
    observations: dict[Name, Observation] = {}
    checks: tuple[Check, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for problem in (
            *self._scale_problems(),
            *self._name_problems(),
            *self._coverage_problems(),
        ):
            raise ValueError(problem)
        return self

    def _scale_problems(self) -> Iterator[str]:
        ends = {self.scale.min, self.scale.max}
        if self.scale.min >= self.scale.max:
            yield "scale.min must be below scale.max"
        for name, dimension in self.dimensions.items():
            if not ends <= dimension.levels.keys() <= set(self.scale.levels):
                yield f"dimensions.{name}.levels must anchor both ends of the scale, and stay on it"

    def _name_problems(self) -> Iterator[str]:
        for name in _REPLY_KEYS:
            if name in self.dimensions:
                yield f"a dimension cannot be called {name}"
        for call in self.calls:
            yield from _unknown("dimension", call.dimensions, self.dimensions)
            yield from _unknown("image", call.images, [*self.images, RESULT])
        for observation in self.observations.values():
            yield from _unknown("image", [observation.image], self.images)
        for check in self.checks:
            yield from _unknown("dimension", [check.dimension], self.dimensions)
            yield from _unknown("image", filter(None, [check.reference]), self.images)
            yield from _unknown("defect", [check.defect], self.defects)
            yield from _unknown("region", [check.region], self.regions)

    def _coverage_problems(self) -> Iterator[str]:
        if not self.calls and not self.checks:
            yield "a rubric needs [[calls]], [[checks]] or both"
        asked = [name for call in self.calls for name in call.dimensions]
        checked = {check.dimension for check in self.checks}
        for name in self.dimensions:
            if self.calls and asked.count(name) != 1:
                yield f"dimension {name} must be in exactly one of the calls"
            if self.checks and name not in checked:
                yield f"dimension {name} has no check"


def _unknown(kind: str, used: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    names = list(known)
    for name in used:
        if name not in names:
            yield f"unknown {kind} {name!r}; this rubric has {', '.join(names) or 'none'}"
