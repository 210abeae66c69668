import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from sklearn import datasets
from sklearn.mixture import GaussianMixture as Reference

import densest as ds
from benchmarks.quality import known
from densest._engine import costs

FORMS = ["full", "tied", "diag", "spherical"]


def clusters(n, d, k=3, gap=4.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    noise = rng.normal(size=(n, d)) * rng.uniform(0.6, 1.2, (k, d))[labels]
    return noise + gap * labels[:, None] * rng.choice([-1, 1], d)


def continued(model, X, steps):
    """scikit-learn's plain EM, from where `model` ended."""
    form, precisions = model.covariance_type_, np.linalg.inv(model.covariances_)
    diagonals = precisions.diagonal(axis1=1, axis2=2)
    shaped = dict(zip(FORMS, [precisions, precisions[0], diagonals, diagonals[:, 0]], strict=True))
    start = {"weights_init": model.weights_, "means_init": model.means_}
    start |= {"precisions_init": shaped[form], "init_params": "random_from_data"}
    options = {"covariance_type": form, "reg_covar": 0, "tol": 0, "max_iter": steps}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return Reference(model.n_components_, **start, **options).fit(X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "d"), [(333, 1), (700, 2), (9001, 3), (900, 16)])
def test_the_fit_is_a_fixed_point_of_plain_em(form, n, d):
    X = clusters(n, d, gap=3 / d**0.5)
    model = ds.GaussianMixture(3, form, tol=1e-11).fit(X)
    reference = continued(model, X, 3)
    assert model.converged_
    assert model.covariances_.shape == (3, d, d)
    assert_allclose(model.weights_, reference.weights_, atol=1e-5)
    assert_allclose(model.logpdf(X), reference.score_samples(X), atol=1e-4)
    assert model.bic(X) == pytest.approx(reference.bic(X), abs=1e-4)


@pytest.mark.parametrize("form", ["full", "tied"])
def test_so_many_columns_that_each_component_is_a_task(form):
    X = clusters(900, 130, k=2, gap=1.0)
    model = ds.GaussianMixture(2, form).fit(X)
    assert model.converged_
    assert_allclose(model.logpdf(X), continued(model, X, 1).score_samples(X), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_defaults_converge_on_overlapping_components(seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=1600), rng.normal(size=400) + 2.5)[:, None]
    model = ds.GaussianMixture(2).fit(x)
    assert model.converged_
    assert continued(model, x, 300).score(x) - model.score(x) < 2e-6


@pytest.mark.parametrize("table", ["iris", "wine", "breast_cancer"])
@pytest.mark.parametrize("form", FORMS)
def test_real_tables_reach_scikit_learns_optimum(table, form):
    X = getattr(datasets, f"load_{table}")().data
    for k in 2, 3:
        theirs = Reference(k, covariance_type=form, n_init=2, random_state=0).fit(X).score(X)
        assert ds.GaussianMixture(k, form).fit(X).score(X) > theirs - 1e-5


@pytest.mark.parametrize(("n", "d", "k"), [(500, 1, 1), (200, 8, 1), (600, 2, 3), (12_000, 2, 4)])
def test_bic_finds_the_count(n, d, k):
    assert ds.GaussianMixture().fit(clusters(n, d, k)).n_components_ == k


def test_one_component_is_the_gaussian():
    X = np.round(clusters(300, 3), 1)
    model = ds.GaussianMixture(1).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, ddof=0), rtol=1e-12)


def test_a_subsample_does_not_lose_a_rare_far_cluster():
    X = clusters(60_000, 2, k=2)
    X[:12] += 100
    assert ds.GaussianMixture(3).fit(X).weights_.min() == pytest.approx(12 / 60_000, rel=0.01)


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
@pytest.mark.parametrize(("n", "count"), [(400, "auto"), (9000, 3)])
def test_units_change_only_the_jacobian(form, n, count):
    X, scales, offsets = clusters(n, 3), np.array([1e-4, 1e9, 1e-60]), np.array([1, -1e12, 0])
    plain = ds.GaussianMixture(count, form).fit(X).logpdf(X)
    moved = X * scales + offsets
    values = ds.GaussianMixture(count, form).fit(moved).logpdf(moved)
    assert_allclose(values + np.log(scales).sum(), plain, atol=1e-6)


