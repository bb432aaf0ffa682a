"""How alike two images look to DINOv2: the cosine between their class tokens."""

from statistics import fmean

from judgekit.datasets.items import GARMENT, PERSON, RESULT
from judgekit.metrics.base import Measured, MetricInput


def _cosines(subject: MetricInput, role: str) -> list[float]:
    import numpy as np

    images = [*subject.images[RESULT], *subject.images[role]]
    tokens = np.array([subject.encoder.class_token(picture) for picture in images])
    tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
    return [float(each) for each in np.clip(tokens[1:] @ tokens[0], -1, 1)]


def to_person(subject: MetricInput) -> Measured:
    (value,) = _cosines(subject, PERSON)
    return Measured(value, f"DINOv2 cosine {value:.3f} between the person and the result.")


def to_garments(subject: MetricInput) -> Measured:
    each = _cosines(subject, GARMENT)
    value, listed = fmean(each), ", ".join(f"{cosine:.3f}" for cosine in each)
    if len(each) == 1:
        return Measured(value, f"DINOv2 cosine {listed} between the garment and the result.")
    rationale = f"Mean DINOv2 cosine {value:.3f} between the garments and the result ({listed})."
    return Measured(value, rationale, {"garments": [round(cosine, 6) for cosine in each]})
