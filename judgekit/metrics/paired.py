"""The result against the true photograph, pixel by pixel, as scikit-image computes it."""

from typing import TYPE_CHECKING, Any

from judgekit.datasets.items import REFERENCE, RESULT
from judgekit.media.images import BadImage, PreparedImage
from judgekit.metrics.base import Measured, MetricInput, require_same_shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

PSNR_CAP = 100.0
"""Identical images have an infinite PSNR. Leaving them unscored would drop the best results."""
_SSIM_WINDOW = 11


def _aligned(subject: MetricInput) -> tuple["NDArray[Any]", "NDArray[Any]", str]:
    """Both at the reference's size, so that every system is held to the same pixels."""
    import numpy as np

    require_same_shape(subject.images, RESULT, REFERENCE)
    reference, result = subject.images[REFERENCE][0], subject.images[RESULT][0]
    view = reference.view(subject.image_size)
    where = "at {}x{}".format(*view.size)
    if result.size != reference.size:
        where += " (the result was {}x{})".format(*result.size)
    return np.asarray(view.pil()), np.asarray(PreparedImage(result, view.size).pil()), where


def psnr(subject: MetricInput) -> Measured:
    from skimage.metrics import peak_signal_noise_ratio

    reference, result, where = _aligned(subject)
    if (reference == result).all():
        finding = f"The result equals the reference {where}, so its PSNR is infinite"
    else:
        value = peak_signal_noise_ratio(reference, result, data_range=255)  # type: ignore[no-untyped-call]
        finding = f"PSNR {value:.2f} dB against the reference {where}"
        if value <= PSNR_CAP:
            return Measured(float(value), f"{finding}.")
    return Measured(PSNR_CAP, f"{finding}; recorded as the cap, {PSNR_CAP:g} dB.", {"capped": True})


def ssim(subject: MetricInput) -> Measured:
    """With the Gaussian window of Wang et al. (2004), averaged over the colour channels."""
    from skimage.metrics import structural_similarity

    reference, result, where = _aligned(subject)
    if min(reference.shape[:2]) < _SSIM_WINDOW:
        raise BadImage(f"SSIM needs {_SSIM_WINDOW} pixels a side, and the images are {where}")
    value = structural_similarity(  # type: ignore[no-untyped-call]
        reference,
        result,
        data_range=255,
        channel_axis=-1,
        gaussian_weights=True,
        sigma=1.5,
        use_sample_covariance=False,
    )
    return Measured(float(value), f"SSIM {value:.3f} against the reference {where}.")


def delta_e(subject: MetricInput) -> Measured:
    from skimage.color import deltaE_ciede2000, rgb2lab

    reference, result, where = _aligned(subject)
    value = deltaE_ciede2000(rgb2lab(reference), rgb2lab(result)).mean()  # type: ignore[no-untyped-call]
    return Measured(float(value), f"Mean CIEDE2000 {value:.2f} from the reference {where}.")
