"""What status and export both read from the raters' responses."""

from collections.abc import Iterable

import pandas as pd

from judgekit.study.store import Response

_COLUMNS = ["rater", "kind", "input", "systems", "swapped", "dimension", "chosen"]


def answers_of(responses: Iterable[Response]) -> pd.DataFrame:
    """A row for each answered question, without the attention checks.

    `systems` is sorted, and `swapped` says that they were shown the other way round. `chosen` is
    what the rater chose, and `value` what that would have been had they not been swapped.
    """
    rows = []
    for each in responses:
        screen, systems = each.screen, tuple(sorted(each.screen.systems))
        shown = (each.rater, screen.kind, screen.input, systems, systems != tuple(screen.systems))
        if each.answer and screen.kind != "check":
            rows += [(*shown, dimension, value) for dimension, value in each.answer.items()]
    answers = pd.DataFrame(rows, columns=_COLUMNS).astype({"swapped": bool, "chosen": int})
    return answers.assign(value=answers["chosen"].mask(answers["swapped"], -answers["chosen"]))


def finished(responses: Iterable[Response]) -> dict[tuple[str, str], bool]:
    """For each rater and input of theirs, whether they have answered for all its systems."""
    done: dict[tuple[str, str], bool] = {}
    for each in responses:
        if each.screen.kind == "item":
            key = (each.rater, each.screen.input)
            done[key] = done.get(key, True) and each.answer is not None
    return done


def failed_check(response: Response) -> bool:
    if response.screen.kind != "check" or not response.answer:
        return False
    return set(response.answer.values()) != {response.screen.expected}
