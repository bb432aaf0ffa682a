from pathlib import Path
from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import (
    AsJson,
    Columns,
    Data,
    PairsFlag,
    ResultsFlag,
    Seed,
    command_app,
    name_pairs,
)

app = command_app()


@app.command()
def distance(
    data: Data = None,
    real: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Real photographs.  [default: the reference images, else the person images]",
        ),
    ] = None,
    extractor: Annotated[
        str, typer.Option(metavar="NAME", help="dinov2-small, dinov2-base or dinov2-large.")
    ] = "dinov2-small",
    columns: Columns = None,
    pairs: PairsFlag = None,
    results: ResultsFlag = None,
    seed: Seed = 0,
    to: shared.ToFile = None,
    html: shared.Html = None,
    format: shared.OutputFormat = None,
    as_json: AsJson = False,
) -> None:
    """Measure Fréchet and kernel distances from each system's results to real photographs."""
    from judgekit.cli._progress import showing_progress
    from judgekit.metrics import distance as api

    with showing_progress() as progress:
        result = api.distance(
            data or ".",
            real=real,
            extractor=extractor,
            columns=name_pairs(columns, "--columns"),
            pairs=pairs,
            results=results or (),
            seed=seed,
            progress=progress,
        )
    shared.present(result, as_json=as_json, format=format, to=to, html=html)
