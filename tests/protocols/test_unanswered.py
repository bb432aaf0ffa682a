"""A checklist question that gets no answer costs what rests on it, and no more."""

from pathlib import Path

import pytest

from judgekit.judges.base import Choice, Reply
from judgekit.media.images import open_image
from judgekit.protocols.base import BlindItem
from judgekit.protocols.checklist import checklist
from judgekit.rubric import load_rubric
from tests.protocols.cases import one_item, record, rows
from tests.standins import Answer, Fault, fill
from tests.tryon import paint


def silent_on(*words, outcome=None):
    def respond(call):
        if any(word in call.text for word in words):
            return outcome or Answer("...")
        if call.schema:
            return Answer(fill(call.schema))
        return Answer("yes" if "yes or no" in call.text else "A red coat.", top=None)

    return respond


@pytest.fixture
def ask(score):
    def run(*flags, rubric="vton_v2", **more):
        data = "d" if Path("d").exists() else one_item(rubric)
        return score("--protocol", "checklist", *flags, rubric=rubric, data=data, **more)

    return run


@pytest.mark.parametrize("outcome", [Answer("..."), Answer("I will not.", stop="refused")])
@pytest.mark.parametrize("rubric", ["vton_v1", "vton_v2"])
def test_one_question_without_an_answer_is_left_out_and_named(ask, server, rubric, outcome):
    server.respond = silent_on("extra limbs", "smiling", outcome=outcome)
    assert ask(rubric=rubric).exit_code == 0
    body = record().scores["body_compatibility"]
    assert rows()["score"].notna().all()
    assert body.score == 5  # a "yes" to extra limbs would have lowered it
    assert 'no answer to "Is the person smiling?" and "Does the' in body.rationale
    assert len(body.details["unanswered"]) == 2
    assert not any(strength.startswith("Hair") for strength in record().strengths)


def test_a_dimension_with_most_questions_open_is_unscored_and_so_is_what_it_bounds(ask, server):
    server.respond = silent_on("blurry", "sharp", "glitches")
    ask()
    assert rows()["status"].tolist() == ["ok", "ok", "ok", "not_assessed", "not_assessed"]
    assert record().unscored == {
        "realism": "the judge left 3 of 4 questions open",
        "overall": "it rests on realism, which went unscored",
    }


def test_a_question_is_not_asked_without_its_description(ask, server):
    server.respond = silent_on("main color")
    assert ask(rubric="vton_v1").exit_code == 0
    assert record().scores["fit"].details["unanswered"] == [
        "Is the person wearing [not described] a red coat?"
    ]
    assert not any("\x00" in call.text or "described" in call.text for call in server.calls)


def test_an_attribute_without_an_answer_leaves_the_others(ask, server):
    server.respond = silent_on('"neckline"')
    ask(rubric="garment_attributes_v1")
    assert set(record().unscored) == {"neckline", "overall"}
    assert len(record().scores) == 5


def test_a_judge_that_answers_nothing_is_not_asked_everything(ask, server):
    server.respond = silent_on("yes or no", outcome=Answer("No way.", stop="refused"))
    assert ask().exit_code == 3
    assert (record().status, server.count) == ("refused", 3 + 8)


def test_a_server_error_still_loses_the_item_so_that_a_resume_asks_again(ask, server):
    server.respond = silent_on("extra limbs", outcome=Fault(400))
    assert (ask().exit_code, record().status) == (3, "error")
    server.respond = silent_on()
    assert ask().exit_code == 0


def test_questions_weighed_together_survive_one_that_gets_neither_yes_nor_no():
    roles = ("person", "garment", "result")
    images = {role: [open_image(paint(Path(f"d/{role}.png")))] for role in roles}
    dialogue = checklist(load_rubric("vton_v1"), BlindItem(images, {}, 512, chooses=True))

    def reply(ask):
        if not isinstance(ask.request, Choice):
            return Reply("A red coat.")
        weights = [(0.1, 0.1) if "limbs" in q else (0.9, 0.1) for q in ask.request.questions]
        ask.verify(answer := Reply("", options=tuple(weights)))
        return answer

    questions = dialogue.send([reply(ask) for ask in next(dialogue)])
    with pytest.raises(StopIteration) as done:
        dialogue.send([reply(ask) for ask in questions])
    judgement = done.value.value
    assert len(judgement.scores) == 3
    assert judgement.reason == 'The judge gave no answer to "Does the person have extra limbs?".'
