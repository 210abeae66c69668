"""modes(min_share=) keeps the maxima whose basins hold enough of the mass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine

import densest as ds


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def check_against(model, modes, shares):
    """At each threshold that lies clear of all shares."""
    ordered = np.sort(shares)
    thresholds = (ordered[1:] + ordered[:-1])[np.diff(ordered) > 0.025] / 2
    assert len(thresholds) >= 2
    for threshold in thresholds:
        assert_array_equal(model.modes(min_share=threshold), modes[shares >= threshold])


CLAW = np.concatenate([normal(1500), 0.03 * normal(200, seed=1), 1 + 0.02 * normal(100, seed=2)])
SKEWED = np.exp(np.concatenate([normal(300), 5 + normal(100, seed=1), 9 + normal(30) / 3]) / 4)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (ds.KDE(0.05), CLAW),
        (ds.KDE(0.05, adaptive=True), CLAW),
        (ds.KDE(0.1, log=True), SKEWED),
        (ds.KDE(0.15, bounds=(0, None)), SKEWED - SKEWED.min()),
        (ds.GaussianMixture(4, n_init=10), np.append(CLAW, 7 + normal(60))),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_in_one_column_a_basin_lies_between_two_dips(model, x):
    modes = model.fit(x).modes()
    order = modes[:, 0].argsort()
    between = np.linspace(modes[order[:-1], 0], modes[order[1:], 0], 500, axis=1)
    dips = np.take_along_axis(between, model.logpdf(between).argmin(axis=1)[:, None], 1)
    shares = np.diff(model.cdf(dips[:, 0]), prepend=0, append=1)[order.argsort()]
    check_against(model, modes, shares)


def test_the_basins_of_iris_are_those_of_mean_shift():
    model = ds.KDE("scott", adjust=0.9).fit(load_iris().data)
    modes, points = model.modes(), model.sample(3000, random_state=1)
    for _ in range(200):
        points += model.grad_logpdf(points) @ model.covariance_
    distances = cdist(points, modes, "mahalanobis", VI=np.linalg.inv(model.covariance_))
    check_against(model, modes, np.bincount(distances.argmin(axis=1), minlength=len(modes)) / 3000)


def test_peaks_at_single_samples_are_not_main_modes():
    model = ds.KDE("scott", adjust=0.6).fit(load_wine().data)
    assert len(model.modes()) > 170
    assert model.modes(0.05).shape == (0, 13)


def test_a_basin_may_cross_a_seam():
    model = ds.KDE(5.0, period=360).fit(np.append(10 * normal(700), 180 + 3 * normal(300)))
    assert abs(model.modes(0.65)[0, 0] - 180) > 175
    assert [len(model.modes(share)) for share in (0.25, 0.65, 0.75)] == [2, 1, 0]
    places = np.vstack([normal(700, 2) + np.array([10, 180]), normal(300, 2) / 3 - 40, [[80, 0]]])
    model = ds.SphericalKDE(150).fit(places)
    assert [len(model.modes(share)) for share in (0, 0.25, 0.65, 0.75)] == [3, 2, 1, 0]
    assert_allclose(model.modes(0.65)[0, 0], 10, atol=0.3)


def test_many_weighted_rows():
    X = normal(8000, 2) + np.repeat([[0, 0], [9, 0]], 4000, axis=0)
    model = ds.KDE(0.4).fit(X, sample_weight=np.repeat([1, 4], 4000))
    assert_allclose(model.modes(0.15), [[9, 0], [0, 0]], atol=0.3)
    assert len(model.modes(0.25)) == 1


@pytest.mark.parametrize("model", [ds.KDE(2.0), ds.Gaussian(), ds.GaussianMixture(1)], ids=repr)
def test_a_single_mode_holds_all_the_mass(model):
    assert model.fit(normal(30, 2)).modes(1).shape == (1, 2)
    for share, error in (
        (5, ValueError),
        (-0.1, ValueError),
        (np.nan, ValueError),
        ("1", TypeError),
    ):
        with pytest.raises(error, match="min_share"):
            model.modes(share)
