"""Getting one reply from a backend: starting it, keeping its pace and counting the cost."""

import logging
import threading
from typing import Protocol, cast

from judgekit.calls.ledger import Ledger
from judgekit.calls.prices import cost_of, is_billed
from judgekit.calls.retry import Halted, Pace
from judgekit.calls.tidy import storable
from judgekit.judges.base import Choice, Chooses, Reply, Request, Usage, Workload
from judgekit.judges.registry import Judge

log = logging.getLogger(__name__)


class Channel(Protocol):
    def send(self, key: str, request: Request | Choice) -> Reply:
        """`key` is the request's place in the cache."""


def most_usage(judge: Judge, request: Request | Choice) -> Usage:
    if isinstance(request, Choice):
        request = Request(
            (*request.parts, *request.questions), answer_tokens=len(request.questions)
        )
    return judge.backend.estimate(request)


def most_cost(judge: Judge, request: Request | Choice, batch: bool = False) -> float | None:
    return cost_of(judge, most_usage(judge, request), batch)


class LiveChannel:
    """Calls the backend at once. It starts it on the first call, so a cached run never does."""

    def __init__(
        self, judge: Judge, workload: Workload, ledger: Ledger, halt: threading.Event
    ) -> None:
        self.judge = judge
        self.ledger = ledger
        self.pace = Pace(judge.settings.concurrency or judge.backend.concurrency, halt)
        self._workload = workload
        self._halt = halt
        self._starting = threading.Lock()
        self._started = False

    def start(self) -> None:
        with self._starting:
            if self._halt.is_set():
                raise Halted
            if self._started:
                return
            try:
                if self.judge.notice and not self.judge.backend.missing():
                    log.warning(self.judge.notice)
                self.judge.backend.start(self._workload, log.warning)
            except BaseException:
                self._halt.set()  # or each waiting thread would try again in turn
                raise
            self._started = True

    def send(self, key: str, request: Request | Choice) -> Reply:
        label = self.judge.label
        if self.ledger.cap is None or not is_billed(self.judge):
            return self._charged(request)[0]
        held = most_cost(self.judge, request) or 0.0
        self.ledger.hold(label, held)
        try:
            reply, cost = self._charged(request)
            if cost is None:
                held = 0.0  # the reply does not say what it cost, so the most stays set aside
        finally:
            self.ledger.release(label, held)
        return reply

    def _charged(self, request: Request | Choice) -> tuple[Reply, float | None]:
        self.start()
        backend = self.judge.backend
        if isinstance(request, Choice):
            reply = self.pace.call(lambda: cast(Chooses, backend).choose(request))
        else:
            reply = self.pace.call(lambda: backend.generate(request))
        cost = cost_of(self.judge, reply.usage) if reply.usage else None
        self.ledger.charge(self.judge.label, reply.usage, cost)
        return storable(reply), cost
