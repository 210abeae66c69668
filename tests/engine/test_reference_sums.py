"""The tests' own reference, against 40-digit arithmetic."""

import mpmath
import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for


def check(samples, queries, whitening, kernel, weights, factors):
    """The reference may use a tenth of the error that `assert_logs_within` allows at rtol=0."""
    d = samples.shape[1]
    _, log_peak = reference.precise_radius_and_log_peak(kernel, d)
    with mpmath.workdps(40):
        sums = [
            mpmath.fsum(
                mpmath.exp(reference.precise_log_profile(kernel, query, sample, whitening, factor))
                * weight
                / mpmath.mpf(factor) ** d
                for sample, weight, factor in zip(samples, weights, factors, strict=True)
            )
            for query in queries
        ]
        expected = [float(mpmath.log(total) + log_peak) for total in sums]
    actual = reference.log_kernel_sum(samples, queries, whitening, kernel, weights, factors)
    np.testing.assert_allclose(actual, expected, rtol=1e-15, atol=1e-13)


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize("d", [1, 3])
def test_awkward_data(kernel, d):
    rng = np.random.default_rng(d)
    for shape in SHAPES:
        unit = 10 ** rng.uniform(-150, 150)
        samples = draw(shape, 8, d, rng)
        queries, whitening = queries_for(samples, 4, rng), whitening_for(d, 0.4, rng)
        terms = uneven_weights(8, rng) ** 5, rng.uniform(0.5, 2, 8)
        check(samples * unit, queries * unit, whitening / unit, kernel, *terms)


@pytest.mark.parametrize("kernel", reference.PROFILES)
def test_the_edge_of_a_compact_kernel(kernel):
    radius, _ = reference.radius_and_log_peak(kernel, 2)
    queries = np.outer(1 - np.geomspace(1e-13, 0.5, 30), [0.6, 0.8]) * radius / 3
    check(np.zeros((1, 2)), queries, np.eye(2) * 3, kernel, [1.0], [1.0])


@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1.0, 1e160, 1e300])
def test_distances_whose_squares_leave_float64(unit):
    distances = reference.distances([[0, 0]], np.array([[3, -4], [0, 0]]) * unit)
    np.testing.assert_allclose(distances, [[5 * unit], [0]], rtol=1e-15)
