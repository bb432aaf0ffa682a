"""Each kind of score that a rubric can define, from the command to the run's table."""

import json
import math
from pathlib import Path

import pytest

import judgekit
from judgekit.rubric import bundled_rubrics, load_rubric
from tests.protocols.cases import grading, one_item, rows
from tests.standins import Answer, fill
from tests.tryon import ROOT


@pytest.mark.parametrize("protocol", ["direct", "checklist"])
@pytest.mark.parametrize("rubric", [*bundled_rubrics(), ROOT / "examples/print_rubric"], ids=str)
def test_every_dimension_gets_a_score_and_a_rationale(score, rubric, protocol):
    assert score("--protocol", protocol, rubric=rubric, data=one_item(rubric)).exit_code == 0
    loaded, table = load_rubric(rubric), rows()
    assert list(table.index) == list(loaded.spec.dimensions)
    assert table["score"].between(loaded.spec.scale.min, loaded.spec.scale.max).all()
    assert table["rationale"].str.len().gt(10).all()
    assert table["rationale"].str.startswith("[From checklist").eq(protocol == "checklist").all()
    assert judgekit.open_run("run").rubric("compatible:stand-in").version == loaded.version


def test_tstars_grades_each_garment_in_two_calls(score, server):
    fidelity = {f"garment_fidelity_{n}": level for n, level in enumerate((10, 1, 4), 1)}
    server.respond = grading(identity=8, background=10, physical_logic=2, **fidelity)
    score(rubric="tstars_v1", data=one_item("tstars_v1", garment=3))
    assert [len(call.images) for call in server.calls] == [5, 2]
    table = rows()
    assert table["score"].tolist() == pytest.approx([8, 5, 10, 2, 800**0.25])
    each = json.loads(table["details"]["garment_fidelity"])["of"]
    assert [grade["score"] for grade in each.values()] == [10, 1, 4]
    assert "Garment 2: About garment_fidelity_2." in table["rationale"]["garment_fidelity"]
    assert table["readout"]["overall"] == "computed"


def test_the_checklist_keeps_garments_apart(score, server):
    data = one_item("tstars_v1", garment=2)
    lost = Path("d/garment1.png").read_bytes()
    server.respond = lambda call: Answer(
        "a hat" if call.images[0] == lost else "no" if "a hat" in call.text else "yes"
    )
    score("--protocol", "checklist", rubric="tstars_v1", data=data)
    row = rows().loc["garment_fidelity"]
    assert [grade["score"] for grade in json.loads(row["details"])["of"].values()] == [10, 1]
    assert {defect["garment"] for defect in json.loads(row["defects"])} - {None} == {2}


@pytest.mark.parametrize(("success", "overall"), [(9, math.sqrt(4 * 6)), (0, 0)])
def test_viescore_takes_minima_and_their_geometric_mean(score, server, success, overall):
    server.respond = grading(edit_success=success, preservation=4, naturalness=6, cleanness=10)
    score(rubric="viescore_edit_v1", data=one_item("viescore_edit_v1"))
    assert rows()["score"].tolist() == pytest.approx([min(success, 4), 6, overall])
    assert "About preservation." in rows()["rationale"]["semantic"]


def test_nothing_is_derived_from_a_missing_score(score, server):
    server.respond = grading(cleanness=99)
    assert score(rubric="viescore_t2i_v1", data=one_item("viescore_t2i_v1")).exit_code == 3
    assert rows()["score"].isna().all() and set(rows()["status"]) == {"unparseable"}


@pytest.mark.parametrize("protocol", ["direct", "checklist"])
def test_attributes_are_compared_and_kept(score, server, protocol):
    data = one_item("garment_attributes_v1")

    def respond(call):
        reply = fill(call.schema) if call.schema else "upper body"
        if call.schema and "colour" in reply:
            alone = "blue" if call.images[0] == Path("d/result.png").read_bytes() else "red"
            reply["colour"] |= {"garment": "red", "result": "Blue", "answer": alone}
        return Answer(reply)

    server.respond = respond
    score("--protocol", protocol, rubric="garment_attributes_v1", data=data)
    table = rows()
    assert table["score"].tolist() == pytest.approx([1, 0, 1, 1, 1, 1, 5 / 6])
    colour = table.loc["colour"]
    assert json.loads(colour["details"])["attribute"] == {"garment": "red", "result": "blue"}
    assert [defect["tag"] for defect in json.loads(colour["defects"])] == ["wrong_colour"]
    assert "red in the garment, blue in the result" in colour["rationale"]


def test_example_images_are_sent_before_the_items(score, server):
    rubric = ROOT / "examples/print_rubric"
    score(rubric=rubric, data=one_item(rubric))
    [call] = server.calls
    assert len(call.images) == 6 and call.images[-1] == Path("d/result.png").read_bytes()
