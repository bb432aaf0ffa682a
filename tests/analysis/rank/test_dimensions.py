"""Where `overall` is not holistic, a headline covers every dimension."""

from pathlib import Path

import pandas as pd
import pytest

import judgekit
from judgekit.output.headline import DimensionMeans, across_dimensions
from judgekit.rubric import load_rubric
from judgekit.stats.base import Estimate
from tests.standins import Answer, fill
from tests.tryon import make_tryon


def test_which_rubrics_have_a_holistic_overall():
    names = ("vton_v1", "vton_v2", "tstars_v1", "viescore_t2i_v1")
    assert [load_rubric(name).spec.is_holistic for name in names] == [False, True, True, True]


@pytest.mark.parametrize(
    ("mean", "best", "said"),
    [
        (Estimate(2.5, 2.2, 2.8), 3.1, "b fails with a mean of 2.50 (2.20 to 2.80)"),
        (Estimate(2.5, 1.8, 3.2), 3.1, "b may fail"),
        (Estimate(3.5), 4.8, "b fails with a mean of 3.50 (no interval)"),
        (Estimate(3.0), 4.0, "No system's mean is low on fit."),
    ],
)
def test_a_system_fails_low_on_the_scale_or_far_behind(mean, best, said):
    means = {"a": Estimate(best), "b": mean}
    assert said in across_dimensions([DimensionMeans("fit", means, ["a"], (1, 5))])


def test_a_leader_that_fails_is_named_among_many():
    fit = {f"s{n}": Estimate(1 + n / 10) for n in range(9)} | {"sound": Estimate(5)}
    sharp = DimensionMeans("overall", {"s8": Estimate(5)}, ["s8"], None)
    said = across_dimensions([sharp, DimensionMeans("fit", fit, ["sound"], (1, 5))])
    assert "On fit, s8 fails" in said and "and 7 more" in said


@pytest.fixture
def sharp_but_wrong(score, server):
    data = make_tryon(Path("six"), 6, ["sound", "wrong"])
    wrong = {path.read_bytes() for path in data.glob("wrong/*")}

    def respond(call):
        reply = fill(call.schema, level=4)
        if call.images[-1] in wrong:
            reply["overall"]["score"] = 5
            reply["fit" if "fit" in reply else "fit_1"]["score"] = 1
        return Answer(reply)

    server.respond = respond
    return lambda rubric: " ".join(score(data=data, rubric=rubric).stdout.split())


def test_score_rank_and_report_name_the_system_that_fails_on_fit(sharp_but_wrong):
    headlines = [
        sharp_but_wrong("vton_v1"),
        judgekit.rank("run").conclusion,
        judgekit.rank(judgekit.open_run("run").scores()).conclusion,
        judgekit.write_report("run", to="report.html", images=False).conclusions[0],
    ]
    for headline in headlines:
        assert "sound on fit" in headline and "wrong on overall" in headline
        assert "On fit, wrong fails with a mean of 1.00" in headline
        assert "body_compatibility" in headline.partition("mean is low on")[2]
    assert "fit" not in judgekit.rank("run", dimensions="overall").conclusion


def test_a_holistic_overall_is_headline_enough(sharp_but_wrong):
    assert "best mean" not in sharp_but_wrong("vton_v2")
    for source in ("run", judgekit.open_run("run").scores()):
        conclusion = judgekit.rank(source).conclusion
        assert "stand-in, sound " in conclusion and "best mean" not in conclusion


def test_without_a_scale_the_leaders_are_named_and_nobody_fails():
    levels = {("a", "overall"): 4, ("b", "overall"): 3, ("a", "fit"): 1, ("b", "fit"): 4}
    rows = [
        {"input": n, "system": system, "dimension": dimension, "judge": "j", "score": level + n / 9}
        for (system, dimension), level in levels.items()
        for n in range(6)
    ]
    conclusion = judgekit.rank(pd.DataFrame(rows)).conclusion
    assert conclusion.endswith("By j, the best mean is that of a on overall, and of b on fit.")
