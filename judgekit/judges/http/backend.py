"""What every backend that speaks HTTP shares: address, key, options, errors and estimates.

A subclass writes a request as the JSON of its wire format and reads the JSON that comes back.
Direct calls and batch rows use the same two functions, so they cannot drift apart.
"""

import base64
import json
import os
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import Stopped
from judgekit.judges.base import Backend, ItemFailed, Notify, Reply, Request, Retry, Usage, Workload
from judgekit.judges.http import failures
from judgekit.judges.http.addresses import Address, open_client, parse_address
from judgekit.judges.http.wire import Json, present
from judgekit.judges.parameters import Sampling
from judgekit.media.images import PreparedImage

if TYPE_CHECKING:
    import httpx2

ErrorT = TypeVar("ErrorT", bound=Exception)

NO_KEY = "no-key"
"""Given to an SDK so that it does not take a vendor's key from the environment."""
LONGEST_MESSAGE = 700
FIXES = {
    "temperature": "Remove `temperature` from the judge's settings.",
    "reasoning_effort": "Change or remove `reasoning_effort` in the judge's settings.",
    "token_cap": "Change `max_tokens` in the judge's settings.",
    "schema": "Choose a model that has structured output.",
}
DOING_WITHOUT = {
    "logprobs": "gives no token probabilities, so its scores are the sampled answers",
    "temperature": "does not take temperature 0, so it samples as it does by default",
    "max_tokens": "wants `max_completion_tokens` for `max_tokens`, which is sent from now on",
}


@dataclass(frozen=True)
class Vendor:
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    headers_variable: str = ""
    """Holds `Name: value` lines that the SDK sends to any address."""
    account_headers: tuple[str, ...] = ()
    """Headers that the SDK fills from other environment variables."""

    def address(self, base_url: str | None = None) -> Address:
        if base_url:
            return parse_address(base_url)
        return parse_address(os.environ.get(self.url_variable) or self.url, self.url_variable)

    def owns(self, address: Address) -> bool:
        """Whether the environment's key is meant for this address."""
        host = parse_address(self.url).host
        official = address.scheme == "https" and f".{address.host}".endswith(f".{host}")
        return official or address.origin == self.address().origin

    def ambient_headers(self) -> list[str]:
        lines = os.environ.get(self.headers_variable, "").split("\n")
        named = [line.partition(":")[0].strip().lower() for line in lines if ":" in line]
        return [*self.account_headers, *named]


