"""Where a server is, and an HTTP client that talks to that server and no other."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

from judgekit.errors import InputError, Stopped
from judgekit.judges.base import Retry

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 10
DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    """A base URL, with the parts that may be secret held apart from those that are shown."""

    scheme: str
    host: str
    port: int
    path: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    query: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{host}{port}{self.path}"

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def loopback(self) -> bool:
        try:
            number = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        # Servers print 0.0.0.0 as their address, and users paste it.
        return number.is_loopback or number.is_unspecified

    @property
    def secrets(self) -> list[str]:
        return [*(self.login or ()), *(value for _, value in self.query)]

    def without(self, *endings: str) -> "Address":
        """The address less any of these path endings, which the client adds by itself."""
        path = self.path
        for ending in endings:
            path = path.removesuffix(ending)
        return replace(self, path=path)

    def versioned(self) -> "Address":
        """A bare host and port means its `/v1`."""
        return replace(self, path=self.path or "/v1")


def parse_address(url: str, source: str = "base_url") -> Address:
    """`source` names the setting in errors, which never repeat a URL: it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in DEFAULT_PORTS or not host or " " in host:
            raise ValueError(source)
    except (ValueError, KeyError):
        raise InputError(
            f"{source} is not an HTTP address. Write it like http://localhost:8000/v1."
        ) from None
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    query = tuple(parse_qsl(parts.query))
    return Address(parts.scheme, host, port, parts.path.rstrip("/"), login, query)


def open_client(
    address: Address, timeout: float, headers: Mapping[str, str | None]
) -> "httpx2.Client":
    """A client for many threads. `headers` overrule an SDK's own; None removes one."""
    import httpx2

    def confine(request: httpx2.Request) -> None:
        url = request.url
        target = (url.scheme, url.raw_host.decode(), url.port or DEFAULT_PORTS.get(url.scheme))
        if target != address.origin:
            raise Stopped(
                f"{address} points on to {url.scheme}://{url.netloc.decode()}. Images and keys go "
                "only to the address given: set base_url to the new one if you trust it."
            )
        for name, value in headers.items():
            if value is None:
                request.headers.pop(name, None)
            else:
                request.headers[name] = value

    def refuse_pages(response: httpx2.Response) -> None:
        # SDKs hand such a page back as if it were the object asked for.
        html = response.is_success and "html" in response.headers.get("content-type", "")
        if html and response.read().lstrip().startswith(b"<"):
            raise Retry(f"the reply is a web page, not JSON: {response.text}")

    # The runner bounds the calls in flight, so the pool must never make one wait.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    return httpx2.Client(
        auth=address.login,
        params=address.query or None,
        timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
        limits=limits,
        follow_redirects=True,
        event_hooks={"request": [confine], "response": [refuse_pages]},
        # A transport of our own ignores the environment's proxy, which is on another machine.
        transport=httpx2.HTTPTransport(limits=limits) if address.loopback else None,
    )
