"""From readings to scores and sentences, which needs no model."""

import numpy as np
import pytest

from judgekit import list_judges, load_rubric, score
from judgekit.errors import InputError
from judgekit.lineage import lineage_of, relation
from judgekit.metrics.inspector import phrases
from judgekit.metrics.inspector.critique import judgement
from judgekit.metrics.inspector.gauges import GAUGES, GaugeReading
from judgekit.metrics.inspector.inspection import Inspection
from judgekit.metrics.inspector.judge import ASPECTS, aspects_of


def reading(gauge, harm, garment=None):
    value = GAUGES[gauge].sound + harm * (GAUGES[gauge].faulty - GAUGES[gauge].sound)
    box = (0.1, 0.2, 0.3, 0.4)
    return GaugeReading(
        gauge, value, f"The {gauge} is off.", f"{gauge} as given", "torso", box, garment
    )


def judged(*readings, rubric="vton_v2", passed_over=(), person=("head",)):
    sound = [reading(gauge, -1) for gauge in (*person, "background", "blur")]
    garments = {each.garment: "top" for each in readings if each.garment}
    inspection = Inspection([*sound, *readings], garments, passed_over, np.eye(2), np.eye(2))
    loaded = load_rubric(rubric)
    return judgement(inspection, loaded.spec, aspects_of(loaded))


def scores(result):
    return {name: each.score for name, each in result.scores.items()}


def test_a_fault_seen_at_a_glance_scores_3_and_lowers_only_its_aspect():
    result = judged(reading("colour", 1, 1))
    expected = {**dict.fromkeys(ASPECTS, 5), "fit": 3, "overall": 3}
    assert scores(result) == pytest.approx(expected, abs=0.01)
    (defect,) = result.defects
    assert (defect.tag, defect.garment, defect.box) == ("wrong_colour", 1, (0.1, 0.2, 0.3, 0.4))
    assert result.critique == result.scores["fit"].rationale == "The colour is off."
    assert result.heat_map.rows == ("90", "09")


def test_overall_is_never_above_an_aspect():
    rng = np.random.default_rng(0)
    for _ in range(20):
        own = [reading(name, rng.normal(), n) for name in ("colour", "smears") for n in (1, 2)]
        result = scores(judged(*own, reading("limbs", rng.normal())))
        assert 1 <= result.pop("overall") <= min(result.values())


def test_under_vton_v1_overall_is_the_pictures_quality():
    assert scores(judged(reading("likeness", 4, 1), rubric="vton_v1"))["overall"] > 4.9
    blurred = judged(reading("likeness", -1, 1), reading("blur", 2), rubric="vton_v1")
    assert scores(blurred) == pytest.approx(
        {"fit": 5, "body_compatibility": 5, "overall": 2}, abs=0.01
    )


def test_an_outfit_is_as_good_as_its_worst_garment():
    alone = judged(reading("colour", 0.6, 1))
    outfit = judged(*(reading("colour", 0.6, number) for number in (1, 2, 3)))
    assert scores(alone) == scores(outfit)


def test_a_doubt_lowers_the_score_and_accuses_of_nothing():
    result = judged(reading("colour", 0.6, 1))
    assert result.defects == ()
    assert result.scores["fit"].score < 4
    assert "colour as given" in result.critique
    assert "is off" not in result.critique


def test_with_no_garment_assessed_there_is_no_overall():
    why = "The bag was not assessed: it is too small."
    result = judged(passed_over=[why])
    assert result.unscored == {"fit": why, "overall": why}
    assert why in result.critique


def test_the_same_frame_width_and_skin_colour_do_not_make_the_same_person():
    result = judged(reading("colour", -1, 1), person=("framing", "width", "skin"))
    assert result.unscored.keys() == {"body_compatibility", "overall"}
    assert "whether the person is the same" in result.unscored["overall"]
    assert result.unscored["overall"] in result.critique


@pytest.mark.parametrize("gauge", ["limbs", "bare"])
def test_a_score_without_the_head_says_so(gauge):
    result = judged(reading("colour", -1, 1), person=("framing", gauge))
    told = {name for name, each in result.scores.items() if "of the head" in each.rationale}
    assert told == {"body_compatibility", "overall"}


def test_every_gauge_uses_the_rubrics_tags():
    assert {gauge.tag for gauge in GAUGES.values()} <= load_rubric("vton_v1").spec.defects.keys()


def test_a_rubric_of_another_task_is_refused(tryon):
    with pytest.raises(InputError, match="Use --rubric vton_v2"):
        score(tryon, judge="inspector", rubric="garment_attributes_v1")


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("dinov2-small", "derived"),
        ("siglip2", "derived"),
        ("gpt-4o", "independent"),
        ("Qwen/Qwen3-VL-8B-Instruct", "independent"),
        ("gemini-3-pro", "independent"),
        ("SmolVLM2-500M", "independent"),
    ],
)
def test_lineage(other, expected):
    (listed,) = [judge for judge in list_judges() if judge.name == "inspector"]
    assert relation(listed.lineage, lineage_of(other)) == expected


def test_the_stored_vectors_are_those_of_the_phrases():
    with np.load(phrases.VECTORS) as stored:
        assert stored["phrases"].tolist() == phrases.all_phrases()
        assert np.linalg.norm(stored["vectors"], axis=1) == pytest.approx(1, abs=0.01)
