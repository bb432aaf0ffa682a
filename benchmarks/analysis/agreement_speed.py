"""The bootstrap of SROCC against SciPy's, and how `judgekit agree` grows with its input.

python -m benchmarks.analysis.agreement_speed

Times are CPU seconds. The data are simulated at VTONQA's size: 8,132 images of 11 systems.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from examples.simulated import Judge, simulate
from judgekit.stats.bootstrap import Bootstrap
from judgekit.stats.correlation import spearman

IMAGES, SYSTEMS, DRAWS = 8132, 11, 2000
QUALITY = {f"system{at}": at / 6 - 1 for at in range(SYSTEMS)}
JUDGES = {"one": Judge(), "two": Judge(top=5), "three": Judge(noise=1.0)}


def study_of(images):
    return simulate(QUALITY, JUDGES, inputs=-(-images // SYSTEMS), raters=5)


def fastest(work, times):
    seconds = []
    for _ in range(times):
        start = time.process_time()
        answer = work()
        seconds.append(time.process_time() - start)
    return min(seconds), answer


def scipy_interval(x, y):
    """Resamples whole inputs and ranks a batch of resamples at once."""

    def statistic(rows, axis):
        a, b = (stats.rankdata(v[rows].reshape(*rows.shape[:-1], -1), axis=-1) for v in (x, y))
        a, b = (v - v.mean(axis=-1, keepdims=True) for v in (a, b))
        return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))

    inputs = (np.arange(len(x)),)
    how = {"n_resamples": DRAWS, "batch": 20, "method": "percentile", "rng": 0}
    return stats.bootstrap(inputs, statistic, vectorized=True, **how).confidence_interval


def compare_with_scipy():
    study = study_of(IMAGES)
    x, y = study.scores["one"].astype(float), study.ratings.mean(axis=2).round(9)
    cluster = np.arange(len(x)).repeat(SYSTEMS)

    def ours():
        resamples = Bootstrap.draw(cluster, draws=DRAWS)
        return resamples.estimate(spearman(x.ravel(), y.ravel(), resamples))

    seconds, found = fastest(ours, 5)
    print(f"judgekit: {seconds:.3f} s, {found.low:.4f} to {found.high:.4f}")
    as_codes = [np.unique(v, return_inverse=True)[1].astype(np.int16) for v in (x, y)]
    for name, data in (("floats", (x, y)), ("int16 codes", as_codes)):
        theirs, (low, high) = fastest(lambda data=data: scipy_interval(*data), 3)
        ratio = theirs / seconds
        print(
            f"SciPy on {name}: {theirs:.3f} s, {low:.4f} to {high:.4f}, {ratio:.1f} times as long"
        )


def time_command(images, folder):
    """Three judges and five raters on three dimensions. One judge's scores have no ties."""
    study = study_of(images)
    scores = study.score_table()
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(scores))
    scores["score"] += jitter * (scores["judge"] == "three")
    ratings = study.rating_table().melt(["input", "system"], var_name="rater", value_name="score")
    for name, table in (("scores", scores), ("ratings", ratings)):
        every = pd.concat(table.assign(dimension=each) for each in ("fit", "body", "overall"))
        every.to_csv(folder / f"{name}.csv", index=False)
    command = [sys.executable, "-m", "judgekit", "agree", "scores.csv", "--human", "ratings.csv"]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("judgekit agree failed")
    seconds = usage.ru_utime + usage.ru_stime
    print(f"agree on {images:,} images: {seconds:.1f} s, {usage.ru_maxrss / 1024:,.0f} MB")
    return seconds


def main():
    compare_with_scipy()
    with tempfile.TemporaryDirectory() as folder:
        small, large = (time_command(images, Path(folder)) for images in (IMAGES, 10 * IMAGES))
    print(f"Ten times the images take {large / small:.1f} times as long.")


if __name__ == "__main__":
    main()
