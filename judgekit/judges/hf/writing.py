"""Writing several replies at once, token by token: free text, or JSON held to a schema."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import llguidance
import llguidance.hf
import torch

from judgekit.judges.base import ItemFailed, Reply, Request, Token, Usage
from judgekit.judges.hf.decoding import OVERFLOW
from judgekit.judges.hf.prefixes import Reader, State
from judgekit.judges.hf.stacking import Stack

TOP_TOKENS = 12
END_OF_THOUGHT = "</think>"
# Free whitespace lets a small model emit spaces until the token cap.
_COMPACT_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_vocabularies: WeakKeyDictionary[Reader, Any] = WeakKeyDictionary()

Rivals = Sequence[tuple[int, float]]
"""The likeliest tokens at one position, with their probabilities."""


@dataclass
class Draft:
    """A reply that is being written. The schema binds its answer, but not its thinking."""

    reader: Reader
    state: State
    unread: list[int]
    """Tokens that the model has still to read before it can choose another."""
    prompt_tokens: int
    cap: int
    thinking: bool
    grammar: Any
    probabilities: bool
    thought_tokens: int = 0
    answer: list[tuple[int, Rivals]] = field(default_factory=list)
    finished: bool = False
    failure: ItemFailed | None = None

    @property
    def ended(self) -> bool:
        at_cap = self.thought_tokens + len(self.answer) >= self.cap
        return self.finished or at_cap or self.failure is not None

    @property
    def constrained(self) -> bool:
        return self.grammar is not None and not self.thinking

    def add(self, token: int, rivals: Rivals) -> None:
        self.unread.append(token)
        if self.thinking:
            if token == self.reader.tokenizer.convert_tokens_to_ids(END_OF_THOUGHT):
                self.thinking = False
            else:
                self.thought_tokens += 1
        elif token in self.reader.stop_tokens:
            self.finished = True
        else:
            self.answer.append((token, rivals))
            if self.grammar and not self.grammar.consume_token(token):
                self.failure = ItemFailed(
                    f"constrained decoding failed: {self.grammar.get_error()}"
                )
            self.finished = bool(self.grammar and self.grammar.is_stopped())

    def add_forced(self) -> None:
        """Add the tokens that the schema forces, such as key names, without asking the model."""
        while self.constrained and not self.ended and (forced := self.grammar.compute_ff_tokens()):
            for token in forced:
                self.add(token, ())

    def result(self) -> Reply | ItemFailed:
        if self.failure:
            return self.failure
        tokens = _as_text(self.reader, self.answer)
        written = self.thought_tokens + len(self.answer)
        return Reply(
            "".join(token.text for token in tokens),
            "done" if self.finished else "truncated",
            self.reader.served_model,
            Usage(self.prompt_tokens, written, reasoning=self.thought_tokens),
            tokens if self.probabilities else (),
        )


def begin(reader: Reader, request: Request, cap: int, effort: str | None) -> Draft:
    """Read a request's prompt, all but its last token."""
    instructions = [f"{request.instructions}\n\n"] if request.instructions else []
    prompt = reader.open([*instructions, *request.parts], effort)
    state = copy.deepcopy(prompt.state)
    *ending, last = reader.ending(prompt)
    if ending:
        reader.advance(state, ending)
    draft = Draft(
        reader,
        state,
        [last],
        prompt_tokens=state.length + 1,
        cap=cap,
        thinking=bool(effort) and prompt.closing.rstrip().endswith("<think>"),
        grammar=_grammar(reader, request.schema) if request.schema else None,
        probabilities=request.probabilities,
    )
    draft.add_forced()
    return draft


def write(drafts: Sequence[Draft], temperature: float, go_on: Callable[[], bool]) -> None:
    """Bring each draft to its end, with one pass of the model for a step of all of them."""
    active = [draft for draft in drafts if not draft.ended]
    if not active:
        return
    stack = Stack(active[0].reader.model, [draft.state for draft in active])
    while active and go_on():
        # The rows keep in step, since padding among a row's tokens would enter a recurrent state.
        count = min(len(draft.unread) for draft in active)
        logits = stack.advance([draft.unread[:count] for draft in active])
        for draft in active:
            del draft.unread[:count]
        choosing = [row for row, draft in enumerate(active) if not draft.unread]
        _choose([active[row] for row in choosing], logits[choosing], temperature)
        left = [row for row, draft in enumerate(active) if not draft.ended]
        if 0 < len(left) < len(active):
            stack.keep(left)
        active = [active[row] for row in left]


def _choose(drafts: Sequence[Draft], logits: Any, temperature: float) -> None:
    """The logits stay on the device. Only the likeliest few tokens of each row come back."""
    finite = logits.amax(-1).isfinite()
    logits = logits.masked_fill(~finite[:, None], 0)
    for row, draft in enumerate(drafts):
        if draft.constrained:
            logits[row].masked_fill_(_forbidden(draft.grammar, logits[row]), -torch.inf)
    chances, tokens = logits.softmax(-1).topk(TOP_TOKENS)
    picks = (logits / temperature).softmax(-1).multinomial(1) if temperature else tokens[:, :1]
    rows = (part.tolist() for part in (finite, picks[:, 0], tokens, chances))
    for draft, is_finite, pick, top_tokens, top_chances in zip(drafts, *rows, strict=True):
        if not is_finite:
            draft.failure = ItemFailed(OVERFLOW)
            continue
        rivals = list(zip(top_tokens, top_chances, strict=True)) if draft.probabilities else ()
        draft.add(pick, rivals)
        draft.add_forced()


def _forbidden(grammar: Any, logits: Any) -> Any:
    """The mask travels to the device as one bit a token."""
    packed = torch.frombuffer(bytearray(grammar.compute_bitmask()), dtype=torch.uint8)
    shifts = torch.arange(8, dtype=torch.uint8, device=logits.device)
    bits = (packed.to(logits.device)[:, None] >> shifts) & 1
    return bits.flatten()[: len(logits)] == 0


def _grammar(reader: Reader, schema: Mapping[str, Any]) -> Any:
    if reader not in _vocabularies:  # takes about a second to build
        size = max(reader.model.get_output_embeddings().out_features, len(reader.tokenizer))
        _vocabularies[reader] = llguidance.hf.from_tokenizer(reader.tokenizer, n_vocab=size)
    rules = llguidance.LLMatcher.grammar_from_json_schema(dict(schema), overrides=_COMPACT_JSON)
    return llguidance.LLMatcher(_vocabularies[reader], rules, log_level=0)


def _as_text(reader: Reader, written: Sequence[tuple[int, Rivals]]) -> tuple[Token, ...]:
    """Tokens whose texts join to the reply, though one character may span several."""
    ids = [token for token, _ in written]
    tokens, shown = [], 0
    for count, (_, rivals) in enumerate(written, 1):
        text = reader.tokenizer.decode(ids[:count], clean_up_tokenization_spaces=False)
        complete = text.rstrip("\ufffd")
        tokens.append(Token(complete[shown:], _by_text(reader, rivals)))
        shown = max(shown, len(complete))
    return tuple(tokens)


def _by_text(reader: Reader, rivals: Rivals) -> dict[str, float]:
    top: dict[str, float] = {}
    for token, chance in rivals:
        if chance > 0:
            text = reader.tokenizer.decode(token)
            top[text] = top.get(text, 0.0) + chance
    return top
