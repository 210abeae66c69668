"""Bounds, periods, logs and adaptive kernels, against direct sums over a block of images."""

import pickle

import numpy as np
import pytest
from image_reference import COLUMNS, direct, model_of
from numpy.testing import assert_allclose, assert_array_equal
from reference import KERNELS, assert_logs_within, kde_logpdf
from scipy import integrate, special, stats

import densest as ds
from densest._engine.sums.planner import trace_routes


def rows(n, d, seed=0):
    return 1 + 2 * np.random.default_rng(seed).beta(0.6, 1.5, (n, d))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_one_column(kernel, kind):
    X, queries, weights = rows(30, 1), np.linspace(1, 3, 9)[:, None], rows(30, 1, 1)[:, 0] ** 9
    for h, adaptive in [(0.02, False), (0.2, True)]:
        model = model_of([kind], h, kernel, adaptive=adaptive).fit(X, sample_weight=weights)
        expected = direct(model, [kind], X, queries, weights, 10)
        assert_logs_within(model.logpdf(queries), expected, 1e-6)
        assert_allclose(model.pdf(queries), np.exp(expected), rtol=1e-6, atol=1e-307)


@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 0])
@pytest.mark.parametrize(
    "kinds",
    [("between", "periodic"), ("above", "below"), ("logged above", "periodic", "plain")],
    ids=str,
)
def test_correlated_kernels_on_mixed_columns(kinds, rtol):
    d = len(kinds)
    X, queries, weights = rows(12, d), rows(8, d, 1), rows(12, 1, 2)[:, 0] ** 5
    for variance, adaptive in [(1e-3, False), (0.1, True)]:
        covariance = variance * (0.2 * np.eye(d) + 0.8)
        model = model_of(kinds, covariance, adaptive=adaptive, rtol=rtol)
        model.fit(X, sample_weight=weights)
        assert_logs_within(
            model.logpdf(queries), direct(model, kinds, X, queries, weights, 4), rtol
        )
        assert_logs_within(model.loo_logpdf(), direct(model, kinds, X, None, weights, 4), rtol)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize("kind", ["between", "periodic"])
def test_a_kernel_wider_than_the_interval(kernel, kind):
    X, queries = rows(5, 1), rows(3, 1, 1)
    model = model_of([kind], 30.0, kernel, rtol=1e-9).fit(X)
    assert_logs_within(model.logpdf(queries), direct(model, [kind], X, queries, turns=300), 1e-9)


def test_more_images_than_one_slab_holds():
    queries = np.linspace(0, 1, 2000)
    assert_allclose(ds.KDE(100.0, bounds=(0, 1)).fit([0.3]).pdf(queries), 1, rtol=1e-6)


def test_a_corner_sample_under_a_correlated_kernel_has_mass_one():
    model = ds.KDE([[1, 0.9], [0.9, 1]], bounds=(0, None)).fit([[0, 0]])
    (x, y), density = model.grid(101, (0, 8))
    assert_allclose(integrate.trapezoid(integrate.trapezoid(density, y), x), 1, rtol=1e-6)


def test_uniform_data_is_level_up_to_its_bounds():
    model = ds.KDE(bounds=(0, 1)).fit(np.random.default_rng(0).random(5000))
    assert_allclose(model.pdf([0, 1]), 1, atol=0.15)
    assert_array_equal(model.pdf([-1e-300, 1 + 1e-15]), 0)
    assert model.logpdf(2.0) == -np.inf


def test_values_that_are_not_positive_have_no_density_under_log():
    model = ds.KDE(0.5, log=True).fit([1.0])
    x = np.array([-1, 0, 1e-30, 0.5, 40])
    assert_allclose(model.logpdf(x), stats.lognorm.logpdf(x, 0.5), atol=1e-6)