def test_an_offset_costs_no_accuracy():
    X = clusters(500, 2) + 1.7e9
    plain = ds.GaussianMixture(3).fit(X - 1.7e9)
    assert_allclose(ds.GaussianMixture(3).fit(X).covariances_, plain.covariances_, atol=1e-5)


@pytest.mark.parametrize("far", [1e4, 1e12, 1e100])
def test_an_outlier_gets_its_own_component(far):
    X = clusters(1000, 2, k=2)
    model = ds.GaussianMixture().fit(np.vstack([X, [far, far]]))
    assert model.n_components_ == 3
    assert model.pdf([far, far]) < 0.01 * model.pdf(X).max()
    assert model.score(X) == pytest.approx(ds.GaussianMixture(2).fit(X).score(X), abs=0.002)


@pytest.mark.parametrize("count", ["auto", 3, 8])
@pytest.mark.parametrize("step", [1, 0.1])
def test_no_component_collapses_onto_an_integer(count, step):
    x = np.random.default_rng(0).poisson(3, 500) * step
    model = ds.GaussianMixture(count).fit(x)
    assert np.sqrt(model.covariances_.min()) > 0.499 * step
    assert model.pdf(x).max() * step < 0.3


@pytest.mark.parametrize("form", FORMS)
def test_no_component_collapses_onto_a_repeated_row(form):
    X = np.vstack([clusters(500, 2, k=1), np.full((100, 2), 0.5)])
    model = ds.GaussianMixture(3, form).fit(X)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0.05**2


def test_the_floor_raises_only_the_thin_direction():
    rng = np.random.default_rng(0)
    line = rng.integers(0, 30, (400, 1)) * np.ones(2)
    X = np.vstack([line, np.round(rng.normal(size=(400, 2)) * 9 + [200, -90])])
    covariance = ds.GaussianMixture(2).fit(X).covariances_[0]
    assert_allclose(np.linalg.eigvalsh(covariance), [0.25, 2 * line[:, 0].var()], rtol=1e-8)


def test_collinear_columns_and_wide_tables_still_have_a_density():
    x = clusters(600, 1, k=2, gap=8)
    model = ds.GaussianMixture().fit(x * [1, 3])
    assert_allclose(model.means_[:, 0], ds.GaussianMixture(2).fit(x).means_[:, 0], atol=1e-3)
    X = clusters(50, 200, k=2)
    assert np.isfinite(ds.GaussianMixture(2).fit(X).logpdf(X + 1)).all()


def test_weights_act_like_repeats_and_are_relative():
    X = clusters(400, 2)
    repeats = np.random.default_rng(1).integers(0, 4, 400)
    model = ds.GaussianMixture(3, tol=1e-12)
    expected = model.fit(np.repeat(X, repeats, axis=0)).logpdf(X)
    for scale in 1e-200, 1e200:
        assert_allclose(model.fit(X, sample_weight=repeats * scale).logpdf(X), expected, atol=1e-5)
    size = repeats.sum() ** 2 / (repeats**2).sum()
    score = np.average(expected, weights=repeats)
    assert model.bic(X, repeats) == pytest.approx(17 * np.log(size) - 2 * size * score)


def test_a_light_cluster_of_many_rows_keeps_its_own_spread():
    heavy, light = clusters(300, 2, k=1), clusters(300, 2, k=1, seed=1) / 10 + 500
    weights = np.repeat([1, 1e-3], 300)
    model = ds.GaussianMixture(2).fit(np.vstack([heavy, light]), sample_weight=weights)
    assert_allclose(model.covariances_[1], np.cov(light.T, ddof=0), rtol=1e-9)


def test_zero_weights_drop_their_rows():
    X = clusters(300, 2)
    model = ds.GaussianMixture().fit(np.vstack([X, X + 99]), sample_weight=np.repeat([1, 0], 300))
    assert_array_equal(model.means_, ds.GaussianMixture().fit(X).means_)


@pytest.mark.parametrize("heavy", [1, 3, 200])
def test_weights_that_a_few_rows_dominate(heavy):
    X = clusters(9000, 2)
    weights = np.where(np.arange(9000) < heavy, 1, 1e-30)
    for count in "auto", 2:
        model = ds.GaussianMixture(count).fit(X, sample_weight=weights)
        assert np.isfinite(model.logpdf(X)).all()
        assert_allclose(model.weights_ @ model.means_, X[:heavy].mean(axis=0))


