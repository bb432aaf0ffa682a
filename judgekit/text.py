"""Names as users give them, and pieces of the sentences that results are explained in."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from judgekit.errors import InputError

ThingT = TypeVar("ThingT")
EMPTY_GROUP = "(empty)"
"""What the items with no value in a slice are called."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Mapping[Any, int]) -> str:
    """`4 ok, 2 refused`."""
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def dollars(amount: float) -> str:
    decimals = 2 if amount >= 1 or amount == 0 else 4 if amount >= 0.001 else 6
    return f"${amount:,.{decimals}f}"


def listing(names: Iterable[object], most: int = 6, joint: str = "and") -> str:
    """`a, b and c`, cut short when there are many."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def verb(subjects: Iterable[object], one: str, several: str) -> str:
    return one if len(list(subjects)) == 1 else several


def names(given: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [given] if isinstance(given, str) else list(given)


def numbered(role: str, things: Sequence[ThingT]) -> list[tuple[str, ThingT]]:
    """Each with its label: `garment` if it is alone, else `garment 1`, `garment 2`."""
    if len(things) == 1:
        return [(role, things[0])]
    return [(f"{role} {number}", thing) for number, thing in enumerate(things, 1)]


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Raise an InputError that lists the choices for the first name that is not among them."""
    known = list(known)
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            choices = listing(known, most=20) or "none"
            raise InputError(
                f"There is no {kind} {name!r} in the data, which have {choices}.{hint}"
            )


def require_choice(name: str, value: object, choices: object) -> None:
    """Refuse a setting that is not among the words of its `Literal` type."""
    if value not in get_args(choices):
        words = listing(get_args(choices), most=20, joint="or")
        raise InputError(f"{name} is {words}, not {value!r}.")
