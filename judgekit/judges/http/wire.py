"""Pieces that several wire formats share: JSON, images and token probabilities."""

import base64
import codecs
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from judgekit.judges.base import ItemFailed, Token, texts_in
from judgekit.media.images import PreparedImage

Json = dict[str, Any]

ALTERNATIVES = 10
"""Likeliest tokens asked for at each position. They make up most of a reply's bytes."""
FEW_ALTERNATIVES = 5
"""The most that DashScope and older Azure deployments give."""
IMPOSSIBLE = -9999
"""The log probability that servers write for minus infinity."""


def encode(body: Json) -> bytes:
    """Several times as fast as `json.dumps` on the long strings that images make."""
    return to_json(body)


def without_nulls(fields: Json) -> Json:
    """Servers do not all read null as absent."""
    return {name: value for name, value in fields.items() if value is not None}


def without_blanks(parts: Sequence[str | PreparedImage]) -> list[str | PreparedImage]:
    """Vendors refuse a part that is blank text."""
    if any(re.search("[\ud800-\udfff]", text) for text in texts_in(parts)):
        raise ItemFailed("The prompt holds text that is not valid Unicode.")
    return [part for part in parts if not isinstance(part, str) or part.strip()]


def base64_image(image: PreparedImage) -> str:
    return base64.b64encode(image.encode()).decode("ascii")


def data_url(image: PreparedImage) -> str:
    return f"data:{image.mime};base64,{base64_image(image)}"


def read_count(fields: Mapping[str, Any] | None, name: str) -> int:
    """A count that a server may leave out or send as null."""
    return max(int((fields or {}).get(name) or 0), 0)


def json_lines(content: bytes) -> list[Json]:
    return [json.loads(line) for line in content.splitlines() if line.strip()]


def read_tokens(text: str, entries: Sequence[Json] | None) -> tuple[Token, ...]:
    """OpenAI-style log probabilities as tokens that spell exactly `text`.

    Servers also list the reasoning and the end-of-turn token, which are cut off. Where the tokens
    do not spell the text there are none, since a score could be read at the wrong position.
    """
    if not text or not entries:
        return ()
    try:
        last = entries[-1]["token"]
        if re.fullmatch(r"<.+>", last) and not text.endswith(last):
            entries = entries[:-1]
        pieces = [entry["token"] for entry in entries]
        if text not in "".join(pieces):
            pieces = _decode_bytes(entries)
        return tuple(_clip(text, pieces, entries))
    except (KeyError, TypeError, ValueError):
        return ()


def _decode_bytes(entries: Sequence[Json]) -> list[str]:
    """A character that is split over tokens goes to the one that completes it."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [decoder.decode(bytes(e.get("bytes") or e["token"].encode())) for e in entries]


def _clip(text: str, pieces: list[str], entries: Sequence[Json]) -> Iterable[Token]:
    """The tokens within the last occurrence of `text`, trimmed to it."""
    position = -"".join(pieces).rindex(text)
    for piece, entry in zip(pieces, entries, strict=True):
        start, position = position, position + len(piece)
        if position > 0 and start < len(text):
            yield Token(text[max(start, 0) : position], _probabilities(entry))


def _probabilities(entry: Json) -> dict[str, float]:
    """Empty without alternatives: the sampled token alone would look like certainty."""
    top: dict[str, float] = {}
    for option in entry.get("top_logprobs") or ():
        logprob = option["logprob"]
        if logprob is not None and logprob > IMPOSSIBLE:
            # Different tokens can have the same text.
            top[option["token"]] = top.get(option["token"], 0.0) + math.exp(min(logprob, 0.0))
    if top and entry["token"] not in top and (entry.get("logprob") or IMPOSSIBLE) > IMPOSSIBLE:
        # Above temperature 0, the sampled token need not be among the likeliest.
        top[entry["token"]] = math.exp(min(entry["logprob"], 0.0))
    return top
