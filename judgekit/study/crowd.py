"""One link for all participants of Prolific or Mechanical Turk.

A participant takes an open place on consenting, and from then on is a rater named by their id.
"""

import hashlib
import os
import secrets
from collections.abc import Mapping
from contextlib import closing

from judgekit.errors import InputError
from judgekit.study.design import Crowd, Platform
from judgekit.study.store import Rater, Store, new_token
from judgekit.text import require_known

_ID_NAMES = ("PROLIFIC_PID", "workerId", "participant")
_LONGEST_ID = 128
_CODE_LENGTH = 8


def new_crowd(platform: Platform | None, code: str | None) -> Crowd | None:
    if code is not None and not (platform and code.strip()):
        raise InputError("--completion-code takes a code, and needs --crowd prolific or mturk.")
    if platform is None:
        return None
    # Prolific checks one code for everybody.
    if platform == "prolific" and code is None:
        code = secrets.token_hex(_CODE_LENGTH // 2).upper()
    return Crowd(platform=platform, token=new_token(), code=(code or "").strip())


def shared_link(crowd: Crowd, url: str) -> str:
    """Prolific fills in the placeholder. Mechanical Turk adds the worker's id by itself."""
    query = "?PROLIFIC_PID={{%PROLIFIC_PID%}}" if crowd.platform == "prolific" else ""
    return f"{url}/join/{crowd.token}/{query}"


def is_preview(query: Mapping[str, str]) -> bool:
    return query.get("assignmentId") == "ASSIGNMENT_ID_NOT_AVAILABLE"


def participant_in(query: Mapping[str, str]) -> str | None:
    """The id in an address, unless it is no id, such as a placeholder that nobody filled in."""
    text = next((query[name].strip() for name in _ID_NAMES if query.get(name)), "")
    # Without a space, an id cannot be mistaken for the name of an open place.
    plain = text.isprintable() and not set(text) & set(" {}")
    return text if plain and 0 < len(text) <= _LONGEST_ID else None


def completion_code(crowd: Crowd, rater: Rater) -> str:
    return crowd.code or hashlib.sha256(rater.token.encode()).hexdigest()[:_CODE_LENGTH].upper()


def release_place(folder: str | os.PathLike[str], participant: str) -> None:
    """Open a participant's place to the next who comes. Their answers no longer count.

    Args:
        folder: The folder of a study that was created with `crowd`.
        participant: Their id, as `study_status` shows it.
    """
    with closing(Store(folder)) as store:
        if not store.setup.crowd:
            raise InputError(
                f"{folder} was not created with --crowd, so its raters have fixed places. "
                "To leave one out, use `study export --exclude`."
            )
        taken = [each.name for each in store.raters() if each.consented]
        require_known("participant", [participant], taken)
        store.release(participant)
