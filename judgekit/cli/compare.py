"""`judgekit compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import (
    AsJson,
    BaseUrl,
    Columns,
    Concurrency,
    ConfigFile,
    PairsFlag,
    ResultsFlag,
    Seed,
    command_app,
    name_pairs,
)
from judgekit.cli._reading import ReadingFlags, reads_tables
from judgekit.errors import InputError, JudgekitError

if TYPE_CHECKING:
    from judgekit.scoring.pairwise import JudgedPairs

app = command_app()


@app.command()
@reads_tables()
def compare(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA | COMPARISONS...",
            help="With --rubric, a manifest or data folder to judge. Without, comparison "
            "folders, run folders, or tables of comparisons or scores to analyse.",
        ),
    ] = None,
    judge: Annotated[
        list[str] | None,
        typer.Option(help="A preset or BACKEND:MODEL; in an analysis, a label. Repeatable."),
    ] = None,
    rubric: Annotated[
        str | None, typer.Option(help="Judge the images on this rubric's dimensions.")
    ] = None,
    human: Annotated[
        list[Path] | None, typer.Option(metavar="TABLE", help="People's comparisons.")
    ] = None,
    system: Annotated[
        list[str] | None, typer.Option(metavar="S", help="Only these systems. Repeatable.")
    ] = None,
    dimension: shared.Dimensions = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder.  [default: a stable name under ./runs/]")
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="pairwise|direct|checklist",
            help="Show both results, or score each alone.  [default: pairwise, unless the judge "
            "is set to checklist]",
        ),
    ] = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    columns: Columns = None,
    pairs: PairsFlag = None,
    results: ResultsFlag = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Judge this many random inputs.")
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(min=0, help="Cap in US dollars, over all resumes.")
    ] = None,
    retry_refusals: Annotated[
        bool, typer.Option("--retry-refusals", help="Ask again about refused and blocked pairs.")
    ] = False,
    config: ConfigFile = None,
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
    """Compare systems head to head, by a judge in both orders or from people's preferences."""
    from judgekit.analysis.compare import compute

    renamed, judged = name_pairs(columns, "--columns"), None
    judging: dict[str, Any] = {
        "out": out,
        "protocol": protocol,
        "base_url": base_url,
        "concurrency": concurrency,
    }
    judging |= {"pairs": pairs, "results": results, "sample": sample, "max_cost": max_cost}
    judging |= {"retry_refusals": retry_refusals or None}
    given = {name: value for name, value in judging.items() if value is not None}
    if rubric:
        given |= {"judge": judge, "rubric": rubric, "systems": system or (), "config": config}
        judged = _judge(sources or [Path()], dimension, columns=renamed, seed=seed, **given)
        sources, judge, renamed = [judged.folder], None, {}
    elif given:
        flag = next(iter(given)).replace("_", "-")
        raise InputError(f"--{flag} is for judging images, which needs --judge and --rubric.")
    if judged is None or judged.statuses.get("ok"):
        try:
            result = compute.compare(
                sources,
                human,
                systems=system or (),
                dimensions=dimension or (),
                judges=judge or (),
                columns=renamed,
                draws=draws,
                seed=seed,
                config=config,
                **reading,
            )
        except compute.NoVerdicts:
            if judged is None:
                raise
        else:
            shared.present(result, as_json=as_json, format=format, to=to, html=html, tables=table)
    if judged:
        raise typer.Exit(_ending(judged))


def _judge(data: list[Path], dimensions: list[str] | None, **options: Any) -> "JudgedPairs":
    from judgekit.cli._progress import showing_progress
    from judgekit.rubric import load_rubric
    from judgekit.scoring.pairwise import run_comparison
    from judgekit.text import require_known

    if len(data) > 1:
        raise InputError("With --rubric, give one manifest or data folder.")
    require_known("dimension", dimensions or (), load_rubric(options["rubric"]).spec.dimensions)
    with showing_progress() as progress:
        return run_comparison(data[0], progress, **options)


def _ending(judged: "JudgedPairs") -> int:
    """Says how the judging went, and returns the exit code."""
    from judgekit.cli._score_output import INTERRUPTED, SOME_UNSCORED
    from judgekit.cli._terminal import tell
    from judgekit.runs.comparisons import TABLE_FILE
    from judgekit.text import count

    tell("Judgements: " + ", ".join(f"{n:,} {name}" for name, n in judged.statuses.items()) + ".")
    for status, reason in judged.reasons.items():
        tell(f"Commonest cause of {status}: {reason}")
    for label, spend in judged.spend.items():
        cost = f", cost ${spend.cost:,.4f}" if spend.cost else ""
        unknown = " and more that is unknown" if spend.cost and spend.unpriced_calls else ""
        tell(f"{label}: {count(spend.calls, 'call')} so far{cost}{unknown}.")
    tell(f"Every verdict, with its rationale: {judged.folder / TABLE_FILE}")
    if isinstance(judged.stopped, JudgekitError):
        raise judged.stopped
    if isinstance(judged.stopped, KeyboardInterrupt):
        tell("Interrupted. Finished work is kept; run the same command again to resume.")
        return INTERRUPTED
    if judged.stopped:
        tell("Stopped: the next call could pass --max-cost. Raise it to resume.")
    elif not judged.complete:
        tell("The same command tries failed pairs again; refused ones only with --retry-refusals.")
    return 0 if judged.complete else SOME_UNSCORED
