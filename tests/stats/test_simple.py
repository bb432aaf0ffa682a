import numpy as np
import pandas as pd
import pytest
from scipy import stats

import judgekit
from judgekit.stats.simple import mean_estimates


def alone(values):
    return mean_estimates({"one": values})["one"]


@pytest.mark.parametrize("size", [5, 6, 10, 30, 5000])
def test_the_interval_is_students(size):
    values = np.random.default_rng(size).normal(3, 1, size)
    mean, expected = alone(values.tolist()), stats.ttest_1samp(values, 0).confidence_interval()
    assert mean.value == pytest.approx(values.mean())
    assert mean.high - mean.low == pytest.approx(expected.high - expected.low, rel=4e-4)


def test_too_few_values_or_constant_ones_get_no_interval():
    assert alone([5] * 30).low is None
    assert vars(alone([1, 2, 3, 4])) == {"value": 2.5, "low": None, "high": None}


def test_a_system_that_barely_varies_is_as_unsure_as_rank_finds_it():
    samples = {"steady": [3.0, 3.01, 3.02, 3.03, 3.04, 3.05], "varied": [1, 2, 3, 3, 4, 5]}
    rows = [(str(n), name, score) for name in samples for n, score in enumerate(samples[name])]
    ranking = judgekit.rank(pd.DataFrame(rows, columns=["input", "system", "score"])).rankings[0]
    ranked = next(each.mean for each in ranking.standings if each.system == "steady")
    mean = mean_estimates(samples)["steady"]
    assert mean.high - mean.low > 0.5
    assert (mean.low, mean.high) == pytest.approx((ranked.low, ranked.high), abs=0.01)
