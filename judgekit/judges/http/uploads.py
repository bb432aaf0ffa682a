"""What the batch APIs that take an uploaded file have in common."""

import contextlib
from collections.abc import Callable

from judgekit.errors import Stopped
from judgekit.judges.base import ItemFailed, Retry

BatchJob = dict[str, str]

BATCH_BYTES = 100_000_000
"""Under every vendor's limit (200 MB and up), because a job is held in memory to be sent."""
RECENT_JOBS = 1000
"""How far back to look for a job by its tag."""


def start_job(
    create: Callable[[], BatchJob],
    find: Callable[[], BatchJob | None],
    delete_upload: Callable[[], None],
) -> BatchJob:
    """Start a job on an upload, so that a failure leaves no photographs at the provider."""
    try:
        return create()
    except (Retry, ItemFailed, Stopped) as failure:
        # Where only the reply was lost, the job runs, is paid for and needs its upload.
        if isinstance(failure, Retry) and failure.kind != "rate_limit" and (job := find()):
            return job
        with contextlib.suppress(Retry, ItemFailed, Stopped):
            delete_upload()
        raise
