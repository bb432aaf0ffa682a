from pathlib import Path
from typing import Annotated

import typer

from judgekit.cli._options import (
    Columns,
    Data,
    Flags,
    PairsFlag,
    ResultsFlag,
    Seed,
    command_app,
    name_pairs,
)
from judgekit.cli._output import present, prints_result

app = command_app()


@app.command()
@prints_result()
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
    *,
    output: Flags,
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
    present(result, **output)
