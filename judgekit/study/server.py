"""Running a study's web application, and the raters' links to it."""

import ipaddress
import logging
import os
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from urllib.parse import urlsplit

from judgekit.errors import InputError, Stopped, missing_extra
from judgekit.study.crowd import shared_link
from judgekit.study.store import Store

HOST, PORT = "127.0.0.1", 8750

log = logging.getLogger(__name__)


def study_links(
    folder: str | os.PathLike[str], *, url: str = f"http://{HOST}:{PORT}"
) -> dict[str, str]:
    """Each rater's private link; or a crowd's one link, under the name of its platform.

    Args:
        folder: The folder that `create_study` made.
        url: The address at which raters reach the server.
    """
    if not url.startswith(("http://", "https://")) or set("?# ") & set(url):
        raise InputError(f"--url takes an address such as https://study.example.org, not {url!r}.")
    with closing(Store(folder)) as store:
        if crowd := store.setup.crowd:
            return {crowd.platform: shared_link(crowd, url.rstrip("/"))}
        return {each.name: f"{url.rstrip('/')}/r/{each.token}/" for each in store.raters()}


def serve_study(
    folder: str | os.PathLike[str],
    *,
    host: str = HOST,
    port: int = PORT,
    url: str | None = None,
    ready: Callable[[Mapping[str, str]], None] | None = None,
) -> None:
    """Serve a study to its raters until interrupted.

    Args:
        folder: The folder that `create_study` made.
        host, port: Where to listen.
        url: The address at which raters reach the server, if it is behind a proxy or tunnel.
        ready: Called with the raters' links once the port is open.
    """
    try:
        import uvicorn

        from judgekit.study.web import application
    except ImportError:
        raise missing_extra("Serving a study", "study", "starlette uvicorn") from None

    with closing(Store(folder)) as store, _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        name = socket.gethostname() if bound.is_unspecified else host
        url = url or f"http://{f'[{name}]' if ':' in name else name}:{port}"
        links = study_links(folder, url=url)
        if not bound.is_loopback and urlsplit(url).scheme != "https":
            log.warning(
                f"Listening on {host} without encryption: anyone on the network path can read the "
                "links and the pictures. Prefer an SSH tunnel, or an HTTPS proxy with --url."
            )
        # An access log would hold the raters' links and addresses.
        config = uvicorn.Config(
            application(store),
            access_log=False,
            log_config=None,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=5,
        )
        if ready:
            ready(links)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise Stopped(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it each reply waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
