"""How often `audit --no-worse-than` passes a system that it should not, and one that it should.

python -m benchmarks.analysis.gate_error_rates [--runs 400]

Every study goes through the whole audit. In the first rows the new system is worse by exactly the
tolerance, which is the hardest case for the gate.
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from judgekit.analysis.audit.compute import audit
from judgekit.analysis.loading.api import load
from judgekit.config import Config

SLICES = 4


@dataclass(frozen=True)
class Setting:
    name: str
    inputs: int
    loss: float | tuple[float, ...]
    """By how much the new system is truly worse, or by how much in each slice."""
    tolerance: float = 0.2
    scale: tuple[int, int] = (1, 5)
    hidden: float = 0.0
    """The share of its results, worst first, that the new system fails to deliver."""
    sudden: bool = False
    """Whether it equals the old one, but for rare failures that take the lowest score."""
    by: tuple[str, ...] = ()


PASS_OR_FAIL = {"scale": (0, 1), "tolerance": 0.05}
EDGE = (0.2, 0, 0, 0)
SETTINGS = (
    Setting("Scores of 1 to 5", 30, 0.2),
    Setting("Scores of 1 to 5", 300, 0.2),
    Setting("Pass or fail", 50, 0.05, **PASS_OR_FAIL),
    Setting("Pass or fail", 300, 0.05, **PASS_OR_FAIL),
    Setting("Pass or fail, the same but for rare failures", 60, 0.05, sudden=True, **PASS_OR_FAIL),
    Setting("1 to 5, the same but for rare failures", 30, 0.2, sudden=True),
    Setting("1 to 5, the same but for rare failures", 100, 0.2, sudden=True),
    Setting("1 to 5, its worst 10% are missing", 300, 0.2, hidden=0.1),
    Setting("1 to 5, worse in one slice of four, with `--by`", 800, EDGE, by=("category",)),
    Setting("1 to 5, equally good", 100, 0),
    Setting("1 to 5, equally good", 400, 0),
    Setting("1 to 5, worse by 0.2 in each of four slices", 400, (0.2,) * SLICES),
    Setting("1 to 5, worse by 0.6 in one slice of four", 400, (0.6, -0.2, -0.2, -0.2)),
)


def draw(setting, rng):
    """Inputs by systems, the new one first. Binomial scores keep the true loss exact."""
    (low, high), inputs = setting.scale, setting.inputs
    ease = rng.uniform(0.55, 0.95, inputs)
    loss = np.resize(setting.loss, inputs) / (high - low)
    old = low + rng.binomial(high - low, ease)
    new = low + rng.binomial(high - low, ease - loss)
    if setting.sudden:
        new = np.where(rng.random(inputs) < loss / 0.75, low, old)
    new = new.astype(float)
    new[np.argsort(new + rng.random(inputs))[: int(setting.hidden * inputs)]] = np.nan
    return np.column_stack([new, old])


def loaded(setting):
    """The items of a study. Each run puts its own numbers on them, which saves parsing tables."""
    row = np.arange(setting.inputs).repeat(2)
    table = pd.DataFrame({"input": [f"{at:04d}" for at in row], "judge": "j"})
    table["system"], table["score"] = ["new", "old"] * setting.inputs, setting.scale[0]
    table["scale_min"], table["scale_max"] = setting.scale
    if np.ndim(setting.loss):
        table["category"] = row % SLICES
    return load(table, config=Config())


def verdicts(setting, runs):
    data, counts = loaded(setting), Counter()
    claim = {"system": "new", "no_worse_than": setting.tolerance, "by": setting.by}
    for seed in range(runs):
        values = draw(setting, np.random.default_rng(seed)).ravel()
        study = replace(data, measures=[replace(data.measures[0], values=values)])
        counts[audit(study, draws=500, seed=seed, **claim).verdict] += 100 / runs
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    print("| Study | Inputs | Tolerance | `supported` | `not supported` |\n|---|--:|--:|--:|--:|")
    for each in SETTINGS:
        shares = verdicts(each, runs)
        figures = f"{shares['supported']:.1f} | {shares['not supported']:.1f}"
        print(f"| {each.name} | {each.inputs} | {each.tolerance} | {figures} |", flush=True)
