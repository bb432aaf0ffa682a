"""A metric in a judge's place: `--judge metric:NAME`."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pydantic import ValidationError

from judgekit.calls.cache import DiskReplies, Replies, request_key
from judgekit.calls.ledger import Ledger
from judgekit.config import cache_folder
from judgekit.datasets.items import RESULT, CheckedItem, Needs
from judgekit.errors import Stopped
from judgekit.judges.base import Reply, Request
from judgekit.media.images import BadImage
from judgekit.metrics.base import Metric
from judgekit.metrics.registry import BACKEND
from judgekit.runs.records import JudgeInfo, Judgement
from judgekit.scoring.graders.base import GradeItem


@dataclass(frozen=True)
class MetricGrader:
    label: str
    metric: Metric
    remote: bool = False

    @property
    def needs(self) -> Needs:
        return Needs(self.metric.images)

    @property
    def concurrency(self) -> int:
        """A metric that takes one thread may not be safe with more."""
        usual = self.metric.concurrency
        return 1 if usual == 1 else self.metric.settings.concurrency or usual

    @cached_property
    def info(self) -> JudgeInfo:
        metric = self.metric
        return JudgeInfo(
            backend=BACKEND,
            model=metric.name,
            lineage=metric.settings.lineage or metric.lineage,
            protocol="metric",
            rubric=metric.rubric.version if metric.rubric else "",
            dimensions=dict(metric.scales),
            images=(*metric.images, RESULT),
            identity=dict(metric.identity()),
        )

    def missing(self) -> str | None:
        return self.metric.missing()

    def connect(
        self, items: Sequence[CheckedItem], cache: Replies, ledger: Ledger, halt: threading.Event
    ) -> GradeItem:
        if problem := self.missing():
            raise Stopped(problem)
        self.metric.start(items, cache_folder() if isinstance(cache, DiskReplies) else None)
        return partial(self._through, cache) if self.metric.cached else self._grade

    def close(self) -> None:
        self.metric.close()

    def key(self, checked: CheckedItem, repeat: int) -> str:
        """The item's place in the cache, wherever its images lie and whatever the label."""
        info = self.info
        images = (f"{role} {each.sha256}" for role in info.images for each in checked.images[role])
        identity = {"backend": BACKEND, "model": info.model, "rubric": info.rubric, **info.identity}
        return request_key(identity, Request(tuple(images)), repeat, 0)

    def _through(self, cache: Replies, checked: CheckedItem, repeat: int) -> Judgement:
        key = self.key(checked, repeat)
        if stored := cache.get(key):
            return Judgement.model_validate_json(stored.text)
        judgement = self._grade(checked, repeat)
        if judgement.status == "ok":
            cache.put(key, Reply(judgement.model_dump_json()))
        return judgement

    def _grade(self, checked: CheckedItem, repeat: int) -> Judgement:
        try:
            judgement = self.metric.measure(checked.images)
        except BadImage as error:
            return Judgement(status="bad_input", reason=str(error))
        except ValidationError as error:  # such as a score of NaN
            first = error.errors()[0]
            problem: str | None = f"gave {first['input']!r}: {first['msg']}"
        else:
            problem = self._broken_promise(judgement)
        return Judgement(status="error", reason=f"{self.label} {problem}") if problem else judgement

    def _broken_promise(self, judgement: Judgement) -> str | None:
        """How a judgement departs from the scales that the metric declared, if it does."""
        scales, answered = self.info.dimensions, [*judgement.scores, *judgement.unscored]
        if judgement.status == "ok" and sorted(answered) != sorted(scales):
            return f"answered for {answered}, and its dimensions are {list(scales)}"
        for name, score in judgement.scores.items():
            low, high = scales[name].ends
            if not low <= score.score <= high:
                return f"gave {score.score:g} for {name}, outside its scale of {low:g} to {high:g}"
        return None
