"""The real models on the drawn examples, whose faults are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from judgekit import load_rubric
from judgekit.config import JudgeSettings
from judgekit.media.images import BadImage, open_image
from judgekit.metrics.inspector.judge import Inspector

pytestmark = pytest.mark.model
DRAWN = Path(__file__).parents[3] / "examples/tryon"
PERSON, GARMENT = DRAWN / "person/surf_tee.jpg", DRAWN / "garment/surf_tee.jpg"


@pytest.fixture(scope="module")
def inspect():
    inspector = Inspector("inspector", JudgeSettings(), load_rubric("vton_v2"))
    inspector.start([], None)

    def run(result, person=PERSON, garment=GARMENT):
        images = {"person": person, "garment": garment, "result": result}
        return inspector.measure({role: [open_image(image)] for role, image in images.items()})

    yield run
    inspector.close()


def drawn(system):
    return DRAWN / "results" / system / "surf_tee.jpg"


def test_a_sound_result_is_accused_of_nothing(inspect):
    result = inspect(drawn("sound"))
    assert result.defects == ()
    assert result.scores["overall"].score > 4


@pytest.mark.parametrize(
    ("system", "dimension", "tag", "place"),
    [
        ("wrong_garment", "fit", "wrong_garment", (0.5, 0.45)),
        ("lost_print", "fit", "wrong_print", (0.5, 0.43)),
        ("changed_person", "body_compatibility", "person_changed", (0.5, 0.15)),
        ("blurred", "realism", "blur", (0.5, 0.5)),
    ],
)
def test_each_fault_is_named_where_it_is(inspect, system, dimension, tag, place):
    result = inspect(drawn(system))
    assert result.scores["overall"].score <= result.scores[dimension].score < 3.3
    left, top, right, bottom = next(defect.box for defect in result.defects if defect.tag == tag)
    assert left < place[0] < right
    assert top < place[1] < bottom


def test_without_a_head_only_the_same_person_scores_high(inspect, reference_data):
    """Studio photographs that are cut off at the chin, with little else bare."""
    folder = reference_data / "tryon"
    rows = pd.read_csv(folder / "manifest.csv").drop_duplicates("input").set_index("input")

    def body(person, result):
        given = rows.result[result], rows.person[person], rows.garment[result]
        return inspect(*(folder / name for name in given)).scores.get("body_compatibility")

    assert body(5, 5).score > 4
    assert body(5, 7).score < 3
    assert body(3, 8) is None


def test_the_persons_own_photo_is_called_unchanged(inspect):
    result = inspect(PERSON)
    assert "unchanged" in result.critique
    assert result.scores["fit"].score < 1.5


def test_a_pasted_photo_is_no_try_on(inspect):
    page, shirt = Image.open(PERSON), Image.open(GARMENT).resize((400, 533))
    cloth = Image.fromarray(np.asarray(shirt).min(axis=2) < 200)
    page.paste(shirt, (40, 20), cloth)
    result = inspect(page)
    assert "pasted flat" in result.critique
    assert result.scores["fit"].score < 2


def test_blank_images_get_no_overall(inspect):
    blank = Image.new("RGB", (300, 400), "white")
    assert "overall" in inspect(blank, blank, blank).unscored


def test_a_thumbnail_is_refused(inspect):
    with pytest.raises(BadImage, match="at least 64 pixels"):
        inspect(Image.open(drawn("sound")).resize((30, 40)))
