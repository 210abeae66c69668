import mpmath
import numpy as np
import pytest
import reference
from awkward_data import SHAPES, draw, queries_for, uneven_weights, whitening_for
from engine_setup import mixture_of, sum_of, threads
from scipy.special import ndtr

import densest as ds
from densest._engine.sums.route import Quantity, Request
from densest._engine.sums.tree_sum import TreeSum


def check(
    samples, queries, whitening, kernel, rtol, leaf_size, weights=None, factors=None, out=None
):
    mixture = mixture_of(samples, whitening, kernel, weights, factors)
    with threads(2):
        tree_sum = TreeSum(mixture, max(rtol, 1e-12), leaf_size)
        actual = tree_sum.answer(Request(Quantity.SUM, queries, log=True, leave_out=out)).values
    reference.assert_sum_within(
        actual, rtol, samples, queries, whitening, kernel, weights, factors, out
    )


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_kernel_on_awkward_data(kernel, d, shape):
    rng = np.random.default_rng([d, SHAPES.index(shape), len(kernel)])
    samples = draw(shape, 701, d, rng)
    queries, whitening = queries_for(samples, 37, rng), whitening_for(d, 0.4, rng)
    check(samples, queries, whitening, kernel, 0, 9)
    check(samples, queries, whitening, kernel, 1e-6, 40, uneven_weights(701, rng))
    check(samples, queries, whitening, kernel, 1e-3, 701)


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize("d", [1, 2, 6])
@pytest.mark.parametrize("shape", ["blob", "integers", "wild values"])
def test_factors_and_leaving_out(kernel, d, shape):
    rng = np.random.default_rng([d, len(kernel)])
    samples = draw(shape, 400, d, rng)
    rows = rng.permutation(400)[:50]
    whitening, weights = whitening_for(d, 0.5, rng), uneven_weights(400, rng)
    weights[rows[0]] = 1e17
    factors = np.exp(np.sin(samples[:, 0]))
    check(samples, samples[rows], whitening, kernel, 0, 16, None, None, rows)
    check(samples, samples[rows], whitening, kernel, 1e-6, 16, weights, None, rows)
    check(samples, samples[rows], whitening, kernel, 0, 16, None, factors, rows)
    check(samples, samples[rows], whitening, kernel, 1e-4, 16, weights, factors * weights**0.01)


@pytest.mark.parametrize("rtol", [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-9, 0])
@pytest.mark.parametrize("d", [2, 4, 8, 33])
@pytest.mark.parametrize("bandwidth", [0.03, 0.4, 3])
def test_dot_products_keep_every_tolerance(rtol, d, bandwidth):
    rng = np.random.default_rng(d)
    samples = draw("clusters", 600, d, rng)
    whitening = whitening_for(d, bandwidth, rng, full=False)
    check(samples, draw("clusters", 90, d, rng), whitening, "gaussian", rtol, 150)
    check(
        samples,
        samples[:70],
        whitening,
        "gaussian",
        rtol,
        600,
        rng.random(600),
        None,
        np.arange(70),
    )


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 15, 17, 31, 33, 127, 128, 129, 257])
def test_sizes_that_do_not_fill_a_vector(n):
    rng = np.random.default_rng(n)
    for d, kernel, rtol in [(1, "gaussian", 0), (5, "gaussian", 1e-3), (2, "biweight", 0)]:
        samples = draw("blob", n, d, rng)
        check(samples, draw("blob", n, d, rng), np.eye(d), kernel, rtol, 1000)
        check(samples, draw("blob", 3, d, rng), np.eye(d), kernel, rtol, 5)


def test_skipped_nodes_cannot_add_up_past_the_tolerance():
    # A ring of samples, each negligible alone, that outweighs the tolerance in all.
    angles = np.linspace(0, 2 * np.pi, 20_000)
    for radius in np.linspace(5, 7.5, 6):
        samples = np.vstack([[0, 0], radius * np.column_stack([np.cos(angles), np.sin(angles)])])
        check(samples, np.zeros((1, 2)), np.eye(2), "gaussian", 1e-6, 4)


@pytest.mark.parametrize("kernel", ["epanechnikov", "triweight", "tricube"])
@pytest.mark.parametrize("d", [1, 2])
def test_moments_do_not_cancel_at_the_edge_of_the_support(kernel, d):
    # The node's box is deep inside, but nearly all its weight is at the edge.
    edge = reference.radius_and_log_peak(kernel, d)[0]
    samples = np.zeros((300, d))
    samples[:, 0] = edge * (1 - np.geomspace(1e-5, 0.5, 300))
    weights = np.geomspace(1, 1e-40, 300)
    check(samples, np.zeros((1, d)), np.eye(d), kernel, 1e-9, 8, weights)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "tophat"])
def test_extreme_queries_and_samples(kernel):
    samples = np.vstack([draw("blob", 2000, 2, np.random.default_rng(0)), [1e200, 0], [-1e308, 1]])
    queries = np.array([[1e200, 0.5], [1e308, -1e308], [0, 1e200], [1e100, 0], [0, 0], [1e15, 1]])
    whitening = np.array([[3.0, 0], [1, 2]])
    actual = sum_of(samples, whitening, 1e-6, kernel).evaluate(queries)
    expected = reference.log_kernel_sum(samples, queries, whitening, kernel)
    reference.assert_logs_within(actual, expected, 1e-6)


