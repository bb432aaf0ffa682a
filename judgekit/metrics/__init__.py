"""Scorers that are not language models. Their libraries load with the first item."""

from collections.abc import Mapping

from judgekit.datasets.items import GARMENT, PERSON, REFERENCE, Role
from judgekit.lineage import lineage_of
from judgekit.metrics import likeness, masks, paired
from judgekit.metrics.base import Metric
from judgekit.metrics.encoder import DEFAULT_EXTRACTOR

MOST_GARMENTS = 16

METRICS: Mapping[str, Metric] = {
    "psnr": Metric(
        "Peak signal-to-noise ratio against the reference, in dB. Higher is better.",
        paired.psnr,
        {REFERENCE: Role()},
        lineage_of("psnr"),
        bounds=(0, paired.PSNR_CAP),
    ),
    "ssim": Metric(
        "Structural similarity to the reference. Higher is better.",
        paired.ssim,
        {REFERENCE: Role()},
        lineage_of("ssim"),
        bounds=(-1, 1),
    ),
    "delta-e": Metric(
        "Mean CIEDE2000 colour difference from the reference. Lower is better.",
        paired.delta_e,
        {REFERENCE: Role()},
        lineage_of("delta-e"),
        bounds=(0, None),
        higher_is_better=False,
    ),
    "dino-garment": Metric(
        "DINOv2 similarity of the garment to the result. Higher is better.",
        likeness.to_garments,
        {GARMENT: Role(most=MOST_GARMENTS)},
        lineage_of(DEFAULT_EXTRACTOR),
        bounds=(-1, 1),
        encodes=True,
    ),
    "dino-person": Metric(
        "DINOv2 similarity of the person to the result. Higher is better.",
        likeness.to_person,
        {PERSON: Role()},
        lineage_of(DEFAULT_EXTRACTOR),
        bounds=(-1, 1),
        encodes=True,
    ),
    "mask-iou": Metric(
        "Overlap of the garment's result_mask with its reference_mask. Higher is better.",
        masks.iou,
        {masks.RESULT_MASK: Role(), masks.REFERENCE_MASK: Role()},
        lineage_of("mask-iou"),
        bounds=(0, 1),
    ),
}
