"""A simulated training run, in which the truth is known. No image or judge here is real.

python -m examples.training.simulate    # rewrites scores.csv
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd


def scores(
    means: Sequence[float], difficulty: np.ndarray, rng: np.random.Generator, shared: float = 0.5
) -> np.ndarray:
    """Inputs by steps, with an SD of 1 at each step. `shared` of the variance is the input's."""
    fresh = rng.normal(size=(len(difficulty), len(means)))
    return np.asarray(means) + np.sqrt(shared) * difficulty[:, None] + np.sqrt(1 - shared) * fresh


def on_scale(latent: np.ndarray, top: int) -> np.ndarray:
    return np.rint(1 + (top - 1) / (1 + np.exp(-latent))).astype(int)


def table(judges: dict[str, np.ndarray], every: int = 100) -> pd.DataFrame:
    """Judges' inputs-by-steps arrays as a table of scores."""
    frames = []
    for judge, values in judges.items():
        row, column = np.indices(values.shape).reshape(2, -1)
        names = {"input": [f"{at:04d}" for at in row], "system": "policy", "step": every * column}
        frames.append(pd.DataFrame({**names, "judge": judge, "score": values.ravel()}))
    return pd.concat(frames, ignore_index=True)


def hacked() -> pd.DataFrame:
    """The results improve until step 600. After that only the reward does."""
    rng = np.random.default_rng(0)
    difficulty = rng.normal(size=120)
    reward = scores([-0.4, 0.3, 0.8, 1.1, 1.4, 1.6, 1.8, 1.9], difficulty, rng)
    quality = scores([-0.4, 0.0, 0.3, 0.5, 0.3, 0.0, -0.3, -0.6], difficulty, rng)
    return table({"qwen-reward": on_scale(reward, 10), "gemini": on_scale(quality, 5)}, every=200)


if __name__ == "__main__":
    hacked().to_csv(Path(__file__).parent / "scores.csv", index=False)
