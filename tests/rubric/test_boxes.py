import pytest

from judgekit.lineage import Lineage, lineage_of
from judgekit.rubric.boxes import GEMINI, PLAIN, QWEN, QWEN_2_5, convention_of


@pytest.mark.parametrize(
    ("model", "convention"),
    [
        ("Qwen/Qwen3-VL-8B-Instruct", QWEN),
        ("Qwen/Qwen3.5-4B", QWEN),
        ("Qwen/Qwen2-VL-7B-Instruct", QWEN),
        ("Qwen/Qwen2.5-VL-72B-Instruct", QWEN_2_5),
        ("qwen2.5vl:7b", QWEN_2_5),
        ("me/tryon-qwen2.5-vl-rm", QWEN_2_5),
        ("gemini-4-hydrogen", GEMINI),
        ("google/gemma-3-27b-it", GEMINI),
        ("claude-sonnet-5-5", PLAIN),
        ("my-judge", PLAIN),
    ],
)
def test_the_convention_follows_the_model(model, convention):
    assert convention_of(lineage_of(model)) == convention


def test_a_declared_lineage_chooses_the_convention():
    assert convention_of(Lineage(model="critic", derived_from=("Qwen2.5-VL-7B",))) == QWEN_2_5
    assert convention_of(Lineage(family="Gemini")) == GEMINI


@pytest.mark.parametrize(
    ("convention", "written"),
    [
        (PLAIN, [250, 0, 1000, 500]),
        (QWEN, [250, 0, 1000, 500]),
        (GEMINI, [0, 250, 500, 1000]),
        (QWEN_2_5, [189, 0, 756, 518]),  # 768 by 1024 is seen at 756 by 1036
    ],
)
def test_one_box_in_each_convention(convention, written):
    assert convention.read(written, (768, 1024)) == (0.25, 0, 1, 0.5)
    assert convention.write((0.25, 0, 1, 0.5), (768, 1024)) == written


@pytest.mark.parametrize(
    "written",
    [
        None,
        "0, 0, 500, 500",
        [0, 0, 0, 0],
        [10, 10, 500],
        [[10, 10, 500, 500]],
        [500, 10, 100, 400],
        [10, 400, 500, 400],
        [-1, 10, 500, 500],
        [10, 10, 768, 1024],
        [0.1, 0.2, 0.5, 0.9],
        [0, 0, 1, 1],
        [False, False, True, 500],
        ["10", "10", "500", "500"],
        [10, 10, float("nan"), 500],
    ],
    ids=str,
)
@pytest.mark.parametrize("convention", [PLAIN, GEMINI], ids=["plain", "gemini"])
def test_an_impossible_box_is_none(convention, written):
    assert convention.read(written, (768, 1024)) is None
