import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import estimator_checks_generator

from densest.compat import KernelDensity

RNG = np.random.default_rng(0)
X, QUERIES, WEIGHTS = RNG.normal(size=(300, 3)), RNG.uniform(-1, 1, (50, 3)), RNG.random(300)
KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [1.3, "scott", "silverman"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("d", [1, 3])
def test_it_equals_its_parent_in_the_bulk(kernel, bandwidth, weights, d):
    ours, theirs = (
        kind(kernel=kernel, bandwidth=bandwidth).fit(X[:, :d], sample_weight=weights)
        for kind in (KernelDensity, neighbors.KernelDensity)
    )
    assert ours.bandwidth_ == theirs.bandwidth_
    densities = [np.exp(model.score_samples(QUERIES[:, :d])) for model in (ours, theirs)]
    assert_allclose(*densities, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("bandwidth", [1, 2, 3, 5, 7.0])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_sample_at_exactly_one_bandwidth_is_outside(bandwidth, d):
    points, queries = (3 * X[:, :d]).round(), (5 * QUERIES[:, :d]).round()
    counts = (cdist(queries, points) < bandwidth).sum(axis=1)
    volume = [2, np.pi, 4 * np.pi / 3][d - 1] * bandwidth**d
    model = KernelDensity(kernel="tophat", bandwidth=bandwidth).fit(points)
    assert_allclose(np.exp(model.score_samples(queries)), counts / 300 / volume, rtol=1e-10)
    for kernel in ("epanechnikov", "linear", "cosine"):
        model = KernelDensity(kernel=kernel, bandwidth=bandwidth).fit(points)
        assert_array_equal(np.isinf(model.score_samples(queries)), counts == 0)


@pytest.mark.parametrize("kernel", ["tophat", "epanechnikov", "linear", "cosine"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_density_is_zero_at_exactly_the_radius_and_right_just_inside(kernel, d):
    for radius in np.arange(1, 40) / 8:
        points = np.outer(np.arange(5) * 37.5, np.ones(d))
        queries = np.vstack([points + step * np.eye(1, d) for step in (radius, radius - 2**-34)])
        ours = KernelDensity(kernel=kernel, bandwidth=radius).fit(points).score_samples(queries)
        assert_array_equal(ours[:5], -np.inf)
        assert np.isfinite(ours[5:]).all()


def test_masked_values_are_refused():
    masked = np.ma.masked_greater(X, 2)
    with pytest.raises(ValueError, match="X has masked values"):
        KernelDensity().fit(masked)
    with pytest.raises(ValueError, match="X has masked values"):
        KernelDensity().fit(X).score(masked)


def test_an_old_scikit_learn_is_named():
    program = (
        "import sklearn.neighbors; del sklearn.utils.validation.validate_data\n"
        "from densest.compat import KernelDensity"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs scikit-learn 1.6 or later" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("rtol", [0, 1e-4, 5])
def test_the_tails_are_right(rtol):
    points, queries = np.random.default_rng(0).normal(size=(2, 500, 8))
    terms = -cdist(queries, points, "sqeuclidean") / 0.08 - 4 * np.log(2 * np.pi * 0.04)
    model = KernelDensity(bandwidth=0.2, rtol=rtol).fit(points)
    exact = special.logsumexp(terms, axis=1, b=1 / 500)
    assert_allclose(model.score_samples(queries), exact, rtol=0, atol=rtol or 1e-10)


@pytest.mark.parametrize("d", [2, 4])
def test_the_cosine_kernel_has_mass_one_in_even_dimensions(d):
    model = KernelDensity(kernel="cosine").fit(np.zeros((1, d)))
    r = np.linspace(0, 1, 1001)
    shell = 2 * np.pi ** (d / 2) / special.gamma(d / 2) * r ** (d - 1)
    density = np.exp(model.score_samples(np.outer(r, np.eye(1, d))))
    assert integrate.simpson(shell * density, x=r) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize(
    "params",
    [
        {"metric": "manhattan"},
        {"metric": "haversine"},
        {"metric": "minkowski", "metric_params": {"p": 3}},
    ],
)
def test_other_metrics_run_the_parent(params):
    ours = KernelDensity().fit(QUERIES[:, :2]).set_params(**params).fit(X[:, :2])
    theirs = neighbors.KernelDensity(**params).fit(X[:, :2])
    assert_array_equal(ours.score_samples(QUERIES[:, :2]), theirs.score_samples(QUERIES[:, :2]))


def test_the_tree_and_the_draws_are_the_parents_and_follow_a_refit():
    ours = KernelDensity(algorithm="ball_tree")
    assert not hasattr(ours, "tree_")
    for points in (X, 2 * X):
        theirs = neighbors.KernelDensity(algorithm="ball_tree").fit(points, sample_weight=WEIGHTS)
        ours.fit(points, sample_weight=WEIGHTS)
        assert type(ours.tree_) is type(theirs.tree_)
        assert_array_equal(ours.sample(9, random_state=0), theirs.sample(9, random_state=0))
        assert ours.score(QUERIES) == pytest.approx(theirs.score(QUERIES))


def test_a_kernel_set_after_fit_shows_as_in_the_parent():
    model = KernelDensity().fit(X)
    model.score(QUERIES)
    expected = KernelDensity(kernel="exponential").fit(X).score(QUERIES)
    assert model.set_params(kernel="exponential").score(QUERIES) == expected


def test_it_owns_its_data_and_pickles_without_its_index():
    points, weights = X.copy(), WEIGHTS.copy()
    model = KernelDensity().fit(points, sample_weight=weights)
    points[:], weights[:] = 0, 1
    expected = KernelDensity().fit(X, sample_weight=WEIGHTS).score(QUERIES)
    assert model.score(QUERIES) == expected
    assert b"densest.compat" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).score(QUERIES) == expected


def test_errors_are_the_parents():
    with pytest.raises(NotFittedError):
        KernelDensity().score(X)
    with pytest.raises(ValueError, match="'bandwidth' parameter"):
        KernelDensity(bandwidth=-1).fit(X)
    with pytest.raises(ValueError, match="Expected 2D array"):
        KernelDensity().fit(X[:, 0])
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="feature names should match"):
        KernelDensity().fit(frame).score(frame[["b", "a", "c"]])


def test_scikit_learns_estimator_checks():
    checks = list(estimator_checks_generator(KernelDensity()))
    assert len(checks) > 30
    for estimator, check in checks:
        if "array_api" not in check.func.__name__:
            check(estimator)
