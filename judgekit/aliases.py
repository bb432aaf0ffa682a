"""Types that the public functions of every layer take."""

import os
from collections.abc import Callable

StrPath = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]
"""Told the stage, how much of it is done, and its size."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""
