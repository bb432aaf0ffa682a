"""The `hf` backend's decoding under `direct`, at a batch of 8 against a batch of 1.

python -m benchmarks.local.batched_decoding [MODEL] [PROMPTS] [TOKENS]

Prompts are read outside the clock, since that takes as long in either case. With fewer than 8
of them, the batch holds each several times.
"""

import copy
import sys
import time
from pathlib import Path

import torch

from judgekit.config import Config
from judgekit.datasets.check import check_items
from judgekit.datasets.load import load_dataset
from judgekit.judges.hf.writing import begin, write
from judgekit.rubric import load_rubric
from judgekit.scoring.graders.rubric import rubric_grader

EXAMPLES = Path(__file__).parents[2] / "examples/tryon"
BATCH = 8


def twin(draft):
    """The same prompt again, without reading its images a second time."""
    other = copy.copy(draft)
    other.state, other.grammar = copy.deepcopy(draft.state), draft.grammar.deep_copy()
    other.unread, other.answer = list(draft.unread), list(draft.answer)
    return other


def tokens_a_second(batches):
    cpu, wall = time.process_time(), time.perf_counter()
    for batch in batches:
        write(batch, 0.0, lambda: True)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    tokens = sum(len(draft.answer) for batch in batches for draft in batch)
    return tokens / (time.process_time() - cpu), tokens / (time.perf_counter() - wall)


@torch.inference_mode()
def main(model="HuggingFaceTB/SmolVLM2-500M-Video-Instruct", prompts=BATCH, cap=48):
    settings = {"image_size": 512, "options": {"dtype": "float32"}}
    grader = rubric_grader(f"hf:{model}", load_rubric("vton_v1"), Config(), **settings)
    items = check_items(load_dataset(EXAMPLES, grader.needs).items[: int(prompts)], grader.needs)
    backend = grader.judge.backend
    backend.start(grader.workload(items), print)
    requests = [next(grader.dialogue(item))[0].request for item in items]
    started = time.process_time()
    single = [begin(backend.reader, request, int(cap), None) for request in requests]
    print(f"Reading {len(single)} prompts took {time.process_time() - started:.1f} CPU seconds.")
    sources = [single[row % len(single)] for row in range(BATCH)]
    batched = list(map(twin, sources))
    one, many = tokens_a_second([[draft] for draft in single]), tokens_a_second([batched])
    for clock, alone, together in zip(("CPU time", "the clock"), one, many, strict=True):
        print(
            f"By {clock}: {alone:.1f} and {together:.1f} tokens a second, {together / alone:.1f}x."
        )
    same = sum(a.result().text == b.result().text for a, b in zip(sources, batched, strict=True))
    print(f"{same} of {BATCH} replies are identical.")


if __name__ == "__main__":
    main(*sys.argv[1:])
