"""`checklist`: observe each reference image in words, then verify yes/no questions on the result.

A small model cannot compare two images, but it can describe one, and can tell whether a
description fits another.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from judgekit.datasets.items import RESULT
from judgekit.judges.base import Choice, Reply, Request
from judgekit.media.images import PreparedImage
from judgekit.protocols.attributes import name_each
from judgekit.protocols.base import UNSEEN, Ask, BlindItem, Dialogue, is_unanswered, together
from judgekit.protocols.computed import completed
from judgekit.protocols.findings import CheckAnswer, CheckOutcome, OpenCheck, judgement_of
from judgekit.protocols.readout import chance_of_yes, share_of_yes
from judgekit.rubric import Rubric
from judgekit.rubric.replies import Unreadable, answer_start, read_yes_no
from judgekit.rubric.spec import Check, Spec
from judgekit.runs.records import Judgement

YES_OR_NO = " Answer yes or no."
ANSWER_TOKENS = 16
_REFUSAL = re.compile(
    r"(sorry\b|i(['\u2019]m| am) (sorry|unable|not able)|i can(not|['\u2019]t))", re.IGNORECASE
)

Seen = Mapping[tuple[str, int], str]
"""By observation, and which image of its role. One that the judge did not give is `UNSEEN`."""
Answers = Mapping["_Question", CheckAnswer]
"""Of the questions that the judge answered."""


@dataclass(frozen=True)
class _Question:
    view: PreparedImage
    dimension: str
    text: str


@dataclass(frozen=True)
class _Planned:
    check: Check
    index: int
    """Which image of the check's reference role."""
    strength: str
    on_result: _Question
    on_reference: _Question | None


def checklist(rubric: Rubric, item: BlindItem) -> Dialogue[Judgement]:
    seen = yield from _observe(rubric, item)
    known = {
        name: _values(rubric.spec, item, seen, attribute.image, 0)
        for name, attribute in rubric.spec.attributes.items()
    }
    judgements = yield from together(_verify(rubric, item, seen), name_each(rubric, item, known))
    return completed(rubric.spec, judgements)


def _verify(rubric: Rubric, item: BlindItem, seen: Seen) -> Dialogue[Judgement]:
    planned = list(_plan(rubric, item, seen))
    questions = dict.fromkeys(
        question
        for plan in planned
        for question in (plan.on_reference, plan.on_result)
        if question and UNSEEN not in question.text
    )
    answers = yield from (_weigh if item.chooses else _ask_each)(list(questions))
    outcomes, left_open = [], []
    for plan in planned:
        answer = answers.get(plan.on_result)
        before = answers.get(plan.on_reference) if plan.on_reference else None
        text = plan.on_result.text.replace(UNSEEN, "[not described]")
        if answer is None or (plan.on_reference and before is None):
            left_open.append(OpenCheck(plan.check, plan.index, text, plan.strength))
        else:
            outcomes.append(
                CheckOutcome(plan.check, plan.index, text, answer, before, plan.strength)
            )
    described = {key: text for key, text in seen.items() if text != UNSEEN}
    return judgement_of(rubric.spec, outcomes, left_open, described)


def _observe(rubric: Rubric, item: BlindItem) -> Dialogue[Seen]:
    # Image by image, so that a backend which keeps the last image reads each one once.
    asks = {
        (name, index): Ask(
            Request(
                (view, rubric.templates.inline(wanted.ask, item.texts)), answer_tokens=wanted.tokens
            ),
            _description,
            may_be_cut=True,
            optional=True,
        )
        for role in rubric.spec.images
        for index, view in enumerate(item.views(role))
        for name, wanted in rubric.spec.observations.items()
        if wanted.image == role
    }
    replies = yield list(asks.values())
    return {
        key: UNSEEN if is_unanswered(reply) else _description(reply)
        for key, reply in zip(asks, replies, strict=True)
    }


def _description(reply: Reply) -> str:
    """The first sentence, as a phrase that can stand inside a question."""
    text = " ".join(reply.text[answer_start(reply.text) :].replace("*", "").split())
    phrase = text.replace(UNSEEN, "").partition(". ")[0].strip(' ."')[:1000]
    if not any(character.isalnum() for character in phrase) or _REFUSAL.match(phrase):
        raise Unreadable("the reply does not describe the image")
    return phrase


def _values(
    spec: Spec, item: BlindItem, seen: Seen, role: str | None, index: int
) -> dict[str, object]:
    """What a question about one image of a role can read."""
    known = {
        name: seen[name, index if wanted.image == role else 0]
        for name, wanted in spec.observations.items()
        if wanted.image == role or spec.images[wanted.image].most == 1
    }
    return {**item.texts, "seen": known}


def _plan(rubric: Rubric, item: BlindItem, seen: Seen) -> Iterator[_Planned]:
    spec = rubric.spec
    for check in spec.checks:
        references = item.views(check.reference, check.crop) if check.reference else [None]
        for index, reference in enumerate(references):
            values = _values(spec, item, seen, check.reference, index)
            text = rubric.templates.inline(check.ask, values)
            on_result = _Question(item.views(RESULT, check.crop)[0], check.dimension, text)
            compared = reference if check.expect == "same" else None
            on_reference = _Question(compared, check.dimension, text) if compared else None
            strength = rubric.templates.inline(check.strength or "", values)
            sayable = "" if UNSEEN in strength else strength
            yield _Planned(check, index, sayable, on_result, on_reference)


def _weigh(questions: Sequence[_Question]) -> Dialogue[Answers]:
    """One request per image and dimension, so that a new garment leaves the others cached."""
    groups: dict[tuple[PreparedImage, str], list[_Question]] = defaultdict(list)
    for question in questions:
        groups[question.view, question.dimension].append(question)
    replies = yield [
        Ask(
            Choice((view,), tuple(q.text + YES_OR_NO for q in group)),
            partial(_weights, group),
            optional=True,
        )
        for (view, _), group in groups.items()
    ]
    answers: dict[_Question, CheckAnswer] = {}
    for group, reply in zip(groups.values(), replies, strict=True):
        if not is_unanswered(reply):
            answers |= _weights(group, reply)
    return answers


def _weights(questions: Sequence[_Question], reply: Reply) -> Answers:
    if len(reply.options) != len(questions) or any(len(pair) != 2 for pair in reply.options):
        raise Unreadable("the judge did not weigh yes and no for every question")
    shares = [share_of_yes(*pair) for pair in reply.options]
    answers = {
        question: CheckAnswer(share, "probabilities")
        for question, share in zip(questions, shares, strict=True)
        if share is not None and math.isfinite(share)
    }
    if not answers:
        raise Unreadable("the judge answered no question with yes or no")
    return answers


def _ask_each(questions: Sequence[_Question]) -> Dialogue[Answers]:
    replies = yield [
        Ask(
            Request((q.view, q.text + YES_OR_NO), answer_tokens=ANSWER_TOKENS, probabilities=True),
            _spoken,
            may_be_cut=True,
            optional=True,
        )
        for q in questions
    ]
    return {
        question: _spoken(reply)
        for question, reply in zip(questions, replies, strict=True)
        if not is_unanswered(reply)
    }


def _spoken(reply: Reply) -> CheckAnswer:
    said_yes, word = read_yes_no(reply.text)
    chance = chance_of_yes(reply, word)
    return (
        CheckAnswer(float(said_yes), "sampled")
        if chance is None
        else CheckAnswer(chance, "probabilities")
    )