@pytest.mark.parametrize("distance", [50, 1e4, 1e7, 1e12])
def test_far_out_in_an_open_column(distance):
    """Given the open column, each bump is a wrapped normal in the periodic one."""
    X, query = rows(20, 2), np.array([distance, 0.7])
    for rho in (0, 0.5):
        model = ds.KDE([[1, rho], [rho, 1]], period=[None, 2.0]).fit(X)
        offsets = (query[1] - X[:, 1] - rho * (distance - X[:, 0])) % 2
        turns = offsets[:, None] + 2 * np.arange(-8, 8)
        wrapped = stats.norm.pdf(turns, scale=np.sqrt(1 - rho**2)).sum(axis=1)
        expected = special.logsumexp(stats.norm.logpdf(distance - X[:, 0]), b=wrapped / 20)
        assert_logs_within(model.logpdf([query]), [expected], 1e-6)
        assert (model.pdf(query), model.logpdf([1e200, 0])) == (0, -np.inf)


def test_a_wild_row_beside_a_period_is_left_out():
    X = np.vstack([rows(20, 2), [1e12, 0]])
    values = ds.KDE(0.5, period=[None, 2.0]).fit(X).loo_logpdf()
    assert_allclose(values[-1], -2 * (1e12 - X[:-1, 0].max()) ** 2, rtol=1e-14)


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 1e9), (30, np.eye(30) + 0.1)])
def test_too_many_images_are_refused(d, bandwidth):
    model = ds.KDE(bandwidth, bounds=(1, 3)).fit(rows(5, d))
    with pytest.raises(ValueError, match=r"100,000.*smaller bandwidth"):
        model.pdf(rows(1, d))


