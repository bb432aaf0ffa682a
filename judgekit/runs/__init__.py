"""The run folder: its records, resuming it and exporting it."""

from judgekit.runs.reading import Run, is_run, open_run
from judgekit.runs.records import JudgeInfo

__all__ = ["JudgeInfo", "Run", "is_run", "open_run"]
