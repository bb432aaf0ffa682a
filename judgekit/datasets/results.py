"""Folders of results, one a system, and which file belongs to which person and garment."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from judgekit.datasets.items import ONLY_SYSTEM
from judgekit.errors import InputError
from judgekit.io.cells import tidy

CATEGORIES = ("upper_body", "lower_body", "dresses")
SETTINGS = ("paired", "unpaired")
_IMAGE_FILE = re.compile(r"[^.].*\.(jpe?g|jfif|png|webp|avif|hei[cf]|tiff?|bmp|gif)", re.IGNORECASE)

Index = dict[str, list[Path]]
"""Image files by their name without its suffix."""


@dataclass(frozen=True, slots=True)
class LayoutInput:
    """One input of a layout."""

    person: Path
    garments: tuple[Path, ...]
    person_name: str
    garment_name: str
    category: str = ""

    @property
    def name(self) -> str:
        """The input's id."""
        return "_".join(dict.fromkeys([self.person_name, self.garment_name]))

    @property
    def is_paired(self) -> bool:
        """In the benchmarks, a person and the garment they already wear share a number."""
        return _number(self.person_name) == _number(self.garment_name)

    def full_names(self) -> list[str]:
        """The result names that say both who and what."""
        person, garment = self.person_name, self.garment_name
        names = [f"{person}{joint}{garment}" for joint in ("_", "__", "-", ".jpg_")]
        short = [f"{_number(person)}_{garment}", f"{_number(person)}_{_number(garment)}"]
        return list(dict.fromkeys(names + short))


def _number(name: str) -> str:
    return name.partition("_")[0]


def stem(name: str) -> str:
    return tidy(name.rpartition(".")[0] if _IMAGE_FILE.fullmatch(name) else name)


def subfolders(folder: Path) -> list[Path]:
    found = (each for each in folder.iterdir() if not each.name.startswith((".", "__")))
    return sorted(each for each in found if each.is_dir())


def image_files(folder: Path, *, deep: bool = True) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if deep and not f.startswith((".", "__")))
        base = Path(parent)
        yield from (base / name for name in sorted(files) if _IMAGE_FILE.fullmatch(name))


def index_images(folder: Path, *, deep: bool = True) -> Index:
    index: Index = {}
    for path in image_files(folder, deep=deep):
        index.setdefault(stem(path.name), []).append(path)
    return index


def only(files: Sequence[Path], purpose: str) -> Path:
    if len(files) > 1:
        raise InputError(f"Both {files[0]} and {files[1]} could be {purpose}. Move one away.")
    return files[0]


@dataclass(frozen=True)
class ResultFolder:
    """One system's files."""

    folder: Path
    files: Index

    def match(self, pairs: Sequence[LayoutInput], setting: str = "") -> list[Path | None]:
        """Each pair's file. `setting` keeps out files in a folder named for the other one."""
        # A name that two pairs could have belongs to neither.
        claims = Counter((p.category, name) for p in set(pairs) for name in _names(p))
        other = {each for each in SETTINGS if setting and each != setting}
        categories = {pair.category for pair in pairs}
        matched: list[Path | None] = []
        for pair in pairs:
            elsewhere = other | (set(CATEGORIES) - {pair.category} if pair.category else set())
            files: list[Path] = []
            for name in filter(self.files.__contains__, _names(pair)):
                found = [f for f in self.files[name] if not elsewhere & self._labels(f)]
                rivals = (
                    {pair.category} if all(pair.category in f.parts for f in found) else categories
                )
                if found and sum(claims[each, name] for each in rivals) > 1:
                    raise InputError(
                        f"{found[0]} fits more than one line of the pairs list, so its garment is "
                        f"unknown. Name results PERSON_GARMENT, as in {_names(pair)[0]}.png."
                    )
                files += found
            matched.append(only(files, f"the result for {pair.name}") if files else None)
        return matched

    def _labels(self, file: Path) -> set[str]:
        """The folders from the system's own down to the file, and the words in their names."""
        folders = [name.lower() for name in file.parts[len(self.folder.parts) - 1 : -1]]
        return {word for name in folders for word in (name, *re.split("[^a-z]+", name))}


def _names(pair: LayoutInput) -> list[str]:
    return list(dict.fromkeys([*pair.full_names(), pair.person_name]))


def find_systems(root: Path, given: Sequence[Path]) -> dict[str, ResultFolder]:
    """The given folders, else those in `results/`."""
    tops = [Path(os.path.abspath(each)) for each in given]  # noqa: PTH100 (keeps links' names)
    if not tops and not (root / "results").is_dir():
        raise InputError(
            f"{root} has no results. Put each system's images in results/SYSTEM/, "
            "or name its folder with --results."
        )
    folders = []
    for top in tops or [root / "results"]:
        if not top.is_dir():
            raise InputError(f"{top} is not a folder. --results takes one folder for each system.")
        inner = [f for f in subfolders(top) if f.name not in (*CATEGORIES, *SETTINGS)]
        holds_systems = inner and not (given and any(image_files(top, deep=False)))
        folders += inner if holds_systems else [top]
    folders = list(dict.fromkeys(folders))
    names = [tidy((f.parent if f.name in SETTINGS else f).name) for f in folders]
    systems = {}
    for name, folder in zip(names, folders, strict=True):
        if names.count(name) > 1:
            name = f"{folder.parent.name}/{folder.name}"
        if name in systems:
            raise InputError(f"Two results folders would both be the system {name}. Rename one.")
        name = ONLY_SYSTEM if folder == root / "results" else name
        systems[name] = ResultFolder(folder, index_images(folder))
    return systems
