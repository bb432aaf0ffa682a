"""`judgekit score`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from judgekit.cli._options import (
    BaseUrl,
    Columns,
    Concurrency,
    ConfigFile,
    Data,
    PairsFlag,
    PanelCommand,
    ResultsFlag,
    Seed,
    command_app,
    name_pairs,
)
from judgekit.errors import InputError

app = command_app()


class _ScoreCommand(PanelCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no option whose value may be left out, so a bare `--ray` gets an empty one."""
        if "--ray" in args:
            at = args.index("--ray")
            following = args[at + 1] if at + 1 < len(args) else "-"
            if following.startswith("-") or Path(following).exists():
                args = [*args[: at + 1], "", *args[at + 1 :]]
        return super().parse_args(ctx, args)


@app.command(cls=_ScoreCommand)
def score(
    judge: Annotated[
        list[str],
        typer.Option(help="A preset, BACKEND:MODEL or a name from judgekit.toml. Repeatable."),
    ],
    rubric: Annotated[
        str | None, typer.Option(help="A bundled rubric or a rubric's folder. Metrics need none.")
    ] = None,
    data: Data = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder.  [default: a stable name under ./runs/]")
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="direct|checklist", help="How the judge is asked.")
    ] = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    columns: Columns = None,
    pairs: PairsFlag = None,
    results: ResultsFlag = None,
    person: Annotated[Path | None, typer.Option(help="Score one item: its person image.")] = None,
    garment: Annotated[
        list[Path] | None, typer.Option(help="Score one item: a garment image. Repeatable.")
    ] = None,
    result: Annotated[Path | None, typer.Option(help="Score one item: its result image.")] = None,
    prompt: Annotated[
        str | None, typer.Option(help="Score one item: its prompt, if the rubric needs one.")
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=1, help="Judge each item this often, and report the spread.")
    ] = 1,
    sample: Annotated[
        int | None,
        typer.Option(min=1, help="Score this many random inputs, with all their systems."),
    ] = None,
    seed: Seed = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show calls, hosts and cost, and call nothing.")
    ] = False,
    max_cost: Annotated[
        float | None, typer.Option(min=0, help="Cap in US dollars, over all resumes of the run.")
    ] = None,
    retry_refusals: Annotated[
        bool, typer.Option("--retry-refusals", help="Ask again about refused and blocked items.")
    ] = False,
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the provider's half-price batch API.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="With --batch: stay until the jobs are done.")
    ] = False,
    shard: Annotated[
        str | None,
        typer.Option(metavar="I/N", help="Score one of N parts, as a Slurm array's task does."),
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="[ADDRESS]", help="Score on a Ray cluster.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="With --ray: actors for each judge.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Score images with one or more judges. The same command resumes."""
    from judgekit.cli._progress import showing_progress
    from judgekit.cli._score_output import show_preview, show_summary
    from judgekit.scoring.dry_run import preview_job
    from judgekit.scoring.job import Job
    from judgekit.scoring.runner import run_job

    flagged = {"person": person, "garment": garment, "result": result, "prompt": prompt}
    one_item = {name: value for name, value in flagged.items() if value}
    if one_item and (data or not result):
        raise InputError("To score one item, give --result with its other images, and no DATA.")
    job = Job(
        [one_item] if one_item else data or ".",
        judge=judge,
        rubric=rubric,
        out=out,
        protocol=protocol,
        base_url=base_url,
        concurrency=concurrency,
        columns=name_pairs(columns, "--columns"),
        pairs=pairs,
        results=results or (),
        repeats=repeats,
        sample=sample,
        seed=seed,
        max_cost=max_cost,
        retry_refusals=retry_refusals,
        batch=batch,
        wait=wait,
        shard=shard,
        ray=ray or ray is not None,
        workers=workers,
        config=config,
    )
    if dry_run:
        with showing_progress() as progress:
            preview = preview_job(job, progress)
        show_preview(preview)
        return
    with showing_progress() as progress:
        summary = run_job(job, progress)
    raise typer.Exit(show_summary(summary))
