"""Decodes images and turns them into upright sRGB on white."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from judgekit.io import limits
from judgekit.media.containers import CUT_OFF
from judgekit.media.sources import BadImage, check_pixel_count

# Naming them keeps out the formats that Pillow hands to other programs, such as EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
_LOOKALIKES = {
    b"version https://git-lfs": "it is a Git LFS pointer; run `git lfs pull`",
    b"<": "it is a web page or an SVG drawing, not a photograph",
}
_JPEG_QUALITY = 95


@contextmanager
def decoding() -> Iterator[None]:
    """Decoders raise every kind of exception on a damaged file; all become BadImage."""
    try:
        yield
    except (BadImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadImage(f"the image is over the limit of {limits.IMAGE_PIXELS:,} pixels") from None
    except Exception as error:
        cause = CUT_OFF if "truncated" in str(error).lower() else f"it is damaged ({error})"
        raise BadImage(cause) from None


def open_header(data: bytes) -> Image.Image:
    """The image, its type told from its bytes, with no pixel decoded yet."""
    formats = (*_FORMATS, _heif()) if data[4:8] == b"ftyp" else _FORMATS
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError:
        known = (cause for start, cause in _LOOKALIKES.items() if data.startswith(start))
        other = "it is not a whole JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF image"
        raise BadImage(next(known, other)) from None
    check_pixel_count(*image.size)
    return image


@cache
def _heif() -> str:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return "HEIF"


def from_memory(source: Any) -> Image.Image:
    """A PIL image, an array or a tensor as a loaded PIL image."""
    if isinstance(source, Image.Image):
        check_pixel_count(*source.size)
        source.load()
        return source
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        source = (source.float() if source.is_floating_point() else source).numpy()
    if not hasattr(source, "__array__"):
        raise BadImage(f"a {type(source).__name__} is not a path, bytes, a PIL image or an array")
    return Image.fromarray(_as_bytes(_channels_last(source.__array__())))


def _channels_last(array: Any) -> Any:
    if array.ndim == 3:
        first, last = (array.shape[axis] in (1, 3, 4) for axis in (0, 2))
        if first != last:
            array = array.transpose(1, 2, 0) if first else array
            array = array[..., 0] if array.shape[2] == 1 else array
    if not (array.ndim == 2 or (array.ndim == 3 and first != last)):
        raise BadImage(
            f"an array of shape {array.shape} is not clearly one image; "
            "give (height, width, 3), (3, height, width) or a PIL image"
        )
    check_pixel_count(array.shape[1], array.shape[0])
    return array


def _as_bytes(array: Any) -> Any:
    if array.dtype == "uint8":
        return array
    if array.dtype.kind not in "fb":
        raise BadImage(f"the range of {array.dtype} values is unknown; give uint8, or floats 0..1")
    low, high = float(array.min()), float(array.max())
    # Written so that NaN fails too. The margin forgives rounding.
    if not (low >= -0.001 and high <= 1.001):
        raise BadImage(f"its values run from {low:g} to {high:g}; give floats in 0..1, or uint8")
    return (array.astype("float32") * 255).round().astype("uint8")


def upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _orientation(image) >= 5 else image.size


def corrections(image: Image.Image) -> tuple[str, ...]:
    """What `normalise` will do, in words."""
    steps = {
        "first frame": image.format != "MPO" and getattr(image, "is_animated", False),
        "turned upright": _orientation(image) > 1,
        f"{image.mode} to RGB": image.mode not in ("RGB", "RGBA"),
        "colour profile to sRGB": _to_srgb(image) is not None,
        "transparency on white": image.has_transparency_data,
    }
    return tuple(step for step, needed in steps.items() if needed)


def normalise(image: Image.Image) -> Image.Image:
    """A new image: upright, 8-bit sRGB, on white, with no metadata."""
    image.load()
    transform = _to_srgb(image)
    if _orientation(image) > 1:
        image = ImageOps.exif_transpose(image)
    image, alpha = _eight_bit(image), None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode == "La" else "RGBA")
        alpha = image.getchannel("A")
    if transform:
        image = transform.apply(image.convert(transform.input_mode))
    image = image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    image.info = {}
    return image


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep grey images to white instead of scaling them."""
    if not image.mode.startswith(("I", "F")):
        return image
    import numpy as np

    # 32-bit integers have no usual range, so they are left for `_as_bytes` to refuse.
    array = np.asarray(image)
    return Image.fromarray(_as_bytes(array / 65535 if image.mode.startswith("I;16") else array))


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:
        # Viewers show a picture with damaged EXIF as it is stored.
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


def _to_srgb(image: Image.Image) -> Any:
    profile = image.info.get("icc_profile")
    mode = "CMYK" if image.mode == "CMYK" else Image.getmodebase(image.mode)
    return _transform(profile, "RGB" if mode == "P" else mode) if profile else None


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> Any:
    """None for a profile that is sRGB already, or that a viewer would ignore as damaged."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        # Without its cache, a transform can be shared between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags
        )
    except (OSError, ImageCms.PyCMSError):
        return None


def to_jpeg(image: Image.Image) -> bytes:
    """With full colour resolution, so that fine prints and lettering survive."""
    out = io.BytesIO()
    image.save(out, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return out.getvalue()


def to_png(image: Image.Image) -> bytes:
    """Compressed lightly: harder work takes several times as long and saves little."""
    out = io.BytesIO()
    image.save(out, "PNG", compress_level=1)
    return out.getvalue()
