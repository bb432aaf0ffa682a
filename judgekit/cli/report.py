"""`judgekit report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._figures import show_prose
from judgekit.cli._options import Flags, Seed, command_app
from judgekit.cli._reading import reads_tables
from judgekit.cli._terminal import tell
from judgekit.errors import InputError

if TYPE_CHECKING:
    from judgekit.analysis.audit.claims import Claim

app = command_app()


@app.command()
@reads_tables()
def report(
    to: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")],
    scores: shared.ScoreFiles = None,
    human: shared.Human = None,
    claim: Annotated[Path | None, typer.Option(metavar="FILE", help="Audit this claim.")] = None,
    audit: Annotated[
        str | None, typer.Option(metavar="S", help="Audit the claim that this system leads.")
    ] = None,
    claim_judge: Annotated[
        str | None, typer.Option(metavar="J", help="With --audit: the claim's judge.")
    ] = None,
    trained_against: Annotated[
        list[str] | None,
        typer.Option(metavar="J", help="With --audit: a judge it was tuned against, or `none`."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="A manifest with the pictures, if no run knows them.")
    ] = None,
    no_images: Annotated[bool, typer.Option("--no-images", help="Leave all pictures out.")] = False,
    max_mb: Annotated[float, typer.Option(help="The gallery stops at this size of file.")] = 20,
    plots: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also save each plot as SVG and PDF.")
    ] = None,
    title: Annotated[str, typer.Option(help="The page's heading.")] = "Evaluation report",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Repeat the agreement within these slices."),
    ] = None,
    dimension: shared.Dimensions = None,
    usable_at: shared.UsableAt = None,
    *,
    reading: Flags,
    draws: shared.Draws = 2000,
    seed: Seed = 0,
) -> None:
    """Write the analyses and a gallery as one HTML file that works offline."""
    from judgekit.cli._progress import showing_progress
    from judgekit.report.api import write_report

    with showing_progress() as progress:
        written = write_report(
            scores,
            human,
            to=to,
            claim=_claim(claim, audit, claim_judge, trained_against),
            data=data,
            by=shared.listed(by),
            dimensions=dimension or (),
            usable_at=shared.per_scorer(usable_at, "--usable-at"),
            images=not no_images,
            max_mb=max_mb,
            plots=plots,
            title=title,
            draws=draws,
            seed=seed,
            progress=progress,
            **reading,
        )
    for conclusion in written.conclusions:
        show_prose(conclusion)
    for note in written.notes:
        tell(f"Note: {note}")
    saved = f", and {len(written.plots)} plot files to {plots}" if written.plots else ""
    tell(f"Wrote {written.path} ({written.size / 1e6:.1f} MB){saved}.")


def _claim(
    file: Path | None, system: str | None, judge: str | None, trained_against: list[str] | None
) -> "Claim | Path | None":
    from judgekit.analysis.audit.claims import Claim

    if not system:
        if judge or trained_against:
            raise InputError("--claim-judge and --trained-against go with --audit SYSTEM.")
        return file
    if file:
        raise InputError("Give the claim once: with --claim or with --audit.")
    tuned = tuple(j for j in trained_against if j != "none") if trained_against else None
    return Claim(system=system, judge=judge, trained_against=tuned)
