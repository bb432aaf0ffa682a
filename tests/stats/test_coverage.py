import pytest

from benchmarks.analysis.interval_coverage import coverage


@pytest.mark.parametrize("part", ["srocc", "margins", "assisted_margins"])
def test_95_percent_intervals_hold_the_truth_93_to_97_percent_of_the_time(part):
    found = coverage([part], people=50, runs=800, draws=400, population=50_000)
    # Ranks are whole numbers read off the margins, so they can only err on the safe side.
    assert found.pop("6 ranks together", 100) >= 95
    assert found and all(93 <= share <= 97 for share in found.values()), found
