import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.io.limits import REPLY_CHARACTERS
from judgekit.rubric.replies import Unreadable, is_refusal, read_answer, read_yes_no

LEVELS = range(1, 6)


def reply(fit="4", overall="2", evidence="Seen."):
    seen = json.dumps(evidence)
    first, second = (f'{{"evidence": {seen}, "score": {score}}}' for score in (fit, overall))
    return f'{{"fit": {first}, "overall": {second}}}'


def levels(text):
    return [grade.level for grade in read_answer(text, ["fit", "overall"], LEVELS).grades.values()]


@pytest.mark.parametrize(
    "text",
    [
        reply(),
        f"```json\n{reply()}\n```",
        f'Here is my {{grade}}, as {{"asked": \n{reply()} Hope that helps!',
        f"<think>Perhaps {reply(1, 1)}?</think>\n{reply()}",
        f"Perhaps {reply(1, 1)}?</think>\n{reply()}",
        f"{reply()}\nOnce more: {reply()}",
        reply('"4"', "2.0"),
        reply(evidence='The shirt reads </think> {"score": 1}'),
    ],
)
def test_an_answer_is_found_whatever_surrounds_it(text):
    assert levels(text) == [4, 2]


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("Well. <think>", "</think>"),
        ("<think>a</think> <THOUGHT>", "</THOUGHT>"),
        ('<seed:think budget="9">', "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("<|channel>thought\n", "<channel|>"),
    ],
)
def test_thinking_is_never_the_answer_whatever_marks_it(opens, closes):
    draft = reply(1, 1)
    assert levels(f"{opens}{draft}{closes}{reply()}") == levels(draft + closes + reply()) == [4, 2]
    assert levels(f"```json\n{reply(evidence=f'It reads {opens[-7:]}')}\n```") == [4, 2]
    for text in (opens + draft, f"{opens}{draft}{closes}I would say four."):
        with pytest.raises(Unreadable):
            levels(text)


@pytest.mark.parametrize(
    ("text", "refuses"),
    [
        ("I'm sorry, but I can\u2019t help with that.", True),
        ("<think>Hm.</think> I am unable to evaluate images of people.", True),
        ("As an AI model, I won't be able to rate bodies.", True),
        ("<think>I can't assess the hem", False),
        ("I cannot see any fault: 4.", False),
        ('{"fit": {"evidence": "I cannot assess the hem', False),
    ],
)
def test_a_refusal_in_prose_is_known(text, refuses):
    assert is_refusal(text) == refuses


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I would give it a 4.",
        "very " * 5000,
        '{"' * 5000,
        '{"a":' * 5000,
        reply()[:-5],
        reply() + reply(fit=5),
        reply(fit='4, "score": 5'),
        f"<think>{reply()}",
        '{"fit": {"evidence": "Seen.", "score": 4}}',
        '{"fit": 4, "overall": 2}',
        reply(evidence=" "),
        reply() + " " * REPLY_CHARACTERS,
        *[
            reply(fit=bad)
            for bad in (
                "99",
                "0",
                "-4",
                "4.5",
                "NaN",
                "Infinity",
                "true",
                "null",
                "[4]",
                '"four"',
                "9" * 5000,
            )
        ],
    ],
    ids=lambda text: text[:60],
)
def test_anything_else_is_unreadable(text):
    with pytest.raises(Unreadable):
        levels(text)


@given(
    st.sampled_from(LEVELS),
    st.text(min_size=1).filter(str.strip),
    st.text(st.characters(exclude_characters="{<")),
)
def test_the_score_is_found_by_position_whatever_the_evidence_says(level, evidence, preamble):
    text = preamble + reply(fit=level, evidence=f'"score": 3, {evidence}')
    grade = read_answer(text, ["fit"], LEVELS).grades["fit"]
    assert grade.level == level
    assert text[grade.colon - 7 :].startswith(f'"score": {level}}}')


@given(
    st.integers(0, len(reply())), st.integers(0, 6), st.text('{}[]":,\\ 0123456789e-.', max_size=4)
)
def test_a_damaged_reply_is_unreadable_or_gives_what_its_text_says(start, removed, inserted):
    text = reply()[:start] + inserted + reply()[start + removed :]
    with suppress(Unreadable):
        for grade in read_answer(text, ["fit", "overall"], LEVELS).grades.values():
            written = json.JSONDecoder().raw_decode(text[grade.colon + 1 :].lstrip())[0]
            assert float(written) == grade.level


def test_no_real_unparsed_reply_yields_a_score(reference_data):
    lines = (reference_data / "replies/unparsed.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 2000
    for line in lines:
        with pytest.raises(Unreadable):
            read_answer(json.loads(line)["reply"], ["fit"], range(11))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" Yes.", True),
        ("**No**", False),
        ("yes, there is no blur", True),
        ("<think>no</think> Yes", True),
    ],
)
def test_yes_or_no_is_the_first_word(text, said):
    answer, at = read_yes_no(text)
    assert answer is said
    assert text[at:].lower().startswith("yes" if said else "no")


@pytest.mark.parametrize(
    "text", ["", "Maybe", "Nothing", "yes/no", "Yes or no", "No idea", "Yes. Well, no."]
)
def test_a_hedge_is_not_an_answer(text):
    with pytest.raises(Unreadable):
        read_yes_no(text)
