"""What the loader is given: sources, and the reading options that every analysis takes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Literal, TypeAlias, TypedDict, get_args

import pandas as pd

from judgekit.aliases import StrPath
from judgekit.config import Config
from judgekit.errors import InputError
from judgekit.text import listing

Source: TypeAlias = StrPath | pd.DataFrame
Sources: TypeAlias = Source | Sequence[Source]
Wide = Literal["raters", "dimensions"]
MosMethod = Literal["mean", "zscore", "p910"]


class Reading(TypedDict, total=False):
    """How to read scores, ratings and comparisons. Every analysis takes these keywords."""

    columns: Mapping[str, str] | None
    """Our column names to the files'."""
    rated_as: Mapping[str, str]
    """The judges' dimensions to the raters'."""
    wide: Wide | None
    """What the columns of a ratings table are, where their names do not show it."""
    mos: MosMethod
    """How an item's ratings become its mean opinion score."""
    random_sample: bool
    """Declares that the rated inputs were drawn at random."""
    plan: StrPath | None
    """A plan file. Only ratings of its inputs count, or without ratings only scores of them."""
    cluster: str
    """The column whose values are independent of each other: `input`, or for example `person`."""
    judges: Collection[str]
    """Only these labels."""
    where: Mapping[str, str | Collection[str]]
    """Only items with these values in these columns."""
    lower_is_better: Collection[str]
    """Judges or dimensions whose tables do not say so themselves."""
    config: Config | StrPath | None
    """Declarations about judges and systems. By default, ./judgekit.toml."""


@dataclass(frozen=True)
class ReadingOptions:
    """`Reading` with its defaults, which also refuses a misspelt keyword."""

    columns: Mapping[str, str] | None = None
    rated_as: Mapping[str, str] = field(default_factory=dict)
    wide: Wide | None = None
    mos: MosMethod = "mean"
    random_sample: bool = False
    plan: StrPath | None = None
    cluster: str = "input"
    judges: Collection[str] = ()
    where: Mapping[str, str | Collection[str]] = field(default_factory=dict)
    lower_is_better: Collection[str] = ()
    config: Config | StrPath | None = None

    def __post_init__(self) -> None:
        if self.mos not in get_args(MosMethod):
            raise InputError(f"mos is {listing(get_args(MosMethod), joint='or')}.")


def names(given: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [given] if isinstance(given, str) else list(given)


def as_list(sources: Sources | None) -> list[Source]:
    """One source, several or none, as a list."""
    if isinstance(sources, str | PathLike | pd.DataFrame):
        return [sources]
    return list(sources or ())