@pytest.mark.parametrize("shape", ["blob", "integers", "wild values"])
def test_an_error_below_the_floor_is_allowed_and_no_other(shape):
    rng = np.random.default_rng(1)
    samples = draw(shape, 3000, 2, rng)
    queries = queries_for(samples, 60, rng)
    expected = reference.log_kernel_sum(samples, queries, np.eye(2) * 3)
    floors = expected + rng.choice([-np.inf, -1e308, -900, -3, 5, 40], 60)
    total = sum_of(samples, np.eye(2) * 3, 1e-6)
    actual, unit = total.evaluate(queries, log_floor=floors), np.maximum(expected, floors)
    assert np.abs(np.exp(actual - unit) - np.exp(expected - unit)).max() <= 1e-6


@pytest.mark.parametrize("shape", ["blob", "integers", "wild values"])
@pytest.mark.parametrize("adaptive", [False, True])
def test_gradient(shape, adaptive):
    rng = np.random.default_rng(2)
    samples, whitening = draw(shape, 2500, 2, rng), whitening_for(2, 0.4, rng)
    queries, weights = queries_for(samples, 30, rng), rng.random(2500)
    factors = np.exp(np.sin(samples[:, 1])) if adaptive else np.ones(2500)
    total = sum_of(samples, whitening, 0, weights=weights, factors=factors if adaptive else None)
    steps = (samples - queries[:, None]) @ whitening.T
    logs = np.log(weights / factors**2) - (steps**2).sum(axis=2) / factors**2 / 2
    terms = np.exp(logs - logs.max(axis=1, keepdims=True))
    expected = np.einsum("qn,qnj->qj", terms / factors**2, steps) @ whitening
    expected /= terms.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(total.gradient(queries)[1], expected, rtol=1e-9, atol=1e-9)


def distribution_function(kernel):
    radius = reference.radius_and_log_peak(kernel, 1)[0]
    if kernel == "gaussian":
        return ndtr
    if kernel == "exponential":
        return lambda u: np.abs((u > 0) - np.exp(-np.abs(u) / radius) / 2)
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = float(mpmath.quad(reference.PROFILES[kernel], [0, 1]))

    def below(u):
        depth = np.maximum(1 - np.abs(u) / radius, 0)
        heights = reference.PROFILES[kernel](1 - depth[..., None] * (1 + nodes) / 2)
        return np.abs((u > 0) - heights @ weights * depth / (4 * half))

    return below


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize("shape", ["blob", "integers", "wild values"])
@pytest.mark.parametrize("adaptive", [False, True])
def test_cumulative_sums_keep_their_relative_accuracy(kernel, shape, adaptive):
    rng = np.random.default_rng(3)
    samples, weights = draw(shape, 1100, 1, rng), 5 * rng.random(1100)
    queries = np.vstack([queries_for(samples, 15, rng), samples.min() - [[0.3], [4], [1e200]]])
    factors = np.exp(np.sin(samples[:, 0])) if adaptive else None
    total = sum_of(samples, np.eye(1) * 3, 0, kernel, weights, factors)
    units = (queries - samples.T) * 3 / (factors if adaptive else 1)
    expected = distribution_function(kernel)(units) @ weights
    np.testing.assert_allclose(total.cdf(queries), expected, rtol=1e-11, atol=1e-300)


def test_weights_near_underflow_beside_an_exponential():
    samples = np.r_[0.0, np.linspace(2000, 2003, 1500)][:, None]
    weights = np.r_[1, np.full(1500, 1e-315)]
    check(samples, np.array([[2005.0]]), np.eye(1), "exponential", 1e-6, 64, weights)


@pytest.mark.parametrize(("kernel", "d"), [("exponential", 1), ("gaussian", 2)])
def test_widely_spread_samples_and_sentinels_are_pruned(kernel, d):
    # Without pruning, this would take minutes.
    samples = np.random.default_rng(0).uniform(0, 1e6 ** (1 / d), (500_000, d))
    samples[:200_000, 0] = 1e20
    logs = sum_of(samples, np.eye(d), 0, kernel).evaluate(samples)
    expected = reference.log_kernel_sum(samples, samples[[0, -1]], np.eye(d), kernel)
    reference.assert_logs_within(logs[[0, -1]], expected, 0)


@pytest.mark.parametrize(("gap", "rtol"), [(1e-6, 0), (1e-8, 1e-10), (1e-12, 1e-6)])
def test_a_nearly_singular_bandwidth(gap, rtol):
    covariance = np.array([[1.3, 1.3 - gap], [1.3 - gap, 1.3]])
    points = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 6)
    with mpmath.workdps(50):
        matrix = mpmath.matrix(covariance.tolist())
        squares = [(mpmath.matrix(x).T * matrix**-1 * mpmath.matrix(x))[0] for x in points.tolist()]
        log_peak = -mpmath.log(2 * mpmath.pi * mpmath.sqrt(mpmath.det(matrix)))
        expected = np.array([log_peak - square / 2 for square in squares], float)
    logs = ds.KDE(covariance, rtol=rtol).fit([[0, 0]]).logpdf(points)
    reference.assert_logs_within(logs, expected, rtol)
