"""One image's critique: the judge's findings, put into sentences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from judgekit.analysis.critique.defects import Flaw, gravity
from judgekit.analysis.critique.wording import critique_text
from judgekit.datasets.items import GARMENT
from judgekit.output.results import NOT_IN_JSON
from judgekit.rubric.spec import Spec
from judgekit.runs import JudgeInfo, Run
from judgekit.runs.records import Defect, HeatMap, ItemEntry, Record
from judgekit.schema import ItemKey

NOT_JUDGED = "not_judged"
"""The status of an item that an unfinished run has not reached."""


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
    unscored: Mapping[str, str] = field(default_factory=dict)
    """The dimensions that the judge could not assess, each with the reason."""
    heat_map: HeatMap | None = field(default=None, metadata=NOT_IN_JSON)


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
    scores = {
        name: fmean(given)
        for name in info.dimensions
        if (given := [r.scores[name].score for r in answered if name in r.scores])
    }
    return ImageCritique(
        item.input,
        item.system,
        "ok",
        text=critique_text(told, flaws, garments, info, spec),
        scores=scores,
        defects=flaws,
        strengths=told.strengths,
        unscored={name: why for name, why in told.unscored.items() if name not in scores},
        heat_map=told.heat_map,
    )


def _flaws(defects: Sequence[Defect], spec: Spec) -> tuple[Flaw, ...]:
    return tuple(
        Flaw(d.tag, spec.defects.get(d.tag, d.tag), d.garment, d.region, d.severity, d.note, d.box)
        for d in sorted(defects, key=gravity, reverse=True)
    )
