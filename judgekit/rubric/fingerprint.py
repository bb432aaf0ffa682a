"""The hash that names a rubric's meaning. Runs store it, so it is the same in every release."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from judgekit.rubric import spec

_KEY_ORDER: Mapping[type, str] = {
    spec.Spec: "format name description scale images texts dimensions defects regions calls "
    "observations checks subscores parts examples",
    spec.Scale: "min max",
    spec.ImageRole: "about least most",
    spec.Attribute: "image ask options defect region severity",
    spec.Dimension: "question levels combine of each across attribute",
    spec.Call: "dimensions images instructions prompt",
    spec.ExampleGrade: "evidence score",
    spec.Example: "images texts grades",
    spec.Observation: "image ask tokens",
    spec.Check: "dimension ask expect reference slack weight crop defect region strength",
}
"""The order in which the first release hashed its keys. Later keys follow alphabetically."""


def fingerprint_of(rubric: spec.Spec, files: Iterable[tuple[str, str]]) -> str:
    """`files` are the name and text of each template, and the name and hash of each image."""
    return hashlib.sha256(json.dumps([_stated(rubric), sorted(files)]).encode()).hexdigest()[:12]


def _stated(value: Any) -> Any:
    """Plain data without defaults, so that a key added in a later release changes no hash."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        keys = dict.fromkeys([*_KEY_ORDER.get(type(value), "").split(), *sorted(fields)])
        changed = [key for key in keys if getattr(value, key) != fields[key].default]
        return {key: _stated(getattr(value, key)) for key in changed}
    if isinstance(value, Mapping):
        return {key: _stated(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return [_stated(inner) for inner in value]
    return value
