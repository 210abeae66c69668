"""The compiled mixture of Gaussians and categories, against SciPy and a plain EM step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from densest._engine import em
from densest._engine.table_mixture import NormalMixtures
from densest._engine.threads import thread_limit
from densest._fits.table.view import table_sum
from densest._stats.components import Components

K, SLOT_STOPS = 3, np.array([4, 6])


def problem(n, d):
    rng = np.random.default_rng([n, d])
    roots = rng.normal(size=(K, d, d))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(d)
    gaussians = Components(np.log([0.2, 0.3, 0.5]), rng.normal(size=(K, d)), covariances)
    probabilities = np.hstack([np.ones((K, 1)), *(rng.dirichlet(np.ones(c), K) for c in (3, 2))])
    values = np.where(rng.random((n, d)) < 0.3, np.nan, rng.normal(size=(n, d)))
    codes = np.column_stack([rng.integers(0, 4, n), rng.choice([0, 4, 5], n)])
    return gaussians, probabilities, values, codes


def reference(gaussians, probabilities, row, codes):
    """Each component's log term, and the row's conditional mean and covariance in it."""
    has = ~np.isnan(row)
    for log_weight, mean, covariance, slots in zip(
        gaussians.log_weights, gaussians.means, gaussians.covariances, probabilities, strict=True
    ):
        block = covariance[np.ix_(has, has)]
        log = stats.multivariate_normal.logpdf(row[has], mean[has], block) if has.any() else 0
        slopes = covariance[:, has] @ np.linalg.inv(block)
        yield (
            log_weight + log + np.log(slots[codes]).sum(),
            mean + slopes @ (row - mean)[has],
            covariance - slopes @ covariance[has],
        )


def references(gaussians, probabilities, values, codes):
    rows = [
        list(reference(gaussians, probabilities, *row)) for row in zip(values, codes, strict=True)
    ]
    return [np.array([[term[part] for term in row] for row in rows]) for part in range(3)]


@pytest.mark.parametrize(("n", "d", "alone"), [(1, 1, 0), (70, 2, 0), (131, 5, 0), (70, 5, 2)])
def test_missing_cells_are_integrated_out(n, d, alone):
    gaussians, probabilities, values, codes = problem(n, d)
    values[:, -1] = values[:, :alone] = np.nan
    for axis in range(alone):  # these are independent of all others
        gaussians.covariances[:, axis] = gaussians.covariances[:, :, axis] = 3 * np.eye(d)[axis]
    terms, means, covariances = references(gaussians, probabilities, values, codes)
    logs, normals = table_sum(gaussians, probabilities).conditionals(values, codes, d - 1)
    assert_allclose(logs, logsumexp(terms, axis=1), atol=1e-9)
    assert_allclose(normals.weights, np.exp(terms - logs[:, None]), atol=1e-9)
    assert_allclose(normals.means, means[..., -1], atol=1e-9)
    assert_allclose(normals.stds**2, covariances[..., -1, -1], rtol=1e-9)


def em_steps(gaussians, probabilities, values, codes, weights, steps):
    parts = np.exp(gaussians.log_weights)[:, None], gaussians.means
    states = np.hstack([*parts, gaussians.covariances.reshape(K, -1), probabilities])[None]
    without_prior = em.EMTable(codes, SLOT_STOPS, probabilities[0], 0.0, 0.0, 1.0, 1.0)
    least_stds = np.full(values.shape[1], 1e-6)
    em.run_em(values, weights, states, least_stds, "full", steps, 0.0, without_prior)
    return states[0]


@pytest.mark.parametrize(("n", "d"), [(70, 1), (131, 4)])
def test_a_step_of_em_uses_the_expected_moments(n, d):
    gaussians, probabilities, values, codes = given = problem(n, d)
    weights = np.random.default_rng(0).uniform(0.5, 2, n)
    terms, filled, spreads = references(*given)
    shares = np.exp(terms - logsumexp(terms, axis=1, keepdims=True)) * weights[:, None]
    totals = shares.sum(axis=0)
    means = np.einsum("nk,nki->ki", shares / totals, filled)
    offsets = filled - means
    squares = offsets[..., :, None] * offsets[..., None, :] + spreads
    counts = shares.T @ (codes[:, :1] == [1, 2, 3])

    state = em_steps(gaussians, probabilities, values, codes, weights, 1)
    found_weights, found_means, matrices, slots = np.hsplit(state, [1, 1 + d, 1 + d + d * d])
    assert_allclose(found_weights[:, 0], (totals + 0.5) / (totals + 0.5).sum(), rtol=1e-8)
    assert_allclose(found_means, means, atol=1e-8)
    covariances = np.einsum("nk,nkij->kij", shares / totals, squares)
    assert_allclose(np.tril(matrices.reshape(K, d, d)), np.tril(covariances), atol=1e-8)
    assert_allclose(slots[:, 1:4], counts / counts.sum(axis=1, keepdims=True), rtol=1e-8)


def test_threads_change_no_bit_of_em():
    states = []
    for n_threads in 1, 3:
        token = thread_limit.set(n_threads)
        states.append(em_steps(*problem(20_000, 3), None, 3))
        thread_limit.reset(token)
    assert_array_equal(*states)


def test_tails_of_normal_mixtures_are_accurate_far_out():
    rng = np.random.default_rng(0)
    normals = NormalMixtures(rng.dirichlet(np.ones(K), 4), *rng.uniform(1, 2, (2, 4, K)))
    rows, points, signs = (
        np.arange(150) % 4,
        np.linspace(-30, 30, 150),
        rng.choice([-1.0, 1.0], 150),
    )
    mass, density = normals.tails(rows, points, signs, 0.0)
    weights, means, stds = (each[rows] for each in normals)
    scores = (points[:, None] - means) / stds
    assert_allclose(mass, (weights * stats.norm.cdf(signs[:, None] * scores)).sum(1), rtol=1e-11)
    assert_allclose(density, (weights * stats.norm.pdf(scores) / stds).sum(1), rtol=1e-11)
