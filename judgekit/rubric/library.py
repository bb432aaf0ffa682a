"""Finding a rubric by name or path, and fingerprinting what it says."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from judgekit.data.documents import parse_toml, read_text
from judgekit.data.items import Needs, Role
from judgekit.errors import InputError
from judgekit.rubric.spec import Spec
from judgekit.rubric.templates import Templates

SPEC_FILE = "rubric.toml"
_IN_WHEEL = Path(__file__).parent / "bundled"
BUNDLED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "rubrics"


@dataclass(frozen=True, eq=False)
class Rubric:
    spec: Spec
    files: Mapping[str, str]
    """The text of `rubric.toml` and of every template, by name."""
    origin: str
    """The folder that messages point to."""

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def fingerprint(self) -> str:
        """Changes with what the rubric says, but not with the comments or layout of its TOML."""
        # Defaults are left out, so that a key added in a later release changes no fingerprint.
        said = self.spec.model_dump(mode="json", exclude_defaults=True)
        templates = sorted(item for item in self.files.items() if item[0] != SPEC_FILE)
        return hashlib.sha256(json.dumps([said, templates]).encode()).hexdigest()[:12]

    @property
    def version(self) -> str:
        """`name@fingerprint`, as the `rubric` column of a table of scores holds it."""
        return f"{self.name}@{self.fingerprint}"

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.files, self.origin)

    @cached_property
    def needs(self) -> Needs:
        roles = {name: Role(role.least, role.most) for name, role in self.spec.images.items()}
        return Needs(roles, self.spec.texts)


def bundled_rubrics() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{SPEC_FILE}"))


def load_rubric(source: Rubric | str | os.PathLike[str]) -> Rubric:
    """A bundled rubric by name, or a user's by its folder or its `rubric.toml`."""
    if isinstance(source, Rubric):
        return source
    path = BUNDLED / source if source in bundled_rubrics() else Path(source)
    folder = path.parent if path.name == SPEC_FILE else path
    if not (folder / SPEC_FILE).is_file():
        raise InputError(
            f"There is no rubric {source}. Give a folder that holds a {SPEC_FILE}, "
            f"or one of: {', '.join(bundled_rubrics())}."
        )
    paths = [folder / SPEC_FILE, *sorted(folder.rglob("*.j2"))]
    return rubric_from(
        {path.relative_to(folder).as_posix(): _own_text(path, folder) for path in paths},
        str(folder),
    )


def rubric_from(files: Mapping[str, str], origin: str) -> Rubric:
    """A rubric from the texts of its files, as a run folder keeps them."""
    return Rubric(parse_toml(files[SPEC_FILE], Spec, f"{origin}/{SPEC_FILE}"), files, origin)


def _own_text(path: Path, folder: Path) -> str:
    # A link could put one of the user's private files into a prompt.
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{path} links to a file outside the rubric. Copy it into the folder.")
    return read_text(path)
