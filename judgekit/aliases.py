"""Types that the public functions of every layer take."""

import os
from collections.abc import Callable

StrPath = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]
"""Told the stage, how much of it is done, and its size."""
