"""Every mistake in a rubric is reported with its file and line."""

import re
from pathlib import Path

import pytest

from judgekit.errors import InputError
from judgekit.rubric import load_rubric, start_rubric
from judgekit.rubric import spec as models
from tests.tryon import ROOT

ATTRIBUTES, EXAMPLES = "garment_attributes_v1", ROOT / "examples/print_rubric"
MISTAKES = [
    (None, "question =", "qestion =", "Did you mean `question`"),
    (None, "format = 1", "format = 2", "Upgrade judgekit"),
    (None, "max = 5", "max = five", "not valid TOML"),
    (None, "[scale]\nmin = 1", "[scale]\nmin = 5", "min must be below max"),
    (None, "[dimensions.likeness.levels]\n5", "[dimensions.likeness.levels]\n6", "levels 1 and 5"),
    (None, 'dimension = "likeness"', 'dimension = "fit"', "Choose from: likeness"),
    (None, 'defect = "wrong_garment"', 'defect = "ugly"', "'ugly' is not a defect"),
    (None, 'region = "whole_body"', 'region = "head"', "'head' is not a region"),
    (None, 'reference = "garment"', 'reference = "person"', "not an image role"),
    (None, 'image = "garment"', 'image = "result"', "not an image role"),
    (None, 'prompt = "item.j2"', 'prompt = "../item.j2"', "not a template"),
    (None, 'images = ["garment", "result"]', 'images = ["garment"]', "must show 'result'"),
    (None, '"grading_v1"]', '"grading_v9"]', "no folder parts/grading_v9"),
    (None, '"grading_v1"]', '"../../x"]', "should match pattern"),
    (None, "regions =", 'texts = ["system"]\nregions =', "'system' is taken"),
    (None, "[images.garment]", "[images.scale]", "uses this name itself"),
    (None, "about =", "least = 3\nabout =", "above most"),
    ("tstars_v1", 'of = ["identity"', 'of = ["overall"', "depends on itself"),
    ("tstars_v1", 'of = ["identity"', 'of = ["idntity"', "'idntity' is not a score"),
    ("tstars_v1", 'each = "garment"', 'each = "shoe"', "not an image role"),
    ("tstars_v1", 'dimensions = ["identity"', 'dimensions = ["overall"', "not a score to ask"),
    ("tstars_v1", 'images = ["person", "garment",', 'images = ["person",', "must show 'garment'"),
    (
        "tstars_v1",
        '[[checks]]\ndimension = "garment_fidelity"\nreference = "garment"',
        '[[checks]]\ndimension = "garment_fidelity"',
        'add reference = "garment"',
    ),
    (ATTRIBUTES, 'options = ["black"', 'options = ["White"', "given twice"),
    (ATTRIBUTES, 'image = "garment"', 'image = "person"', "not a one-image role"),
    (EXAMPLES, '"kept.jpg"', '"gone.jpg"', "does not exist"),
    (EXAMPLES, '"kept.jpg"', '"item.j2"', "image"),
    (EXAMPLES, '"kept.jpg"', '"../kept.jpg"', "inside the rubric's folder"),
    (EXAMPLES, 'garment = "garment.jpg", ', "", "needs a garment image"),
    (EXAMPLES, "score = 3", "score = 4", "not on the scale"),
    (EXAMPLES, "grades.print", "grades.fit", "not a grade that a call asks for"),
]


@pytest.mark.parametrize(("like", "old", "new", "message"), MISTAKES)
def test_a_mistake_names_its_file_and_line(edit, like, old, new, message):
    start_rubric("mine", like=like)
    line = edit(Path("mine/rubric.toml"), old, new)
    with pytest.raises(InputError, match=re.escape(message)) as error:
        load_rubric("mine")
    assert str(error.value).startswith(f"mine/rubric.toml, line {line}:")


def test_a_mistake_in_a_part_names_the_part(edit):
    start_rubric("mine", like="viescore_control_v1")  # it has checks of its own, which come first
    part = Path("mine/parts/viescore_prompt_v1/part.toml")
    line = edit(part, 'defect = "prompt_mismatch"', 'defect = "other"')
    with pytest.raises(InputError, match=rf"{part}, line {line}: `checks\[1\].defect`"):
        load_rubric("mine")


@pytest.mark.parametrize(
    ("section", "message"),
    [("dimensions", "exactly one of the"), ("subscores", "computed from it")],
)
def test_a_score_that_nothing_decides_or_uses_is_refused(mine, section, message):
    with (mine / "rubric.toml").open("a") as file:
        file.write(f'[{section}.extra]\nquestion = "?"\nlevels = {{ 1 = "a", 5 = "b" }}\n')
    with pytest.raises(InputError, match=f"line .*{section}.extra.*{message}"):
        load_rubric(mine)


def test_every_key_is_documented():
    manual = (ROOT / "docs/rubrics.md").read_text()
    kinds = [kind for kind in vars(models).values() if hasattr(kind, "model_fields")]
    keys = {key for kind in kinds for key in kind.model_fields}
    assert {key for key in keys if not re.search(rf"`\[*{key}\b", manual)} == set()
