"""Turning a model's logits into a reply: free text, JSON held to a schema, or option weights."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import llguidance
import llguidance.hf
import torch

from judgekit.judges.base import Choice, ItemFailed, Reply, Request, Token, Usage
from judgekit.judges.hf.prefixes import Reader

TOP_TOKENS = 12
END_OF_THOUGHT = "</think>"
# Free whitespace lets a small model emit spaces until the token cap.
_COMPACT_JSON = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_vocabularies: WeakKeyDictionary[Reader, Any] = WeakKeyDictionary()


def weigh_options(reader: Reader, choice: Choice) -> Reply:
    """Each option's probability as the first word of the answer, for every question."""
    prompt = reader.open(choice.parts)
    endings = [reader.ending(prompt, question) for question in choice.questions]
    chances = _finite(reader.branch(prompt.state, endings)).softmax(-1)
    weights = [chances[:, first_tokens(reader, option)].sum(-1) for option in choice.options]
    return Reply(
        "",
        served_model=reader.served_model,
        usage=Usage(input=prompt.state.length + sum(map(len, endings)), output=len(endings)),
        options=tuple(map(tuple, torch.stack(weights, dim=1).tolist())),
    )


def first_tokens(reader: Reader, option: str) -> list[int]:
    spellings = [space + word for word in (option, option.capitalize()) for space in ("", " ")]
    firsts = {reader.tokenizer.encode(word, add_special_tokens=False)[0] for word in spellings}
    return [token for token in sorted(firsts) if reader.tokenizer.decode(token).strip()]


def _finite(logits: Any) -> Any:
    if logits.isnan().any() or logits.isposinf().any():
        raise ItemFailed('the model overflowed; set options.dtype = "float32" for this judge')
    return logits


def write_reply(
    reader: Reader, request: Request, cap: int, temperature: float, think: bool
) -> Reply:
    """Decode token by token. The schema binds the answer, but not the thinking before it."""
    instructions = [f"{request.instructions}\n\n"] if request.instructions else []
    prompt = reader.open([*instructions, *request.parts], think)
    writer = _Writer(reader, copy.deepcopy(prompt.state), reader.ending(prompt), temperature)
    thought: list[tuple[int, Mapping[str, float]]] = []
    if think and prompt.closing.rstrip().endswith("<think>"):
        thought, _ = writer.write(cap, {reader.tokenizer.convert_tokens_to_ids(END_OF_THOUGHT)})
    grammar = _grammar(reader, request.schema) if request.schema else None
    answer, finished = writer.write(cap - len(thought), _stop_tokens(reader), grammar)
    tokens = _as_text(reader, answer)
    return Reply(
        "".join(token.text for token in tokens),
        "done" if finished else "truncated",
        reader.served_model,
        Usage(writer.prompt_tokens, len(thought) + len(answer), reasoning=len(thought)),
        tokens if request.probabilities else (),
    )


class _Writer:
    def __init__(self, reader: Reader, state: Any, unread: list[int], temperature: float) -> None:
        self.reader, self.state, self.unread, self.temperature = reader, state, unread, temperature
        self.prompt_tokens = state.length + len(unread)

    def write(
        self, cap: int, stops: set[int], grammar: Any = None
    ) -> tuple[list[tuple[int, Mapping[str, float]]], bool]:
        """Tokens, each with its rivals, and whether the text came to its end within the cap."""
        written: list[tuple[int, Mapping[str, float]]] = []
        while len(written) < cap:
            # What the schema dictates, such as key names, is read in one pass with no choice.
            dictated = grammar.compute_ff_tokens() if grammar else []
            for token, top in [(token, {}) for token in dictated] or [self._pick(grammar)]:
                self.unread.append(token)
                if token in stops:
                    return written, True
                written.append((token, top))
                if grammar and not grammar.consume_token(token):
                    raise ItemFailed(f"constrained decoding failed: {grammar.get_error()}")
            if grammar and grammar.is_stopped():
                return written, True
        return written, False

    def _pick(self, grammar: Any) -> tuple[int, Mapping[str, float]]:
        logits = _finite(self.reader.advance(self.state, self.unread)).cpu()
        self.unread = []
        if grammar:
            allowed = torch.frombuffer(bytearray(grammar.compute_logit_bias()), dtype=torch.uint8)
            logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
        best = logits.softmax(-1).topk(TOP_TOKENS)
        top: dict[str, float] = {}
        for chance, token in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            if chance > 0:
                text = self.reader.tokenizer.decode(token)
                top[text] = top.get(text, 0.0) + chance
        if self.temperature:
            return int((logits / self.temperature).softmax(-1).multinomial(1)), top
        return int(best.indices[0]), top


def _stop_tokens(reader: Reader) -> set[int]:
    configured = reader.model.generation_config.eos_token_id
    stops = configured if isinstance(configured, list) else [configured]
    return {token for token in (*stops, reader.tokenizer.eos_token_id) if token is not None}


def _grammar(reader: Reader, schema: Mapping[str, Any]) -> Any:
    if reader not in _vocabularies:  # takes about a second to build
        size = max(reader.model.get_output_embeddings().out_features, len(reader.tokenizer))
        _vocabularies[reader] = llguidance.hf.from_tokenizer(reader.tokenizer, n_vocab=size)
    rules = llguidance.LLMatcher.grammar_from_json_schema(dict(schema), overrides=_COMPACT_JSON)
    return llguidance.LLMatcher(_vocabularies[reader], rules, log_level=0)


def _as_text(
    reader: Reader, written: Sequence[tuple[int, Mapping[str, float]]]
) -> tuple[Token, ...]:
    """Tokens whose texts join to the reply, though one character may span several."""
    ids = [token for token, _ in written]
    tokens, shown = [], 0
    for count, (_, top) in enumerate(written, 1):
        text = reader.tokenizer.decode(ids[:count], clean_up_tokenization_spaces=False)
        complete = text.rstrip("\ufffd")
        tokens.append(Token(complete[shown:], top))
        shown = max(shown, len(complete))
    return tuple(tokens)
