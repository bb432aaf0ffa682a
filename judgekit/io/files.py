"""Reading text in any usual encoding, and writing files whole or not at all."""

import codecs
import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from judgekit.errors import InputError, Stopped
from judgekit.io import limits

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_RESAVE = "Save it again as UTF-8."
# Other scripts read as Windows-1252 give runs of accents, or symbols inside words.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f\xa0]{4}|[a-z][ŽŠŸƒˆ‡‰¹³£¥¿¾][a-z]|[a-z][ŽŠŸ]")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size, so the read itself is bounded too.
            data = b"" if size > limit else file.read() if size else file.read(limit + 1)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if max(size, len(data)) > limit:
        raise InputError(f"{path} is over the limit of {limit >> 20:,} MB for this kind of file.")
    return data


def decode(data: bytes, name: str) -> tuple[str, str]:
    """The text, and a note for the user if its encoding had to be guessed."""
    encoding, note = _declared_encoding(data), ""
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or _mostly_utf8(data):
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name}, line {line}: the text is damaged or mixes encodings. {_RESAVE}"
            ) from None
        encoding = _guess_encoding(data, name)
        text = data.decode(encoding, errors="replace")
        sample = re.search(r"\w{0,12}[^\x00-\x7f]\w{0,12}", text)
        note = (
            f"{name} is not UTF-8 and was read as {encoding}. "
            f"If {sample and sample[0]!r} looks wrong, save it as UTF-8."
        )
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{name}, line {line}: a NUL byte, so this is not plain text. {_RESAVE}")
    # Files joined end to end keep their marks; DOS programs end a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a"), note


def _declared_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:400:2], data[1:400:2]
    for encoding, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 10:
            return encoding
    return None


def _mostly_utf8(data: bytes) -> bool:
    text = data.decode("utf-8", errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", errors="ignore"))
    return text.count("\ufffd") <= beyond_ascii / 2


def _guess_encoding(data: bytes, name: str) -> str:
    # Detectors are unreliable on a few accents, where Windows-1252 is by far the likeliest.
    with suppress(UnicodeDecodeError):
        if not _NOT_WESTERN.search(data.decode("cp1252")):
            return "cp1252"
    from charset_normalizer import from_bytes

    usual = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 950)]
    best = from_bytes(data, cp_isolation=[*usual, "gb18030", "mac_roman"]).best()
    if best is None:
        raise InputError(f"{name} is not text in an encoding that can be recognised. {_RESAVE}")
    return best.encoding


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """A file's text, with line ends as `\\n`."""
    text, _ = decode(read_bytes(path, limit), str(path))
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block has ended well."""
    scratch = path.parent / f".{path.name[:40]}.{os.urandom(6).hex()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Stopped(f"{cause} Free some space and run the command again.") from None
        raise InputError(f"{cause} Choose another path, or close the file if it is open.") from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_atomic(path: Path, content: bytes | str) -> None:
    """Write a file so that a reader, or a crash, sees the old content or the new, never a part."""
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(
            content.encode(errors="replace") if isinstance(content, str) else content
        )


def too_deep(value: object) -> bool:
    """Whether parsed JSON or TOML is nested beyond the limit."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return False
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    return True