def test_threads_change_no_bit():
    X = clusters(30_000, 3)
    one, three = (ds.GaussianMixture(4, random_state=5, n_threads=n).fit(X) for n in (1, 3))
    assert_array_equal(one.covariances_, three.covariances_)
    assert_array_equal(one.logpdf(X), three.logpdf(X))


def test_a_tolerance_of_zero_runs_every_step_and_never_loses_likelihood():
    X, scores = clusters(500, 2, gap=2), []
    for steps in 1, 2, 3, 12, 13, 36, 37, 200:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = ds.GaussianMixture(3, tol=0, max_iter=steps).fit(X)
        assert (model.n_iter_, model.converged_) == (steps, False)
        scores.append(model.score(X))
    assert (np.diff(scores) > -1e-12).all()


@pytest.mark.parametrize("steps", [1, 2, 3, 5])
def test_not_converging_warns_at_the_callers_line(steps):
    with pytest.warns(UserWarning, match="did not converge") as caught:
        model = ds.GaussianMixture(3, max_iter=steps).fit(clusters(500, 2, gap=1.5))
    assert caught[0].filename == __file__
    assert (model.n_iter_, model.converged_) == (steps, False)


def test_more_searches_never_do_worse():
    X = datasets.load_iris().data
    once, thrice = (ds.GaussianMixture(5, "tied", n_init=n).fit(X).score(X) for n in (1, 3))
    assert thrice >= once - 1e-6


@pytest.mark.parametrize("form", FORMS)
def test_as_many_components_as_rows(form):
    X = clusters(4, 2)
    assert np.isfinite(ds.GaussianMixture(4, form).fit(X).logpdf(X)).all()
    assert np.isfinite(ds.GaussianMixture(covariance=form).fit(X[:2]).logpdf(X)).all()


@pytest.mark.parametrize(
    ("options", "X", "error", "message"),
    [
        ({"n_components": 3}, [0.0, -0.0, 1.0] * 999, ValueError, "only 2 distinct"),
        ({"n_components": 10**12}, [0, 1], ValueError, "only 2 distinct"),
        ({}, [[1, 2]], ValueError, "1 sample"),
        ({}, [[1, 2], [3, 2]], ValueError, "column 1 of X is constant"),
        ({}, [0, 1, 1e200], ValueError, "too large"),
        ({"n_components": 0}, [0, 1], ValueError, "n_components"),
        ({"n_components": 1.5}, [0, 1], TypeError, "n_components"),
        ({"n_components": "bic"}, [0, 1], ValueError, "'auto'"),
        ({"covariance": "round"}, [0, 1], ValueError, "'tied'"),
        ({"n_init": 0}, [0, 1], ValueError, "n_init"),
        ({"max_iter": 0}, [0, 1], ValueError, "max_iter"),
        ({"tol": np.nan}, [0, 1], ValueError, "tol"),
        ({"random_state": -1}, [0, 1], ValueError, "random_state"),
    ],
)
def test_bad_input(options, X, error, message):
    with pytest.raises(error, match=message):
        ds.GaussianMixture(**options).fit(X)


@pytest.mark.parametrize("form", ["full", "tied", "diag", "tied_diag"])
def test_bic_finds_the_form_in_any_units(form):
    first = np.array([[1, 0], [0, 1]] if "diag" in form else [[1, 0.8], [0, 0.6]])
    second = first if "tied" in form else first * [0.4, -2]
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(200, 2)) @ first, rng.normal(size=(200, 2)) @ second + 6])
    for scales in [1, 1], [1e-5, 1e7]:
        model = ds.GaussianMixture().fit(X * scales)
        assert (model.n_components_, model.covariance_type_) == (2, form)
    assert ds.GaussianMixture(2).fit(X).covariance_type_ == "full"


def test_tied_diag_is_the_pooled_variances():
    X = np.random.default_rng(0).normal(size=(2, 100, 3)) * [1, 2, 3] + [[[0]], [[50]]]
    model, rows = ds.GaussianMixture(2, "tied_diag").fit(X.reshape(-1, 3)), X.reshape(-1, 3)
    variances = X.var(axis=1).mean(axis=0)
    assert_allclose(model.covariances_, [np.diag(variances)] * 2, rtol=1e-9)
    logs = stats.norm.logpdf(X, X.mean(axis=1, keepdims=True), np.sqrt(variances))
    assert model.bic(rows) == pytest.approx(10 * np.log(200) - 2 * (logs.sum() - 200 * np.log(2)))


