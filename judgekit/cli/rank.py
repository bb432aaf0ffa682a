from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import AsJson, Seed, command_app, name_pairs
from judgekit.cli._reading import ReadingFlags, reads_tables
from judgekit.errors import InputError

app = command_app()

_PER_SCORER = "One number, or one for each scale, as in people=4,qwen-vl=7."


@app.command()
@reads_tables()
def rank(
    scores: shared.ScoreFiles = None,
    human: shared.Human = None,
    system: Annotated[list[str] | None, typer.Option(metavar="S", help="Only this system.")] = None,
    dimension: shared.Dimensions = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Add each system's gaps between these groups."),
    ] = None,
    usable_at: Annotated[
        str | None, typer.Option(metavar="T", help=f"The least usable score. {_PER_SCORER}")
    ] = None,
    equivalent_within: Annotated[
        str | None, typer.Option(metavar="M", help=f"A margin too small to matter. {_PER_SCORER}")
    ] = None,
    *,
    reading: ReadingFlags,
    draws: shared.Draws = 2000,
    seed: Seed = 0,
    table: shared.Tables = None,
    to: shared.ToFile = None,
    html: shared.Html = None,
    format: shared.OutputFormat = None,
    as_json: AsJson = False,
) -> None:
    """Rank systems, and show which of them really differ."""
    from judgekit.analysis.rank import compute

    result = compute.rank(
        scores,
        human,
        systems=system or (),
        dimensions=dimension or (),
        by=shared.listed(by),
        usable_at=_per_scorer(usable_at, "--usable-at"),
        equivalent_within=_per_scorer(equivalent_within, "--equivalent-within"),
        draws=draws,
        seed=seed,
        **reading,
    )
    shared.present(result, as_json=as_json, format=format, to=to, html=html, tables=table)


def _per_scorer(text: str | None, flag: str) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" in text:
            return {name: float(number) for name, number in name_pairs([text], flag).items()}
        return float(text)
    except ValueError:
        raise InputError(f"{flag} cannot be {text!r}. {_PER_SCORER}") from None
