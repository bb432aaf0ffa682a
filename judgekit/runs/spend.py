"""What a run has spent, as `spend.jsonl` keeps it."""

from collections.abc import Iterable
from dataclasses import dataclass

from judgekit.runs.records import Stored

SPEND_FILE = "spend.jsonl"


class Entry(Stored):
    judge: str
    held: float = 0.0
    """Dollars set aside for a call, or given back. What a killed run held stays held."""
    calls: int = 0
    cost: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class Spend:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    """US dollars, for the calls whose cost is known."""
    unpriced_calls: int = 0
    held: float = 0.0
    """The most that calls with no reply yet, or no usage in their reply, can have cost."""

    def add(self, entry: Entry) -> None:
        self.calls += entry.calls
        self.input_tokens += entry.input_tokens
        self.output_tokens += entry.output_tokens
        self.cost += entry.cost or 0.0
        self.unpriced_calls += entry.calls if entry.cost is None else 0
        self.held = round(self.held + entry.held, 12)


def totals(entries: Iterable[Entry]) -> dict[str, Spend]:
    """By judge."""
    by_judge: dict[str, Spend] = {}
    for entry in entries:
        by_judge.setdefault(entry.judge, Spend()).add(entry)
    return by_judge
