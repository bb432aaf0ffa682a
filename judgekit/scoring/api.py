"""`judgekit score` for Python."""

import logging
from typing import TYPE_CHECKING, Any

from judgekit.calls.ledger import OverBudget
from judgekit.datasets.load import DataSource
from judgekit.runs import open_run
from judgekit.scoring.dry_run import Preview, preview_job
from judgekit.scoring.job import Job
from judgekit.scoring.runner import run_job

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def score(data: DataSource = ".", **options: Any) -> "pd.DataFrame":
    """Score a dataset into a run folder, resuming it if it exists, and return its scores.

    The options are the command's flags: `judge` (one or a list), `rubric`, `out`, `protocol`,
    `base_url`, `concurrency`, `columns`, `pairs`, `results`, `repeats`, `sample`, `seed`,
    `max_cost`, `retry_refusals`, `batch`, `wait`, `shard`, `ray`, `workers` and `config`.

    An item that fails has no score, and its `status` says why. The folder is `frame.attrs["run"]`.
    """
    summary = run_job(Job(data, **options))
    if isinstance(summary.stopped, OverBudget):
        log.warning("The next call could pass max_cost, so the run stopped. Raise it to go on.")
    elif summary.stopped:
        raise summary.stopped
    run = open_run(summary.folder)
    frame = run.scores()
    frame.attrs["run"] = str(summary.folder)
    for note in [*run.notes, *summary.warnings]:
        log.warning(note)
    return frame


def dry_run(data: DataSource = ".", **options: Any) -> Preview:
    """What `score` would do with the same arguments: calls, cache hits, hosts and cost."""
    return preview_job(Job(data, **options))
