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
        str,
        typer.Option(
            metavar="NAME",
            help="dinov2-small, dinov2-base or dinov2-large; or inception-clean, for FID and KID.",
        ),
    ] = "dinov2-small",
    height: Annotated[
        int | None, typer.Option(metavar="N", help="For FID: first resize images to this height.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For FID: a copy of the Inception file.")
    ] = None,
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
            height=height,
            weights=weights,
            columns=name_pairs(columns, "--columns"),
            pairs=pairs,
            results=results or (),
            seed=seed,
            progress=progress,
        )
    present(result, **output)
