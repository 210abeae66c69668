import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from densest.compat import gaussian_kde

RNG = np.random.default_rng(0)
DATA = np.array([[1, 0, 0], [2, 1, 0], [0, -1, 3]]) @ RNG.normal(size=(3, 400))
POINTS = 2 * RNG.normal(size=(3, 300))
WEIGHTS = RNG.random(400) * (RNG.random(400) > 0.1)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("bw_method", [None, "silverman", 0.7, lambda kde: kde.neff**-0.3])
def test_it_equals_its_parent(d, weights, bw_method):
    ours, theirs = (
        kind(DATA[:d], bw_method, weights) for kind in (gaussian_kde, stats.gaussian_kde)
    )
    assert isinstance(ours, stats.gaussian_kde)
    for name in ("dataset", "d", "n", "neff", "factor", "covariance", "inv_cov", "weights"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for points in (POINTS[:d], POINTS[:d, 0], POINTS[:d, :0], POINTS[:d].astype(np.float32)):
        assert ours(points).shape == theirs(points).shape
        assert_allclose(ours.pdf(points), theirs.pdf(points), rtol=1e-10, atol=1e-300)
    assert_array_equal(ours.resample(5, seed=0), theirs.resample(5, seed=0))
    other = stats.gaussian_kde(POINTS[:d, :30], weights=WEIGHTS[:30])
    assert ours.integrate_kde(other) == pytest.approx(theirs.integrate_kde(other), rel=1e-10)


@pytest.mark.parametrize("ends", [(-1, 2), (2, -1), (0.5, 3), (-np.inf, np.inf), (-np.inf, 1)])
def test_masses_equal_its_parents(ends):
    ours, theirs = gaussian_kde(DATA[0], None, WEIGHTS), stats.gaussian_kde(DATA[0], None, WEIGHTS)
    assert ours.integrate_box_1d(*ends) == pytest.approx(theirs.integrate_box_1d(*ends), rel=1e-12)


def test_a_marginal_is_ours_too():
    marginal = gaussian_kde(DATA, 0.4, WEIGHTS).marginal([0, -1])
    assert type(marginal) is gaussian_kde
    theirs = stats.gaussian_kde(DATA, 0.4, WEIGHTS).marginal([0, -1])
    assert_allclose(marginal.logpdf(POINTS[:2]), theirs.logpdf(POINTS[:2]), atol=1e-10)


def test_changes_after_a_call_show_as_in_the_parent():
    results = []
    for kind in (gaussian_kde, stats.gaussian_kde):
        data = DATA.copy()
        kde = kind(data)
        values = [kde(POINTS)]
        kde.set_bandwidth(0.9)
        values.append(kde(POINTS))
        data += 1
        values.append(kde(POINTS))
        kde.weights[:200] = 0
        results.append([*values, kde(POINTS)])
    assert_allclose(*results, rtol=1e-10)


def test_copies_and_pickles_hold_no_index():
    kde = gaussian_kde(DATA)
    expected = kde(POINTS)
    assert b"KernelSum" not in pickle.dumps(kde)
    for twin in (pickle.loads(pickle.dumps(kde)), copy.deepcopy(kde), copy.copy(kde)):
        assert_array_equal(twin(POINTS), expected)


def outcome(call):
    try:
        with np.errstate(all="ignore"):
            return call()
    except Exception as error:
        return type(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    [
        lambda kind: kind([1.0]),
        lambda kind: kind(DATA.T),
        lambda kind: kind([1, np.nan, 2]),
        lambda kind: kind(DATA, "best"),
        lambda kind: kind(DATA, weights=WEIGHTS[1:]),
        lambda kind: kind(DATA, weights=WEIGHTS - 0.1),
        lambda kind: kind(DATA, 0.0)(POINTS),
        lambda kind: kind(DATA)(POINTS[:2]),
        lambda kind: kind(DATA)(POINTS[None]),
        lambda kind: kind(DATA)([0, np.nan, 0]),
        lambda kind: kind(DATA).logpdf([0, np.inf, 0]),
        lambda kind: kind(DATA)(["a", "b", "c"]),
        lambda kind: kind(DATA)(POINTS.astype(np.longdouble)),
        lambda kind: kind(DATA[0] > 0)([0, 1]),
        lambda kind: kind(DATA[0].astype(np.float16))([0, 1]),
        lambda kind: kind(pd.Series(DATA[0]))(pd.Series(POINTS[0])),
        lambda kind: kind(DATA).integrate_box_1d(0, 1),
        lambda kind: kind(DATA).integrate_kde(kind(DATA[0])),
        lambda kind: kind(DATA[:2, :9]).integrate_box([0, 0], [1, 1], rng=0),
    ],
)
def test_unusual_calls_end_as_in_the_parent(call):
    ours, theirs = outcome(lambda: call(gaussian_kde)), outcome(lambda: call(stats.gaussian_kde))
    if isinstance(theirs, type):
        assert ours is theirs
    else:
        assert ours.dtype == theirs.dtype
        assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("bw_method", [-0.5, lambda kde: -1])
def test_a_negative_factor_is_refused_and_changes_nothing(bw_method):
    with pytest.raises(ValueError, match="must be positive"):
        gaussian_kde(DATA, bw_method)
    kde = gaussian_kde(DATA, 0.3)
    with pytest.raises(ValueError, match="must be positive"):
        kde.set_bandwidth(bw_method)
    assert kde.factor == kde.covariance_factor() == 0.3
    assert_allclose(kde(POINTS), stats.gaussian_kde(DATA, 0.3)(POINTS), rtol=1e-10, atol=1e-300)


def test_masked_values_are_refused():
    masked = np.ma.masked_greater(WEIGHTS, 0.9)
    with pytest.raises(ValueError, match="dataset has masked values"):
        gaussian_kde(masked)
    with pytest.raises(ValueError, match="weights has masked values"):
        gaussian_kde(DATA, weights=masked)
    with pytest.raises(ValueError, match="points has masked values"):
        gaussian_kde(DATA[0]).logpdf(masked)
    assert gaussian_kde(np.ma.masked_invalid(WEIGHTS))(0.5) == gaussian_kde(WEIGHTS)(0.5)


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_an_offset_does_not_change_the_covariance(d, weights):
    data, points = DATA[:d] + 1e12, POINTS[:d] / 2 + 1e12
    ours, theirs = gaussian_kde(data, None, weights), stats.gaussian_kde(data - 1e12, None, weights)
    assert_allclose(ours(points), theirs(points - 1e12), rtol=1e-10)
    assert_allclose(ours.inv_cov, theirs.inv_cov, rtol=1e-10)
    for kde in (ours, theirs):
        kde.set_bandwidth(0.7)
    assert_allclose(ours.covariance, theirs.covariance, rtol=1e-12)


@pytest.mark.parametrize("bw_method", [0.5, "silverman", stats.gaussian_kde.silverman_factor])
def test_any_bandwidth_can_be_pickled(bw_method):
    for kde in (gaussian_kde(DATA, bw_method), gaussian_kde(DATA, bw_method).marginal([0, 1, 2])):
        expected, stored = kde(POINTS), pickle.dumps(kde)
        assert b"densest.compat" not in stored
        twin = pickle.loads(stored)
        twin.set_bandwidth()
        assert_array_equal(twin(POINTS), expected)


def test_a_first_weight_of_zero_is_not_nan():
    kde = gaussian_kde([5, 6, 0, 1, 3], weights=[0, 0, 1, 1, 1])
    assert_allclose(kde.logpdf([0, 2]), gaussian_kde([0, 1, 3]).logpdf([0, 2]))


def test_the_upper_tail_is_not_zero():
    kde = gaussian_kde([-1, 0, 1])
    assert_allclose(kde.integrate_box_1d(10, np.inf), 5.9626e-30, rtol=1e-4)
    assert_allclose(kde.integrate_box([10], [np.inf]), 5.9626e-30, rtol=1e-4)


def test_an_offset_costs_no_accuracy_and_a_far_point_is_not_nan():
    data, points = DATA[0] + 1.7e9, POINTS[0] + 1.7e9
    kde = gaussian_kde(data)
    terms = stats.norm.logpdf(points[:, None] - data, scale=np.sqrt(kde.covariance[0, 0]))
    assert_allclose(kde.logpdf(points), special.logsumexp(terms, axis=1, b=1 / 400), atol=1e-10)
    assert_allclose(kde.logpdf(points[0]), special.logsumexp(terms[0], b=1 / 400), atol=1e-10)
    assert kde.logpdf(1e200) == -np.inf


@pytest.mark.parametrize("seed", range(20))
def test_degenerate_data_is_always_refused(seed):
    x = np.random.default_rng(seed).normal(size=10 + 50 * seed)
    for data in (np.full(len(x), x[0]), [x, 3 * x], [x, x**2, x - x**2], [x, np.full(len(x), 0.1)]):
        with pytest.raises(np.linalg.LinAlgError, match="lower-dimensional"):
            gaussian_kde(data)


def test_under_pandas_plot(monkeypatch):
    def curve():
        return pd.Series(DATA[0]).plot.kde(ax=Figure().subplots()).lines[0].get_ydata()

    expected, made = curve(), []
    monkeypatch.setattr(
        stats, "gaussian_kde", lambda *a, **k: made.append(gaussian_kde(*a, **k)) or made[0]
    )
    assert_allclose(curve(), expected, rtol=1e-10)
    assert len(made) == 1


def test_it_does_not_need_scikit_learn():
    program = (
        "import sys; from densest.compat import gaussian_kde; gaussian_kde([0, 1, 3])(0); "
        "assert 'sklearn' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
