"""The prompt and the reply schema of one `direct` call."""

import json
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from judgekit.errors import InputError
from judgekit.media.images import PreparedImage
from judgekit.rubric.replies import OptionsByKey
from judgekit.rubric.rubric import Rubric
from judgekit.rubric.spec import SEVERITIES, Call, Spec

ImageT = TypeVar("ImageT")

GARMENT = "garment"
"""The image role that a defect can point into."""
TEMPLATE_NAMES = ("scale", "dimensions", "defects", "regions", "severities")
EVIDENCE_CHARACTERS = 400
NOTE_CHARACTERS = 160
LEAST_CHARACTERS = 4
"""Left to itself, a small model closes each string at once."""
MOST_DEFECTS = 5
MOST_STRENGTHS = 3

# Stands for an image while a template is rendered. It is random, so that no text can forge it.
_MARK = f"\x00{secrets.token_hex(8)}"
_MARKED = re.compile(rf"{_MARK}(\d+)\x00")


def reply_keys(spec: Spec, call: Call, counts: Mapping[str, int]) -> dict[str, str]:
    """Each key of a reply, with the score that it is for. `counts` has the images of each role."""
    keys: dict[str, str] = {}
    for name in call.dimensions:
        each = spec.asked[name].each
        own = [f"{name}_{number + 1}" for number in range(counts[each])] if each else [name]
        keys |= dict.fromkeys(own, name)
    return keys


def rubric_values(spec: Spec, names: Iterable[str]) -> dict[str, Any]:
    """What every template can read, as plain data."""
    return {
        "scale": spec.scale.model_dump(),
        "dimensions": {name: spec.scores[name].model_dump() for name in names},
        "defects": spec.defects,
        "regions": spec.regions,
        "severities": SEVERITIES,
    }


@lru_cache(maxsize=64)
def instructions(rubric: Rubric, call: Call) -> str:
    return rubric.templates.file(call.instructions, rubric_values(rubric.spec, call.dimensions))


def prompt_parts(
    rubric: Rubric, call: Call, images: Mapping[str, Sequence[ImageT]], fields: Mapping[str, str]
) -> tuple[str | ImageT, ...]:
    """Text and images in reading order. Only the rubric's own texts are in reach of a template."""
    spec = rubric.spec
    values = rubric_values(spec, call.dimensions) | {name: fields[name] for name in spec.texts}
    placed: list[ImageT] = []
    for role in call.images:
        marks = [f"{_MARK}{len(placed) + i}\x00" for i in range(len(images[role]))]
        placed += images[role]
        values[role] = marks if role in spec.images and spec.images[role].most > 1 else marks[0]
    pieces = _MARKED.split(rubric.templates.file(call.prompt, values))
    if set(map(int, pieces[1::2])) != set(range(len(placed))):
        raise InputError(
            f"{rubric.places[call.prompt]} must show every image of its call "
            f"({', '.join(call.images)}). Loop over a role that may hold several."
        )
    return tuple(placed[int(p)] if i % 2 else p for i, p in enumerate(pieces) if p)


def example_parts(rubric: Rubric, call: Call, image_size: int) -> tuple[str | PreparedImage, ...]:
    """The examples that have a grade for this call, each laid out as the real item will be."""
    parts: list[str | PreparedImage] = []
    for example in rubric.spec.examples:
        counts = {role: len(example.images.get(role, ())) for role in rubric.spec.images}
        keys = [key for key in reply_keys(rubric.spec, call, counts) if key in example.grades]
        if not keys:
            continue
        images = {
            role: [rubric.example_pictures[name].view(image_size) for name in names]
            for role, names in example.images.items()
        }
        grades = json.dumps({k: example.grades[k].model_dump() for k in keys}, ensure_ascii=False)
        parts += [
            "An example, graded already.\n",
            *prompt_parts(rubric, call, images, example.texts),
        ]
        parts.append(f"\nIts grades: {grades}\n\n")
    return (*parts, "The examples end here. Now the real item.\n") if parts else ()


def reply_schema(spec: Spec, keys: Iterable[str], garments: int) -> dict[str, Any]:
    """Evidence stands before each score, so that the model looks before it decides.

    The length bounds keep small models from looping; backends drop those that a vendor refuses.
    """
    graded = _record(evidence=_text(EVIDENCE_CHARACTERS), score=_one_of(spec.scale.levels))
    defect = _record(
        note=_text(NOTE_CHARACTERS),
        tag=_one_of(list(spec.defects)),
        garment=_one_of(range(garments + 1)),
        region=_one_of(spec.regions),
        severity=_one_of(SEVERITIES),
    )
    return _record(
        **dict.fromkeys(keys, graded),
        defects={"type": "array", "items": defect, "maxItems": MOST_DEFECTS},
        strengths={"type": "array", "items": _text(NOTE_CHARACTERS), "maxItems": MOST_STRENGTHS},
    )


def picks_schema(wanted: Mapping[str, OptionsByKey], *, evidence: bool = True) -> dict[str, Any]:
    """For a reply that picks from options, under one key for each question."""
    first = {"evidence": _text(EVIDENCE_CHARACTERS)} if evidence else {}
    return _record(
        **{
            name: _record(**first | {key: _one_of(options) for key, options in fields.items()})
            for name, fields in wanted.items()
        }
    )


def answer_tokens(keys: int, *, lists: bool = True) -> int:
    """Room for the longest reply that a schema allows, at three characters a token."""
    listed = MOST_DEFECTS * (NOTE_CHARACTERS + 120) + MOST_STRENGTHS * NOTE_CHARACTERS
    return (keys * (EVIDENCE_CHARACTERS + 80) + (listed if lists else 120)) // 3


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _text(most: int) -> dict[str, Any]:
    return {"type": "string", "minLength": LEAST_CHARACTERS, "maxLength": most}


def _one_of(values: Sequence[int] | Sequence[str]) -> dict[str, Any]:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}
