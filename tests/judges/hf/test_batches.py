"""Requests that wait together are written together, with the answers that each gets alone."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from judgekit.config import JudgeSettings
from judgekit.errors import Stopped
from judgekit.judges.base import ItemFailed, Request
from judgekit.judges.hf import TransformersBackend
from tests.judges.hf.test_hf import noise, started, torch
from tests.judges.http.cases import strict

SCHEMA = strict(evidence={"type": "string", "maxLength": 9}, score={"enum": [1, 2, 3]})
REQUESTS = [
    Request((noise(192, 128), "Grade."), "Rules.", SCHEMA, probabilities=True),
    Request(
        (noise(64, 160), noise(96, 96), "Grade these."), "More rules.", SCHEMA, probabilities=True
    ),
    Request((noise(64, 64), "Describe it."), answer_tokens=3),
    Request(("No image at all.",), answer_tokens=40, probabilities=True),
    Request(("One more.",), answer_tokens=2),
]


def together(backend, requests):
    """Futures of the replies, with every request queued before the first is read."""
    with ThreadPoolExecutor(len(requests)) as pool, backend._turn():
        futures = []
        for request in requests:
            futures.append(pool.submit(backend.generate, request))
            while len(backend._queue) < len(futures):
                time.sleep(0.001)
    return futures


def on_each_pass(backend, hook):
    backend.reader.model.register_forward_hook(lambda model, inputs, output: hook(output.logits))


def test_a_batch_gives_the_answers_of_single_calls(folder, monkeypatch):
    monkeypatch.setattr("judgekit.judges.hf.stacking.SPARE_TOKENS", 7)
    backend, sizes = started(folder), []
    alone = list(map(backend.generate, REQUESTS))
    on_each_pass(backend, lambda logits: sizes.append(len(logits)))
    for single, future in zip(alone, together(backend, REQUESTS), strict=True):
        reply = future.result()
        assert (reply.text, reply.stop, reply.usage) == (single.text, single.stop, single.usage)
        for token, expected in zip(reply.tokens, single.tokens, strict=True):
            assert token.top == pytest.approx(expected.top, rel=1e-2)
    assert {5, 3, 1} <= set(sizes)  # finished rows leave


def test_out_of_memory_halves_the_batch(folder):
    def fail_when_full(logits):
        if len(logits) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    backend = started(folder)
    alone = [backend.generate(request).text for request in REQUESTS]
    on_each_pass(backend, fail_when_full)
    assert [future.result().text for future in together(backend, REQUESTS)] == alone


def test_a_row_that_overflows_fails_alone(folder):
    def spoil_first(logits):
        if len(logits) == 2:
            logits[0, :, 5] = torch.nan

    backend = started(folder)
    on_each_pass(backend, spoil_first)
    spoiled, sound = together(backend, REQUESTS[:2])
    with pytest.raises(ItemFailed, match="overflowed"):
        spoiled.result()
    assert json.loads(sound.result().text)["score"] in (1, 2, 3)


def test_closing_stops_a_reply_that_is_being_written(folder):
    backend, passes = started(folder), []
    on_each_pass(backend, lambda logits: passes.append(time.sleep(0.01)))
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(backend.generate, Request(("Go on.",), answer_tokens=5000))
        while len(passes) < 3:
            time.sleep(0.001)
        backend.close()
    with pytest.raises(Stopped, match="closed"):
        future.result()


@torch.inference_mode()
def test_a_bounded_rationale_can_quote(folder):
    from judgekit.judges.hf.writing import begin

    reader = started(folder).reader
    grammar = begin(reader, REQUESTS[0], 99, None).grammar
    grammar.reset()
    assert grammar.consume_tokens(
        reader.tokenizer.encode(json.dumps({"evidence": '"SURF"', "score": 1}))
    )


def test_only_direct_is_batched_and_thinking_is_sampled():
    assert TransformersBackend("m", JudgeSettings()).concurrency == 8
    assert TransformersBackend("m", JudgeSettings(protocol="checklist")).concurrency == 1
    thinking = TransformersBackend("m", JudgeSettings(reasoning_effort="low"))
    assert (thinking.sampling.temperature, thinking.effort) == (0.6, "low")
