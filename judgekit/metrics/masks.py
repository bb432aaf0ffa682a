"""Where the garment is in the result, against where it should be."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit.datasets.items import RESULT, CheckedItem, Role
from judgekit.errors import InputError
from judgekit.media.images import BadImage, CheckedImage
from judgekit.metrics.base import (
    ImagesByRole,
    ScaleInfo,
    Score,
    SingleScoreMetric,
    computed,
    require_same_shape,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

RESULT_MASK, REFERENCE_MASK = "result_mask", "reference_mask"
_MOST_GREY = 0.25
"""Soft edges and JPEG noise are a small share of a mask. More is a label map or a photograph."""


class MaskOverlap(SingleScoreMetric):
    images = {RESULT_MASK: Role(), REFERENCE_MASK: Role()}
    scale = ScaleInfo(min=0, max=1)

    def start(self, items: Sequence[CheckedItem], cache: Path | None) -> None:
        """A folder layout has one mask an input, which would give every system the same score."""
        owners: dict[str, CheckedItem] = {}
        for checked in items:
            if checked.status == "ok" and (file := checked.images[RESULT_MASK][0].locator):
                owner = owners.setdefault(file, checked)
                if owner.images[RESULT] != checked.images[RESULT]:
                    raise InputError(
                        f"{file} is the {RESULT_MASK} of two different results, from "
                        f"{owner.item.system} and {checked.item.system}. Use a manifest that "
                        "gives each result its own mask."
                    )

    def score(self, images: ImagesByRole) -> Score:
        require_same_shape(images, RESULT_MASK, REFERENCE_MASK)
        size = images[REFERENCE_MASK][0].size
        worn, wanted = (
            _region(images[role][0], role, size) for role in (RESULT_MASK, REFERENCE_MASK)
        )
        if not wanted.any():
            raise BadImage(f"the {REFERENCE_MASK} is empty, so there is no garment to overlap with")
        value = (worn & wanted).sum() / (worn | wanted).sum()
        shares = f"{worn.mean():.1%} of the result and {wanted.mean():.1%} of the reference"
        return computed(value, f"Mask IoU {value:.3f}; the garment covers {shares}.")


def _region(mask: CheckedImage, role: str, size: tuple[int, int]) -> "NDArray[Any]":
    """Whether each pixel is garment. Masks come as 0 and 255, or as 0 and 1."""
    import numpy as np
    from PIL.Image import Resampling

    grey = np.asarray(mask.view(max(mask.size)).pil().resize(size, Resampling.NEAREST)).max(axis=2)
    level = grey / max(grey.max(), 1)
    if ((level > 0.1) & (level < 0.9)).sum() > _MOST_GREY * (level > 0.1).sum():
        raise BadImage(f"the {role} has more than two levels; draw the garment white on black")
    region = np.asarray(level > 0.5)
    if region[[0, 0, -1, -1], [0, -1, 0, -1]].all():
        raise BadImage(
            f"the {role} is white or transparent in every corner; draw the garment white on black"
        )
    return region
