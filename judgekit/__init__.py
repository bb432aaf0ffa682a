"""Score try-on images with multimodal judges, check the judges, and audit claims.

These names are the public API. Each loads on first use, so that importing judgekit is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from judgekit.errors import InputError, JudgekitError, Stopped
from judgekit.version import __version__

if TYPE_CHECKING:
    from judgekit.judges.catalogue import list_judges as list_judges
    from judgekit.runs import open_run as open_run
    from judgekit.runs.export import export as export
    from judgekit.scoring.api import dry_run as dry_run
    from judgekit.scoring.api import score as score
    from judgekit.scoring.scorer import Scorer as Scorer

_HOMES = {
    "Scorer": "scoring.scorer",
    "dry_run": "scoring.api",
    "export": "runs.export",
    "list_judges": "judges.catalogue",
    "open_run": "runs",
    "score": "scoring.api",
}
__all__ = ["InputError", "JudgekitError", "Stopped", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'judgekit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"judgekit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
