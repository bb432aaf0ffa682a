"""Printing. Results go to stdout and all else to stderr; users' text is never markup."""

import json
import re
import sys

from rich.console import Console
from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

out = Console(highlight=False, markup=False, emoji=False)
err = Console(highlight=False, markup=False, emoji=False, stderr=True)


def plain(text: object, style: str = "") -> Text:
    """Text that cannot move the cursor or restyle the terminal."""
    return Text(_CONTROL.sub(lambda control: ascii(control[0])[1:-1], str(text)), style=style)


def show(text: str = "", style: str = "") -> None:
    """A line of the result."""
    out.print(plain(text, style), soft_wrap=True)


def tell(text: str, style: str = "") -> None:
    """A note, warning or error."""
    err.print(plain(text, style), soft_wrap=True)


def show_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2, allow_nan=False) + "\n")
