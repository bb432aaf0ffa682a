"""`direct`: the judge sees the anchored levels, writes its evidence, then picks a level."""

from functools import partial
from typing import Any

from judgekit.judges.base import Reply, Request
from judgekit.rubric import Rubric, prompts
from judgekit.rubric.replies import Answer, Graded, read_answer
from judgekit.rubric.spec import SEVERITIES, Call, Spec
from judgekit.runs.records import Defect, Score, Verdict
from judgekit.scoring.protocols.base import Ask, Case, Dialogue
from judgekit.scoring.protocols.readout import level_distribution


def direct(rubric: Rubric, case: Case) -> Dialogue[Verdict]:
    spec = rubric.spec
    replies = yield [
        Ask(_request(rubric, call, case), partial(_read, spec, call)) for call in spec.calls
    ]
    scores: dict[str, Score] = {}
    answers = []
    for call, reply in zip(spec.calls, replies, strict=True):
        answers.append(answer := _read(spec, call, reply))
        scores |= {name: _score(grade, reply, spec) for name, grade in answer.grades.items()}
    return Verdict(
        scores=scores, defects=_defects(answers, spec, case), strengths=_strengths(answers)
    )


def _request(rubric: Rubric, call: Call, case: Case) -> Request:
    images = {role: case.views(role) for role in call.images}
    garments = len(images.get(prompts.GARMENT, ()))
    return Request(
        prompts.prompt_parts(rubric, call, images, case.texts),
        prompts.instructions(rubric, call),
        prompts.reply_schema(rubric.spec, call, garments),
        prompts.answer_tokens(call),
        probabilities=True,
    )


def _read(spec: Spec, call: Call, reply: Reply) -> Answer:
    return read_answer(reply.text, call.dimensions, spec.scale.levels)


def _score(grade: Graded, reply: Reply, spec: Spec) -> Score:
    chances = level_distribution(reply, grade.colon, grade.level, spec.scale.levels)
    if chances is None:
        return Score(
            score=grade.level, level=grade.level, rationale=grade.evidence, readout="sampled"
        )
    return Score(
        score=round(sum(level * chance for level, chance in chances.items()), 6),
        level=grade.level,
        rationale=grade.evidence,
        readout="probabilities",
        details={"distribution": {str(level): round(p, 6) for level, p in chances.items()}},
    )


def _defects(answers: list[Answer], spec: Spec, case: Case) -> tuple[Defect, ...] | None:
    """None unless every list is whole: a partial one would understate the defect rates.

    The scores stand either way, and the raw reply keeps what was written.
    """
    garments = len(case.pictures.get(prompts.GARMENT, ()))
    found = []
    for answer in answers:
        listed = answer.rest.get("defects")
        if not isinstance(listed, list):
            return None
        for entry in listed:
            defect = _defect(entry, spec, garments)
            if defect is None:
                return None
            found.append(defect)
    return tuple(dict.fromkeys(found))


def _defect(entry: Any, spec: Spec, garments: int) -> Defect | None:
    if not isinstance(entry, dict):
        return None
    # Some providers let the case of an enum's strings drift.
    tag, region, severity = (str(entry.get(key)).lower() for key in ("tag", "region", "severity"))
    garment = entry.get("garment") or 0
    if tag not in spec.defects or region not in spec.regions or severity not in SEVERITIES:
        return None
    if garment not in range(garments + 1):
        return None
    note = str(entry.get("note") or "").strip()
    return Defect(tag=tag, garment=garment or None, region=region, severity=severity, note=note)


def _strengths(answers: list[Answer]) -> tuple[str, ...]:
    lists = [answer.rest.get("strengths") for answer in answers]
    texts = [text for listed in lists if isinstance(listed, list) for text in listed]
    return tuple(
        dict.fromkeys(text.strip() for text in texts if isinstance(text, str) and text.strip())
    )
