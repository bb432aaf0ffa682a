"""The one reader of the JSON files that judgekit stores."""

import json
from pathlib import Path

from pydantic import ValidationError

from judgekit.errors import InputError
from judgekit.io import limits
from judgekit.io.files import read_text
from judgekit.io.lines import ModelT


def read_versioned(path: Path, model: type[ModelT], kind: str, fix: str) -> ModelT:
    """The model's default `version` is the newest that this release reads; a later is refused.

    Args:
        kind: What messages call the file.
        fix: What to tell the user to do about a damaged one.
    """
    newest, cause = model.model_fields["version"].default, ""
    try:
        stored = json.loads(read_text(path, limits.TABLE_BYTES))
        if stored["version"] > newest:
            raise InputError(
                f"{path} has {kind} format {stored['version']}, and this judgekit reads up to "
                f"{newest}. Upgrade judgekit."
            )
        return model.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f" ({'.'.join(map(str, first['loc'])) or 'as a whole'}: {first['msg']})"
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(f"{path} is damaged, or is not a {kind}{cause}. {fix}")
