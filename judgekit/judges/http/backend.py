"""What every backend that speaks HTTP shares: estimates, calls, and dropping rejected defaults.

A subclass writes a request as the JSON of its wire format and reads the JSON that comes back.
Direct calls and batch rows use the same two functions, so they cannot drift apart.
"""

import json
import math
import threading
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from judgekit.config import JudgeSettings, Settings
from judgekit.judges.base import (
    UNKNOWN_USAGE,
    CallFailed,
    ItemFailed,
    Reply,
    Request,
    Resend,
    Retry,
    Usage,
    images_in,
    texts_in,
)
from judgekit.judges.http import failures, schemas
from judgekit.judges.http.addresses import Address
from judgekit.judges.http.connection import ConnectedBackend
from judgekit.judges.http.wire import ALTERNATIVES, FEW_ALTERNATIVES, Json, without_nulls
from judgekit.judges.parameters import Sampling

REASONING_TOKENS_A_SECOND = 30
"""A slow model's pace, from which the default deadline for a reply with reasoning follows."""
REPLY_BYTES = 4 * 2**20
BYTES_A_TOKEN = 8192
"""Allowed on top of `REPLY_BYTES`: a token with 20 alternatives, as indented JSON."""
MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError)
DROPPABLE = {
    "top_logprobs": f"gives fewer alternatives a token, so {FEW_ALTERNATIVES} are asked for",
    "logprobs": "gives no token probabilities, so its scores are the sampled answers",
    "temperature": "does not take temperature 0, so it samples as it does by default",
    "max_tokens": "wants `max_completion_tokens` for `max_tokens`, which is sent from now on",
    "reasoning_room": "has too short a context for room to think, so it is given none",
}
"""The defaults that are dropped if a server rejects them, with what the user is told."""


