import numpy as np
import pytest
from scipy import linalg

from judgekit.stats import distances


def naive_kernel(a, b):
    aa, bb, ab = ((x @ y.T / a.shape[1] + 1) ** 3 for x, y in ((a, a), (b, b), (a, b)))
    within = sum((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (aa, bb))
    return within - 2 * ab.mean()


def test_frechet_matches_the_matrix_square_root():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(200, 6)), rng.normal(1, 1, (150, 6)) @ rng.normal(size=(6, 6))
    ca, cb = np.cov(a.T), np.cov(b.T)
    expected = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(ca + cb - 2 * linalg.sqrtm(ca @ cb))
    assert distances.frechet(a, b) == pytest.approx(expected.real)


def test_frechet_is_exact_with_fewer_images_than_features():
    a = np.random.default_rng(0).normal(size=(5, 300))
    assert distances.frechet(a, a) == pytest.approx(0, abs=1e-9)
    assert distances.frechet(a, a + 2) == pytest.approx(4 * 300)


def test_kernel_jackknife_matches_the_naive_sums(monkeypatch):
    monkeypatch.setattr(distances, "_KERNEL_ROWS", 7)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(30, 4)), rng.normal(0.5, 1, (23, 4))
    part_a, part_b = np.arange(30) % 5, np.arange(23) % 5
    expected = [naive_kernel(a[part_a != p], b[part_b != p]) for p in range(-1, 5)]
    assert distances.kernel_jackknife(a, b, part_a, part_b, 5) == pytest.approx(expected)
    assert distances.kernel_jackknife(a, b, part_a, part_b, 0) == pytest.approx(expected[:1])


def test_kernel_intervals_cover_the_true_distance():
    rng, part = np.random.default_rng(0), np.arange(100) % 20
    found = [
        distances.jackknife_estimate(
            distances.kernel_jackknife(
                rng.normal(size=(100, 16)), rng.normal(0.4, 1, (100, 16)), part, part, 20
            )
        )
        for _ in range(300)
    ]
    truth = np.mean([each.value for each in found])  # the estimator is unbiased
    assert 0.92 < np.mean([each.low < truth < each.high for each in found]) < 0.99
