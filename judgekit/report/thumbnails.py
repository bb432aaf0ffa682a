"""The gallery's pictures: each stored once, small, and without metadata."""

import io
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

from judgekit.media.images import BadImage, Embedded
from judgekit.report.canvas import data_url
from judgekit.report.evidence import Located

_SIDES = (1024, 768, 576, 448)
_BYTES_A_PIXEL = 0.09
"""Of a photograph as WebP in base64, per pixel of the square around it. It only picks the size."""


def side_for(pictures: int, room: int) -> int:
    """The largest size at which all might fit. Below the smallest, fewer are shown instead."""
    return next((s for s in _SIDES if pictures * s * s * _BYTES_A_PIXEL <= room), _SIDES[-1])


def identity(picture: Located) -> object:
    source = picture.source
    return picture.versions or (source if isinstance(source, Path | Embedded) else id(source))


class Thumbnails:
    def __init__(self, side: int, pool: Executor) -> None:
        self.side, self._pool = side, pool
        self.urls: list[str] = []
        self.places: dict[object, int | str] = {}
        """Each picture's place in `urls`, or why it has none."""

    def add(self, pictures: Iterable[Located]) -> None:
        new = {identity(each): each for each in pictures if identity(each) not in self.places}
        for key, made in zip(new, self._pool.map(self._encode, new.values()), strict=True):
            self.places[key] = len(self.urls) if isinstance(made, bytes) else made
            if isinstance(made, bytes):
                self.urls.append(data_url("image/webp", made))

    def _encode(self, located: Located) -> bytes | str:
        out = io.BytesIO()
        try:
            located.open().view(self.side).pil().save(out, "WEBP", quality=78, method=2)
        except BadImage as error:
            return str(error).rpartition(": ")[2]
        return out.getvalue()
