"""Which items a job takes, and in what order. Samples and shards never split an input."""

import hashlib
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from judgekit.datasets.items import RESULT, Item
from judgekit.datasets.lots import lot
from judgekit.errors import InputError
from judgekit.runs.records import Shard
from judgekit.text import require_known

log = logging.getLogger(__name__)


def sampled(items: Sequence[Item], size: int | None, seed: int) -> Sequence[Item]:
    """A larger sample holds the smaller one."""
    if size is None:
        return items
    inputs = sorted({item.input for item in items}, key=lambda name: lot(seed, name))
    chosen = set(inputs[:size])
    log.warning(f"Sampled {len(chosen):,} of {len(inputs):,} inputs with seed {seed}.")
    return [item for item in items if item.input in chosen]


def of_systems(items: Sequence[Item], systems: str | Sequence[str]) -> Sequence[Item]:
    """All of them where no system is named."""
    if not systems:
        return items
    names = [systems] if isinstance(systems, str) else systems
    require_known("system", names, sorted({item.system for item in items}))
    return [item for item in items if item.system in names]


def fingerprint(items: Sequence[Item]) -> str:
    """Tells data apart wherever they lie, by names and the sizes of results. It opens no image."""
    facts = sorted((item.input, item.system, _result_bytes(item)) for item in items)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _result_bytes(item: Item) -> int:
    with suppress(OSError):
        return sum(s.stat().st_size for s in item.images.get(RESULT, ()) if isinstance(s, Path))
    return 0


def parse_shard(text: str | None) -> Shard | None:
    """Arrays count from 0 or from 1, so N/N is another name for 0/N, and both cover all."""
    if text is None:
        return None
    parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not parts or int(parts[2]) < max(1, int(parts[1])):
        raise InputError(f"--shard is I/N, with I from 0 to N-1 or from 1 to N; not {text!r}.")
    return Shard(index=int(parts[1]) % int(parts[2]), count=int(parts[2]))


def sharded(items: Sequence[Item], shard: Shard | None) -> Sequence[Item]:
    """By a hash of the input's name, so that no input changes shard when the data grows."""
    if shard is None:
        return items
    return [
        item for item in items if int.from_bytes(lot(-1, item.input)) % shard.count == shard.index
    ]
