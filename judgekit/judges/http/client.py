"""An HTTP client that talks to one server, and holds a call to a deadline and a size."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import httpx2

from judgekit.errors import Stopped
from judgekit.judges.base import UNKNOWN_USAGE, ItemFailed, Retry
from judgekit.judges.http.addresses import DEFAULT_PORTS, Address

CONNECT_SECONDS = 10


class _Limits(NamedTuple):
    deadline: float
    reply_bytes: int


_limits: ContextVar[_Limits | None] = ContextVar("limits", default=None)


@contextmanager
def limited(seconds: float, reply_bytes: int) -> Iterator[None]:
    """Limits for what this thread asks of a `Client`, through whichever SDK."""
    before = _limits.set(_Limits(time.monotonic() + seconds, reply_bytes))
    try:
        yield
    finally:
        _limits.reset(before)


class Client(httpx2.Client):
    """For many threads. `headers` overrule an SDK's own; None removes one."""

    def __init__(self, address: Address, timeout: float, headers: Mapping[str, str | None]) -> None:
        self._address = address
        self._overruling = headers
        # The runner bounds the calls in flight, so the pool must never make one wait.
        pool = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        super().__init__(
            auth=address.login,
            params=address.query or None,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            limits=pool,
            follow_redirects=True,
            event_hooks={"request": [self._confine]},
            # A transport of our own ignores the environment's proxy, which is on another machine.
            transport=httpx2.HTTPTransport(limits=pool) if address.loopback else None,
        )

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        request.extensions["trace"] = _keep_deadline
        if limits := _limits.get():
            options["stream"] = True
            response = _read_at_most(super().send(request, **options), limits.reply_bytes)
        else:
            response = super().send(request, **options)
        # SDKs hand a web page back as if it were the object asked for.
        html = response.is_success and "html" in response.headers.get("content-type", "")
        if html and response.read().lstrip().startswith(b"<"):
            raise Retry(f"the reply is a web page, not JSON: {response.text}")
        return response

    def _confine(self, request: httpx2.Request) -> None:
        """Refuse a redirect to another server, and apply the overruling headers."""
        url = request.url
        target = (url.scheme, url.raw_host.decode(), url.port or DEFAULT_PORTS.get(url.scheme))
        if target != self._address.origin:
            raise Stopped(
                f"{self._address} points on to {url.scheme}://{url.netloc.decode()}. Images and "
                "keys go only to the address given: set base_url to the new one if you trust it."
            )
        for name, value in self._overruling.items():
            if value is None:
                request.headers.pop(name, None)
            else:
                request.headers[name] = value


def _read_at_most(response: httpx2.Response, most: int) -> httpx2.Response:
    """Counted after decompression, since that is what fills the memory."""
    content = bytearray()
    with closing(response):
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > most:
                raise ItemFailed(
                    f"the reply was cut off at {most / 1e6:.0f} MB, far more than its token cap "
                    "allows. Check that base_url is a model's API.",
                    usage=UNKNOWN_USAGE,
                )
    response.headers.pop("content-encoding", None)
    return httpx2.Response(
        response.status_code,
        headers=response.headers,
        content=bytes(content),
        request=response.request,
    )


def _keep_deadline(event: str, details: Mapping[str, Any]) -> None:
    """httpx's timeout starts anew with each byte, so limit each read to the time that is left."""
    if not event.endswith(("connect_tcp.complete", "start_tls.complete")):
        return
    connection = details["return_value"]
    read = connection.read

    def read_in_time(max_bytes: int, timeout: float | None = None) -> Any:
        if limits := _limits.get():
            timeout = limits.deadline - time.monotonic()
            if timeout <= 0:
                raise httpx2.ReadTimeout("the deadline has passed")
        return read(max_bytes, timeout)

    connection.read = read_in_time
