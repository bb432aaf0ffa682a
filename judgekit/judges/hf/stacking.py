"""The states of several prompts as one batch, from which finished rows can leave."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer, LinearAttentionLayer

from judgekit.judges.hf.prefixes import State

SPARE_TOKENS = 256


class _RoomyLayer(DynamicLayer):  # type: ignore[misc]
    """Keys and values with room to grow. transformers copies them all for each new token, which
    at a batch of 8 moves more memory than the weights do."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self.is_initialized, self.device = True, layers[0].keys.device
        self._length = max(layer.keys.shape[2] for layer in layers)
        self._key_room = _right_aligned([layer.keys for layer in layers], self._length)
        self._value_room = _right_aligned([layer.values for layer in layers], self._length)
        self._show()

    def update(self, keys: Any, values: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        start, self._length = self._length, self._length + keys.shape[2]
        if self._length > self._key_room.shape[2]:
            more = (0, 0, 0, keys.shape[2] + SPARE_TOKENS)
            self._key_room = torch.nn.functional.pad(self._key_room, more)
            self._value_room = torch.nn.functional.pad(self._value_room, more)
        self._key_room[:, :, start : self._length] = keys
        self._value_room[:, :, start : self._length] = values
        self._show()
        return self.keys, self.values

    def reorder_cache(self, rows: Any) -> None:
        self._key_room, self._value_room = self._key_room[rows], self._value_room[rows]
        self._show()

    def _show(self) -> None:
        self.keys = self._key_room[:, :, : self._length]
        self.values = self._value_room[:, :, : self._length]


class _WeightsFirst(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """For a handful of rows, a CPU multiplies weights by inputs faster than the reverse."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.nn.functional.linear or len(args) != 3 or args[2] is not None:
            return function(*args, **kwargs or {})
        inputs, weights, _ = args
        return (weights @ inputs.flatten(0, -2).T).T.contiguous().unflatten(0, inputs.shape[:-1])


def can_stack(state: State) -> bool:
    """A sliding window, for one, would count the padding."""
    return all(type(layer) in (DynamicLayer, LinearAttentionLayer) for layer in state.cache.layers)


class Stack:
    """Shorter prompts are padded on the left. The states are used up, layer by layer."""

    def __init__(self, model: Any, states: Sequence[State]) -> None:
        self._model = model
        self._cache = states[0].cache
        if can_stack(states[0]):
            for index in range(len(self._cache.layers)):
                stacked = _stacked([state.cache.layers[index] for state in states])
                for state in states:
                    state.cache.layers[index] = None
                self._cache.layers[index] = stacked
        self._length = max(state.length for state in states)
        self._padded = any(state.length < self._length for state in states)
        self._padding = self._column([self._length - state.length for state in states])
        self._positions = self._column([state.length + state.shift for state in states])

    def advance(self, tokens: Sequence[Sequence[int]]) -> Any:
        """Read as many tokens in each row, and return each row's logits of the next one."""
        device, count = self._model.device, len(tokens[0])
        self._length += count
        visible = torch.arange(self._length, device=device) >= self._padding
        on_cpu = device.type == "cpu" and self._model.dtype == torch.float32
        with _WeightsFirst() if on_cpu and len(tokens) > 4 else nullcontext():
            output = self._model(
                input_ids=torch.tensor(tokens, device=device),
                position_ids=self._positions + torch.arange(count, device=device),
                attention_mask=visible if self._padded else None,
                cache=self._cache,
                use_cache=True,
                logits_to_keep=1,
            )
        self._positions = self._positions + count
        return output.logits[:, -1].float()

    def keep(self, rows: Sequence[int]) -> None:
        chosen = torch.tensor(rows, device=self._model.device)
        self._cache.reorder_cache(chosen)
        self._padding, self._positions = self._padding[chosen], self._positions[chosen]

    def _column(self, numbers: Sequence[int]) -> Any:
        return torch.tensor(numbers, device=self._model.device)[:, None]


def _stacked(layers: Sequence[Any]) -> Any:
    if type(layers[0]) is DynamicLayer:
        return _RoomyLayer(layers)
    stacked = copy.copy(layers[0])
    for name in ("conv_states", "recurrent_states"):
        parts = [getattr(layer, name) for layer in layers]
        joined = {
            key: first if first is None else torch.cat([part[key] for part in parts])
            for key, first in parts[0].items()
        }
        setattr(stacked, name, joined)
    return stacked


def _right_aligned(rows: Sequence[Any], length: int) -> Any:
    _, heads, _, width = rows[0].shape
    room = rows[0].new_zeros(len(rows), heads, length + SPARE_TOKENS, width)
    for index, row in enumerate(rows):
        room[index, :, length - row.shape[2] : length] = row[0]
    return room
