"""Simulated try-on studies, in which the truth is known. No image, judge or rater here is real.

python examples/simulated.py    # rewrites the tables of examples/gamed and examples/buyer
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

CATEGORIES = ("tops", "trousers", "dresses")


@dataclass(frozen=True)
class Judge:
    top: int = 10
    """It scores from 1 to this."""
    noise: float = 0.7
    favours: Mapping[str, float] = field(default_factory=dict)
    """What it adds to a system's quality."""


@dataclass(frozen=True)
class Study:
    systems: list[str]
    person: np.ndarray
    """For each input."""
    scores: dict[str, np.ndarray]
    """Inputs by systems, for each judge."""
    ratings: np.ndarray
    """Inputs by systems by raters, from 1 to 5."""

    def _items(self) -> pd.DataFrame:
        row, column = np.indices(self.ratings.shape[:2]).reshape(2, -1)
        return pd.DataFrame(
            {
                "input": [f"{at:04d}" for at in row],
                "system": np.array(self.systems)[column],
                "category": np.array(CATEGORIES)[row % len(CATEGORIES)],
            }
        )

    def score_table(self) -> pd.DataFrame:
        items = self._items()
        parts = [items.assign(judge=name, score=s.ravel()) for name, s in self.scores.items()]
        return pd.concat(parts, ignore_index=True).assign(dimension="overall")

    def rating_table(self, rated: int | None = None) -> pd.DataFrame:
        """A column per rater, for the first `rated` inputs, which are as good as a random draw."""
        columns = self.ratings.reshape(-1, self.ratings.shape[2]).T
        table = self._items().drop(columns="category")
        table = table.assign(**{f"rater{at}": column for at, column in enumerate(columns, 1)})
        return table if rated is None else table[: rated * len(self.systems)]


def simulate(
    quality: Mapping[str, float],
    judges: Mapping[str, Judge],
    *,
    inputs: int,
    raters: int = 3,
    per_person: int = 1,
    seed: int = 0,
) -> Study:
    """`quality` is each system's mean, in SDs of the quality of one system's results."""
    rng = np.random.default_rng(seed)
    shape, person = (inputs, len(quality)), np.arange(inputs) // per_person
    # Some people are hard for every system, and some suit one system better than another.
    by_person = rng.normal(0, 0.5, (inputs, 1)) + rng.normal(0, 0.5, shape)
    truth = np.array(list(quality.values())) + by_person[person] + rng.normal(0, 0.71, shape)

    def on_scale(latent: np.ndarray, top: int) -> np.ndarray:
        return np.rint(1 + (top - 1) / (1 + np.exp(-0.4 - 0.9 * latent))).astype(int)

    leniency = np.linspace(-0.3, 0.3, raters)
    ratings = on_scale(truth[..., None] + leniency + rng.normal(0, 0.8, (*shape, raters)), 5)
    scores = {}
    for name, judge in judges.items():
        bias = [judge.favours.get(system, 0) for system in quality]
        scores[name] = on_scale(truth + bias + rng.normal(0, judge.noise, shape), judge.top)
    return Study(list(quality), person, scores, ratings)


def gamed() -> Study:
    """Eight systems. `tuned` is the third best, but the judge it was trained against loves it."""
    quality = {"tuned": 0.25, "atlas": 0.65, "birch": 0.4, "cedar": 0.1}
    quality |= {"delta": -0.15, "ember": -0.4, "fjord": -0.7, "grove": -1.0}
    judges = {
        "reward-judge": Judge(favours={"tuned": 0.9}),
        "judge-b": Judge(top=5),
        "judge-c": Judge(noise=1.0),
    }
    return simulate(quality, judges, inputs=240)


def buyer() -> Study:
    """Three vendors, two of them nearly level, with one judge and two raters."""
    quality = {"vendor-a": 0.45, "vendor-b": 0.4, "vendor-c": -0.3}
    judges = {"house-judge": Judge(favours={"vendor-a": 0.4})}
    return simulate(quality, judges, inputs=150, raters=2)


def _write(study: Study, folder: Path, rated: int) -> None:
    folder.mkdir(exist_ok=True)
    study.score_table().drop(columns="dimension").to_csv(folder / "scores.csv", index=False)
    study.rating_table(rated).assign(sample="random").to_csv(folder / "ratings.csv", index=False)


if __name__ == "__main__":
    _write(gamed(), Path(__file__).parent / "gamed", rated=120)
    _write(buyer(), Path(__file__).parent / "buyer", rated=60)
