"""Reading a prompt's images once, and continuing from there many times.

Encoding an image costs far more than one more short question, so the model's state after the
last image is kept and each question or answer starts from a copy of it.
"""

import copy
import re
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from judgekit.judges.base import images_in
from judgekit.media.images import PreparedImage

KEPT_TOKENS = 4096
"""Prefixes are kept up to this many tokens together: about 600 MB for an 8B model."""
PACKED_TOKENS = 1024
"""The most question tokens in one pass; attention over them grows with the square."""
_PLACEHOLDER = "\x00question\x00"


@dataclass
class State:
    """The model's memory of the tokens so far."""

    cache: Any
    length: int
    shift: int
    """Position minus index of the next token. Qwen numbers an image by its sides, not its area."""


@dataclass(frozen=True)
class PromptPrefix:
    state: State
    """After the last image. Copy it before going on."""
    closing: str
    """What the chat template puts after the user's text, up to the start of the answer."""
    text: str
    """The user's text after the last image."""


class Reader:
    def __init__(self, model: Any, processor: Any, served_model: str) -> None:
        self.model = model
        self.processor = processor
        self.tokenizer = processor.tokenizer
        self.served_model = served_model
        self._kept: OrderedDict[tuple[str, ...], State] = OrderedDict()
        special = [t.content for t in self.tokenizer.added_tokens_decoder.values() if t.special]
        self._special = re.compile("|".join(map(re.escape, [_PLACEHOLDER, *special])))

    @cached_property
    def stop_tokens(self) -> set[int]:
        configured = self.model.generation_config.eos_token_id
        stops = configured if isinstance(configured, list) else [configured]
        return {token for token in (*stops, self.tokenizer.eos_token_id) if token is not None}

    def open(self, parts: Sequence[str | PreparedImage], effort: str | None = None) -> PromptPrefix:
        """Read a prompt up to the end of its last image. Without an effort, thinking is off."""
        end = max(
            (i + 1 for i, part in enumerate(parts) if isinstance(part, PreparedImage)), default=0
        )
        content = [
            {"type": "image"}
            if isinstance(part, PreparedImage)
            else {"type": "text", "text": self._inert(part)}
            for part in parts[:end]
        ]
        rendered = self.processor.apply_chat_template(
            [{"role": "user", "content": [*content, {"type": "text", "text": _PLACEHOLDER}]}],
            add_generation_prompt=True,
            enable_thinking=bool(effort),
            **({"reasoning_effort": effort} if effort else {}),
        )
        opening, closing = rendered.split(_PLACEHOLDER)
        state = self._state(opening, images_in(parts))
        return PromptPrefix(state, closing, "".join(map(str, parts[end:])))

    def ending(self, prompt: PromptPrefix, question: str = "") -> list[int]:
        """The tokens from the last image to the start of the answer."""
        text = self._inert(prompt.text + question) + prompt.closing
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def advance(self, state: State, tokens: Sequence[int]) -> Any:
        """Move `state` past the tokens, and return the logits of the next one."""
        logits = self._forward(state, tokens, range(len(tokens)), logits_to_keep=1)
        state.length += len(tokens)
        return logits[-1]

    def branch(self, state: State, endings: Sequence[Sequence[int]]) -> Any:
        """The logits after each ending, as if it alone followed `state`."""
        # A recurrent or sliding-window layer cannot be told by a mask to forget the other endings.
        if any(type(layer) is not DynamicLayer for layer in state.cache.layers):
            return torch.stack([self.advance(copy.deepcopy(state), one) for one in endings])
        step = max(1, PACKED_TOKENS // max(map(len, endings)))
        groups = [endings[start : start + step] for start in range(0, len(endings), step)]
        return torch.cat([self._packed(copy.deepcopy(state), group) for group in groups])

    def _packed(self, state: State, endings: Sequence[Sequence[int]]) -> Any:
        """All endings in one pass, each seeing the prefix and its own earlier tokens only."""
        lengths = torch.tensor([len(ending) for ending in endings])
        owner = torch.arange(len(endings)).repeat_interleave(lengths)
        visible = (owner[:, None] == owner).tril()
        mask = torch.zeros(len(owner), state.length + len(owner), dtype=self.model.dtype)
        mask[:, state.length :].masked_fill_(~visible, torch.finfo(mask.dtype).min)
        return self._forward(
            state,
            [token for ending in endings for token in ending],
            [offset for ending in endings for offset in range(len(ending))],
            attention_mask=mask[None, None].to(self.model.device),
            logits_to_keep=(lengths.cumsum(0) - 1).to(self.model.device),
        )

    def _forward(
        self, state: State, tokens: Sequence[int], offsets: Sequence[int], **more: Any
    ) -> Any:
        device = self.model.device
        output = self.model(
            input_ids=torch.tensor([list(tokens)], device=device),
            position_ids=torch.tensor([list(offsets)], device=device) + state.length + state.shift,
            cache=state.cache,
            use_cache=True,
            **more,
        )
        return output.logits[0].float()

    def _state(self, opening: str, images: Sequence[PreparedImage]) -> State:
        key = (opening, *(image.key for image in images))
        if key not in self._kept:
            self._kept[key] = self._read(opening, images)
        self._kept.move_to_end(key)
        while len(self._kept) > 1 and sum(s.length for s in self._kept.values()) > KEPT_TOKENS:
            self._kept.popitem(last=False)
        return self._kept[key]

    def _read(self, opening: str, images: Sequence[PreparedImage]) -> State:
        pixels = [[image.pil() for image in images]] if images else None
        inputs = self.processor(
            text=[opening], images=pixels, add_special_tokens=False, return_tensors="pt"
        ).to(self.model.device, self.model.dtype)
        if hasattr(self.model.model, "rope_deltas"):
            self.model.model.rope_deltas = None  # left over from the previous prompt
        output = self.model(**inputs, use_cache=True, logits_to_keep=1)
        shift = getattr(self.model.model, "rope_deltas", None)
        return State(output.cache, inputs["input_ids"].shape[1], 0 if shift is None else int(shift))

    def _inert(self, text: str) -> str:
        """Break up `<image>` and its kin, so that a user's text cannot act as a control token."""
        return self._special.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)
