"""The errors that users are expected to meet. Each message gives the cause and the fix."""


class JudgekitError(Exception):
    """Base of every expected error. The command line prints it without a traceback."""

    exit_code = 1


class InputError(JudgekitError):
    """A flag, file or setting cannot be used as given."""

    exit_code = 2


class Stopped(JudgekitError):
    """Work cannot go on: a wrong key, no credit, an unreachable judge, a full disk."""


def missing_extra(purpose: str, extra: str, libraries: str) -> Stopped:
    """The error for an optional library that is not installed."""
    return Stopped(
        f"{purpose} needs libraries that are not installed. Run `pip install {libraries}`, "
        f'or `pip install ".[{extra}]"` in a clone of judgekit.'
    )
