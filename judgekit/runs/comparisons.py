"""The folder that `compare` writes. docs/compare.md describes the files.

Within a format version, fields may be added with a default but never changed or removed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from judgekit.io.lines import Appender, read_lines
from judgekit.rubric import Rubric
from judgekit.runs.reading import ITEMS_FILE, read_versioned
from judgekit.runs.records import Exchange, ItemEntry, JudgeInfo, Stored
from judgekit.runs.writing import begin
from judgekit.schema import ItemKey, Status

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_VERSION = 1
INFO_FILE = "comparison.json"
JUDGEMENTS_FILE = "judgements.jsonl"
TABLE_FILE = "comparisons.csv"
PAIRWISE = "pairwise"
TIE = "tie"
Order = Literal["ab", "ba", ""]
"""Which system was shown first. Empty where each result was scored alone."""
_COLUMNS = (
    *("input", "system_a", "system_b", "judge", "dimension", "order", "winner"),
    *("status", "rationale", "rubric", "protocol", "served_model"),
)


class ComparisonInfo(Stored):
    """`comparison.json`."""

    format: Literal["judgekit-comparison"] = "judgekit-comparison"
    version: int = COMPARISON_VERSION
    judgekit: str
    created: str
    data: str
    seed: int = 0
    sample: int | None = None
    changes: tuple[str, ...] = ()
    judges: dict[str, JudgeInfo]


class Preference(Stored):
    winner: Literal["a", "b", "tie"]
    rationale: str


class PairKey(NamedTuple):
    """What names a judgement."""

    input: str
    system_a: str
    system_b: str
    judge: str
    order: Order


class PairJudgement(Stored):
    """A line of `judgements.jsonl`. Of several with one match and content, the last counts."""

    input: str
    system_a: str
    system_b: str
    judge: str
    order: Order
    content: str
    """Hashes of what the judge was shown of the two items."""
    status: Status = "ok"
    reason: str = ""
    preferences: dict[str, Preference] = {}
    calls: tuple[Exchange, ...] = ()

    @property
    def match(self) -> PairKey:
        return PairKey(self.input, self.system_a, self.system_b, self.judge, self.order)


def orders_of(judge: JudgeInfo) -> tuple[Order, ...]:
    return ("ab", "ba") if judge.protocol == PAIRWISE else ("",)


def pairs_of(items: Iterable[ItemKey]) -> Iterator[tuple[str, str, str]]:
    """Each input, in the order given, with every two of its systems."""
    systems: dict[str, list[str]] = {}
    for input_, system in items:
        systems.setdefault(input_, []).append(system)
    for input_, own in systems.items():
        yield from ((input_, a, b) for a, b in combinations(sorted(own), 2))


@dataclass(frozen=True, eq=False)
class ComparisonRun:
    folder: Path
    info: ComparisonInfo
    items: Mapping[ItemKey, ItemEntry]
    damage: dict[str, None] = field(default_factory=dict)

    @cached_property
    def contents(self) -> Mapping[PairKey, str]:
        """Every judgement that a finished run has, with the content that it must be about."""
        own = {
            (label, *key): item.content(judge)
            for label, judge in self.info.judges.items()
            for key, item in self.items.items()
        }
        return {
            PairKey(input_, a, b, label, order): f"{own[label, input_, a]}-{own[label, input_, b]}"
            for input_, a, b in pairs_of(self.items)
            for label, judge in self.info.judges.items()
            for order in orders_of(judge)
        }

    def history(self) -> Iterator[PairJudgement]:
        return read_lines(self.folder / JUDGEMENTS_FILE, PairJudgement, self.damage.setdefault)

    def judgements(self) -> Iterator[PairJudgement]:
        """Those of the items as they are now. A later one replaces an earlier of its match."""
        return (j for j in self.history() if self.contents.get(j.match) == j.content)

    def table(self) -> "pd.DataFrame":
        """The Comparisons table: a row for each judgement and dimension, with its slices."""
        import pandas as pd

        rows = {judgement.match: self._rows(judgement) for judgement in self.judgements()}
        made = [(match, row) for match in self.contents for row in rows.get(match, ())]
        slices = pd.DataFrame([self._slices(match) for match, _ in made]).fillna("")
        frame = pd.DataFrame([row for _, row in made], columns=list(_COLUMNS))
        frame = frame.join(slices.rename(columns={name: f"data_{name}" for name in frame}))
        frame.attrs["unmade"] = len(self.contents) - len(rows)
        return frame

    def _rows(self, judgement: PairJudgement) -> list[tuple[str, ...]]:
        judge = self.info.judges[judgement.judge]
        names = {"a": judgement.system_a, "b": judgement.system_b, TIE: TIE}
        served = ";".join(sorted({call.served_model for call in judgement.calls} - {""}))
        rows: list[tuple[str, ...]] = []
        for dimension in judge.dimensions:
            said = judgement.preferences.get(dimension)
            rows.append(
                (
                    *judgement.match[:4],
                    *(dimension, judgement.order, names[said.winner] if said else ""),
                    *(judgement.status, said.rationale if said else judgement.reason),
                    *(judge.rubric, judge.protocol, served),
                )
            )
        return rows

    def _slices(self, match: PairKey) -> dict[str, str]:
        """What the two items have in common."""
        a, b = (self.items[match.input, system] for system in (match.system_a, match.system_b))
        person = {"person": a.images["person"][0].sha256[:12]} if a.images.get("person") else {}
        return person | {
            name: text for name, text in a.fields.items() if b.fields.get(name) == text
        }

    def begin(self, rubric: Rubric | None) -> Appender:
        """Write what the comparison is about, and open its judgements for appending."""
        return begin(
            self.folder, self.info, rubric, self.items.values(), INFO_FILE, JUDGEMENTS_FILE
        )


def is_comparison(path: str | os.PathLike[str]) -> bool:
    return (Path(path) / INFO_FILE).is_file()


def open_comparison(path: str | os.PathLike[str]) -> ComparisonRun:
    folder = Path(path)
    info = read_versioned(folder / INFO_FILE, ComparisonInfo, COMPARISON_VERSION, "comparison")
    damage: dict[str, None] = {}
    entries = read_lines(folder / ITEMS_FILE, ItemEntry, damage.setdefault)
    return ComparisonRun(folder, info, {(e.input, e.system): e for e in entries}, damage)
