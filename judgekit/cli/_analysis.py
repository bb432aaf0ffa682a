"""Options that the analysis commands share."""

from pathlib import Path
from typing import Annotated

import typer

from judgekit.cli._options import numbers

ScoreFiles = Annotated[
    list[Path] | None, typer.Argument(metavar="SCORES...", help="Run folders or score tables.")
]
Human = Annotated[
    list[Path] | None,
    typer.Option(
        "--human", metavar="RATINGS", help="People's ratings: a table, or a folder of them."
    ),
]
Dimensions = Annotated[
    list[str] | None, typer.Option("--dimension", metavar="D", help="Only this dimension.")
]
PER_SCORER = "One number, or one for each scale, as in people=4,qwen-vl=7."
UsableAt = Annotated[
    str | None, typer.Option(metavar="T", help=f"The least usable score. {PER_SCORER}")
]
Draws = Annotated[int, typer.Option(min=100, max=100_000, help="Bootstrap resamples.")]


GATE_FAILED = 4
"""The exit code of a claim that does not pass, and of an alarm."""


def listed(values: list[str] | None) -> list[str]:
    """Names from one or more uses of a flag, with commas between."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def per_scorer(text: str | None, flag: str) -> float | dict[str, float] | None:
    return numbers(text, flag, PER_SCORER)


def tuned_against(judges: list[str] | None) -> tuple[str, ...] | None:
    """From `--trained-against`. `none` declares that there was none, and no flag says nothing."""
    return tuple(name for name in judges if name != "none") if judges else None
