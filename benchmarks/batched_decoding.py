"""The `hf` backend's decoding under `direct`, at a batch of 8 against a batch of 1.

python -m benchmarks.batched_decoding [MODEL] [TOKENS] [DTYPE]

Prompts are read outside the clock, since that takes as long in either case.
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

EXAMPLES = Path(__file__).parents[1] / "examples/tryon"
BATCH = 8


def twin(draft):
    """The same prompt again, without reading its images a second time."""
    other = copy.copy(draft)
    other.state, other.grammar = copy.deepcopy(draft.state), draft.grammar.deep_copy()
    other.unread, other.answer = list(draft.unread), list(draft.answer)
    return other


def timed(batches):
    cpu, wall = time.process_time(), time.perf_counter()
    for batch in batches:
        write(batch, 0.0, lambda: True)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.process_time() - cpu, time.perf_counter() - wall


@torch.inference_mode()
def main(model: str = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", cap="48", dtype="float32"):
    settings = {"image_size": 512, "options": {"dtype": dtype}}
    grader = rubric_grader(f"hf:{model}", load_rubric("vton_v1"), Config(), **settings)
    items = check_items(load_dataset(EXAMPLES, grader.needs).items[:BATCH], grader.needs)
    backend = grader.judge.backend
    backend.start(grader.workload(items), print)
    requests = [next(grader.dialogue(item))[0].request for item in items]
    started = time.process_time()
    single = [begin(backend.reader, request, int(cap), None) for request in requests]
    print(f"Reading {len(single)} prompts took {time.process_time() - started:.1f} CPU seconds.")
    batched = list(map(twin, single))
    times = {1: timed([[draft] for draft in single]), BATCH: timed([batched])}
    pairs = [(a.result(), b.result()) for a, b in zip(single, batched, strict=True)]
    tokens = sum(a.usage.output for a, _ in pairs)
    for size, (cpu, wall) in times.items():
        print(
            f"Batch {size}: {tokens / cpu:.1f} tokens a CPU second, {tokens / wall:.1f} a second."
        )
    cpu_ratio, wall_ratio = (one / many for one, many in zip(*times.values(), strict=True))
    print(f"{cpu_ratio:.1f} times the throughput by CPU time, and {wall_ratio:.1f} by the clock.")
    print(f"{sum(a.text == b.text for a, b in pairs)} of {len(pairs)} replies are identical.")


if __name__ == "__main__":
    main(*sys.argv[1:])
