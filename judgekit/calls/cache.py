"""Usable replies, kept by the content of the request, so that nothing is paid for twice."""

import hashlib
import json
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import diskcache
from pydantic import TypeAdapter, ValidationError

from judgekit.io.lines import cannot_write
from judgekit.judges.base import Choice, Reply, Request
from judgekit.media.images import PreparedImage

CACHE_VERSION = 1
KEYED_FIELDS: Mapping[type, tuple[str, ...]] = {
    Request: ("instructions", "schema", "answer_tokens", "probabilities"),
    Choice: ("questions", "options"),
}
"""What follows a request's parts in its key. Other names, or another order, would make every
cached reply miss, so a new field may join the key only where it is not at its default."""
_REPLY = TypeAdapter(Reply)
_DISK_ERRORS = (OSError, sqlite3.Error, diskcache.Timeout)


def request_key(
    judge: Mapping[str, Any], request: Request | Choice, repeat: int, attempt: int
) -> str:
    """The same wherever the images lie, and whatever the judge's label."""
    parts = [
        {"image": part.key} if isinstance(part, PreparedImage) else part for part in request.parts
    ]
    fields = {name: getattr(request, name) for name in KEYED_FIELDS[type(request)]}
    content = [judge, {"parts": parts, **fields}, repeat, attempt]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


class Replies(Protocol):
    def get(self, key: str) -> Reply | None: ...

    def put(self, key: str, reply: Reply) -> None: ...

    def close(self) -> None: ...


class _PlainDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache unpickles any row that asks for it, so whoever could write to the cache could run
    code here (CVE-2025-69872). Rows that are not plain bytes count as absent instead."""

    def get(self, key: Any, raw: bool) -> Any:
        return key

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> Any:
        return value if mode == diskcache.core.MODE_RAW else None


class DiskReplies:
    """Never evicts. Safe for many threads and processes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / f"replies-v{CACHE_VERSION}"
        # SQLite makes a waiting writer sleep in long steps; our own lock hands over at once.
        # Readers take it too: each step of a query gives up the GIL, and many threads fighting
        # to get it back cost more than the queries.
        self._turn = threading.Lock()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._store = diskcache.Cache(
                self._folder,
                disk=_PlainDisk,
                eviction_policy="none",
                cull_limit=0,
                disk_min_file_size=2**30,  # keeps every value in the database
                # Each thread has a connection, so their buffers must be small.
                sqlite_cache_size=64,
                sqlite_mmap_size=0,
            )
        except _DISK_ERRORS as error:
            raise self._unusable(error) from None

    def get(self, key: str) -> Reply | None:
        try:
            with self._turn:
                stored = self._store.get(key, retry=True)
            return _REPLY.validate_json(stored) if isinstance(stored, bytes) else None
        except ValidationError:
            return None
        except _DISK_ERRORS as error:
            raise self._unusable(error) from None

    def put(self, key: str, reply: Reply) -> None:
        stored = _REPLY.dump_json(reply)
        try:
            with self._turn:
                self._store.set(key, stored, retry=True)
        except _DISK_ERRORS as error:
            raise self._unusable(error) from None

    def close(self) -> None:
        self._store.close()

    def _unusable(self, error: Exception) -> Exception:
        return cannot_write(f"the cache in {self._folder} (JUDGEKIT_CACHE moves it)", error)


class RecentReplies:
    """For scoring without a cache on disk: items of one input still share its observations."""

    KEPT = 2048

    def __init__(self) -> None:
        self._replies: OrderedDict[str, Reply] = OrderedDict()

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def put(self, key: str, reply: Reply) -> None:
        self._replies[key] = reply
        if len(self._replies) > self.KEPT:
            self._replies.popitem(last=False)

    def close(self) -> None:
        self._replies.clear()
