"""Fit a judge to half of some ratings, and check it on the other half. The data are simulated.

python examples/calibrated_judge.py
"""

from pathlib import Path

import pandas as pd

import judgekit

folder = Path(__file__).parent / "gamed"
scores = folder / "scores.csv"
ratings = pd.read_csv(folder / "ratings.csv", dtype={"input": str})
earlier = ratings["input"] < "0060"

result = judgekit.calibrate(scores, ratings[earlier], name="house")
print(result.conclusion)

table = judgekit.apply_calibration(result.calibration, scores)
print(table[["input", "system", "score", "score_low", "score_high"]].tail(3))
print(judgekit.agree([scores, table], ratings[~earlier]).conclusion)

try:
    judgekit.agree([scores, table], ratings[earlier])
except judgekit.InputError as refusal:
    print(refusal)
