"""A backend's connection: its address, its key, and error messages with secrets hidden."""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from judgekit.config import JudgeSettings
from judgekit.errors import Stopped
from judgekit.judges.base import Backend, Notify, Workload
from judgekit.judges.http import failures
from judgekit.judges.http.addresses import Address, Vendor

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
    "schema": "Choose a model that has structured output. If this name is a deployment or an "
    "alias, give the model behind it as `underlying_model` in the judge's settings.",
}


class ConnectedBackend(Backend):
    vendor: Vendor | None = None
    key_header = ("authorization", "Bearer {}")
    fixes: Mapping[str, str] = FIXES
    """What to tell the user when the server rejects a parameter."""

    def __init__(self, model: str, settings: JudgeSettings, address: Address | None) -> None:
        super().__init__(model, settings)
        self.address = address
        self.notify: Notify = lambda message: None
        self._http: httpx2.Client | None = None
        self._key = ""

    @property
    def url(self) -> str | None:
        return str(self.address) if self.address else None

    @property
    def timeout(self) -> float:
        return self.settings.timeout

    def missing(self) -> str | None:
        names = self._key_variables()
        if not names or self.signs_in:
            return None
        if not (key := self.read_key()):
            return f"Set the environment variable {names[0]} to an API key."
        if not (key.isascii() and key.isprintable()):
            return f"{names[0]} holds characters that no API key has. Copy the key again."
        return None

    def start(self, workload: Workload, notify: Notify) -> None:
        if problem := self.missing():
            raise Stopped(problem)
        self.notify = notify
        self.connect(self.read_key())

    def connect(self, key: str) -> None:
        """Open `http`. A subclass builds its SDK's client on it."""
        from judgekit.judges.http.client import Client

        assert self.address is not None
        self._key = key
        self._http = Client(self.address, self.timeout, self.headers(key))

    def headers(self, key: str) -> dict[str, str | None]:
        """What overrules the SDK's own headers. None removes one."""
        assert self.address is not None
        headers: dict[str, str | None] = {}
        if self.vendor and not self.at_vendor:
            headers = dict.fromkeys(self.vendor.ambient_headers())
        name, form = self.key_header
        if key:
            headers[name] = form.format(key)
        elif not (self.address.login or self.signs_in):
            headers[name] = None
        return headers

    @property
    def at_vendor(self) -> bool:
        """Whether the environment's key or credentials may go to this address."""
        return bool(self.vendor and self.address and self.vendor.owns(self.address))

    @property
    def signs_in(self) -> bool:
        """Whether the SDK is to use a cloud's own credentials where there is no key."""
        return False

    @property
    def http(self) -> "httpx2.Client":
        if self._http is None:
            raise Stopped(f"The connection to {self.model} is not open.")
        return self._http

    def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            http.close()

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

    def explain(self, failure: ErrorT) -> ErrorT:
        """The failure with the server's name, the fix, and no secret. Servers echo keys."""
        text = self.redact(str(failure))
        if len(text) > LONGEST_MESSAGE:
            text = f"{text[: LONGEST_MESSAGE - 250]} ... {text[-250:]}"
        if isinstance(failure, failures.Rejected):
            other = "Check the judge's settings against what this model accepts."
            fixes = {**self.fixes, "key": self._key_fix()}
            text += f" {fixes.get(failure.parameter, other)}"
        failure.args = (f"{self.model} at {self.address}: {text}",)
        return failure

    def read_key(self) -> str:
        keys = (os.environ.get(name, "").strip() for name in self._key_variables())
        return next(filter(None, keys), "")

    def _key_variables(self) -> tuple[str, ...]:
        if self.settings.api_key_env:
            return (self.settings.api_key_env,)
        if self.vendor and self.at_vendor:
            return self.vendor.key_variables
        return ()

    def _key_fix(self) -> str:
        if self.signs_in:
            return self.fixes["sign_in"]
        if names := [name for name in self._key_variables() if os.environ.get(name)]:
            return f"Check the key in {names[0]}, and that it may use this model."
        return (
            "No key is sent to this address by default. Name the environment variable that holds "
            "one as `api_key_env` in the judge's section of judgekit.toml."
        )

    def redact(self, text: str) -> str:
        secrets = [self._key, *(self.address.secrets if self.address else ())]
        if self.address and self.address.login:
            secrets.append(base64.b64encode(":".join(self.address.login).encode()).decode())
        for secret in sorted(secrets, key=len, reverse=True):
            # Placeholders such as "x" would blank out half of the message.
            if len(secret) >= 4:
                text = text.replace(secret, "[hidden]")
        return text
