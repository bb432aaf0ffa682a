"""Getting one reply from a backend: starting it, keeping its pace and counting the cost."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Protocol, cast

from judgekit.calls.ledger import Ledger
from judgekit.calls.prices import cost_of, is_billed
from judgekit.calls.retry import Halted, Pace
from judgekit.calls.tidy import storable
from judgekit.judges.base import (
    UNKNOWN_USAGE,
    CallFailed,
    Choice,
    Chooses,
    Reply,
    Request,
    Usage,
    Workload,
)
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
        return storable(self.pace.call(lambda: self._within_cap(request)))

    def charge(
        self, usage: Usage | None, estimate: Callable[[], float | None], batch: bool = False
    ) -> None:
        """Count a call. One that did not say what it used is charged at its estimate."""
        if usage == UNKNOWN_USAGE:
            usage = None
        cost = cost_of(self.judge, usage, batch) if usage else None
        unknown = cost is None and is_billed(self.judge)
        self.ledger.charge(self.judge.label, usage, cost, (estimate() or 0.0) if unknown else 0.0)

    def _within_cap(self, request: Request | Choice) -> Reply:
        """Each attempt is held to the cap, since one that fails may be billed too."""
        if self.ledger.cap is None or not is_billed(self.judge):
            return self._attempt(request)
        held = most_cost(self.judge, request) or 0.0
        self.ledger.hold(self.judge.label, held)
        try:
            return self._attempt(request)
        finally:
            self.ledger.release(self.judge.label, held)

    def _attempt(self, request: Request | Choice) -> Reply:
        self.start()
        backend, estimate = self.judge.backend, partial(most_cost, self.judge, request)
        try:
            if isinstance(request, Choice):
                reply = cast(Chooses, backend).choose(request)
            else:
                reply = backend.generate(request)
        except CallFailed as failure:
            if failure.usage:
                self.charge(failure.usage, estimate)
            raise
        self.charge(reply.usage, estimate)
        return reply
