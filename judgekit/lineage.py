"""Where a model comes from, which decides whether two judges can be called independent."""

import re

from pydantic import BaseModel, ConfigDict


class Lineage(BaseModel):
    """What is known of a model's origin. `None` means unknown, never independent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    vendor: str | None = None
    family: str | None = None
    model: str | None = None
    derived_from: tuple[str, ...] = ()
    """Models that this one was built on, fine-tuned from or distilled from."""


_FAMILIES = (
    # Start of the model's name, vendor, family, base models.
    ("gpt|chatgpt", "openai", "gpt", ()),
    ("claude", "anthropic", "claude", ()),
    ("gemini", "google", "gemini", ()),
    ("qwen", "alibaba", "qwen", ()),
    ("smolvlm", "huggingface", "smolvlm", ("smollm2", "siglip")),
)


def lineage_of(model: str) -> Lineage:
    """The lineage that a model's name gives away."""
    name = model.rpartition("/")[2].lower()
    for start, vendor, family, bases in _FAMILIES:
        if re.match(start, name):
            return Lineage(vendor=vendor, family=family, model=name, derived_from=bases)
    return Lineage(model=name)
