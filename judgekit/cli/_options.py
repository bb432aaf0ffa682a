"""Options that several commands share."""

from functools import partialmethod
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from judgekit.errors import InputError

Seed = Annotated[int, typer.Option(min=0, help="Seed of everything that is random.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", help="Settings file.  [default: ./judgekit.toml]")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns", metavar="OURS=YOURS,...", help="Your column names, as in result=output_path."
    ),
]
Data = Annotated[Path | None, typer.Argument(help="A manifest or a data folder.  [default: .]")]
PairsFlag = Annotated[
    str | None, typer.Option(help="VITON-HD and DressCode: paired, unpaired or a list's path.")
]
ResultsFlag = Annotated[
    list[Path] | None, typer.Option(help="One system's folder of results. Repeatable.")
]
BaseUrl = Annotated[str | None, typer.Option(help="The address of the judge's server.")]
Concurrency = Annotated[
    int | None, typer.Option(min=1, help="The most calls in flight, per judge.")
]


class PanelCommand(TyperCommand):
    """Lists options under their `rich_help_panel` as plain text, which starts twice as fast."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                usual = "Arguments" if param.param_type_name == "argument" else "Options"
                title = getattr(param, "rich_help_panel", None) or usual
                panels.setdefault(title, []).append(record)
        for title, records in panels.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class _App(typer.Typer):
    command = partialmethod(typer.Typer.command, cls=PanelCommand)  # type: ignore[assignment]


def command_app(help: str | None = None) -> typer.Typer:
    """The `app` of a command's module. `help` is for one that has subcommands."""
    return _App(add_completion=False, rich_markup_mode=None, help=help)


def name_pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    """`a=b,c=d`, from one or more uses of a flag."""
    pairs = {}
    for pair in ",".join(values).split(",") if values else ():
        ours, _, yours = (part.strip() for part in pair.partition("="))
        if not ours or not yours:
            raise InputError(f"{flag} takes NAME=NAME pairs with commas between, not {pair!r}.")
        pairs[ours] = yours
    return pairs