class NetworkBackend(ConnectedBackend):
    prompt_overhead = 64
    """Tokens that a provider adds around the messages."""
    most_alternatives = ALTERNATIVES
    bounds: schemas.Bounds = "never"

    def __init__(
        self,
        model: str,
        settings: JudgeSettings,
        address: Address | None,
        options: Settings,
        sampling: Sampling,
    ) -> None:
        super().__init__(model, settings, address)
        self.sampling = sampling
        self._options = options
        self._dropped: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request in the provider's wire format."""

    @abstractmethod
    def send(self, request: Request) -> bytes | str:
        """Make the call, and return the reply's body."""

    @abstractmethod
    def read(self, reply: Json) -> Reply:
        """Read all but the usage from a reply in the provider's wire format."""

    @abstractmethod
    def read_usage(self, reply: Json) -> Usage | None:
        """Apart from `read`, since a reply with no answer in it may be billed all the same."""

    def identity(self) -> Mapping[str, Any]:
        # What is really sent, so that a change of a model's defaults is a change of judge.
        sent = {"reasoning_effort": self.sampling.effort, "temperature": self.sampling.temperature}
        options = self._options.model_dump(mode="json", exclude_defaults=True)
        return {**super().identity(), **without_nulls(sent), **options}

    def token_cap(self, request: Request) -> int:
        room = self.sampling.reasoning_room if self.takes("reasoning_room") else 0
        return self.settings.max_tokens or request.answer_tokens + room

    @property
    def timeout(self) -> float:
        if "timeout" in self.settings.model_fields_set:
            return self.settings.timeout
        return self.settings.timeout + self.sampling.reasoning_room / REASONING_TOKENS_A_SECOND

    def estimate(self, request: Request) -> Usage:
        schema = json.dumps(request.schema) if request.schema else ""
        prefix = _text_tokens(request.instructions) + _text_tokens(schema)
        tokens = prefix + sum(map(_text_tokens, texts_in(request.parts)))
        tokens += sum(self.image_tokens(*image.size) for image in images_in(request.parts))
        return Usage(
            input=tokens + self.prompt_overhead + 8 * len(request.parts),
            output=self.token_cap(request),
            # At worst every call writes the prompt cache, which costs more than plain input.
            cache_write=prefix if self.sampling.marks_cache else 0,
        )

    def generate(self, request: Request) -> Reply:
        from judgekit.judges.http.client import limited

        dropped = self._dropped
        most_bytes = REPLY_BYTES + BYTES_A_TOKEN * self.token_cap(request)
        try:
            with self.calling(), limited(self.timeout, most_bytes):
                reply = self._interpret(json.loads(self.send(request)))
            return schemas.mark_overrun(reply, request, self.bounds)
        except failures.Blocked as blocked:
            return Reply("", "blocked", usage=blocked.usage, detail=str(blocked))
        except CallFailed as failure:
            if failure.usage or not self._drop_rejected(failure, dropped):
                raise
        # Not a retry: a rejected request is not run, and each parameter is dropped only once.
        return self.generate(request)

    def takes(self, parameter: str) -> bool:
        """False once the server has rejected a parameter that is sent only by default."""
        return parameter not in self._dropped

    @property
    def temperature(self) -> float | None:
        return self.sampling.temperature if self.takes("temperature") else None

    def alternatives(self, request: Request) -> int:
        """How many of the likeliest tokens to ask for at each position. 0 asks for none."""
        if not (request.probabilities and self.takes("logprobs")):
            return 0
        if self.takes("top_logprobs"):
            return self.most_alternatives
        return min(self.most_alternatives, FEW_ALTERNATIVES)

    def report_job(self, job: Mapping[str, str], ending: str) -> None:
        """Say why a batch ended with rows unanswered."""
        self.notify(self.redact(f"Batch {job['id']} of {self.model} ended as {ending}"))

    def row_result(self, reply: Json, status: int | None = 200) -> Reply | ItemFailed:
        """One row of a finished batch. Its failure never stops the rows after it."""
        try:
            if status != 200:
                raise failures.from_body(reply, status)
            return self._interpret(reply)
        except failures.Blocked as blocked:
            return Reply("", "blocked", usage=blocked.usage, detail=str(self.explain(blocked)))
        except CallFailed as failure:
            kind = Resend if self._drop_rejected(failure, frozenset()) else ItemFailed
            return kind(str(self.explain(failure)), usage=failure.usage)

    def _interpret(self, reply: Any) -> Reply:
        usage = None
        with suppress(*MALFORMED):
            usage = self.read_usage(reply)
        if usage and not usage.input:  # every prompt has tokens, so these were not counted
            usage = None
        try:
            result = self._read_or_fail(reply)
        except CallFailed as failure:
            failure.usage = usage or failure.usage
            raise
        return replace(result, usage=usage, detail=result.detail and self.redact(result.detail))

    def _read_or_fail(self, reply: Any) -> Reply:
        try:
            # A failed response of OpenAI's has an ending of its own.
            if reply.get("error") and reply.get("status") != "failed":
                raise failures.from_body(reply)
            result = self.read(reply)
            if not isinstance(result.text, str):
                raise TypeError("the answer is not text")
        except MALFORMED:
            raise Retry(
                f"the reply is not in the expected format: {json.dumps(reply)}", usage=UNKNOWN_USAGE
            ) from None
        return result

    def _drop_rejected(self, failure: CallFailed, dropped: frozenset[str]) -> bool:
        """Stop sending the default that caused a failure, and say whether there was one.

        `dropped` are the parameters that the failed request had left out already.
        """
        parameter = failure.parameter if isinstance(failure, failures.Rejected) else ""
        if isinstance(failure, failures.TooLong) and self.sampling.room_is_guessed:
            parameter = "reasoning_room"
        if parameter == "top_logprobs" and parameter in dropped:
            parameter = "logprobs"
        set_by_user = parameter == "temperature" and self.settings.temperature is not None
        if set_by_user or parameter in dropped or parameter not in DROPPABLE:
            return False
        with self._lock:
            if parameter not in self._dropped:
                self._dropped |= {parameter}
                self.notify(f"{self.model} {DROPPABLE[parameter]}.")
        return True


def _text_tokens(text: str) -> int:
    """An upper estimate: in any common script, a token of prose holds at least two bytes."""
    return math.ceil(len(text.encode(errors="replace")) / 2)
