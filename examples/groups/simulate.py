"""Simulated results for three groups of people. No image, judge or rater here is real.

python -m examples.groups.simulate    # rewrites scores.csv and ratings.csv
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

GROUPS = np.array(["plus", "petite", "standard"])


@dataclass(frozen=True)
class Drawn:
    """Arrays with a row for each item. The results of an input are next to each other."""

    input: np.ndarray
    system: np.ndarray
    group: np.ndarray
    judge: np.ndarray
    ratings: np.ndarray
    """Items by raters."""

    def items(self) -> pd.DataFrame:
        names = [f"{at:04d}" for at in self.input]
        systems = [f"model-{at + 1}" for at in self.system]
        return pd.DataFrame({"input": names, "system": systems, "body_type": GROUPS[self.group]})

    def score_table(self, judge: str = "house-judge") -> pd.DataFrame:
        return self.items().assign(judge=judge, score=self.judge)

    def rating_table(self) -> pd.DataFrame:
        raters = {f"rater{at}": column for at, column in enumerate(self.ratings.T, 1)}
        return self.items()[["input", "system"]].assign(**raters)


@dataclass(frozen=True)
class Study:
    """Judge and raters give whole points from 1 to 5. Sizes are in points, before rounding."""

    quality: float = 0
    """By how much the first group's results are truly better."""
    bias: float = 0
    """What the judge adds for the group `biased`."""
    biased: int = 0
    noise: float = 0.5
    slope: float = 1
    lift: float = 0
    detail: float = 0
    """The SD of what all raters see in an image and the judge does not."""
    raters: int = 3
    rater_noise: float = 0.7
    systems: int = 1

    def draw(self, items: int, rng: np.random.Generator) -> Drawn:
        """With `items` in each group."""
        inputs = 3 * items // self.systems
        number, system = np.indices((inputs, self.systems)).reshape(2, -1)
        group, size = number % 3, len(number)
        quality = rng.normal(0, 0.55, inputs)[number] + rng.normal(0, 0.55, size)
        quality += self.quality * (group == 0)
        judge = self.lift + self.slope * quality + self.bias * (group == self.biased)
        judge += rng.normal(0, self.noise, size)
        leniency = 0.2 * (np.arange(self.raters) - (self.raters - 1) / 2)
        seen = (quality + rng.normal(0, self.detail, size))[:, None] + leniency
        seen += rng.normal(0, self.rater_noise, seen.shape)
        judge, seen = (np.clip(np.rint(3.3 + each), 1, 5) for each in (judge, seen))
        return Drawn(number, system, group, judge, seen)


if __name__ == "__main__":
    # The results for `plus` really are worse. The judge is unfair to `petite` alone.
    study = Study(quality=-0.5, bias=-0.4, biased=1, systems=2)
    drawn, folder = study.draw(300, np.random.default_rng(0)), Path(__file__).parent
    drawn.score_table().to_csv(folder / "scores.csv", index=False, float_format="%g")
    drawn.rating_table().to_csv(folder / "ratings.csv", index=False, float_format="%g")
