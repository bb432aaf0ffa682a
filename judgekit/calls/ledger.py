"""Counting what calls cost, and keeping the total under a cap."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from judgekit.io.lines import Appender, read_lines
from judgekit.judges.base import Usage
from judgekit.runs.records import JudgeInfo
from judgekit.runs.spend import SPEND_FILE, Entry, Spend, totals

log = logging.getLogger(__name__)


class OverBudget(Exception):
    """The next call could take the run past its cap."""


class Ledger:
    """`earlier` entries count towards the cap, and `keep` is given each new one."""

    def __init__(
        self,
        cap: float | None = None,
        earlier: Iterable[Entry] = (),
        keep: Callable[[Entry], None] = lambda entry: None,
    ) -> None:
        self.cap = cap
        self.by_judge = totals(earlier)
        self._keep = keep
        self._awaited = 0
        self._changed = threading.Condition()

    def hold(self, judge: str, most: float, awaited: bool = True) -> None:
        """Set aside the most that a call can cost. `awaited`: this command waits for it."""
        with self._changed:
            while not self._affords(most):
                # Calls in flight usually cost far less than they hold.
                if not self._awaited:
                    raise OverBudget
                self._changed.wait()
            self.add(Entry(judge=judge, held=most))
            self._awaited += awaited

    def release(self, judge: str, held: float, awaited: bool = True) -> None:
        """Give back what `hold` set aside."""
        with self._changed:
            self._awaited -= awaited
            self._changed.notify_all()
            if held:
                self.add(Entry(judge=judge, held=-held))

    def charge(
        self, judge: str, usage: Usage | None, cost: float | None, estimate: float = 0.0
    ) -> None:
        """Count a call. The `estimate` of one whose cost is unknown stays set aside for good."""
        used = usage or Usage()
        self.add(
            Entry(
                judge=judge,
                calls=1,
                cost=cost,
                held=estimate,
                input_tokens=used.input,
                output_tokens=used.output,
            )
        )

    def add(self, entry: Entry) -> None:
        with self._changed:
            self.by_judge.setdefault(entry.judge, Spend()).add(entry)
            self._keep(entry)

    def _affords(self, dollars: float) -> bool:
        used = sum(spend.cost + spend.held for spend in self.by_judge.values())
        return self.cap is None or used + dollars <= self.cap


@contextmanager
def ledger_in(folder: Path, cap: float | None, judges: Mapping[str, JudgeInfo]) -> Iterator[Ledger]:
    """The ledger of a folder, over every time that it was resumed."""
    billed = {label for label, judge in judges.items() if judge.billed}
    path = folder / SPEND_FILE
    with closing(Appender(path)) as file:
        ledger = Ledger(cap, read_lines(path, Entry, log.warning), file.add)
        for judge, spend in ledger.by_judge.items():
            uncounted = spend.unpriced_calls - spend.estimated_calls
            # The first release set estimates aside without saying for how many calls.
            if cap is not None and judge in billed and uncounted and not spend.awaited:
                log.warning(
                    f"The cost of {uncounted:,} earlier calls to {judge} is unknown, "
                    "so --max-cost does not count them."
                )
        yield ledger
