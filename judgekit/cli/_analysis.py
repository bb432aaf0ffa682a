"""Options and output that the analysis commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from judgekit.cli._figures import show_figures, show_list, show_prose
from judgekit.cli._options import name_pairs
from judgekit.cli._terminal import show, tell
from judgekit.errors import InputError

if TYPE_CHECKING:
    from judgekit.output.results import Result


def _checked_table_file(to: Path | None) -> Path | None:
    """File names are checked as the flags are read, before anything is computed or paid for."""
    if to:
        from judgekit.output.formats import format_of

        format_of(to)
    return to


def _checked_page_file(html: Path | None) -> Path | None:
    if html:
        from judgekit.report.api import html_path

        html_path(html)
    return html


ScoreFiles = Annotated[
    list[Path] | None, typer.Argument(metavar="SCORES...", help="Run folders or score tables.")
]
Human = Annotated[
    list[Path] | None,
    typer.Option(
        "--human", metavar="RATINGS", help="People's ratings: a table, or a folder of them."
    ),
]
Dimensions = Annotated[
    list[str] | None, typer.Option("--dimension", metavar="D", help="Only this dimension.")
]
PER_SCORER = "One number, or one for each scale, as in people=4,qwen-vl=7."
UsableAt = Annotated[
    str | None, typer.Option(metavar="T", help=f"The least usable score. {PER_SCORER}")
]
Draws = Annotated[int, typer.Option(min=100, max=100_000, help="Bootstrap resamples.")]
OutputFormat = Annotated[
    Literal["json", "csv", "markdown", "latex"] | None,
    typer.Option("--format", help="Print in this format."),
]
ToFile = Annotated[
    Path | None,
    typer.Option(
        "--to",
        metavar="FILE",
        callback=_checked_table_file,
        help="Also write .json, .csv, .md or .tex.",
    ),
]
Html = Annotated[
    Path | None,
    typer.Option(
        "--html", metavar="FILE", callback=_checked_page_file, help="Also write a web page."
    ),
]
Tables = Annotated[
    list[str] | None,
    typer.Option("--table", metavar="NAME", help="Only this table; `all` includes the details."),
]


def listed(values: list[str] | None) -> list[str]:
    """Names from one or more uses of a flag, with commas between."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def per_scorer(text: str | None, flag: str) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" in text:
            return {name: float(number) for name, number in name_pairs([text], flag).items()}
        return float(text)
    except ValueError:
        raise InputError(f"{flag} cannot be {text!r}. {PER_SCORER}") from None


def present(
    result: "Result",
    *,
    as_json: bool = False,
    format: Literal["json", "csv", "markdown", "latex"] | None = None,
    to: Path | None = None,
    html: Path | None = None,
    tables: list[str] | None = None,
) -> None:
    """Print a result, and write it to files if asked."""
    from judgekit.output import formats

    names = listed(tables)
    chosen = formats.choose_tables(result, names)
    if as_json and format not in (None, "json"):
        raise InputError("--json and --format ask for different things. Give one.")
    if to:
        formats.save(result, to, tables=names)
        tell(f"Wrote {to}")
    if html:
        from judgekit.report.api import write_html

        tell(f"Wrote {write_html(result, html).path}")
    if format := "json" if as_json else format:
        sys.stdout.write(formats.render(result, format, tables=names))
        # Where the output has no place for the notes, they must still be heard.
        for note in result.notes if format == "csv" or (names and format != "json") else ():
            tell(f"Note: {note}")
        return
    for title, text in result.verbatim().items():
        show(title, "bold")
        show(f"{text}\n")
    show_prose(result.conclusion, "bold")
    show()
    for title, lines in result.explanation().items():
        show_list(title, lines)
    for table in chosen:
        show_figures(table)
    show_list("Notes", result.notes)
    if hidden := sorted({t.name for t in result.tables() if t.rows and t not in chosen}):
        show_prose(f"More with --table: {', '.join(hidden)}.", "dim")
    steps = result.pointers()
    for purpose, step in steps.items():
        show(f"{purpose + ':':<{max(map(len, steps)) + 1}}  {step}")
