"""The graphics cards that a server of our own may use, and how many requests fit on them."""

import os
import re
import subprocess
from collections.abc import Sequence

from judgekit.errors import Stopped
from judgekit.judges.machine import weights_gb

USUAL_SEQUENCES = 32
"""Where the memory is unknown."""
FEWEST_SEQUENCES, MOST_SEQUENCES = 4, 256
USUAL_SHARE = 0.92
"""Of a card's memory: the least that a supported vLLM takes by default."""
OVERHEAD_GB = 1.6
SEQUENCE_GB = 0.4
"""Three images and a reply, about 2,700 tokens, at Qwen3-VL-8B's 144 KiB of cache a token. The
rubric is shared. Where fewer fit, vLLM lets the others wait."""


def card_ids(devices: Sequence[int]) -> str:
    """`devices` count among the cards in CUDA_VISIBLE_DEVICES, which Slurm and Ray hand out."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    if visible in ("", "-1"):
        return ",".join(map(str, devices))
    given = visible.split(",")
    if max(devices, default=0) >= len(given):
        raise Stopped(
            f"options.devices names card {max(devices)}, but this process was given {len(given)} "
            f"(CUDA_VISIBLE_DEVICES={visible}). Count those from 0."
        )
    return ",".join(given[number] for number in devices)


def sequences_for(
    model: str, devices: Sequence[int], share: float | None, quantization: str | None
) -> int:
    """As many as fit in the memory that the weights leave."""
    cards = _memory_gb(card_ids(devices or [0]))
    if not cards:
        return USUAL_SEQUENCES
    usable = sum(card * (share or USUAL_SHARE) - OVERHEAD_GB for card in cards)
    weights = _weights_gb(model) or usable / 2
    if quantization or re.search("fp8|awq|gptq|int[48]|fp4", model, re.IGNORECASE):
        weights /= 2
    return max(FEWEST_SEQUENCES, min(int((usable - weights) / SEQUENCE_GB), MOST_SEQUENCES))


def _weights_gb(model: str) -> float | None:
    named = re.search(r"(?<![\w.])(\d+(?:\.\d+)?)b\b", model, re.IGNORECASE)
    return weights_gb(model) or (2 * float(named[1]) if named else None)


def _memory_gb(ids: str) -> list[float]:
    """Of each of these NVIDIA cards. Empty on other hardware."""
    query = ["--query-gpu=memory.total", "--format=csv,noheader,nounits", f"--id={ids}"]
    try:
        listed = subprocess.run(["nvidia-smi", *query], capture_output=True, check=True, timeout=30)
        return [float(mebibytes) * 2**20 / 1e9 for mebibytes in listed.stdout.split()]
    except (OSError, subprocess.SubprocessError, ValueError):
        return []
