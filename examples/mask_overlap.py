"""Score garment masks that are in memory, as a segmentation model would hand them over.

python examples/mask_overlap.py
"""

from pathlib import Path

from PIL import Image, ImageDraw

import judgekit

result = Path(__file__).parent / "tryon" / "results" / "sound" / "surf_tee.jpg"


def shirt(hem):
    mask = Image.new("L", (480, 640))
    ImageDraw.Draw(mask).rectangle((160, 150, 320, hem), fill=255)
    return mask


with judgekit.Scorer("metric:mask-iou") as scorer:
    table = scorer.score(
        result=[result, result],
        result_mask=[shirt(hem=350), shirt(hem=260)],
        reference_mask=[shirt(hem=360), shirt(hem=360)],
    )
print(*table["rationale"], sep="\n")
