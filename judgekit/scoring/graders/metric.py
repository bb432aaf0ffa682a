"""A metric in a judge's place: `--judge metric:NAME`."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from judgekit.calls.cache import DiskReplies, Replies
from judgekit.calls.ledger import Ledger
from judgekit.config import Config, JudgeSettings, cache_folder
from judgekit.datasets.items import RESULT, CheckedItem, Needs
from judgekit.errors import InputError, Stopped
from judgekit.media.images import BadImage
from judgekit.metrics import METRICS
from judgekit.metrics.base import Metric, MetricInput
from judgekit.metrics.encoder import DEFAULT_EXTRACTOR, FEATURES_VERSION, Encoder
from judgekit.metrics.masks import RESULT_MASK
from judgekit.runs.records import JudgeInfo, Judgement, ScaleInfo, Score
from judgekit.schema import ANY_DIMENSION
from judgekit.scoring.graders.base import GradeItem


@dataclass
class MetricGrader:
    name: str
    label: str
    settings: JudgeSettings
    remote: bool = False
    _encoder: Encoder | None = None

    @property
    def metric(self) -> Metric:
        return METRICS[self.name]

    @property
    def needs(self) -> Needs:
        return Needs(self.metric.images)

    @property
    def concurrency(self) -> int:
        # torch spreads one image over the cores by itself.
        return 1 if self.metric.encodes else self.settings.concurrency or 2

    @cached_property
    def info(self) -> JudgeInfo:
        metric, (low, high) = self.metric, self.metric.bounds
        scale = ScaleInfo(min=low, max=high, higher_is_better=metric.higher_is_better)
        dimension = self.settings.options.get("dimension", ANY_DIMENSION)
        encoding = {"extractor": DEFAULT_EXTRACTOR, "features": FEATURES_VERSION}
        identity = encoding if metric.encodes else {"image_size": self.settings.image_size}
        return JudgeInfo(
            backend="metric",
            model=self.name,
            lineage=self.settings.lineage or metric.lineage,
            protocol="metric",
            rubric="",
            dimensions={dimension: scale},
            images=(*metric.images, RESULT),
            identity={**identity, "dimension": dimension},
        )

    def connect(
        self, items: Sequence[CheckedItem], cache: Replies, ledger: Ledger, halt: threading.Event
    ) -> GradeItem:
        if problem := self.metric.missing():
            raise Stopped(problem)
        if RESULT_MASK in self.metric.images:
            _require_own_masks(items)
        on_disk = cache_folder() if isinstance(cache, DiskReplies) else None
        self._encoder = encoder = Encoder(DEFAULT_EXTRACTOR, on_disk)
        (dimension,) = self.info.dimensions

        def grade(checked: CheckedItem, repeat: int) -> Judgement:
            try:
                found = self.metric.measure(
                    MetricInput(checked.images, self.settings.image_size, encoder)
                )
            except BadImage as error:
                return Judgement(status="bad_input", reason=str(error))
            score = Score(
                score=round(found.value, 6),
                rationale=found.rationale,
                readout="computed",
                details=found.details,
            )
            return Judgement(scores={dimension: score})

        return grade

    def close(self) -> None:
        if self._encoder:
            self._encoder.close()


def _require_own_masks(items: Sequence[CheckedItem]) -> None:
    """A folder layout has one mask an input, which would give every system the same score."""
    owners: dict[str, CheckedItem] = {}
    for checked in items:
        if checked.status == "ok" and (file := checked.images[RESULT_MASK][0].locator):
            owner = owners.setdefault(file, checked)
            if owner.images[RESULT] != checked.images[RESULT]:
                raise InputError(
                    f"{file} is the {RESULT_MASK} of two different results, from "
                    f"{owner.item.system} and {checked.item.system}. Use a manifest that gives "
                    "each result its own mask."
                )


def metric_grader(name: str, label: str, config: Config) -> MetricGrader:
    """`name` is what follows `metric:`. Settings come from `[judges.LABEL]`."""
    if name not in METRICS:
        raise InputError(
            f"There is no metric {name!r}. Use one of {', '.join(METRICS)}. Scores from another "
            "tool, such as LPIPS, can be given to any analysis as a table."
        )
    settings = config.judges.get(label, JudgeSettings())
    dimension = settings.options.get("dimension", ANY_DIMENSION)
    if settings.options.keys() - {"dimension"} or not (isinstance(dimension, str) and dimension):
        raise InputError(
            f"The only option of {label} is the name of a dimension, as in "
            f'options = {{ dimension = "overall" }}, not {settings.options}.'
        )
    return MetricGrader(name, label, settings)
