"""`judgekit critique`."""

from pathlib import Path
from typing import Annotated

import typer

from judgekit.cli import _analysis as shared
from judgekit.cli._figures import show_prose
from judgekit.cli._options import AsJson, command_app, name_pairs
from judgekit.cli._terminal import show, tell
from judgekit.errors import InputError

app = command_app()

_THRESHOLD = "One number for every dimension, or as in fit=3.5,overall=3."


@app.command()
def critique(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    judge: Annotated[
        str | None, typer.Option(metavar="J", help="Whose critiques, if the run has several.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN,...", help="Slices.  [default: those with a few values]"),
    ] = None,
    system: Annotated[list[str] | None, typer.Option(metavar="S", help="Only this system.")] = None,
    input: Annotated[list[str] | None, typer.Option(metavar="I", help="Only this input.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Defects shown for each system and slice.")] = 3,
    each: Annotated[
        bool, typer.Option("--each", help="Print each image's critique, and no rates.")
    ] = False,
    dataset: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write JSONL and images for `datasets`.")
    ] = None,
    chat: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write chat-format fine-tuning data.")
    ] = None,
    parquet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a table to join to the source rows.")
    ] = None,
    manifests: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write kept.csv and rejected.csv, by --threshold."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="T", help=f"The least score that is kept. {_THRESHOLD}")
    ] = None,
    table: shared.Tables = None,
    to: shared.ToFile = None,
    html: shared.Html = None,
    format: shared.OutputFormat = None,
    as_json: AsJson = False,
) -> None:
    """Say what is wrong with each image and each system, from a run. No model is called."""
    from judgekit.analysis.critique import compute
    from judgekit.analysis.critique.export import export_critiques
    from judgekit.analysis.critique.filtering import filter_manifest
    from judgekit.text import count

    if (manifests is None) != (threshold is None):
        raise InputError("Filtering needs both --threshold and --manifests FOLDER.")
    found = compute.critique(
        run,
        judge=judge,
        by=shared.listed(by) if by else None,
        systems=system or (),
        inputs=input or (),
        top=top,
    )
    if manifests and threshold is not None:
        parts = filter_manifest(found, manifests, threshold=_least_scores(threshold))
        tell(f"Wrote {manifests}: " + ", ".join(f"{n:,} {k}" for k, n in vars(parts).items()))
    for kind, path in (("dataset", dataset), ("chat", chat), ("parquet", parquet)):
        if path:
            rows = export_critiques(found, path, format=kind)  # type: ignore[arg-type]
            tell(f"Wrote {path}: {count(rows, 'row')}")
    if not each or as_json or format or to or html:
        tables = ["images"] if each else table
        shared.present(found, as_json=as_json, format=format, to=to, html=html, tables=tables)
        return
    show_prose(found.conclusion, "bold")
    for image in found.images:
        show()
        show(f"Input {image.input}, system {image.system}", "bold")
        show(image.text or f"No critique ({image.status}): {image.reason}")
    for note in found.notes:
        tell(f"Note: {note}")


def _least_scores(text: str) -> float | dict[str, float]:
    try:
        if "=" in text:
            return {name: float(n) for name, n in name_pairs([text], "--threshold").items()}
        return float(text)
    except ValueError:
        raise InputError(f"--threshold cannot be {text!r}. {_THRESHOLD}") from None
