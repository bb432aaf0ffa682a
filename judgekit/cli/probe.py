"""`judgekit probe`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import (
    AsJson,
    BaseUrl,
    Columns,
    Concurrency,
    ConfigFile,
    Data,
    PairsFlag,
    ResultsFlag,
    Seed,
    command_app,
    name_pairs,
)
from judgekit.cli._terminal import show, show_json, show_table, tell
from judgekit.errors import InputError

if TYPE_CHECKING:
    from judgekit.probes.design import ProbeDesign
    from judgekit.scoring.dry_run import JudgePreview

app = command_app()

_TABLES = ("faults", "harmless", "retest", "pairs", "all")


@app.command()
def probe(
    judge: Annotated[
        str, typer.Option(help="A preset, BACKEND:MODEL or a name from judgekit.toml.")
    ],
    rubric: Annotated[str, typer.Option(help="A bundled rubric's name, or a rubric's folder.")],
    data: Data = None,
    probes: Annotated[
        list[str] | None,
        typer.Option("--probe", metavar="NAME,...", help="Only these. --dry-run lists them."),
    ] = None,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="PROBE=D+D,...", help="The dimensions that a fault should lower."),
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Use this many random inputs.")] = None,
    one_per_input: Annotated[
        bool, typer.Option("--one-per-input", help="Use one random system's result for each input.")
    ] = False,
    seed: Seed = 0,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw some items beside their twins.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show probes, calls and cost, and call nothing.")
    ] = False,
    max_cost: Annotated[
        float | None, typer.Option(min=0, help="Cap in US dollars on this command's calls.")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="direct|checklist", help="How the judge is asked.")
    ] = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    columns: Columns = None,
    pairs: PairsFlag = None,
    results: ResultsFlag = None,
    config: ConfigFile = None,
    table: shared.Tables = None,
    to: shared.ToFile = None,
    html: shared.Html = None,
    format: shared.OutputFormat = None,
    as_json: AsJson = False,
) -> None:
    """Test a judge on your own images, with no ratings: spoil them, and see what it notices."""
    from judgekit.cli._progress import showing_progress
    from judgekit.cli._score_output import INTERRUPTED, SOME_UNSCORED
    from judgekit.probes.running import plan_probes

    # A mistyped name must fail before anything is spent.
    if set(shared.listed(table)) - set(_TABLES):
        raise InputError(f"--table takes {', '.join(_TABLES)}.")
    with showing_progress() as progress:
        plan = plan_probes(
            data or ".",
            judge=judge,
            rubric=rubric,
            probes=shared.listed(probes),
            expect={name: d.split("+") for name, d in name_pairs(expect, "--expect").items()},
            one_per_input=one_per_input,
            progress=progress,
            protocol=protocol,
            base_url=base_url,
            concurrency=concurrency,
            columns=name_pairs(columns, "--columns"),
            pairs=pairs,
            results=results or (),
            sample=sample,
            seed=seed,
            max_cost=max_cost,
            config=config,
        )
        if sheet:
            plan.save_sheet(sheet)
            tell(f"Wrote {sheet}")
        preview = plan.preview(progress)
    if dry_run:
        _show_plan(plan.design, preview, as_json or format == "json")
        return
    tell(_outlay(plan.design, preview))
    try:
        with showing_progress() as progress:
            card = plan.run(progress)
    except KeyboardInterrupt:
        tell("Interrupted. Replies are cached, so the same command goes on from here.")
        raise typer.Exit(INTERRUPTED) from None
    shared.present(card, as_json=as_json, format=format, to=to, html=html, tables=table)
    raise typer.Exit(0 if card.complete else SOME_UNSCORED)


def _outlay(design: "ProbeDesign", preview: "JudgePreview") -> str:
    from judgekit.cli._score_output import estimated_cost
    from judgekit.text import count

    where = f"go to {preview.host}" if preview.host else "stay on this machine"
    return (
        f"{count(len(design.probes), 'probe')} on {count(len(design.items), 'item')}: "
        f"{count(preview.calls, 'call')} to make, {preview.cache_hits:,} in the cache. "
        f"Cost: {estimated_cost(preview)}. Images {where}."
    )


def _show_plan(design: "ProbeDesign", preview: "JudgePreview", as_json: bool) -> None:
    if as_json:
        probes = {probe.name: design.targets.get(probe.name, ()) for probe in design.probes}
        planned = {"items": len(design.items), "probes": probes, "skipped": design.skipped}
        show_json({**planned, **vars(preview)})
        return
    show_table(
        ["probe", "should lower", "what changes"],
        [[p.name, ", ".join(design.targets.get(p.name, ["-"])), p.about] for p in design.probes],
    )
    for name, reason in design.skipped.items():
        show(f"Skipped {name}: {reason}.")
    show(_outlay(design, preview))
    for warning in preview.warnings:
        tell(f"{preview.label}: {warning}", "yellow")
    show("Dry run: nothing was sent.")