def test_a_simple_form_affords_more_components():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240, 20)) + 3 * rng.normal(size=(8, 20)).repeat(30, axis=0)
    model = ds.GaussianMixture().fit(X)
    assert (model.n_components_, model.covariance_type_) == (8, "tied_diag")


@pytest.mark.parametrize(("d", "k", "times"), [(1, 1, 10), (2, 1, 10), (2, 3, 100)])
def test_repeated_rows_fit_as_the_distinct_ones(d, k, times):
    X = clusters(200, d, k)
    expected = ds.GaussianMixture().fit(X).logpdf(X)
    repeated = ds.GaussianMixture().fit(np.random.default_rng(0).permutation(X.repeat(times, 0)))
    assert_allclose(repeated.logpdf(X), expected, atol=1e-3)
    assert repeated.n_effective_ == pytest.approx(200)


def test_a_bootstrap_sample_gains_no_components():
    X = np.random.default_rng(0).choice(clusters(300, 2, k=2), 3000)
    assert ds.GaussianMixture().fit(X).n_components_ == 2


@pytest.mark.parametrize("d", [1, 2])
def test_a_tally_is_its_rows(d):
    X = clusters(20_000, d, k=2, gap=3).round(1)
    values, counts = np.unique(X, axis=0, return_counts=True)
    rows = ds.GaussianMixture().fit(X)
    tally = ds.GaussianMixture().fit(values, sample_weight=counts, weight_kind="counts")
    assert tally.n_components_ == rows.n_components_ == 2
    assert tally.n_effective_ == pytest.approx(20_000)
    assert_allclose(tally.logpdf(values), rows.logpdf(values), atol=1e-3)
    assert tally.bic(values, counts) == pytest.approx(rows.bic(X))
    with pytest.warns(UserWarning, match="weight_kind") as caught:
        ds.GaussianMixture().fit(values, sample_weight=counts)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_chain_gets_the_components_of_its_distribution(k, weighted):
    rng, r = np.random.default_rng(0), np.exp(-1 / 30)
    X = signal.lfilter([np.sqrt(1 - r * r)], [1, -r], rng.normal(size=(6000, 2)), axis=0)
    X += 8 * (np.arange(6000) // 150 % k)[:, None]
    weights = rng.geometric(0.3, len(X)) if weighted else None
    model = ds.GaussianMixture().fit(X, sample_weight=weights, dependence="serial")
    assert model.n_components_ == k
    more = ds.GaussianMixture(k + 1).fit(X, sample_weight=weights, dependence="serial")
    assert model.bic(X, weights) < more.bic(X, weights)


def test_values_that_differ_only_by_arithmetic():
    assert np.isfinite(ds.GaussianMixture(3).fit([0.3, 0.1 + 0.2, 1]).logpdf([0.3, 1])).all()


def test_a_long_tail_is_not_a_row_of_narrow_tied_components():
    for x in np.random.default_rng(0).lognormal(0, 2, (10, 30)):
        assert ds.GaussianMixture().fit(x).covariance_type_ == "full"


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_cost_model_changes_no_bit(monkeypatch, factor):
    X = clusters(600, 3, gap=2)
    expected = [ds.GaussianMixture(count, n_threads=2).fit(X).logpdf(X) for count in ("auto", 6)]
    for name, cost in list(vars(costs).items()):
        if name.endswith("_NS") and np.isscalar(cost):
            monkeypatch.setattr(costs, name, cost * factor)
    found = [ds.GaussianMixture(count, n_threads=2).fit(X).logpdf(X) for count in ("auto", 6)]
    assert_array_equal(found, expected)


def test_bic_finds_many_clusters():
    centres = 10 * np.indices((5, 5)).reshape(2, -1).T
    X = centres.repeat(40, axis=0) + np.random.default_rng(0).normal(size=(1000, 2))
    assert ds.GaussianMixture().fit(X).n_components_ == 25


def test_a_rare_flag_keeps_its_own_variance():
    X = np.c_[clusters(1000, 1, k=1), np.arange(1000) < 20]
    assert_allclose(ds.GaussianMixture(1).fit(X).covariances_[0], np.cov(X.T, ddof=0))


def test_choosing_the_form_lowers_the_squared_error_of_a_small_sample():
    ratios = [
        case.ise(ds.GaussianMixture().fit(case.sample))
        / case.ise(ds.GaussianMixture(covariance="full").fit(case.sample))
        for case in known.wand_jones(200, repeats=2)
    ]
    assert stats.gmean(ratios) < 0.95
