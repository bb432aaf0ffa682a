"""Seeded studies with a known truth, in situations that could mislead the peer-line test.

Quality has an SD of 1 within a system. The last system is the target. The first judge is the
audited one, and the other three are its panel.
"""

from dataclasses import dataclass, replace

import numpy as np

SCALES = ((0, 10), (1, 5), (0, 10), (1, 5))
"""The lowest and highest score of each judge."""
LENIENCY = np.linspace(-0.5, 0.5, 40)
"""Of each rater in a fixed pool."""


@dataclass(frozen=True)
class Scenario:
    baselines: tuple[float, ...] = (-1.0, -0.7, -0.45, -0.2, 0.0, 0.25, 0.5)
    """Each one's true quality."""
    target: float = 0.5
    inflation: float = 0.0
    """What the audited judge adds to the target. With 0 there is no overlap."""
    raters: int = 3
    rater_noise: float = 0.8
    human_shift: float = 0.0
    """A positive one pushes ratings into their ceiling."""
    noise: tuple[float, ...] = (0.7, 0.7, 0.8, 0.9)
    """For each judge, as are `shift` and `curve`."""
    shift: tuple[float, ...] = (0.8, 0.5, 0.3, 0.8)
    curve: tuple[float, ...] = (1.0, 0.8, 1.3, 1.0)
    """Above 1, the judge's scale is convex."""
    quirk: float = 0.0
    """The SD of the judges' innocent likes and dislikes of systems."""
    shared: float = 0.0
    """The SD of errors that all judges make on an image."""
    blind: float = 0.0
    """The share of image-to-image quality that the audited judge cannot see."""
    hetero: float = 0.0
    """The audited judge's noise is multiplied by `exp(hetero * quality)`."""
    spread: float = 1.0
    """The target's image-to-image SD, relative to the baselines'."""
    difficulty: float = 0.0
    """The log SD of how far an input sets the systems apart."""


AHEAD = Scenario(target=1.3)
SCENARIOS = {
    "tied": Scenario(),
    "mid": Scenario(target=-0.2),
    "ahead": AHEAD,
    "precise_judge": replace(AHEAD, noise=(0.25, 1.2, 1.2, 1.2), rater_noise=1.3),
    "noisy_judge": replace(AHEAD, noise=(1.5, 0.5, 0.5, 0.5), target=-1.5),
    "judge_ceiling": Scenario(target=-0.2, shift=(2.8, 0.5, 0.3, 0.8)),
    "reference_ceiling": replace(AHEAD, human_shift=1.8, shift=(0.0, 2.2, 2.6, 2.2)),
    "convex": replace(AHEAD, curve=(2.5, 0.6, 0.6, 0.6), shift=(0.0, 0.5, 0.3, 0.8)),
    "sticky_nine": replace(AHEAD, curve=(0.15, 0.8, 1.3, 1.0), shift=(-1.0, 0.5, 0.3, 0.8)),
    "hetero": replace(AHEAD, hetero=-0.35),
    "steady_target": Scenario(spread=0.5, shift=(2.2, 0.5, 0.3, 0.8)),
    "erratic_target": Scenario(spread=1.5, shift=(2.2, 0.5, 0.3, 0.8)),
    "difficulty": replace(AHEAD, difficulty=0.6),
    "shared_errors": replace(AHEAD, shared=0.6),
    "half_blind": replace(AHEAD, blind=0.5),
    "packed": Scenario(baselines=(-0.09, -0.06, -0.03, 0.0, 0.03, 0.06, 0.09), target=0.4),
    "quirks": Scenario(quirk=0.1),
}


@dataclass(frozen=True)
class SimulatedStudy:
    scores: np.ndarray
    """Inputs by systems by judges."""
    ratings: np.ndarray
    """Inputs by systems by raters."""


def generate(scenario, inputs, seed):
    """Draw one study. The same arguments always give the same study."""
    rng = np.random.default_rng(seed)
    means = np.array([*scenario.baselines, scenario.target])
    separation = rng.lognormal(-(scenario.difficulty**2) / 2, scenario.difficulty, (inputs, 1))
    luck = rng.normal(0, 0.8, (inputs, len(means)))
    luck[:, -1] *= scenario.spread
    quality = means * separation + rng.normal(0, 0.6, (inputs, 1)) + luck
    ratings = _ratings(scenario, quality, rng)
    rng.permutation(inputs)  # The recorded figures rest on this place in the random stream.
    return SimulatedStudy(_scores(scenario, quality, means, rng), ratings)


def _ratings(scenario, quality, rng):
    raters = np.argsort(rng.random((len(quality), len(LENIENCY))), axis=1)[:, : scenario.raters]
    seen = quality[..., None] + LENIENCY[raters][:, None, :] + scenario.human_shift
    seen += rng.normal(0, scenario.rater_noise, seen.shape)
    return np.clip(np.rint(3.2 + 0.75 * seen), 1, 5)


def _scores(scenario, quality, means, rng):
    (inputs, systems), judges = quality.shape, len(SCALES)
    bias = rng.normal(0, scenario.quirk, (systems, judges))
    bias[-1, 0] += scenario.inflation
    error = rng.normal(0, 1, (inputs, systems, judges)) * np.array(scenario.noise)
    error[..., 0] *= np.exp(scenario.hetero * quality)
    error += rng.normal(0, 0.3, (inputs, 1, judges))  # Each judge's taste in garments and people.
    error += rng.normal(0, scenario.shared, (inputs, systems, 1))
    error[..., 0] -= scenario.blind * (quality - means)
    latent = quality[..., None] + bias + error + np.array(scenario.shift)
    unit = np.clip(0.5 + latent / 6, 0, 1) ** np.array(scenario.curve)
    low, high = np.array(SCALES).T
    return np.rint(low + (high - low) * unit)
