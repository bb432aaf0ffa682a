"""The formats that release 0.2.0 added or changed, as it wrote them."""

import shutil
from pathlib import Path

import pytest

import judgekit


@pytest.fixture(autouse=True)
def added(released_project, tmp_path):
    shutil.copytree(Path(__file__).with_name("added_in_0.2"), tmp_path, dirs_exist_ok=True)


def test_a_crowds_study_keeps_its_participant_and_code():
    answers = judgekit.export_study("crowd_study")
    assert answers[["rater", "score"]].to_numpy().tolist() == [["p1", 3], ["p1", 2]]
    assert judgekit.study_status("crowd_study").raters[0].code == "DONE"


def test_a_record_of_training_still_declares():
    result = judgekit.audit("scores.csv", system="beta", judge="lab", draws=100)
    assert "beta was trained against metric:psnr" in result.declared[0].explanation


def test_saved_distances_go_into_a_table():
    frechet, _ = judgekit.paper_table(distances=["distances.json"]).columns
    assert frechet.estimates["alpha"].value == pytest.approx(125.2274, abs=1e-4)


def test_a_calibration_keeps_its_threshold():
    assert judgekit.apply_calibration("gate.json", "scores.csv")["passes"].eq("yes").sum() == 90
