"""Where photographs of people may be sent."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from judgekit.errors import InputError
from judgekit.judges.registry import Judge


def host_of(judge: Judge) -> str | None:
    """None for a model that judgekit runs itself, on this machine."""
    url = judge.backend.url
    return (urlsplit(url).hostname or url) if url else None


def require_allowed(judge: Judge, allowed: Sequence[str] | None) -> None:
    host = host_of(judge)
    if host and allowed is not None and not any(fnmatchcase(host, one.lower()) for one in allowed):
        raise InputError(
            f"{judge.label} would send images to {host}, which is not in allowed_hosts "
            f"({', '.join(allowed) or 'empty'}). Add it in judgekit.toml, or use another judge."
        )
