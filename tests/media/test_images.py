import io
import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from judgekit.io import limits
from judgekit.media.images import BadImage, open_image, source_at

RED, BLUE = (220, 30, 30), (30, 30, 220)


def halves(size=(64, 48)):
    """Red on the left, blue on the right."""
    image = Image.new("RGB", size, BLUE)
    image.paste(RED, (0, 0, size[0] // 2, size[1]))
    return image


def saved(image, kind, **options):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def sent(source, max_side=1024, crop=None):
    """What a server would decode, after checking the view's promises about it."""
    view = open_image(source).view(max_side, crop)
    image = Image.open(io.BytesIO(view.encode()))
    assert (image.size, image.mode, Image.MIME[image.format]) == (view.size, "RGB", view.mime)
    assert view.pil().size == view.size
    assert not image.getexif() and not {"icc_profile", "comment", "xmp"} & set(image.info)
    return image


def near(pixel, colour):
    return np.abs(np.subtract(pixel, colour)).max() < 20


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = orientation, "SecretCamera"
    tags[0x8825] = {1: "N", 2: (52.0, 31.0, 7.0)}
    return tags


@pytest.mark.parametrize(
    ("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})]
)
def test_a_clean_file_passes_through_undecoded(kind, options, monkeypatch):
    data = saved(halves(), kind, **options)
    monkeypatch.setattr(Image, "open", None)
    view = open_image(data).view(64)
    assert (view.encode(), view.steps) == (data, ())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF"])
def test_the_type_comes_from_the_bytes(kind, tmp_path):
    path = tmp_path / "photo.jpg"
    path.write_bytes(saved(halves(), kind))
    assert near(sent(path).getpixel((5, 5)), RED)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
def test_rotation_is_applied_once(kind):
    image = sent(saved(halves(), kind, exif=exif(6).tobytes()))
    assert image.size == (48, 64)
    assert near(image.getpixel((24, 5)), RED) and near(image.getpixel((24, 58)), BLUE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_metadata_and_trailing_data_go_without_touching_a_pixel(kind):
    text = PngImagePlugin.PngInfo()
    text.add_text("prompt", "SecretSystem")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tagged = saved(halves(), kind, exif=exif(), comment="Secret", pnginfo=text, icc_profile=profile)
    view = open_image(tagged + b"SecretVideo\xff\xd9").view(1024)
    assert (view.encode(), view.steps) == (saved(halves(), kind), ("metadata removed",))


def test_a_large_photo_is_shrunk_and_loses_its_gps_tags():
    data = saved(halves((4000, 3000)), "JPEG", exif=exif(8), comment="Secret")
    view = open_image(data).view(1024)
    assert view.steps == ("turned upright", "shrunk to 768x1024", "encoded as JPEG")
    assert b"Secret" not in view.encode()
    assert near(sent(data).getpixel((300, 10)), BLUE)


@pytest.mark.parametrize(
    ("image", "kind", "options", "colour"),
    [
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "PNG", {}, (127, 127, 127)),
        (Image.new("P", (8, 8)), "PNG", {"transparency": 0}, (255, 255, 255)),
        (Image.new("RGB", (8, 8)), "PNG", {"transparency": (0, 0, 0)}, (255, 255, 255)),
        (Image.new("I;16", (8, 8), 32768), "PNG", {}, (128, 128, 128)),
        (Image.new("L", (8, 8), 90), "JPEG", {}, (90, 90, 90)),
        (halves().convert("CMYK"), "JPEG", {}, RED),
        (halves().quantize(), "PNG", {}, RED),
        (halves(), "JPEG", {"icc_profile": b"not a profile"}, RED),
    ],
)
def test_every_mode_becomes_rgb_on_white(image, kind, options, colour):
    assert near(sent(saved(image, kind, **options)).getpixel((2, 2)), colour)


def test_a_colour_profile_is_applied():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))
    assert near(sent(saved(halves(), "JPEG", icc_profile=swapped)).getpixel((5, 5)), BLUE)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_a_file_cut_off_at_any_byte_is_refused(kind):
    # The end marker in the comment must not be taken for the file's own.
    data = saved(halves((16, 16)), kind, comment=b"\xff\xd9")
    for end in range(len(data)):
        with pytest.raises(BadImage):
            open_image(data[:end])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        (b"", "empty"),
        (b"just words", "not a whole JPEG"),
        (b"<html>404", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (saved(halves(), "PNG").replace(b"IDATx", b"IDATy"), "damaged"),
    ],
)
def test_a_bad_file_says_why(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(BadImage, match=cause):
        open_image(tmp_path / "a.png")


def test_limits_refuse_before_decoding(monkeypatch):
    data = saved(halves(), "PNG")
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    with pytest.raises(BadImage, match=r"50000x50000, over the limit"):
        open_image(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    monkeypatch.setattr(limits, "IMAGE_BYTES", 10)
    with pytest.raises(BadImage, match="over the limit"):
        open_image(data)


def test_keys_follow_content_and_output_not_names(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(saved(halves(), "PNG"))
    a, b = open_image(tmp_path / "a"), open_image(tmp_path / "b")
    assert a.view(64).key == b.view(999).key == a.view(64, (0, 0, 1, 1)).key
    other = open_image(saved(halves(), "JPEG"))
    views = [
        a.view(64),
        a.view(32),
        a.view(64, (0, 0, 0.5, 1)),
        a.view(64, (0.5, 0, 1, 1)),
        other.view(64),
    ]
    assert len({view.key for view in views}) == len(set(views)) == 5
    assert open_image(source_at(a.locator)) == a == pickle.loads(pickle.dumps(a))


def test_a_crop_is_taken_from_the_upright_picture():
    image = sent(saved(halves(), "JPEG", exif=exif(6)), 24, (0, 0.6, 1, 1))
    assert image.size == (24, 13) and near(image.getpixel((3, 3)), BLUE)


def test_a_file_that_changed_or_vanished_is_not_sent(tmp_path):
    path = tmp_path / "a.png"
    halves().save(path)
    view = open_image(path).view(64)
    halves().rotate(180).save(path)
    with pytest.raises(BadImage, match="changed"):
        view.encode()
    path.unlink()
    with pytest.raises(BadImage, match=r"a\.png: the file does not exist"):
        view.pil()


def test_arrays_and_pil_images_are_the_same_picture():
    array = np.asarray(halves())
    forms = [
        halves(),
        array,
        array.transpose(2, 0, 1),
        array / 255,
        (array / 255).astype("float16"),
    ]
    assert len({open_image(form) for form in forms}) == 1
    assert open_image(array).locator == "" and near(sent(array).getpixel((5, 5)), RED)


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((3, 20, 3), "uint8"),
        np.zeros((2, 3, 20, 20), "uint8"),
        np.zeros((20, 20, 3), "int64"),
        np.full((20, 20, 3), 200.0),
        np.full((20, 20, 3), -0.5),
        np.full((20, 20, 3), np.nan),
        Image.new("I", (8, 8), 200),
        object(),
    ],
)
def test_an_ambiguous_array_is_refused(array):
    with pytest.raises(BadImage):
        open_image(array)


def test_threads_get_the_same_bytes():
    view = open_image(halves().convert("RGBA")).view(32)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: view.encode(), range(32)))) == 1
