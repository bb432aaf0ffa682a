"""Which items a job takes, and in what order. Inputs are never split: every system stays."""

import logging
import re
from collections.abc import Sequence

from judgekit.datasets.items import Item
from judgekit.datasets.lots import lot
from judgekit.errors import InputError
from judgekit.runs.records import Shard

log = logging.getLogger(__name__)


def sampled(items: Sequence[Item], size: int | None, seed: int) -> Sequence[Item]:
    """A larger sample holds the smaller one."""
    if size is None:
        return items
    inputs = sorted({item.input for item in items}, key=lambda name: lot(seed, name))
    chosen = set(inputs[:size])
    log.warning(f"Sampled {len(chosen):,} of {len(inputs):,} inputs with seed {seed}.")
    return [item for item in items if item.input in chosen]


def parse_shard(text: str | None) -> Shard | None:
    """Arrays count from 0 or from 1, so N/N is another name for 0/N, and both cover all."""
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if not found or int(found[2]) < max(1, int(found[1])):
        raise InputError(f"--shard is I/N, with I from 0 to N-1 or from 1 to N; not {text!r}.")
    return Shard(index=int(found[1]) % int(found[2]), count=int(found[2]))


def sharded(items: Sequence[Item], shard: Shard | None) -> Sequence[Item]:
    """By a hash of the input's name, so that no input changes shard when the data grows."""
    if shard is None:
        return items
    return [
        item for item in items if int.from_bytes(lot(-1, item.input)) % shard.count == shard.index
    ]
