import numpy as np
import pytest
from scipy import stats

from judgekit.stats.simple import mean_estimate


@pytest.mark.parametrize("size", [5, 6, 10, 30, 5000])
def test_the_interval_is_students(size):
    values = np.random.default_rng(size).normal(3, 1, size)
    found, expected = (
        mean_estimate(values.tolist()),
        stats.ttest_1samp(values, 0).confidence_interval(),
    )
    assert found.value == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=4e-4)


def test_too_few_values_or_constant_ones_get_no_interval():
    assert mean_estimate([5] * 30).low is None
    assert vars(mean_estimate([1, 2, 3, 4])) == {"value": 2.5, "low": None, "high": None}
