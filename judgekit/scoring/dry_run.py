"""A dry run: what a job would send, where, and at what cost. It calls no model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from judgekit.aliases import Progress
from judgekit.calls.cache import DiskReplies, Replies
from judgekit.calls.caller import Caller, Pending, shown_prompt
from judgekit.calls.channels import most_usage
from judgekit.calls.prices import cost_of, is_billed
from judgekit.config import cache_folder
from judgekit.judges.base import Choice, Reply, Request, Usage
from judgekit.judges.hosts import host_of
from judgekit.media.images import PreparedImage
from judgekit.protocols.base import Ask
from judgekit.protocols.rehearsal import rehearse
from judgekit.scoring.contact_sheet import write_contact_sheet
from judgekit.scoring.executors.batch import require_batches
from judgekit.scoring.graders.base import Grader
from judgekit.scoring.graders.rubric import RubricGrader
from judgekit.scoring.job import Job, Prepared, checked_for, prepare
from judgekit.scoring.resume import Task, remaining_work


@dataclass(frozen=True)
class JudgePreview:
    label: str
    model: str
    protocol: str
    host: str | None = None
    """None where the images stay on this machine."""
    images: Mapping[str, int] = field(default_factory=dict)
    """How many different images of each role are sent."""
    calls: int = 0
    cache_hits: int = 0
    billed: bool = False
    input_cost: float | None = None
    """US dollars for the prompts, estimated from above. None where the price is unknown."""
    most_cost: float | None = None
    """With every reply as long as its cap, and no re-ask."""
    first_prompt: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Preview:
    folder: Path
    items: Mapping[str, int]
    """By status."""
    done: int
    """Judgements that the run folder holds already."""
    judges: tuple[JudgePreview, ...]
    contact_sheet: Path


class _NoCalls:
    def send(self, key: str, request: Request | Choice) -> Reply:
        raise Pending


def preview_job(job: Job, progress: Progress = lambda stage, done, total: None) -> Preview:
    """Writes only a contact sheet, beside where the run folder would be."""
    prepared = prepare(job, progress)
    if job.batch:
        require_batches(prepared.graders)
    remaining = remaining_work(prepared)
    with closing(DiskReplies(cache_folder())) as cache:
        judges = tuple(
            preview_judge(prepared, grader, remaining.tasks, cache)
            if isinstance(grader, RubricGrader)
            else _metric(grader)
            for grader in prepared.graders
        )
    folder = prepared.folder
    sheet = folder.resolve().with_name(f"{folder.resolve().name}-preview.png")
    write_contact_sheet(prepared.in_work_order(), sheet)
    return Preview(folder, Counter(c.status for c in prepared.items), remaining.done, judges, sheet)


def preview_judge(
    prepared: Prepared, grader: RubricGrader, tasks: Iterable[Task], cache: Replies
) -> JudgePreview:
    judge, caller = grader.judge, Caller(grader.judge, cache, _NoCalls())
    hits: set[str] = set()
    calls: dict[str, Usage] = {}
    images: set[tuple[str, str]] = set()
    for task in tasks:
        if task.grader is not grader or task.checked.status != "ok":
            continue
        roles = {picture: role for role, own in task.checked.images.items() for picture in own}
        for ask, known in rehearse(
            grader.dialogue(task.checked), partial(_cached, caller, task.repeat)
        ):
            key = caller.key(ask.request, task.repeat)
            if known:
                hits.add(key)
                continue
            calls[key] = most_usage(judge, ask.request)
            shown = [part.picture for part in ask.request.parts if isinstance(part, PreparedImage)]
            images |= {(roles.get(picture, "example"), picture.sha256) for picture in shown}
    usages = Counter(calls.values())
    return JudgePreview(
        grader.label,
        judge.backend.model,
        grader.protocol,
        host_of(judge),
        Counter(sorted(role for role, _ in images)),
        len(calls),
        len(hits),
        is_billed(judge),
        _total(
            grader,
            Counter(Usage(input=usage.input) for usage in calls.values()),
            prepared.job.batch,
        ),
        _total(grader, usages, prepared.job.batch),
        _first_prompt(prepared, grader),
        tuple(filter(None, [judge.backend.missing() or judge.notice])),
    )


def _metric(grader: Grader) -> JudgePreview:
    return JudgePreview(grader.label, grader.info.model, grader.info.protocol)


def _cached(caller: Caller, repeat: int, ask: Ask) -> Reply | None:
    found = caller.cached(ask, repeat)
    return found[1] if found else None


def _total(grader: RubricGrader, usages: Mapping[Usage, int], batch: bool) -> float | None:
    """Call by call, since a price can depend on the length of one prompt."""
    total = 0.0
    for usage, count in usages.items():
        cost = cost_of(grader.judge, usage, batch)
        if cost is None:
            return None
        total += cost * count
    return total


def _first_prompt(prepared: Prepared, grader: RubricGrader) -> str:
    own = (checked_for(grader, checked) for checked in prepared.in_work_order())
    first = next((checked for checked in own if checked.status == "ok"), None)
    if first is None:
        return ""
    request = next(rehearse(grader.dialogue(first)))[0].request
    instructions = request.instructions if isinstance(request, Request) else ""
    return f"{instructions}\n\n{' '.join(shown_prompt(request))}".strip()
