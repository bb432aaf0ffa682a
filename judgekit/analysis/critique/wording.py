"""One image's critique in sentences, which claim no more than the judge said."""

from collections.abc import Iterator, Sequence

from judgekit.analysis.critique.defects import Flaw
from judgekit.rubric.spec import Spec
from judgekit.runs import JudgeInfo
from judgekit.runs.records import Record
from judgekit.text import listing


def critique_text(
    record: Record, flaws: Sequence[Flaw] | None, garments: int, info: JudgeInfo, spec: Spec
) -> str:
    if info.protocol == "checklist":
        lines = [
            *_failed(flaws or (), garments, spec),
            sentence(record.reason),
            *_listed("What other answers suggest:", record.strengths),
        ]
    else:
        lines = [
            sentence(record.critique),
            *_wrong(flaws, garments, is_partial=bool(record.unscored)),
            *_listed("What is right:", record.strengths),
        ]
    return "\n".join(filter(None, [*lines, *_scores(record, info)]))


def _wrong(flaws: Sequence[Flaw] | None, garments: int, is_partial: bool) -> Iterator[str]:
    if flaws is None:
        yield "The judge gave no list of defects."
    elif not flaws:
        yield "No defect was found in what was assessed." if is_partial else "No defect was found."
    else:
        yield "What is wrong:"
    for flaw in flaws or ():
        where = ", ".join(filter(None, [_garment(flaw, garments), spoken(flaw.region)]))
        what = sentence(f"{flaw.severity} ({where}): {flaw.what}")
        yield " ".join(filter(None, ["-", what, sentence(flaw.note), _box(flaw)]))


def _failed(flaws: Sequence[Flaw], garments: int, spec: Spec) -> Iterator[str]:
    """A yes or a no shows neither that the fault is there, nor where, nor how severe it is."""
    if not flaws:
        tags = [*(c.defect for c in spec.checks), *(a.defect for a in spec.attributes.values())]
        asked = listing(dict.fromkeys(tags), most=len(tags))
        yield (
            f"No question clearly failed. The defects asked about are {asked}. "
            "A fault that the questions miss may still be there."
        )
        return
    yield "Questions that failed:"
    for flaw in flaws:
        about = f" ({_garment(flaw, garments)})" if flaw.garment and garments > 1 else ""
        yield f"- {sentence(flaw.note)} Possible defect: {spoken(flaw.tag)}{about}."


def _garment(flaw: Flaw, garments: int) -> str:
    if not flaw.garment:
        return ""
    return f"garment {flaw.garment}" if garments > 1 else "the garment"


def _box(flaw: Flaw) -> str:
    return f"Box: [{', '.join(f'{side:.2f}' for side in flaw.box)}]." if flaw.box else ""


def _listed(heading: str, strengths: Sequence[str]) -> Iterator[str]:
    if strengths:
        yield heading
        yield from (f"- {sentence(strength)}" for strength in strengths)


def _scores(record: Record, info: JudgeInfo) -> Iterator[str]:
    yield "Scores:"
    for name, scale in info.dimensions.items():
        score = record.scores.get(name)
        if score is None:
            figure, evidence = "not assessed", record.unscored.get(name, "")
        else:
            figure = f"{round(score.score, 1):g} of {scale.max:g}"
            # A checklist's rationale is its questions again, and those that failed stand above.
            evidence = "" if info.protocol == "checklist" else score.rationale
        yield f"- {sentence(f'{spoken(name)}: {figure}')} {sentence(evidence)}".rstrip()


def spoken(name: str) -> str:
    return name.replace("_", " ")


def sentence(text: str) -> str:
    text = " ".join(text.split())
    if not text:
        return ""
    return text[0].upper() + text[1:] + ("" if text[-1] in ".!?" else ".")
