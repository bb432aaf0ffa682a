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
def agree(
    scores: shared.ScoreFiles,
    human: shared.Human = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Repeat within these slices, and test for bias."),
    ] = None,
    dimension: shared.Dimensions = None,
    *,
    reading: Flags,
    draws: shared.Draws = 2000,
    seed: Seed = 0,
    output: Flags,
) -> None:
    """Measure how well judges agree with people, and with each other."""
    from judgekit.analysis.agree import compute

    result = compute.agree(
        scores or [],
        human,
        by=shared.listed(by),
        dimensions=dimension or (),
        draws=draws,
        seed=seed,
        **reading,
    )
    present(result, **output)
