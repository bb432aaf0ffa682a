"""An export's folder, and the copies of images in it."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from judgekit.errors import InputError
from judgekit.io.files import write_atomic
from judgekit.media.images import BadImage, open_image, source_at
from judgekit.runs.records import ImageEntry, ItemEntry
from judgekit.text import count

log = logging.getLogger(__name__)
EXPORT_VERSION = 1
MARKER = ".judgekit-export.json"
IMAGES = "images"
_OUR_IMAGE = re.compile(r"[0-9a-f]{32}\.\w+")
_FIX = (
    "If the images have moved, run the score command again on their new place with this run as "
    "--out: cached replies are not paid for twice."
)


class ImageCopies:
    """Each image is written once, upright and with no metadata, as a judge would get it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.names: dict[str, str] = {}
        self.problems: list[str] = []

    def of_item(self, item: ItemEntry, roles: Sequence[str]) -> dict[str, list[str]] | None:
        """By role, paths within the folder. None if an image is not what the judge saw."""
        try:
            return {role: list(map(self.copy, item.images[role])) for role in roles}
        except BadImage as error:
            self.problems.append(f"{item.input} / {item.system}: {error}")
            return None

    def copy(self, image: ImageEntry) -> str:
        if image.sha256 not in self.names:
            try:
                picture = open_image(source_at(image.source))
                if picture.sha256 != image.sha256:
                    raise BadImage("it has changed since it was scored")
                view = picture.view(max(picture.size))
                content = view.encode()
            except BadImage as error:
                raise BadImage(f"{image.source}: {error}".removeprefix(": ")) from None
            name = f"{IMAGES}/{image.sha256[:32]}.{view.mime.removeprefix('image/')}"
            write_atomic(self._folder / name, content)
            self.names[image.sha256] = name
        return self.names[image.sha256]

    def report(self, exported: int) -> None:
        """Say what was left out, or fail if that is everything."""
        if not self.problems:
            return
        lost = f"The images of {count(len(self.problems), 'item')} cannot be exported"
        message = f"{lost}, first {self.problems[0]}. {_FIX}"
        if not exported:
            raise InputError(message)
        log.warning(message)


@contextmanager
def export_folder(folder: Path, kind: str) -> Iterator[ImageCopies]:
    """A new or empty folder, or an earlier export of this kind, whose spare images are removed."""
    marker = {"format": f"judgekit-{kind}", "version": EXPORT_VERSION}
    _require_ours(folder, marker["format"])
    write_atomic(folder / MARKER, json.dumps(marker))
    copies = ImageCopies(folder)
    yield copies
    used = {folder / name for name in copies.names.values()}
    for file in (folder / IMAGES).glob("*"):
        if _OUR_IMAGE.fullmatch(file.name) and file not in used:
            file.unlink()


def _require_ours(folder: Path, format: object) -> None:
    try:
        found = json.loads((folder / MARKER).read_bytes())
        ours, newer = found["format"] == format, found["version"] > EXPORT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        ours = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
        newer = False
    if newer:
        raise InputError(f"A newer judgekit wrote {folder}. Upgrade, or give another folder.")
    if not ours:
        raise InputError(f"{folder} holds something else. Give a new or empty folder.")
