"""`--html`, for the analysis commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgekit.cli._terminal import tell

if TYPE_CHECKING:
    from judgekit.analysis.results import Result

Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write a page with plots.")
]


def write_page(result: "Result", html: Path | None) -> None:
    if html:
        from judgekit.report.api import write_html

        tell(f"Wrote {write_html(result, html).path}")
