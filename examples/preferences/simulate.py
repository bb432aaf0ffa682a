"""Write comparisons.csv: SIMULATED preferences with a known truth. No model or person made them.

python examples/preferences/simulate.py

`new` is better than `current`, which is much better than `old`. The judge sees the same
differences as the raters, and also leans towards whichever result it is shown first.
"""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

STRENGTHS = {"new": 1.2, "current": 0.2, "old": -1.4}


def simulate(strengths=STRENGTHS, inputs=60, lean=1.0, tie=0.3, seed=0) -> pd.DataFrame:
    """`lean` is the judge's bonus for the first result. A gap below `tie` is not noticed."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(inputs):
        for a, b in combinations(strengths, 2):
            gap = strengths[a] - strengths[b] + rng.logistic()
            rater = f"simulated-{rng.integers(1, 6)}"
            for judge, who, order, bonus in (
                ("simulated-judge", "", "ab", lean),
                ("simulated-judge", "", "ba", -lean),
                ("", rater, rng.choice(["ab", "ba"]), 0),
            ):
                felt = gap + bonus + rng.normal(scale=0.4)
                winner = a if felt > tie else b if felt < -tie else "tie"
                rows.append((f"{number:03}", a, b, judge, who, "overall", order, winner))
    columns = ["input", "system_a", "system_b", "judge", "rater", "dimension", "order", "winner"]
    return pd.DataFrame(rows, columns=columns)


if __name__ == "__main__":
    simulate().to_csv(Path(__file__).with_name("comparisons.csv"), index=False)
