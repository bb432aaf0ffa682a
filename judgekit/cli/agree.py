from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import AsJson, Seed, command_app
from judgekit.cli._reading import ReadingFlags, reads_tables

app = command_app()


@app.command()
@reads_tables()
def agree(
    scores: shared.ScoreFiles,
    human: shared.Human = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Repeat within these slices, and test for bias."),
    ] = None,
    dimension: shared.Dimensions = None,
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
    shared.present(result, as_json=as_json, format=format, to=to, html=html, tables=table)
