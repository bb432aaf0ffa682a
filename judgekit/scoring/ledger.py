"""What a run has spent over all its sittings, and the cap on it."""

import logging
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from judgekit.judges.base import Usage
from judgekit.runs.lines import Appender, read_lines
from judgekit.runs.records import Stored

log = logging.getLogger(__name__)
SPEND_FILE = "spend.jsonl"


class OverBudget(Exception):
    """The next call could take the run past its cap."""


class Entry(Stored):
    """A line of `spend.jsonl`."""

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


class Ledger:
    """Without a folder it only counts."""

    def __init__(self, folder: Path | None = None, cap: float | None = None) -> None:
        self.cap = cap
        self.by_judge: dict[str, Spend] = defaultdict(Spend)
        self._awaited = 0
        self._changed = threading.Condition()
        self._file = None
        if folder:
            for entry in read_lines(folder / SPEND_FILE, Entry, log.warning):
                self._count(entry)
            self._file = Appender(folder / SPEND_FILE)

    def hold(self, judge: str, most: float, awaited: bool = True) -> None:
        """Set aside the most that a call can cost. `awaited`: its reply comes in this sitting."""
        with self._changed:
            while not self.affords(most):
                # Calls in flight usually cost far less than they hold.
                if not self._awaited:
                    raise OverBudget
                self._changed.wait()
            self._write(Entry(judge=judge, held=most))
            self._awaited += awaited

    def affords(self, dollars: float) -> bool:
        used = sum(spend.cost + spend.held for spend in self.by_judge.values())
        return self.cap is None or used + dollars <= self.cap

    def release(self, judge: str, held: float, awaited: bool = True) -> None:
        """Give back what `hold` set aside."""
        with self._changed:
            self._awaited -= awaited
            self._changed.notify_all()
            if held:
                self._write(Entry(judge=judge, held=-held))

    def charge(self, judge: str, usage: Usage | None, cost: float | None) -> None:
        """Count an answered call."""
        tokens = usage or Usage()
        entry = Entry(
            judge=judge, calls=1, cost=cost, input_tokens=tokens.input, output_tokens=tokens.output
        )
        with self._changed:
            self._write(entry)

    def close(self) -> None:
        with self._changed:
            file, self._file = self._file, None
        if file:
            file.close()

    def _write(self, entry: Entry) -> None:
        self._count(entry)
        if self._file:
            self._file.add(entry)

    def _count(self, entry: Entry) -> None:
        spend = self.by_judge[entry.judge]
        spend.calls += entry.calls
        spend.input_tokens += entry.input_tokens
        spend.output_tokens += entry.output_tokens
        spend.cost += entry.cost or 0.0
        spend.unpriced_calls += entry.calls if entry.cost is None else 0
        spend.held = round(spend.held + entry.held, 12)
