"""Short names for judges. A preset names the same model on every machine and in every release."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    model: str
    backends: tuple[str, ...]
    """In order of preference."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `JudgeSettings` that differ from its defaults."""
    billions: float | None = None
    """Parameters, for open weights: what the download and memory estimates come from."""


_OPEN_WEIGHTS = ("vllm", "hf")

PRESETS: Mapping[str, Preset] = {
    "inspector": Preset("inspector", ("metric",)),
    "smolvlm": Preset(
        "HuggingFaceTB/SmolVLM2-500M-Video-Instruct",
        ("hf",),
        {"protocol": "checklist", "image_size": 512},
        billions=0.5,
    ),
    "qwen-vl": Preset("Qwen/Qwen3-VL-8B-Instruct", _OPEN_WEIGHTS, billions=8.8),
    "qwen-small": Preset("Qwen/Qwen3.5-4B", _OPEN_WEIGHTS, billions=4),
    "qwen-large": Preset("Qwen/Qwen3.8-27B", _OPEN_WEIGHTS, billions=27),
    "gpt": Preset("gpt-6.1-terra", ("openai",)),
    "gpt-small": Preset("gpt-6-luna", ("openai",)),
    "gemini": Preset("gemini-4-hydrogen", ("gemini",)),
    "gemini-small": Preset("gemini-3.5-flash-lite", ("gemini",)),
    "claude": Preset("claude-sonnet-5-5", ("anthropic",)),
    "claude-small": Preset("claude-haiku-5-5", ("anthropic",)),
}
