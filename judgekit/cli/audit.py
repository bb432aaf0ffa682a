from pathlib import Path
from typing import Annotated, Literal

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._options import Flags, Seed, command_app
from judgekit.cli._output import present, prints_result
from judgekit.cli._reading import reads_tables
from judgekit.cli._terminal import tell
from judgekit.errors import InputError

app = command_app()


@app.command()
@reads_tables()
@prints_result()
def audit(
    scores: shared.ScoreFiles = None,
    claim: Annotated[Path | None, typer.Option(metavar="FILE", help="A claim file.")] = None,
    init: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a claim file to fill in, and stop.")
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="S", help="The system that is claimed to lead.")
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="J", help="The judge that the claim was made with.")
    ] = None,
    trained_against: Annotated[
        list[str] | None,
        typer.Option(metavar="J", help="A judge that the system was tuned against, or `none`."),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="B", help="A system that it is claimed to beat.  [default: all]"),
    ] = None,
    omitted: Annotated[
        list[str] | None, typer.Option(metavar="B", help="A known baseline that the data lack.")
    ] = None,
    dimension: Annotated[
        str | None, typer.Option(metavar="D", help="What it leads on.  [default: overall]")
    ] = None,
    margin: Annotated[
        float | None, typer.Option(metavar="M", help="The claimed lead, on the judge's scale.")
    ] = None,
    no_worse_than: Annotated[
        float | None,
        typer.Option(metavar="M", help="Claim only that it is not worse than B by this much."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="The claim must hold in each of these slices too."),
    ] = None,
    human: shared.Human = None,
    suspect: Annotated[
        list[str] | None, typer.Option(metavar="J=S", help="Also test whether J favours S.")
    ] = None,
    screen: Annotated[
        bool, typer.Option("--screen", help="Test every judge and system for overlap.")
    ] = False,
    fail_unless: Annotated[
        Literal["supported"] | None, typer.Option(help="Exit with 4 on any other verdict.")
    ] = None,
    *,
    reading: Flags,
    draws: shared.Draws = 2000,
    seed: Seed = 0,
    output: Flags,
) -> None:
    """Test a claim that a system leads, and whether its judge is circular or favours it."""
    if init:
        from judgekit.analysis.audit.claims import start_claim

        start_claim(init)
        tell(f"Wrote {init}. Fill it in, then run `judgekit audit --claim {init}`.")
        return

    from judgekit.analysis.audit import compute

    result = compute.audit(
        scores,
        human,
        claim=claim,
        system=system,
        judge=judge,
        trained_against=shared.tuned_against(trained_against),
        baselines=baseline or None,
        omitted=omitted or None,
        dimension=dimension,
        margin=margin,
        no_worse_than=no_worse_than,
        by=by or None,
        suspects=map(_suspect, suspect or ()),
        screen=screen,
        draws=draws,
        seed=seed,
        **reading,
    )
    present(result, **output)
    if fail_unless and result.verdict != fail_unless:
        tell(f"The gate failed: the claim is {result.verdict}.", style="red")
        raise typer.Exit(shared.GATE_FAILED)


def _suspect(text: str) -> tuple[str, str]:
    judge, _, system = text.partition("=")
    if not judge or not system:
        raise InputError(f"--suspect takes JUDGE=SYSTEM, not {text!r}.")
    return judge, system
