"""SphericalKDE, against the haversine formula."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_logs_within
from scipy import integrate, stats
from scipy.special import cosdg, sindg

import densest as ds

EARTH = 6371.0088


def haversines(X, queries):
    """sin²(θ / 2) for each query and sample. Nearby angles subtract exactly in degrees."""
    (lat, lon), (at_lat, at_lon) = np.transpose(X), np.transpose(queries)[..., None]
    along = cosdg(lat) * cosdg(at_lat) * sindg((lon - at_lon) / 2) ** 2
    return sindg((lat - at_lat) / 2) ** 2 + along


def direct(X, queries, h, weights):
    """`weights` may differ from query to query."""
    kappa = (EARTH / h) ** 2
    with np.errstate(divide="ignore"):
        terms = np.log(weights / weights.sum(-1, keepdims=True)) - 2 * kappa * haversines(
            X, queries
        )
    area = 2 * np.pi * h**2 * -np.expm1(-2 * kappa)
    return np.logaddexp.reduce(terms, axis=1) - np.log(area)


def around(centre, h, n, seed=0):
    return ds.SphericalKDE(h).fit([centre]).sample(n, seed)


@pytest.mark.parametrize("centre", [(90, 0), (-89.9999, 77), (10, 180), (48.8, 2.3)])
@pytest.mark.parametrize("h", [0.002, 30, 10_000, 1e6])
def test_from_metres_to_a_hemisphere(centre, h):
    X, queries = around(centre, 3 * h, 60), around(centre, 6 * h, 30, seed=1)
    weights = np.random.default_rng(2).random(60)
    model = ds.SphericalKDE(h).fit(X, sample_weight=weights)
    assert_logs_within(model.logpdf(queries), direct(X, queries, h, weights), 1e-6)
    assert_logs_within(model.loo_logpdf(), direct(X, X, h, weights * (1 - np.eye(60))), 1e-6)


@pytest.mark.parametrize("h", [0.2, 3.0])
def test_mass_one_on_any_radius(h):
    model = ds.SphericalKDE(h, radius=2.0).fit([[80, 170], [-10, -175]])
    (lat, lon), density = model.grid(181, [(-90, 90), (-180, 180)])
    rings = integrate.trapezoid(density, np.radians(lon)) * np.cos(np.radians(lat))
    assert_allclose(4 * integrate.simpson(rings, x=np.radians(lat)), 1, rtol=1e-4)


def test_any_longitude_is_accepted():
    model = ds.SphericalKDE(100).fit([[10, 179.5 + 720], [12, -540.5]])
    assert_array_equal(model.pdf([11, 180]), model.pdf([11, 180 - 360 * 1e9]))
    assert_array_equal(pickle.loads(pickle.dumps(model)).pdf([11, 180]), model.pdf([11, -180]))
    for longitudes in (model.sample(500, 0)[:, 1], model.grid(9).axes[1], model.modes()[:, 1]):
        assert -180 <= longitudes.min() <= longitudes.max() < 180


@pytest.mark.parametrize(("centre", "h"), [((90, 0), 0.001), ((-30, 179), 500), ((5, 5), 9000)])
def test_draws_are_von_mises_fisher(centre, h):
    draws, kappa = around(centre, h, 4000), (EARTH / h) ** 2
    drops = 2 * haversines(draws, [centre])[0]
    assert stats.kstest(kappa * drops, stats.truncexpon(2 * kappa).cdf).pvalue > 1e-3
    assert abs(np.mean(np.sin(np.radians(draws[:, 1] - centre[1])) > 0) - 0.5) < 0.03


@pytest.mark.parametrize("h", [0.002, 300])
def test_modes_at_a_pole_and_on_the_date_line(h):
    step = np.degrees(h / EARTH) / 2
    X = [[90 - step, lon] for lon in (0, 120, 240)] + [[0, 180 - step], [0, step - 180]]
    found = ds.SphericalKDE(h).fit(X).modes()
    distances = 2 * EARTH * np.sqrt(haversines(found, [[90, 0], [0, 180]]).diagonal())
    assert len(found) == 2
    assert distances.max() < 1e-5 * h


def test_a_very_wide_kernel_has_one_mode():
    assert_allclose(ds.SphericalKDE(1e5).fit([[0, 10], [0, 50]]).modes(), [[0, 30]], atol=1e-4)


def test_auto_suits_the_data_wherever_it_lies():
    X, fresh = around((0, 0), 50, 1000), around((0, 0), 50, 1000, seed=1)
    model = ds.SphericalKDE().fit(X)
    assert 10 < model.bandwidth_ < 25
    assert_allclose(
        ds.SphericalKDE().fit(np.add(X, [0, 180])).bandwidth_, model.bandwidth_, rtol=1e-3
    )
    assert 10 < ds.SphericalKDE().fit(around((90, 0), 50, 1000)).bandwidth_ < 25
    assert_allclose(np.mean(model.pdf(fresh) >= model.levels(0.5)), 0.5, atol=0.05)


def test_swapped_columns_are_refused():
    model = ds.SphericalKDE(10).fit([[0, 0]])
    for call in (model.fit, model.pdf):
        with pytest.raises(ValueError, match=r"row 1.*swapped"):
            call([[10, 10], [120, 45]])
        for name in ("lon", "LNG", "pickup_longitude", "decimalLongitude", "startLon"):
            with pytest.raises(ValueError, match="Swap"):
                call(pd.DataFrame({name: [1.0], "other": [2.0]}))
    assert model.fit(pd.DataFrame({"colony_lat": [1.0], "lon": [2.0]})).n_features_in_ == 2


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [[1, 2, 3]], "3 column"),
        ({}, [[1, 2]] * 5, "number"),
        ({"bandwidth": -1}, [[1, 2]], "positive"),
        ({"bandwidth": "sj"}, [[1, 2]], "auto"),
        ({"radius": 0}, [[1, 2]], "radius"),
    ],
)
def test_bad_input(settings, X, message):
    with pytest.raises(ValueError, match=message):
        ds.SphericalKDE(**settings).fit(X)


def test_a_sphere_has_no_quantiles():
    assert not {"cdf", "sf", "ppf"} & set(dir(ds.SphericalKDE))
