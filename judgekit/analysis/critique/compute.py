"""`judgekit critique` for Python."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from judgekit.analysis.critique.defects import DefectRates, defect_rates
from judgekit.analysis.critique.images import ImageCritique, image_critiques
from judgekit.analysis.critique.result import Critiques
from judgekit.errors import InputError
from judgekit.output.results import percent
from judgekit.rubric.prompts import MOST_DEFECTS
from judgekit.runs import JudgeInfo, Run, open_run
from judgekit.schema import MODEL_LABELLED
from judgekit.stats.base import Estimate
from judgekit.text import count, listing, names, require_known

MOST_VALUES = 8
"""A slice with more values than this is shown only when it is asked for."""
FROM_CHECKLIST = (
    "The text was assembled from a checklist's yes/no answers, and is not the judge's own prose."
)


def critique(
    run: Run | str | os.PathLike[str],
    *,
    judge: str | None = None,
    by: str | Iterable[str] | None = None,
    systems: str | Iterable[str] = (),
    inputs: str | Iterable[str] = (),
    top: int = 3,
) -> Critiques:
    """Say what is wrong with each image and each system of a run. No model is called.

    Args:
        run: A run, or its folder.
        judge: Whose findings to use, if the run has several judges.
        by: The slices to give defect rates for. By default, those with few values.
        systems, inputs: Only these.
        top: How many of each group's commonest defects to show.
    """
    if top < 1:
        raise InputError("--top must be at least 1.")
    run = run if isinstance(run, Run) else open_run(run)
    judge = _judge(run, judge)
    info = run.judges[judge]
    images = _narrowed(image_critiques(run, judge), names(systems), names(inputs))
    if not any(image.status == "ok" for image in images):
        raise InputError(
            f"{judge} scored none of these items in {run.folder}, so there is nothing to "
            "critique. Run its score command again, or choose other items."
        )
    scores = run.scores()
    keys = [(image.input, image.system) for image in images]
    rows = scores[
        (scores["judge"] == judge) & scores.set_index(["input", "system"]).index.isin(keys)
    ]
    # Taken from the items, since the table renames a slice whose name it uses itself.
    fields = [run.items[key].fields for key in zip(rows["input"], rows["system"], strict=True)]
    slices = _slices([run.items[key].fields for key in keys], info, by)
    scores = rows.assign(**{name: [each.get(name, "") for each in fields] for name in slices})
    by_system = defect_rates(scores)
    groupings = [[name] for name in slices] + [["system", name] for name in slices]
    by_slice = [each for grouping in groupings for each in defect_rates(scores, grouping)]
    critiqued = sum(image.status == "ok" for image in images)
    return Critiques(
        conclusion=(
            f"Critiques of {critiqued:,} of {count(len(images), 'image')}, {MODEL_LABELLED} by "
            f"{judge} under {info.rubric} ({info.protocol})."
        ),
        notes=(*run.notes, *_notes(images, info)),
        judge=judge,
        model=info.model,
        rubric=info.rubric,
        protocol=info.protocol,
        summary=tuple(_summary(each, top, info) for each in by_system),
        rates=(*by_system, *sorted(by_slice, key=lambda each: list(each.group.items()))),
        images=tuple(images),
        top=top,
        rows=rows,
        run=run,
    )


def _judge(run: Run, label: str | None) -> str:
    critics = [name for name, info in run.judges.items() if info.rubric]
    if not critics:
        raise InputError(
            f"{run.folder} holds only metrics, which name no defects. Score it with a judge."
        )
    if label is None and len(critics) == 1:
        return critics[0]
    if label is None or label not in critics:
        raise InputError(
            f"Critiques come from one judge under a rubric. For {run.folder}, give --judge "
            f"{listing(critics, 20, 'or')}."
        )
    return label


def _narrowed(
    images: list[ImageCritique], systems: list[str], inputs: list[str]
) -> list[ImageCritique]:
    require_known("system", systems, dict.fromkeys(image.system for image in images))
    require_known("input", inputs, dict.fromkeys(image.input for image in images))
    return [
        image
        for image in images
        if (not systems or image.system in systems) and (not inputs or image.input in inputs)
    ]


def _slices(
    fields: Sequence[dict[str, str]], info: JudgeInfo, by: str | Iterable[str] | None
) -> list[str]:
    known = list(dict.fromkeys(name for each in fields for name in each))
    if by is not None:
        asked = [name for name in dict.fromkeys(names(by)) if name != "system"]
        require_known("slice", asked, known)
        return asked
    most = min(MOST_VALUES, len(fields) // 2)
    return [
        name
        for name in known
        if name not in info.texts and 1 < len({each.get(name, "") for each in fields}) <= most
    ]


def _summary(rates: DefectRates, top: int, info: JudgeInfo) -> str:
    def words(share: Estimate) -> str:
        return percent(share).in_words() if share.low is not None else percent(share).value

    system, listed = rates.group["system"], count(rates.listed, "image")
    if rates.any_defect is None:
        return f"{system}: no image has a defect list."
    checklist = info.protocol == "checklist"
    if not rates.defects:
        nothing = "no question clearly failed" if checklist else "no defect was found"
        rate = f", a rate of {words(rates.any_defect)}" if rates.any_defect.high else ""
        return f"{system}: {nothing} in {listed}{rate}."
    fault = "fail a question" if checklist else "have a defect"
    label = "Commonest possible defects" if checklist else "Commonest"
    commonest = [f"{each.tag} in {words(each.rate)}" for each in rates.defects[:top]]
    return (
        f"{system}: of {listed}, {words(rates.any_defect)} {fault}. "
        f"{label}: {listing(commonest, top)}."
    )


def _notes(images: Sequence[ImageCritique], info: JudgeInfo) -> Iterator[str]:
    gaps: dict[str, Counter[str]] = {}
    for image in images:
        if image.defects is None:
            why = "scored with no defect list" if image.status == "ok" else image.status
            gaps.setdefault(why, Counter())[image.system] += 1
    for why, systems in gaps.items():
        whose = listing(f"{system} {n:,}" for system, n in systems.most_common())
        yield f"Not in the rates: {count(systems.total(), 'image')}, {why} ({whose})."
    for name, images_without in Counter(n for image in images for n in image.unscored).items():
        yield (
            f"{name} was not assessed in {count(images_without, 'image')}, so its defects may be "
            "missing from the rates."
        )
    if unexplained := sum(_is_low(image, info) for image in images if image.defects == ()):
        yield (
            f"No defect is named for {count(unexplained, 'image')} with a score in the lower half "
            "of the scale, so the rates understate what the judge disliked. --each has its reasons."
        )
    if info.protocol == "checklist":
        yield f"{FROM_CHECKLIST} A failed question only suggests a defect."
    elif info.protocol == "direct" and (
        full := sum(len(image.defects or ()) >= MOST_DEFECTS for image in images)
    ):
        yield (
            f"A reply lists at most {MOST_DEFECTS} defects, and {count(full, 'image')} reached "
            "that, so the rates may be too low."
        )
    yield "A defect that the judge cannot see is in no rate. `judgekit probe` finds blind spots."


def _is_low(image: ImageCritique, info: JudgeInfo) -> bool:
    scores = (image.scores or {}).items()
    return any(score < sum(info.dimensions[name].ends) / 2 for name, score in scores)
