"""`judgekit attributes`."""

from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import AsJson, Seed, command_app
from judgekit.cli._reading import ReadingFlags, reads_tables

app = command_app()


@app.command()
@reads_tables(without=("rated_as", "lower_is_better", "random_sample", "mos", "cluster"))
def attributes(
    scores: shared.ScoreFiles = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="S",
            help="The system to compare with, such as real photographs.  "
            "[default: the given garments]",
        ),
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
    """Compare how garment attributes are distributed between systems."""
    from judgekit.analysis import attributes as analysis

    result = analysis.attributes(
        scores or (), against=against, dimensions=dimension or (), draws=draws, seed=seed, **reading
    )
    shared.present(result, as_json=as_json, format=format, to=to, html=html, tables=table)
