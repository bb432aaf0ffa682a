"""One image's critique: the judge's findings, put into sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from judgekit.analysis.critique.defects import gravity
from judgekit.datasets.items import GARMENT
from judgekit.rubric.spec import Spec
from judgekit.runs import JudgeInfo, Run
from judgekit.runs.records import Defect, ItemEntry, Record
from judgekit.schema import ItemKey

NOT_JUDGED = "not_judged"
"""The status of an item that an unfinished run has not reached."""


@dataclass(frozen=True)
class Flaw:
    tag: str
    what: str
    """The tag's meaning, from the rubric."""
    garment: int | None
    """Which of the item's garments, from 1."""
    region: str
    severity: str
    note: str


@dataclass(frozen=True)
class ImageCritique:
    input: str
    system: str
    status: str
    reason: str = ""
    """Why there is no critique, where there is none."""
    text: str | None = None
    scores: Mapping[str, float] | None = None
    """The mean over repeats. The words are those of the first repeat that has a defect list."""
    defects: tuple[Flaw, ...] | None = None
    """The worst first. None where the judge gave no list, which is not the same as none found."""
    strengths: tuple[str, ...] = ()


def image_critiques(run: Run, judge: str) -> list[ImageCritique]:
    """One for each item of the run, in the data's order."""
    records: dict[ItemKey, dict[int, Record]] = defaultdict(dict)
    info, spec = run.judges[judge], run.rubric(judge).spec
    for record in run.records():
        if record.judge == judge and record.repeat < info.repeats:
            # The raw replies are most of a record's size.
            slim = record.model_copy(update={"calls": ()})
            records[record.input, record.system][record.repeat] = slim
    return [
        _critique(item, [record for _, record in sorted(records[key].items())], info, spec)
        for key, item in run.items.items()
    ]


def _critique(
    item: ItemEntry, records: Sequence[Record], info: JudgeInfo, spec: Spec
) -> ImageCritique:
    if not records:
        return ImageCritique(item.input, item.system, NOT_JUDGED, "the run has not reached it")
    answered = [record for record in records if record.status == "ok"]
    if not answered:
        return ImageCritique(item.input, item.system, records[0].status, records[0].reason)
    told = min(answered, key=lambda record: record.defects is None)
    flaws = None if told.defects is None else _flaws(told.defects, spec)
    garments = len(item.images.get(GARMENT, ()))
    lines = [*_wrong(flaws, garments), *_right(told.strengths), *_scores(told, info)]
    scores = {
        name: fmean(given)
        for name in info.dimensions
        if (given := [r.scores[name].score for r in answered if name in r.scores])
    }
    return ImageCritique(
        item.input, item.system, "ok", "", "\n".join(lines), scores, flaws, told.strengths
    )


def _flaws(defects: Sequence[Defect], spec: Spec) -> tuple[Flaw, ...]:
    return tuple(
        Flaw(d.tag, spec.defects.get(d.tag, d.tag), d.garment, d.region, d.severity, d.note)
        for d in sorted(defects, key=gravity, reverse=True)
    )


def _wrong(flaws: Sequence[Flaw] | None, garments: int) -> Iterator[str]:
    if not flaws:
        yield "No defect was found." if flaws is not None else "The judge gave no list of defects."
        return
    yield "What is wrong:"
    for flaw in flaws:
        garment = f"garment {flaw.garment}" if garments > 1 else "the garment"
        where = ", ".join([*[garment] * bool(flaw.garment), _spoken(flaw.region)])
        what = _sentence(f"{flaw.severity} ({where}): {flaw.what}")
        yield f"- {what} {_sentence(flaw.note)}".rstrip()


def _right(strengths: Sequence[str]) -> Iterator[str]:
    if strengths:
        yield "What is right:"
        yield from (f"- {_sentence(strength)}" for strength in strengths)


def _scores(record: Record, info: JudgeInfo) -> Iterator[str]:
    yield "Scores:"
    for name, scale in info.dimensions.items():
        if name in record.unscored:
            yield f"- {_sentence(_spoken(name) + ': not assessed')} {record.unscored[name]}"
            continue
        found = record.scores[name]
        # A checklist's rationale is its questions again, and the defects quote those that failed.
        evidence = _sentence(found.rationale) if info.protocol == "direct" else ""
        score = _sentence(f"{_spoken(name)}: {round(found.score, 1):g} of {scale.max:g}")
        yield f"- {score} {evidence}".rstrip()


def _spoken(name: str) -> str:
    return name.replace("_", " ")


def _sentence(text: str) -> str:
    text = " ".join(text.split())
    return text and text[0].upper() + text[1:] + "." * (text[-1] not in ".!?")