class NetworkBackend(Backend):
    vendor: Vendor | None = None
    key_header = ("authorization", "Bearer {}")
    fixes: Mapping[str, str] = FIXES
    """What to tell the user when the server rejects a parameter."""
    prompt_overhead = 64
    """Tokens that a provider adds around the messages."""

    def __init__(
        self,
        model: str,
        settings: JudgeSettings,
        address: Address | None,
        options: Settings,
        sampling: Sampling,
    ) -> None:
        super().__init__(model, settings)
        self.address = address
        self.sampling = sampling
        self.notify: Notify = lambda message: None
        self._options = options
        self._http: httpx2.Client | None = None
        self._key = ""
        self._rejected: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request in the provider's wire format."""

    @abstractmethod
    def send(self, request: Request) -> bytes | str:
        """Make the call, and return the reply's body."""

    @abstractmethod
    def read(self, reply: Json) -> Reply:
        """A reply in the provider's wire format."""

    @property
    def url(self) -> str | None:
        return str(self.address) if self.address else None

    def identity(self) -> Mapping[str, Any]:
        # What is really sent, so that a change of a model's defaults is a change of judge.
        sent = {"reasoning_effort": self.sampling.effort, "temperature": self.sampling.temperature}
        options = self._options.model_dump(mode="json", exclude_defaults=True)
        return {**super().identity(), **present(sent), **options}

    def missing(self) -> str | None:
        names = self._key_variables()
        if not names:
            return None
        if not (key := self._read_key()):
            return f"Set the environment variable {names[0]} to an API key."
        if not (key.isascii() and key.isprintable()):
            return f"{names[0]} holds characters that no API key has. Copy the key again."
        return None

    def token_cap(self, request: Request) -> int:
        return self.settings.max_tokens or request.answer_tokens + self.sampling.reasoning_room

    def estimate(self, request: Request) -> Usage:
        texts = [request.instructions, json.dumps(request.schema) if request.schema else ""]
        texts += [part for part in request.parts if isinstance(part, str)]
        images = [part.size for part in request.parts if isinstance(part, PreparedImage)]
        tokens = sum(map(_text_tokens, texts)) + sum(self.image_tokens(*size) for size in images)
        return Usage(
            input=tokens + self.prompt_overhead + 8 * len(request.parts),
            output=self.token_cap(request),
            # At worst every call writes the prompt cache, which costs more than plain input.
            cache_write=sum(map(_text_tokens, texts[:2])) if self.sampling.marks_cache else 0,
        )

    def start(self, workload: Workload, notify: Notify) -> None:
        if problem := self.missing():
            raise Stopped(problem)
        self.notify = notify
        self.connect(self._read_key())

    def connect(self, key: str) -> None:
        """Open `http`. A subclass builds its SDK's client on it."""
        assert self.address is not None
        headers: dict[str, str | None] = {}
        if self.vendor and not self.vendor.owns(self.address):
            headers = dict.fromkeys(self.vendor.ambient_headers())
        name, form = self.key_header
        if key:
            headers[name] = form.format(key)
        elif not self.address.login:
            headers[name] = None
        self._key = key
        self._http = open_client(self.address, self.settings.timeout, headers)

    @property
    def http(self) -> "httpx2.Client":
        if self._http is None:
            raise Stopped(f"The connection to {self.model} is not open.")
        return self._http

    def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            http.close()

    def generate(self, request: Request) -> Reply:
        rejected = self._rejected
        try:
            with self.calling():
                return self._interpret(json.loads(self.send(request)))
        except failures.Blocked as blocked:
            return Reply("", "blocked", detail=str(blocked))
        except failures.Rejected as error:
            if error.parameter in rejected or not self._do_without(error.parameter):
                raise
        # Not a retry: a rejected request is not run, and each parameter is given up only once.
        return self.generate(request)

    def takes(self, parameter: str) -> bool:
        """False once the server has rejected a parameter that is sent only by default."""
        return parameter not in self._rejected

    @property
    def temperature(self) -> float | None:
        return self.sampling.temperature if self.takes("temperature") else None

    @contextmanager
    def calling(self, job: Mapping[str, str] | None = None) -> Iterator[None]:
        """Turn what an SDK raises into `Retry`, `ItemFailed` or `Stopped`, with no key in it."""
        try:
            yield
        except Exception as error:
            failure = failures.from_exception(error)
            if failure is None:
                raise
            if job and isinstance(failure, failures.NotFound):
                failure = failures.NotFound(
                    f"batch {job['id']} or its results are not there. They have expired, or the "
                    "batch was submitted with another account's key. To give it up and pay again, "
                    "delete `batches` in the run's folder."
                )
            raise self.explain(failure) from None

    def report_job(self, job: Mapping[str, str], ending: str) -> None:
        """Say why a batch ended with rows unanswered."""
        self.notify(self._redact(f"Batch {job['id']} of {self.model} ended as {ending}"))

    def explain(self, failure: ErrorT) -> ErrorT:
        """The failure with the server's name, the fix, and no secret. Servers echo keys."""
        text = self._redact(str(failure))
        if len(text) > LONGEST_MESSAGE:
            text = f"{text[: LONGEST_MESSAGE - 250]} ... {text[-250:]}"
        if isinstance(failure, failures.Rejected):
            other = "Check the judge's settings against what this model accepts."
            fixes = {**self.fixes, "key": self._key_fix()}
            text += f" {fixes.get(failure.parameter, other)}"
        failure.args = (f"{self.model} at {self.address}: {text}",)
        return failure

    def row_result(self, reply: Json, status: int = 200) -> Reply | ItemFailed:
        """One row of a finished batch. Its failure never stops the rows after it."""
        try:
            if status != 200:
                raise failures.from_body(reply, status)
            return self._interpret(reply)
        except failures.Blocked as blocked:
            return Reply("", "blocked", detail=str(self.explain(blocked)))
        except (Retry, ItemFailed, Stopped) as failure:
            return ItemFailed(str(self.explain(failure)))

    def _interpret(self, reply: Any) -> Reply:
        try:
            result = self.read(reply)
            if not isinstance(result.text, str):
                raise TypeError("the answer is not text")
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            if isinstance(reply, dict) and reply.get("error"):
                raise failures.from_body(reply) from None
            raise Retry(f"the reply is not in the expected format: {json.dumps(reply)}") from None
        return replace(result, detail=self._redact(result.detail)) if result.detail else result

    def _do_without(self, parameter: str) -> bool:
        chosen = parameter == "temperature" and self.settings.temperature is not None
        if chosen or parameter not in DOING_WITHOUT:
            return False
        with self._lock:
            if parameter not in self._rejected:
                self._rejected |= {parameter}
                self.notify(f"{self.model} {DOING_WITHOUT[parameter]}.")
        return True

    def _key_variables(self) -> tuple[str, ...]:
        if self.settings.api_key_env:
            return (self.settings.api_key_env,)
        if self.vendor and self.address and self.vendor.owns(self.address):
            return self.vendor.key_variables
        return ()

    def _read_key(self) -> str:
        keys = (os.environ.get(name, "").strip() for name in self._key_variables())
        return next(filter(None, keys), "")

    def _key_fix(self) -> str:
        if names := [name for name in self._key_variables() if os.environ.get(name)]:
            return f"Check the key in {names[0]}, and that it may use this model."
        return (
            "No key is sent to this address by default. Name the environment variable that holds "
            "one as `api_key_env` in the judge's section of judgekit.toml."
        )

    def _redact(self, text: str) -> str:
        secrets = [self._key, *(self.address.secrets if self.address else ())]
        if self.address and self.address.login:
            secrets.append(base64.b64encode(":".join(self.address.login).encode()).decode())
        for secret in sorted(secrets, key=len, reverse=True):
            # Placeholders such as "x" would blank out half of the message.
            if len(secret) >= 4:
                text = text.replace(secret, "[hidden]")
        return text


def _text_tokens(text: str) -> int:
    """Two bytes a token is more than prose takes in any common script."""
    return -(-len(text.encode(errors="replace")) // 2)