@pytest.mark.parametrize("d", [10, 70])
def test_the_default_answers_with_many_bounded_columns(d):
    rng = np.random.default_rng(0)
    correlated = 0.95 * rng.normal(size=(305, 1)) + 0.3 * rng.normal(size=(305, d))
    X, queries = np.split(special.ndtr(correlated), [300])
    assert ds.KDE(bounds=(-50, 50)).fit(X).covariance_[0, 1] > 0  # distant bounds change nothing
    model = ds.KDE(bounds=(0, 1)).fit(X)
    images = np.array([z + 2 * turn for turn in range(-8, 9) for z in (queries, -queries)])
    each = stats.norm.pdf(images[:, :, None], X, model.bandwidth_).sum(axis=0)
    assert_allclose(model.pdf(queries), each.prod(axis=2).mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("h", [0.002, 0.3, 1.5])
@pytest.mark.parametrize(
    "kinds",
    [
        ("plain", "between", "logged", "periodic"),
        ("plain", "above", "plain", "below", "logged above"),
    ],
    ids=str,
)
def test_independent_columns_are_summed_pair_by_pair(kinds, h, adaptive):
    d, weights = len(kinds), np.geomspace(1e-9, 1, 11)
    X, queries, covariance = rows(11, d), rows(5, d, 1), np.diag(np.linspace(1, 0.3, d))
    covariance[0, 2] = covariance[2, 0] = 0.4
    model = model_of(kinds, h**2 * covariance, adaptive=adaptive, rtol=0)
    slopes = model.fit(X, sample_weight=weights).grad_logpdf(queries)
    turns = 3 + int(5 * h * getattr(model, "local_factors_", np.ones(1)).max())
    turns = turns if "periodic" in kinds else 0
    with trace_routes("product") as resolved:
        expected = direct(model, kinds, X, queries, weights, turns)
        assert_logs_within(model.logpdf(queries), expected, 0)
        assert_allclose(model.grad_logpdf(queries), slopes, rtol=1e-8, atol=1e-9 / h)
        if turns < 10:
            assert_logs_within(model.loo_logpdf(), direct(model, kinds, X, None, weights, turns), 0)
        assert model.logpdf(queries * ([1e200] + [1] * (d - 1))).tolist() == [-np.inf] * 5
    assert set(resolved) == {"product"}


def test_a_corner_query_is_answered_after_many_that_need_no_images():
    X = np.random.default_rng(0).uniform(0.3, 0.7, (2000, 20))
    X[0], X[1] = 0.001, 0.999
    model, queries = ds.KDE(0.02, bounds=(0, 1)).fit(X), X[np.r_[2:1000, 0]]
    own = 20 * np.log(stats.norm.pdf([0, 0.002], scale=0.02).sum()) - np.log(2000)
    assert_allclose(model.logpdf(queries)[-1], own, rtol=0, atol=1e-6)
    assert_allclose(model.grad_logpdf(queries)[-1], -5 * special.expit(-0.005), rtol=1e-6)


def test_a_narrow_kernel_across_a_seam_among_many_bounded_columns():
    h, query = 1e-11, 1 - 3e-11
    model = ds.KDE([h] + [50] * 11, period=[1] + [None] * 11, bounds=(0, 1))
    value = model.fit([[1.23 * h] + [0.5] * 11]).logpdf([query] + [0.5] * 11)
    assert_allclose(value, stats.norm.logpdf(1 - query + 1.23 * h, scale=h), rtol=0, atol=1e-7)


def test_many_bounded_columns_with_a_narrow_kernel():
    X, queries = rows(20, 12), rows(20, 12) + 1e-3
    model = ds.KDE(0.03, bounds=(1, None)).fit(X)
    each = stats.norm.pdf(queries[:, None], X, 0.03) + stats.norm.pdf(2 - queries[:, None], X, 0.03)
    assert_allclose(model.pdf(queries), each.prod(axis=2).mean(axis=1), rtol=1e-6)


def test_an_offset_costs_no_accuracy():
    X, queries = (np.round(rows(30, 1, seed) * 1024) / 1024 for seed in (0, 1))
    for near, far in [
        ({"bounds": (1, 3)}, {"bounds": (1.7e9 + 1, 1.7e9 + 3)}),
        ({"period": 2}, {"period": 2}),
        ({"period": 2}, {"period": 2, "bounds": (1.7e9, 1.7e9 + 2)}),
    ]:
        moved = ds.KDE(0.1, rtol=0, **far).fit(X + 1.7e9).logpdf(queries + 1.7e9)
        assert_logs_within(moved, ds.KDE(0.1, rtol=0, **near).fit(X).logpdf(queries), 1e-11)


@pytest.mark.parametrize("bandwidth", ["auto", "scott", 1e-10])
@pytest.mark.parametrize("bounds", [None, (1.7e9, None)])
def test_logarithms_of_values_that_share_their_leading_digits(bandwidth, bounds):
    x, queries = np.split(1.7e9 + 10 * np.random.default_rng(0).random(550), [500])
    model = ds.KDE(bandwidth, log=True, bounds=bounds, adaptive=False, rtol=1e-9).fit(x)
    t, at = (np.log1p((each - 1.7e9) / 1.7e9) for each in (x, queries))
    images = [at] if bounds is None else [at, -at]
    logs = np.logaddexp.reduce([kde_logpdf(t, each, model.covariance_) for each in images])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_logs_within(each.logpdf(queries), logs - np.log(queries), 1e-9)
    scores = (np.array(images)[..., None] - t) / model.bandwidth_
    mass = special.ndtr(scores).mean(axis=2)
    assert_allclose(model.cdf(queries), mass[0] - mass[1:].sum(axis=0), rtol=1e-8)
    assert_allclose(model.ppf(model.cdf(queries)), queries, rtol=0, atol=1e-6)
    assert abs(model.sample(2000, 0).mean() - x.mean()) < 0.3


@pytest.mark.parametrize("options", [{"bounds": (0, 1)}, {"period": 1}], ids=str)
@pytest.mark.parametrize(("d", "adaptive"), [(6, False), (6, True), (40, False)])
def test_a_conditional_on_many_bounded_columns(options, d, adaptive):
    generator = np.random.default_rng(0)
    X, values, x = generator.random((200, d)), generator.random(d - 1), np.linspace(0, 0.99, 7)
    model = ds.KDE(0.25, adaptive=adaptive, **options).fit(X)
    stds = 0.25 * model.local_factors_[:, None]

    def kernels(at, centres):
        turns = np.arange(-15, 16)[:, None, None]
        images = at + turns if "period" in options else np.vstack([at + 2 * turns, 2 * turns - at])
        return stats.norm.pdf(images, centres, stds).sum(axis=0)

    weights = kernels(values, X[:, 1:]).prod(axis=1)
    expected = weights @ kernels(x, X[:, :1]) / weights.sum()
    assert_allclose(model.conditional(dict(enumerate(values, 1))).pdf(x), expected, rtol=1e-6)


def test_a_conditional_on_correlated_and_independent_bounded_columns():
    kinds, covariance = ("between", "periodic", "between", "above"), 0.2 * np.eye(4)
    covariance[0, 1] = covariance[1, 0] = 0.12
    X, queries = rows(20, 4), np.full((5, 4), 1.2)
    queries[:, 0] = np.linspace(1, 3, 5)
    model = model_of(kinds, covariance, rtol=1e-9).fit(X)
    conditional = model.conditional({1: 1.2, 2: 1.2, 3: 1.2})
    expected = direct(model, kinds, X, queries, turns=2) - model.marginal([1, 2, 3]).logpdf(
        [1.2] * 3
    )
    assert_logs_within(conditional.logpdf(queries[:, 0]), expected, 1e-8)


@pytest.mark.parametrize("rule", ["scott", "auto", "mlcv"])
def test_rules_do_not_depend_on_where_the_circle_is_cut(rule):
    generator = np.random.default_rng(3)
    hours = np.append(generator.normal(23, 1, 200), generator.normal(9, 2, 100))
    weights = generator.random(300)
    found = [
        ds.KDE(rule, period=24).fit(hours + turn, sample_weight=weights).bandwidth_
        for turn in (0, 5.3, 12, -100)
    ]
    assert_allclose(found, [found[0]] * 4, rtol=1e-5)
    assert found[0] < 2


def test_rules_work_on_the_logarithm():
    X = np.exp(np.random.default_rng(4).standard_normal(300))
    assert_allclose(ds.KDE(log=True).fit(X).bandwidth_, ds.KDE().fit(np.log(X)).bandwidth_)


def test_local_factors_follow_the_square_root_law():
    X, weights = np.random.default_rng(5).standard_cauchy(200), rows(200, 1)[:, 0]
    pilot = kde_logpdf(X, X, 1.5**2, weights=weights)
    expected = np.exp((np.average(pilot, weights=weights) - pilot) / 2).clip(0.2, 5)
    model = ds.KDE(0.5, adaptive=True).fit(X, sample_weight=weights)
    assert_allclose(model.local_factors_, expected, rtol=1e-5)


@pytest.mark.parametrize("law", [stats.t(3), stats.skewnorm(4), stats.laplace()])
def test_adaptive_kernels_have_the_smaller_squared_error(law):
    x, errors = np.linspace(-8, 8, 801), np.zeros(2)
    for seed in range(20):
        X = law.rvs(1000, random_state=seed)
        errors += [
            ((ds.KDE(adaptive=on).fit(X).pdf(x) - law.pdf(x)) ** 2).sum() for on in (True, False)
        ]
    assert errors[0] < errors[1]


def test_an_adaptive_fit_can_be_repeated_from_its_covariance():
    X = np.random.default_rng(7).poisson(2, 500)
    first = ds.KDE(adaptive=True).fit(X)
    assert_array_equal(ds.KDE(first.covariance_, adaptive=True).fit(X).pdf(X), first.pdf(X))


@pytest.mark.parametrize("law", [stats.t(3), stats.lognorm(1)])
def test_adaptive_kernels_beat_fixed_ones_on_long_tails(law):
    X, fresh = law.rvs(1000, random_state=0), law.rvs(4000, random_state=1)
    assert ds.KDE(adaptive=True).fit(X).score(fresh) > ds.KDE(adaptive=False).fit(X).score(fresh)


def test_adaptive_kernels_make_no_comb_of_rounded_data():
    model = ds.KDE(adaptive=True).fit(np.random.default_rng(6).normal(0, 3, 20_000).round())
    assert model.bandwidth_[0] * model.local_factors_.min() >= 0.5 - 1e-9
    assert_allclose(model.pdf([0, 0.5]), stats.norm.pdf([0, 0.5], scale=3), rtol=0.06)


def test_the_largest_floats_as_bounds_are_open_sides():
    model = ds.KDE(1.0, bounds=(-1e308, 1e308)).fit([1.0])
    assert_allclose([model.pdf(0), model.cdf(0)], [stats.norm.pdf(1), stats.norm.sf(1)], rtol=1e-6)
    assert_allclose(model.modes(), [[1]])
