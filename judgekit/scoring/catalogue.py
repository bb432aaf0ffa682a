"""The judges that can be named here, and what each still needs."""

import os
from dataclasses import dataclass

from judgekit.config import Config, load_config
from judgekit.errors import JudgekitError
from judgekit.judges.hosts import host_of, require_allowed
from judgekit.judges.registry import METRIC, resolve_judge
from judgekit.lineage import Lineage
from judgekit.metrics import METRICS
from judgekit.presets import PRESETS


@dataclass(frozen=True)
class JudgeListing:
    name: str
    backend: str = ""
    model: str = ""
    lineage: Lineage = Lineage()  # noqa: RUF009 (it is frozen)
    host: str | None = None
    missing: str | None = None
    """What must be installed or set first. None does not promise that a key or download works."""
    notice: str = ""


def list_judges(config: Config | str | os.PathLike[str] | None = None) -> list[JudgeListing]:
    """Each preset, metric and judge of `judgekit.toml`. Nothing is called or downloaded."""
    settings = load_config(config)
    named = [name for name, judge in settings.judges.items() if judge.model]
    metrics = [METRIC + name for name in METRICS]
    return [_listing(name, settings) for name in dict.fromkeys([*PRESETS, *metrics, *named])]


def _listing(name: str, config: Config) -> JudgeListing:
    model = config.target_of(name).removeprefix(METRIC)
    if config.target_of(name).startswith(METRIC) and (metric := METRICS.get(model)):
        return JudgeListing(name, "metric", model, metric.lineage, missing=metric.missing())
    try:
        judge = resolve_judge(name, config)
    except JudgekitError as error:
        return JudgeListing(name, missing=str(error))
    try:
        require_allowed(judge, config.allowed_hosts)
        missing = judge.backend.missing()
    except JudgekitError as error:
        missing = str(error)
    backend = judge.backend
    return JudgeListing(
        name,
        judge.backend_name,
        backend.model,
        judge.lineage,
        host_of(judge),
        missing,
        judge.notice,
    )
