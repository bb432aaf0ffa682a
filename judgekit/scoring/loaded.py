"""Graders that stay loaded and need no run folder, as a training loop wants them."""

from collections.abc import Sequence
from typing import Self

from judgekit.calls.cache import DiskReplies, RecentReplies, Replies
from judgekit.calls.ledger import Ledger
from judgekit.config import cache_folder
from judgekit.runs.records import Judgement
from judgekit.scoring.executors.local import LocalExecutor
from judgekit.scoring.graders.base import Grader
from judgekit.scoring.tasks import Task


class LoadedGraders:
    """What `Scorer` and `Reward` share. With `cache`, replies are also kept on disk."""

    def __init__(self, graders: Sequence[Grader], cache: bool) -> None:
        self._cache: Replies = DiskReplies(cache_folder()) if cache else RecentReplies()
        self._executor = LocalExecutor(graders, self._cache, Ledger())

    def _run(self, tasks: Sequence[Task]) -> dict[Task, Judgement]:
        made: dict[Task, Judgement] = {}
        self._executor.run(tasks, made.__setitem__)
        return made

    def close(self) -> None:
        """Unload the models, or stop the servers. A later call starts them again."""
        self._executor.close()
        self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
