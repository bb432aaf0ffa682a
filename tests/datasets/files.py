"""Small datasets on disk."""

import io
from pathlib import Path

from PIL import Image

from judgekit.datasets.items import Needs, Role

NEEDS = Needs({"person": Role(), "garment": Role(1, 2)})


def png(shade):
    out = io.BytesIO()
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(out, "PNG")
    return out.getvalue()


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def images(names):
    for name in names.split():
        write(name, png(1))


def triples(dataset):
    """System, then the stems of person, garments and result."""
    roles = ("person", "garment", "result")
    return [
        " ".join([item.system, *(path.stem for role in roles for path in item.images[role])])
        for item in dataset.items
    ]
