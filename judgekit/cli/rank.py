from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import Flags, Seed, command_app
from judgekit.cli._output import present, prints_result
from judgekit.cli._reading import reads_tables

app = command_app()


@app.command()
@reads_tables()
@prints_result()
def rank(
    scores: shared.ScoreFiles = None,
    human: shared.Human = None,
    system: Annotated[list[str] | None, typer.Option(metavar="S", help="Only this system.")] = None,
    dimension: shared.Dimensions = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Add each system's gaps between these groups."),
    ] = None,
    usable_at: shared.UsableAt = None,
    equivalent_within: Annotated[
        str | None,
        typer.Option(metavar="M", help=f"A margin too small to matter. {shared.PER_SCORER}"),
    ] = None,
    *,
    reading: Flags,
    draws: shared.Draws = 2000,
    seed: Seed = 0,
    output: Flags,
) -> None:
    """Rank systems, and show which of them really differ."""
    from judgekit.analysis.rank import compute

    result = compute.rank(
        scores,
        human,
        systems=system or (),
        dimensions=dimension or (),
        by=shared.listed(by),
        usable_at=shared.per_scorer(usable_at, "--usable-at"),
        equivalent_within=shared.per_scorer(equivalent_within, "--equivalent-within"),
        draws=draws,
        seed=seed,
        **reading,
    )
    present(result, **output)
