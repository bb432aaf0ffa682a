"""Noticing from a reply's token count that the server did not read the whole prompt."""

import re
from functools import lru_cache

from judgekit.judges.base import Choice, Reply, Request
from judgekit.judges.registry import Judge

TOKENS_A_PIECE = 0.85
"""Few tokens span two words, so a text has at least this many for each word and mark."""
PIXELS_A_TOKEN = 32**2
LEAST_IMAGE_TOKENS = {"qwen": 256}
"""For a large image, however a server shrinks it."""
USUAL_LEAST_IMAGE_TOKENS = 64
SMALL_CONTEXTS = (2048, 4096, 8192)
"""Ollama cuts a prompt down to exactly its context, which is one of these by default."""


def cut_prompt_warning(judge: Judge, request: Request | Choice, reply: Reply) -> str | None:
    counted = reply.usage.input if reply.usage else 0
    if not (counted and judge.backend.url and isinstance(request, Request)):
        return None
    least = _least_tokens(judge, request)
    if counted < least:
        finding = f"counted {counted:,} tokens in a prompt of at least {least:,}"
    elif counted in SMALL_CONTEXTS and counted < judge.backend.estimate(request).input:
        finding = f"counted exactly {counted:,} tokens in a prompt, the size of a small context"
    else:
        return None
    return (
        f"Warning: the server of {judge.label} {finding}. It has probably cut the prompt or "
        "dropped images, so its scores may not be about what was sent. Give it a longer context "
        "(Ollama: OLLAMA_CONTEXT_LENGTH=16384) and check that the model reads images. Then score "
        "again with a new --out and a new JUDGEKIT_CACHE, since these replies are cached."
    )


def _least_tokens(judge: Judge, request: Request) -> int:
    image = LEAST_IMAGE_TOKENS.get(judge.lineage.family or "", USUAL_LEAST_IMAGE_TOKENS)
    return sum(
        _least_text_tokens(part)
        if isinstance(part, str)
        else min(part.size[0] * part.size[1] // PIXELS_A_TOKEN, image)
        for part in (request.instructions, *request.parts)
    )


@lru_cache(maxsize=256)
def _least_text_tokens(text: str) -> int:
    return int(len(re.findall(r"\w+|[^\w\s]+", text)) * TOKENS_A_PIECE)
