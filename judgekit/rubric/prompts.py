"""The prompt and the reply schema of one `direct` call."""

import re
import secrets
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from judgekit.errors import InputError
from judgekit.rubric.library import Rubric
from judgekit.rubric.spec import SEVERITIES, Call, Spec

Image = TypeVar("Image")

GARMENT = "garment"
"""The image role that a defect can point into."""
EVIDENCE_CHARACTERS = 400
NOTE_CHARACTERS = 160
MOST_DEFECTS = 5
MOST_STRENGTHS = 3

# Stands for an image while a template is rendered. It is random, so that no text can forge it.
_MARK = f"\x00{secrets.token_hex(8)}"
_MARKED = re.compile(rf"{_MARK}(\d+)\x00")


def _rubric_values(spec: Spec, call: Call) -> dict[str, Any]:
    return {
        "scale": spec.scale,
        "dimensions": {name: spec.dimensions[name] for name in call.dimensions},
        "defects": spec.defects,
        "regions": spec.regions,
        "severities": SEVERITIES,
    }


@lru_cache(maxsize=64)
def instructions(rubric: Rubric, call: Call) -> str:
    return rubric.templates.file(call.instructions, _rubric_values(rubric.spec, call))


def prompt_parts(
    rubric: Rubric, call: Call, images: Mapping[str, Sequence[Image]], fields: Mapping[str, str]
) -> tuple[str | Image, ...]:
    """Text and images in reading order. Only the rubric's own texts are in reach of a template."""
    spec = rubric.spec
    values = _rubric_values(spec, call) | {name: fields[name] for name in spec.texts}
    placed: list[Image] = []
    for role in call.images:
        marks = [f"{_MARK}{len(placed) + i}\x00" for i in range(len(images[role]))]
        placed += images[role]
        values[role] = marks if role in spec.images and spec.images[role].most > 1 else marks[0]
    pieces = _MARKED.split(rubric.templates.file(call.prompt, values))
    if set(map(int, pieces[1::2])) != set(range(len(placed))):
        raise InputError(
            f"{rubric.origin}/{call.prompt} must show every image of its call "
            f"({', '.join(call.images)}). Loop over a role that may hold several."
        )
    return tuple(placed[int(p)] if i % 2 else p for i, p in enumerate(pieces) if p)


def reply_schema(spec: Spec, call: Call, garments: int) -> dict[str, Any]:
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
        **dict.fromkeys(call.dimensions, graded),
        defects={"type": "array", "items": defect, "maxItems": MOST_DEFECTS},
        strengths={"type": "array", "items": _text(NOTE_CHARACTERS), "maxItems": MOST_STRENGTHS},
    )


def answer_tokens(call: Call) -> int:
    """Room for the longest reply that the schema allows, at three characters a token."""
    graded = len(call.dimensions) * (EVIDENCE_CHARACTERS + 80)
    return (graded + MOST_DEFECTS * (NOTE_CHARACTERS + 120) + MOST_STRENGTHS * NOTE_CHARACTERS) // 3


def _record(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _text(most: int) -> dict[str, Any]:
    return {"type": "string", "maxLength": most}


def _one_of(values: Sequence[int] | Sequence[str]) -> dict[str, Any]:
    return {"type": "integer" if isinstance(values[0], int) else "string", "enum": list(values)}
