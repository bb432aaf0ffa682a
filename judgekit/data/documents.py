"""Text and TOML files that users write."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from judgekit.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path) -> str:
    """A file's text, with line ends as `\\n`."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def read_toml(path: Path, model: type[Model]) -> Model:
    """A TOML file as a validated model."""
    return parse_toml(read_text(path), model, str(path))


def parse_toml(text: str, model: type[Model], name: str) -> Model:
    """TOML text as a validated model. `name` is the file that messages point to."""
    try:
        return model.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise InputError(f"{name}: {error}") from None
