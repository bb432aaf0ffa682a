"""Walks the structure of JPEG and PNG files, which is far quicker than decoding them.

That finds cut-off files, gives the size, and lets metadata be dropped without touching a pixel.
"""

import re
import struct
import zlib
from dataclasses import dataclass

from judgekit.media.sources import BadImage

JPEG, PNG = "image/jpeg", "image/png"
CUT_OFF = "the file is cut off before its end"

_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_COMMON_FRAMES = {0xC0, 0xC1, 0xC2}
_QUANTISATION, _SCAN, _END, _JFIF, _ADOBE = 0xDB, 0xDA, 0xD9, 0xE0, 0xEE
_JPEG_PICTURE = {*_COMMON_FRAMES, 0xC4, _QUANTISATION, 0xDD, _SCAN}
_JPEG_METADATA = {*range(0xE0, 0xF0), 0xFE}
_EXIF_OR_PROFILE = {0xE1, 0xE2}
_PNG_PICTURE = {b"IHDR", b"IDAT", b"IEND"}
_PNG_TEXT_EXIF = (b"Raw profile type exif", b"XML:com.adobe.xmp", b"exif\0")
_PNG_CHANGES_LOOK = {b"tRNS", b"iCCP", b"eXIf", b"acTL", b"CgBI"}


@dataclass(frozen=True, slots=True)
class Container:
    mime: str
    size: tuple[int, int]
    """As stored, before any rotation."""
    rgb: bool
    """Whether it holds plain 8-bit colour, which every server reads."""
    tagged: bool
    """Whether its metadata may rotate it or change its colours."""
    bare: bytes
    """The file without metadata and trailing data."""


def walk(data: bytes) -> Container | None:
    """A whole JPEG or PNG file's structure. None where only decoding can tell."""
    try:
        if data.startswith(b"\xff\xd8\xff"):
            return _walk_jpeg(data)
        if data.startswith(b"\x89PNG\r\n\x1a\n"):
            return _walk_png(data)
    except (struct.error, IndexError):
        raise BadImage(CUT_OFF) from None
    return None


def _walk_jpeg(data: bytes) -> Container | None:
    spans, seen, frame, at, doubt = [(0, 2)], set(), None, 2, False
    while True:
        start, at = at, _next_marker(data, at)
        marker = data[at + 1]
        doubt |= at != start
        if marker == _END:
            break
        start, at = at, at + 2 + struct.unpack_from(">H", data, at + 2)[0]
        seen.add(marker)
        if marker in _COMMON_FRAMES:
            frame = struct.unpack_from(">BHHB", data, start + 4)
        if marker == _SCAN:
            at = _next_marker(data, at)
        if marker in _JPEG_PICTURE or _names_colour_space(marker, data[start + 4 : at]):
            spans.append((start, at))
    doubt |= bool(seen - _JPEG_PICTURE - _JPEG_METADATA) or not seen >= {_SCAN, _QUANTISATION}
    if doubt or frame is None or frame[0] != 8:
        return None
    _, height, width, channels = frame
    bare = _keep(data, [*spans, (at, at + 2)])
    # A block of 8x8 pixels takes at least a bit, so a smaller file lacks most of its picture.
    if len(bare) * 8 < width * height // 64:
        raise BadImage(CUT_OFF)
    return Container(JPEG, (width, height), channels == 3, bool(seen & _EXIF_OR_PROFILE), bare)


def _next_marker(data: bytes, at: int) -> int:
    marker = _MARKER.search(data, at)
    if not marker:
        raise BadImage(CUT_OFF)
    return marker.start()


def _names_colour_space(marker: int, body: bytes) -> bool:
    """Decoders need these two fixed headers. A longer JFIF header carries a thumbnail."""
    return (marker, len(body), body[:4]) in ((_JFIF, 14, b"JFIF"), (_ADOBE, 12, b"Adob"))


def _walk_png(data: bytes) -> Container | None:
    spans, seen, at, view = [(0, 8)], set[bytes](), 8, memoryview(data)
    while b"IEND" not in seen:
        length, kind = struct.unpack_from(">I4s", data, at)
        start, at = at, at + length + 12
        (checksum,) = struct.unpack_from(">I", data, at - 4)
        # Some programs keep EXIF, and so the rotation, in a text chunk.
        hides_exif = kind != b"IDAT" and data.startswith(_PNG_TEXT_EXIF, start + 8)
        seen.add(b"eXIf" if hides_exif else kind)
        if kind in _PNG_PICTURE:
            if zlib.crc32(view[start + 4 : at - 4]) != checksum:
                raise BadImage("the file is damaged: a checksum does not match")
            spans.append((start, at))
    first, width, height, depth, colour = struct.unpack_from(">4sIIBB", data, 12)
    if first != b"IHDR" or b"IDAT" not in seen:
        return None
    rgb = (depth, colour) == (8, 2)
    return Container(PNG, (width, height), rgb, bool(seen & _PNG_CHANGES_LOOK), _keep(data, spans))


def _keep(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    if sum(end - start for start, end in spans) == len(data):
        return data
    return b"".join(data[start:end] for start, end in spans)
