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
from judgekit.protocols.base import UNSEEN, Ask, BlindItem, Dialogue, answers_to, together
from judgekit.protocols.computed import merge_judgements
from judgekit.protocols.findings import AskedCheck, CheckAnswer, CheckOutcome, judgement_of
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
"""Descriptions, by observation and index of the image. A missing one is `UNSEEN`."""
Answers = Mapping["_Question", CheckAnswer]
"""A question that the judge did not answer has no entry."""


@dataclass(frozen=True)
class _Question:
    image: PreparedImage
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
    values = {
        name: _values(rubric.spec, item, seen, attribute.image, 0)
        for name, attribute in rubric.spec.attributes.items()
    }
    judgements = yield from together(_verify(rubric, item, seen), name_each(rubric, item, values))
    return merge_judgements(rubric.spec, judgements)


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
            left_open.append(AskedCheck(plan.check, plan.index, text, plan.strength))
        else:
            outcomes.append(
                CheckOutcome(plan.check, plan.index, text, plan.strength, answer, before)
            )
    described = {key: text for key, text in seen.items() if text != UNSEEN}
    return judgement_of(rubric.spec, outcomes, left_open, described)


def _observe(rubric: Rubric, item: BlindItem) -> Dialogue[Seen]:
    # Image by image, so that a backend which keeps the last image reads each one once.
    asks = {}
    for role in rubric.spec.images:
        for index, image in enumerate(item.prepared(role)):
            for name, wanted in rubric.spec.observations.items():
                if wanted.image == role:
                    question = rubric.templates.inline(wanted.ask, item.texts)
                    request = Request((image, question), answer_tokens=wanted.tokens)
                    asks[name, index] = Ask(request, _description, may_be_cut=True, optional=True)
    descriptions = yield from answers_to(asks)
    return dict.fromkeys(asks, UNSEEN) | descriptions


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
        if wanted.image == role or wanted.image in spec.single_roles
    }
    return {**item.texts, "seen": known}


def _plan(rubric: Rubric, item: BlindItem, seen: Seen) -> Iterator[_Planned]:
    spec = rubric.spec
    for check in spec.checks:
        references = item.prepared(check.reference, check.crop) if check.reference else [None]
        for index, reference in enumerate(references):
            values = _values(spec, item, seen, check.reference, index)
            text = rubric.templates.inline(check.ask, values)
            on_result = _Question(item.prepared(RESULT, check.crop)[0], check.dimension, text)
            on_reference = None
            if reference and check.expect == "same":
                on_reference = _Question(reference, check.dimension, text)
            strength = rubric.templates.inline(check.strength or "", values)
            if UNSEEN in strength:
                strength = ""
            yield _Planned(check, index, strength, on_result, on_reference)


def _weigh(questions: Sequence[_Question]) -> Dialogue[Answers]:
    """One request per image and dimension, so that a new garment leaves the others cached."""
    groups: dict[tuple[PreparedImage, str], list[_Question]] = defaultdict(list)
    for question in questions:
        groups[question.image, question.dimension].append(question)
    asks = {}
    for (image, dimension), group in groups.items():
        choice = Choice((image,), tuple(question.text + YES_OR_NO for question in group))
        asks[image, dimension] = Ask(choice, partial(_weights, group), optional=True)
    weighed = yield from answers_to(asks)
    return {question: answer for group in weighed.values() for question, answer in group.items()}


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
    asks = {}
    for question in questions:
        parts = (question.image, question.text + YES_OR_NO)
        request = Request(parts, answer_tokens=ANSWER_TOKENS, probabilities=True)
        asks[question] = Ask(request, _written_answer, may_be_cut=True, optional=True)
    return (yield from answers_to(asks))


def _written_answer(reply: Reply) -> CheckAnswer:
    said_yes, position = read_yes_no(reply.text)
    chance = chance_of_yes(reply, position)
    if chance is None:
        return CheckAnswer(float(said_yes), "sampled")
    return CheckAnswer(chance, "probabilities")
