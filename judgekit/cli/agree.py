from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import AsJson, Columns, ConfigFile, Seed, command_app

app = command_app()


@app.command()
def agree(
    scores: shared.ScoreFiles,
    human: shared.Human = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Repeat within each value of these slices."),
    ] = None,
    dimension: shared.Dimensions = None,
    judge: shared.Judges = None,
    where: shared.Where = None,
    cluster: shared.Cluster = None,
    mos: shared.Mos = None,
    columns: Columns = None,
    rated_as: shared.RatedAs = None,
    wide: shared.WideFlag = None,
    lower_is_better: shared.LowerIsBetter = None,
    config: ConfigFile = None,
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
        **shared.reading(
            columns=columns,
            rated_as=rated_as,
            where=where,
            wide=wide,
            mos=mos,
            cluster=cluster,
            judges=judge,
            lower_is_better=lower_is_better,
            config=config,
        ),
    )
    shared.present(result, as_json=as_json, format=format, to=to, html=html, tables=table)
