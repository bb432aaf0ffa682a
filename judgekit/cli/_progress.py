"""Progress and notes on stderr: a bar in a terminal, and occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from judgekit.cli._terminal import err, tell

LINE_SECONDS = 15


@contextmanager
def showing_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function to call with the stage, how much of it is done, and its size."""
    if not err.is_terminal:
        yield _lines()
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    stages: dict[str, bars.TaskID] = {}
    with bars.Progress(
        *columns, console=err, transient=True, refresh_per_second=4, speed_estimate_period=300
    ) as bar:

        def update(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bar.add_task(stage, total=total, completed=done)
            bar.update(stages[stage], completed=done, total=total)

        yield update


def _lines() -> Callable[[str, int, int], None]:
    last = time.monotonic()

    def update(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= LINE_SECONDS:
            last = time.monotonic()
            tell(f"{stage}: {done:,} of {total:,}")

    return update
