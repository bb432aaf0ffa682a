"""What the files of results give away: grids, unequal resolutions, and copies between systems."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median_low
from typing import Any, NamedTuple, Protocol

from judgekit.datasets.items import PERSON, REFERENCE, RESULT
from judgekit.text import count, listing

_GRID = 1.85
"""Two panels are twice as wide as one. A square result for a 9:16 photograph is 1.78 times."""
_UNEQUAL = 1.2
"""The ratio of sides from which resolutions count as different. Generators round by less."""


class _Sized(Protocol):
    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def sha256(self) -> str: ...


class SizedItem(NamedTuple):
    input: str
    system: str
    images: Mapping[str, Sequence[_Sized]]


def size_notes(items: Iterable[SizedItem], identities: Iterable[Mapping[str, Any]]) -> list[str]:
    """`identities` are the judges'. Above their `image_size`, sizes make no difference."""
    max_side = max((each.get("image_size", math.inf) for each in identities), default=math.inf)
    sizes: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    grids: list[tuple[str, str]] = []
    makers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for item in items:
        for result in item.images.get(RESULT, ()):
            makers[item.input, result.sha256].append(item.system)
            if grid := _as_grid(result.size, item):
                grids.append((item.system, grid))
            else:
                sizes[item.input][item.system] = result.size
    return [*_grid_notes(grids), *_resolution_notes(sizes, max_side), *_copy_notes(makers)]


def _as_grid(size: tuple[int, int], item: SizedItem) -> str | None:
    role = PERSON if item.images.get(PERSON) else REFERENCE
    for given in item.images.get(role, ()):
        wider = size[0] * given.size[1] / (size[1] * given.size[0])
        # An upright result for a landscape photograph is a crop, unless it is very tall.
        stacked = 1 / wider >= _GRID and size[1] / size[0] >= _GRID
        if (wider >= _GRID and size[0] > size[1] * 0.9) or stacked:
            shape = f"{wider:.2g} times as wide" if wider > 1 else f"{1 / wider:.2g} times as tall"
            return (
                f"that of input {item.input!r} is {_shown(size)}, {shape} in shape as the {role} "
                f"({_shown(given.size)})"
            )
    return None


def _grid_notes(grids: Sequence[tuple[str, str]]) -> Iterator[str]:
    examples = dict(reversed(grids))
    for system, number in sorted(Counter(system for system, _ in grids).items()):
        yield (
            f"{count(number, 'result')} of {system} may be several pictures saved as a grid: "
            f"{examples[system]}. A judge scores the whole file, so cut out the result."
        )


def _copy_notes(makers: Mapping[tuple[str, str], Sequence[str]]) -> Iterator[str]:
    """`makers` has the systems of each input's every distinct result."""
    copies = [(name, systems) for (name, _), systems in makers.items() if len(systems) > 1]
    if copies:
        name, systems = copies[0]
        yield (
            f"For {count(len({name for name, _ in copies}), 'input')}, several systems have the "
            f"very same file, such as {listing(sorted(systems))} for input {name!r}. Check that "
            "no result was copied into another system's place."
        )


def _resolution_notes(
    sizes: Mapping[str, Mapping[str, tuple[int, int]]], max_side: float
) -> Iterator[str]:
    """Systems are set against each other input by input, since inputs may differ in size too."""
    shortfalls: dict[str, list[tuple[float, tuple[int, int], tuple[int, int]]]] = defaultdict(list)
    for by_system in sizes.values():
        largest = max(by_system.values(), key=max)
        for system, size in by_system.items():
            ratio = min(max(largest), max_side) / max(size)
            shortfalls[system].append((ratio, size, largest))
    typical = {system: median_low(each) for system, each in sorted(shortfalls.items())}
    smaller = {system: each for system, each in typical.items() if each[0] >= _UNEQUAL}
    if smaller:
        examples = (f"{s} ({_shown(a)} against {_shown(b)})" for s, (_, a, b) in smaller.items())
        common = min(max(size) for _, size, _ in smaller.values())
        yield (
            f"The systems differ in resolution: results are smaller for {listing(examples)}. "
            "Scores reflect that too. To compare at one size, set "
            f"image_size = {max(common, 64)} for the judge in judgekit.toml."
        )


def _shown(size: tuple[int, int]) -> str:
    return "{}x{}".format(*size)
