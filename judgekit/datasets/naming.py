"""Finds the person and the garment in a result's file name, whatever surrounds them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Words = tuple[str, ...]


class NamedPair(NamedTuple):
    person: str
    garment: str


class _Mention(NamedTuple):
    name: str
    start: int
    end: int


class NameReader:
    """Reads names such as `out_00891_00_08348_00_seed3` or `505_lower_tr10_keling`."""

    def __init__(self, people: Iterable[str], garments: Iterable[str]) -> None:
        self._people, self._garments = _by_words(people), _by_words(garments)

    def readings(self, file_name: str) -> list[NamedPair]:
        """The likeliest pairs: the fewest words between the two names, then the longest names."""
        words = _words(file_name)
        garments = list(_mentions(words, self._garments))
        ranks: dict[tuple[int, int], set[NamedPair]] = {}
        for person in _mentions(words, self._people):
            for garment in garments:
                between = max(garment.start - person.end, person.start - garment.end)
                if between < 0 or (garment.start < person.start and self._either(words, garment)):
                    continue
                length = person.end - person.start + garment.end - garment.start
                ranks.setdefault((between, -length), set()).add(
                    NamedPair(person.name, garment.name)
                )
        return sorted(ranks[min(ranks)]) if ranks else []

    def _either(self, words: Words, garment: _Mention) -> bool:
        """Where a garment's name could be a person's too, only the order says which is meant."""
        return words[garment.start : garment.end] in self._people


def _words(name: str) -> Words:
    return tuple(re.findall(r"\d+|[^\W\d_]+", name.casefold()))


def _by_words(names: Iterable[str]) -> dict[Words, set[str]]:
    """Each name under its words, and also under its number alone, as in 00891 for 00891_00."""
    by_words: dict[Words, set[str]] = {}
    by_number: dict[Words, set[str]] = {}
    for name in names:
        by_words.setdefault(_words(name), set()).add(name)
        if numbered := re.fullmatch(r"(\d{4,})_\d{1,2}", name):
            by_number.setdefault((numbered[1],), set()).add(name)
    return by_number | by_words


def _mentions(words: Words, known: dict[Words, set[str]]) -> Iterator[_Mention]:
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            yield from (_Mention(name, start, end) for name in known.get(words[start:end], ()))
