"""Options that the analysis commands share."""

from pathlib import Path
from typing import Annotated

import typer

from judgekit.cli._options import name_pairs
from judgekit.errors import InputError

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


def listed(values: list[str] | None) -> list[str]:
    """Names from one or more uses of a flag, with commas between."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def per_scorer(text: str | None, flag: str) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" in text:
            return {name: float(number) for name, number in name_pairs([text], flag).items()}
        return float(text)
    except ValueError:
        raise InputError(f"{flag} cannot be {text!r}. {PER_SCORER}") from None
