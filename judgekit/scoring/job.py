"""What `score` was asked to do, read and checked before any model is called."""

import hashlib
import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from pathlib import Path

from judgekit.config import Config, load_config
from judgekit.data.check import check_items
from judgekit.data.datasets import DataSource, load_dataset
from judgekit.data.items import CheckedItem, Dataset, Item, Needs
from judgekit.errors import InputError
from judgekit.rubric import Rubric, load_rubric
from judgekit.runs.records import ImageEntry, ItemEntry, RunInfo
from judgekit.scoring.prices import require_price
from judgekit.scoring.rubric_grader import RubricGrader, rubric_grader
from judgekit.version import __version__

log = logging.getLogger(__name__)
StrPath = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]
"""Told the stage, how much of it is done, and its size."""
LISTED_PROBLEMS = 20


@dataclass(frozen=True)
class Job:
    """The options of `judgekit score`, under the same names."""

    data: DataSource = "."
    _: KW_ONLY
    judge: str | Sequence[str]
    rubric: Rubric | StrPath
    out: StrPath | None = None
    protocol: str | None = None
    base_url: str | None = None
    concurrency: int | None = None
    columns: Mapping[str, str] | None = None
    pairs: str | None = None
    results: Sequence[StrPath] = ()
    repeats: int = 1
    sample: int | None = None
    seed: int = 0
    max_cost: float | None = None
    retry_refusals: bool = False
    batch: bool = False
    wait: bool = False
    config: Config | StrPath | None = None

    def __post_init__(self) -> None:
        if not self.judge:
            raise InputError("Name at least one judge. `judgekit judges` lists the presets.")
        if self.repeats < 1 or (self.sample is not None and self.sample < 1):
            raise InputError("--repeats and --sample must be at least 1.")
        if self.max_cost is not None and not 0 <= self.max_cost < math.inf:
            raise InputError("--max-cost is an amount in US dollars, such as 2.50.")
        if self.wait and not self.batch:
            raise InputError("--wait waits for batch jobs, so it needs --batch.")

    @property
    def labels(self) -> list[str]:
        return [self.judge] if isinstance(self.judge, str) else list(dict.fromkeys(self.judge))


@dataclass(frozen=True)
class Prepared:
    job: Job
    graders: Sequence[RubricGrader]
    items: Sequence[CheckedItem]
    """In the data's order."""
    folder: Path
    info: RunInfo

    def in_work_order(self) -> list[CheckedItem]:
        """Whole inputs in random order, so that a run that stops early is still a fair sample."""
        return sorted(self.items, key=lambda checked: _lot(self.job.seed, checked.item.input))

    def entries(self) -> Iterator[ItemEntry]:
        return map(entry_of, self.items)


def prepare(job: Job, progress: Progress) -> Prepared:
    config = load_config(job.config)
    graders = _graders(job, config)
    needs = graders[0].needs
    dataset = load_dataset(
        job.data,
        needs,
        columns=job.columns,
        pairs=job.pairs,
        results=[Path(p) for p in job.results],
    )
    for note in dataset.notes:
        log.warning(note)
    items = _checked(_sampled(dataset.items, job), needs, progress)
    for grader in graders:
        grader.workload(items)  # renders its templates
    info = RunInfo(
        judgekit=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        data=str(Path(job.data).resolve()) if isinstance(job.data, str | os.PathLike) else "",
        seed=job.seed,
        sample=job.sample,
        notes=dataset.notes,
        judges={g.label: g.info.model_copy(update={"repeats": job.repeats}) for g in graders},
    )
    folder = Path(job.out) if job.out else _default_folder(job, dataset, graders[0].rubric, items)
    return Prepared(job, graders, items, folder, info)


def entry_of(checked: CheckedItem) -> ItemEntry:
    item = checked.item
    images = {
        role: tuple(ImageEntry(source=p.locator, sha256=p.sha256, size=p.size) for p in pictures)
        for role, pictures in checked.pictures.items()
    }
    return ItemEntry(input=item.input, system=item.system, images=images, fields=dict(item.fields))


def _graders(job: Job, config: Config) -> list[RubricGrader]:
    rubric = load_rubric(job.rubric)
    flags = {"protocol": job.protocol, "base_url": job.base_url, "concurrency": job.concurrency}
    graders = [rubric_grader(label, rubric, config, **flags) for label in job.labels]
    if job.max_cost is not None:
        for grader in graders:
            require_price(grader.judge)
    return graders


def _lot(seed: int, name: str) -> bytes:
    """An input's place in a random order that does not depend on the other inputs."""
    return hashlib.sha256(f"{seed} {name}".encode()).digest()


def _sampled(items: Sequence[Item], job: Job) -> Sequence[Item]:
    if job.sample is None:
        return items
    inputs = sorted({item.input for item in items}, key=lambda name: _lot(job.seed, name))
    chosen = set(inputs[: job.sample])
    log.warning(f"Sampled {len(chosen):,} of {len(inputs):,} inputs with seed {job.seed}.")
    return [item for item in items if item.input in chosen]


def _checked(items: Sequence[Item], needs: Needs, progress: Progress) -> list[CheckedItem]:
    count = iter(range(1, len(items) + 1))
    checked = check_items(
        items, needs, lambda: progress("Checking images", next(count), len(items))
    )
    bad = [one for one in checked if one.status == "bad_input"]
    lines = [
        f"  {one.item.input} / {one.item.system}: {one.reason}" for one in bad[:LISTED_PROBLEMS]
    ]
    if len(bad) > LISTED_PROBLEMS:
        lines.append(f"  and {len(bad) - LISTED_PROBLEMS:,} more.")
    if not any(one.status == "ok" for one in checked):
        fix = (
            "Fix these:"
            if bad
            else "No item has a result image; check the result column or folders."
        )
        raise InputError(
            "\n".join([f"None of the {len(checked):,} items can be scored. {fix}", *lines])
        )
    if bad:
        heading = (
            f"{len(bad):,} of {len(checked):,} items cannot be used, and get status bad_input:"
        )
        log.warning("\n".join([heading, *lines]))
    return checked


def _default_folder(
    job: Job, dataset: Dataset, rubric: Rubric, items: Sequence[CheckedItem]
) -> Path:
    """The same for the same command, so that running it again resumes."""
    if isinstance(job.data, str | os.PathLike):
        data: object = _relative(job.data)
    else:
        data = [p.sha256 for checked in items for role in checked.pictures.values() for p in role]
    sample = (job.sample, job.seed) if job.sample else None
    columns = sorted((job.columns or {}).items())
    chosen = [
        data,
        sorted(job.labels),
        job.pairs,
        list(map(_relative, job.results)),
        columns,
        sample,
    ]
    words = [dataset.name[:30], "+".join(sorted(job.labels))[:60], rubric.name, job.protocol]
    name = re.sub(r"[^\w+.-]+", "_", "-".join(filter(None, words)), flags=re.ASCII).lstrip(".")
    return Path("runs") / f"{name}-{hashlib.sha256(repr(chosen).encode()).hexdigest()[:6]}"


def _relative(path: StrPath) -> str:
    """So that the name survives moving a project with its data and its runs."""
    whole = Path(path).resolve()
    return (whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole).as_posix()
