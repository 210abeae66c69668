import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats

import densest as ds

RULES = ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_same_as_numpy(X, bins, weights=None, **options):
    model = ds.Histogram(bins, **options).fit(X, sample_weight=weights)
    counts, edges = np.histogramdd(X, bins, options.get("range"), weights=weights)
    for ours, theirs in zip(model.edges_, edges, strict=True):
        assert_array_equal(ours, theirs)
    assert_allclose(model.counts_, counts, rtol=1e-12)
    assert model.n_outside_ == len(X) - np.histogramdd(X, edges)[0].sum()
    return model


@pytest.mark.parametrize("n", [1, 7, 300, 40_001])
@pytest.mark.parametrize("d", [1, 2, 3, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_and_density_match_numpy_on_and_beside_edges(n, d, weighted):
    rng = np.random.default_rng(n + d)
    X = np.round(rng.normal(size=(n, d)), 1)
    X = np.nextafter(X, X + rng.integers(-1, 2, X.shape))
    X[0] = 0
    weights = rng.uniform(0.1, 9, n) if weighted else None
    model = assert_same_as_numpy(X, 10, weights, range=[(-1.3, 1.7)] * d)
    density, edges = np.histogramdd(X, model.edges_, weights=weights, density=True)
    queries = np.round(rng.normal(size=(203, d)), 1)
    bins = [np.searchsorted(e[1:-1], q, "right") for e, q in zip(edges, queries.T, strict=True)]
    expected = density[tuple(bins)] * ((queries >= -1.3) & (queries <= 1.7)).all(axis=1)
    assert_allclose(model.pdf(queries), expected, rtol=1e-12)
    assert_allclose(np.exp(model.logpdf(queries)), expected, rtol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(model)).pdf(queries), model.pdf(queries))
    assert model.pdf(np.empty((0, d))).shape == (0,)


@pytest.mark.parametrize("seed", range(30))
def test_any_edges_at_any_scale_are_exact(seed):
    rng = np.random.default_rng(seed)
    edges = []
    for _ in range(rng.integers(1, 4)):
        offset, scale = [(0, 1), (1.7e9, 1e-3), (0, 1e-300), (-1e300, 1e299)][rng.integers(4)]
        count = rng.integers(1, 30)
        jitter = rng.choice([0, 0.1, 0.49]) * rng.uniform(-1, 1, count + 1)
        edges.append(offset + scale * (np.arange(count + 1) + jitter) / 7)
    X = np.stack([rng.choice([*axis, *(axis[1:] / 2 + axis[:-1] / 2)], 999) for axis in edges], 1)
    X = np.nextafter(
        X, np.where(rng.random(X.shape) < 0.6, X, rng.choice([-np.inf, np.inf], X.shape))
    )
    X[:2] = [[1.7e308], [-1.7e308]]
    assert_same_as_numpy(X, edges)


def test_each_left_edge_lands_in_its_own_bin():
    model = ds.Histogram(100, range=(0, 1)).fit(np.linspace(0, 1, 101)[:-1])
    assert_array_equal(model.counts_, np.ones(100))


def test_forms_of_bins():
    X = normal(500, 3)
    assert_same_as_numpy(X, [3, np.array([-1, 0, 2.5]), 5])
    assert_same_as_numpy(np.full((10, 1), 0.1), 4)
    assert_array_equal(ds.Histogram([-1, 0, 2]).fit(X[:, 0]).edges_, [[-1, 0, 2]])
    mixed = ds.Histogram(["fd", 4, [0, 1]], range=[None, (0, None), None]).fit(X)
    assert_array_equal(mixed.edges_[1], np.linspace(0, X[:, 1].max(), 5))


@pytest.mark.filterwarnings("ignore:The number of bins estimated")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("limits", [None, (-0.5, 3.0)])
def test_rules_match_numpy(rule, limits):
    for x in normal(5), normal(777), normal(3000) + 3 * (normal(3000, seed=1) > 0.5):
        expected = np.histogram_bin_edges(x, rule, limits)
        assert_array_equal(ds.Histogram(rule, range=limits).fit(x).edges_[0], expected)


@pytest.mark.parametrize("rule", ["fd", "scott"])
def test_weighted_rules_use_the_effective_size(rule):
    x = np.random.default_rng(0).uniform(-4, 4, 50_000)
    weights = stats.norm.pdf(x)
    size = weights.sum() ** 2 / (weights**2).sum()
    width = np.diff(ds.Histogram(rule).fit(x, sample_weight=weights).edges_[0])[0]
    assert width == pytest.approx({"fd": 2.698, "scott": 3.491}[rule] / size ** (1 / 3), rel=0.03)


def test_auto_widths_above_one_column():
    X = normal(5000, 3) * [1, 1e-6, 1e6]
    widths = 3.5 * X.std(axis=0) * 5000 ** (-1 / 5)
    assert ds.Histogram().fit(X).counts_.shape == tuple(np.ceil(np.ptp(X, axis=0) / widths))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1e200])
def test_rules_do_not_depend_on_units(rule, scale):
    x, queries = normal(777), normal(50, seed=1)
    weights = np.exp(normal(777, seed=2))
    plain = ds.Histogram(rule).fit(x, sample_weight=weights)
    scaled = ds.Histogram(rule).fit((x + 5) * scale, sample_weight=weights * scale)
    assert_allclose(scaled.pdf((queries + 5) * scale) * scale, plain.pdf(queries), rtol=1e-9)


@pytest.mark.parametrize("rule", ["auto", "fd"])
@pytest.mark.parametrize("far", [1e4, 1e12, -1e300])
def test_an_outlier_costs_few_bins_and_no_resolution(rule, far):
    model = ds.Histogram(rule).fit(np.append(normal(2000), far))
    assert len(model.edges_[0]) < 60
    assert model.n_outside_ == 0
    assert_allclose(model.pdf([-1, 0, 1]), stats.norm.pdf([-1, 0, 1]), rtol=0.25)


def test_rounded_data_gives_no_comb():
    model = ds.Histogram().fit(np.round(normal(20_000), 1))
    queries = np.linspace(-1.5, 1.5, 200)
    assert_allclose(model.pdf(queries), stats.norm.pdf(queries), rtol=0.2)
    integers = np.random.default_rng(0).integers(0, 5, 60)
    assert_allclose(ds.Histogram().fit(integers).pdf(range(5)), np.bincount(integers) / 60)


def test_near_ties_do_not_set_the_width():
    model = ds.Histogram().fit([0.3] * 10 + [0.1 + 0.2] * 10 + [1, 2, 3])
    assert 0.1 < model.pdf(0.3) < 10


@pytest.mark.parametrize(("n", "d", "bins"), [(50, 9, 100), (300, 200, "auto")])
def test_many_cells_take_little_memory(n, d, bins):
    X = normal(n, d)
    model = ds.Histogram(bins).fit(X)
    log_volume = sum(np.log(axis[1] - axis[0]) for axis in model.edges_)
    assert_allclose(model.logpdf(X), -np.log(n) - log_volume)
    assert model.pdf(X.mean(axis=0)) == 0
    assert np.isfinite(model.logpdf(model.sample(20, random_state=0))).all()
    assert len(pickle.dumps(model)) < 2 * X.nbytes + 20_000
    with pytest.raises(ValueError, match="past the limit"):
        _ = model.counts_


def test_weights_keep_their_size():
    model = ds.Histogram([0, 1, 2]).fit([0.5, 1.5], sample_weight=[1e17, 1])
    assert_array_equal(model.counts_, [1e17, 1])
    assert_allclose([model.pdf(1.5), model.sf(1.0), model.sf(1.5)], [1e-17, 1e-17, 5e-18])
    small = np.array([100, 100], np.int8)
    assert ds.Histogram(1).fit([0, 1], sample_weight=small).counts_ == [200]
    huge = ds.Histogram(2).fit([0, 0, 1], sample_weight=[1e308] * 3)
    assert_allclose(huge.pdf([0, 1]), [4 / 3, 2 / 3])


def test_zero_weights_drop_their_rows():
    x = normal(400)
    weights = np.repeat([2.0, 0.0], 400)
    model = ds.Histogram().fit(np.append(x, x + 50), sample_weight=weights)
    plain = ds.Histogram().fit(x)
    assert_array_equal(model.edges_, plain.edges_)
    assert model.n_outside_ == 0
    assert_allclose(model.ppf([0, 0.3, 1]), plain.ppf([0, 0.3, 1]))
    assert_allclose(model.levels([0.5, 0.9]), plain.levels([0.5, 0.9]))


def test_threads_change_no_count():
    X, weights = normal(1_100_000, 2), np.arange(1_100_000.0) % 7 + 1
    for given in None, weights:
        fits = [ds.Histogram(9, n_threads=n).fit(X, sample_weight=given) for n in (1, 3)]
        assert_array_equal(fits[0].counts_, fits[1].counts_)
        assert fits[0].counts_.sum() == (len(X) if given is None else weights.sum())
    assert_array_equal(fits[0].pdf(X), fits[1].pdf(X))


def test_the_model_shares_nothing_with_its_inputs():
    x, edges = normal(100), np.linspace(-3, 3, 7)
    model = ds.Histogram(edges).fit(x)
    before = model.counts_.copy()
    x[:], edges[:] = 0, 0
    assert_array_equal(model.counts_, before)
    assert model.pdf(0.5) == pytest.approx(before[3] / before.sum())


@pytest.mark.parametrize("n", [12, 2000])
def test_tails_and_quantiles(n):
    x = normal(n)
    model = ds.Histogram(np.linspace(-2, 2, 30) ** 3).fit(x)
    reference = stats.rv_histogram(np.histogram(x, model.edges_[0]), density=False)
    points, shares = np.linspace(-9, 9, 101), np.linspace(0.001, 0.999, 50)
    assert_allclose(model.cdf(points), reference.cdf(points), atol=1e-14)
    assert_allclose(model.sf(points), reference.sf(points), atol=1e-14)
    assert_allclose(model.cdf(model.ppf(shares)), shares, rtol=1e-11)
    assert stats.kstest(model.sample(100_000, random_state=0)[:, 0], reference.cdf).pvalue > 0.01


@pytest.mark.parametrize("n", [15, 500])
def test_draws_and_grid_in_two_columns(n):
    model = ds.Histogram([4, 5]).fit(normal(n, 2))
    drawn = np.histogramdd(model.sample(50_000, random_state=0), model.edges_)[0]
    assert_allclose(drawn / 50_000, model.counts_ / n, atol=0.008)
    assert model.sample(0).shape == (0, 2)
    axes, density = model.grid(400)
    assert density.mean() * np.ptp(axes[0]) * np.ptp(axes[1]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("ends", "edges"),
    [(None, [-0.5, 0, 0.5]), ((0, None), [0, 0.25, 0.5]), ((None, 0), [-0.5, -0.25, 0])],
)
def test_a_constant_column_keeps_to_an_end_that_was_given(ends, edges):
    assert ds.Histogram(2, range=ends).fit([0, 0, 0]).edges_[0].tolist() == edges


@pytest.mark.parametrize("weighted", [False, True])
def test_levels_cover_new_data(weighted):
    weights = np.random.default_rng(2).uniform(0.2, 1, 4000) if weighted else None
    model = ds.Histogram(50).fit(normal(4000, 2), sample_weight=weights)
    fresh = model.pdf(normal(40_000, 2, seed=1))
    for share in 0.3, 0.5, 0.8:
        level = model.levels(share)
        assert (fresh >= level).mean() > share - 0.03
        assert (fresh > level * 1.001).mean() < share + 0.03
    assert model.levels(0.99) == 0


@pytest.mark.parametrize(("n", "d", "bins"), [(500, 1, 200), (500, 2, 20), (3000, 3, 40)])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_levels_take_repeats_as_one_heavier_row(n, d, bins, shuffled, weighted):
    rng = np.random.default_rng(2)
    X, rows = normal(n, d), np.arange(n).repeat(rng.integers(1, 9, n))
    rows = rng.permutation(rows) if shuffled else rows
    weights = rng.uniform(0.2, 1, len(rows)) if weighted else None
    repeated = ds.Histogram(bins, range=(-2, 2)).fit(X[rows], sample_weight=weights)
    merged = ds.Histogram(bins, range=(-2, 2)).fit(X, sample_weight=np.bincount(rows, weights))
    shares = [0.05, 0.1, 0.3, 0.5, 0.8]
    assert merged.levels(0.05) > 0
    assert_allclose(repeated.levels(shares), merged.levels(shares), rtol=1e-9)


@pytest.mark.parametrize("n", [1000, 10_000])
def test_levels_take_ties_from_rounding_as_separate_rows(n):
    edges = np.arange(-20.5, 21) / 10
    model = ds.Histogram([edges, edges]).fit(normal(n, 2).round(1))
    unrounded = ds.Histogram([edges, edges]).fit(normal(n, 2))
    assert_array_equal(model.levels([0.1, 0.3, 0.5]), unrounded.levels([0.1, 0.3, 0.5]))


@pytest.mark.parametrize("bins", [3, 1000, [[0, 0.1, 5], [0, 1]], "auto"])
@pytest.mark.parametrize("row", [0, 517, 1002])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_the_counting_pass_finds_bad_values(bins, row, bad):
    frame = pd.DataFrame(normal(1003, 2), columns=["a", "b"])
    frame.loc[row, "b"] = bad
    with pytest.raises(ValueError, match=f"row {row}, column 'b'"):
        ds.Histogram(bins, range=[(0, 5), (0, 1)]).fit(frame)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bins": [0, 1, 1, 2]}, ValueError, "must increase, but edge 1"),
        ({"bins": [0, np.inf]}, ValueError, "finite edges"),
        ({"bins": [-1e308, 1e308]}, ValueError, "too wide"),
        ({"bins": [[1.0]]}, ValueError, "at least 2 edges"),
        ({"bins": []}, ValueError, "at least 2 edges"),
        ({"bins": [[0, 1], [0, 1]]}, ValueError, "2 entries, but X has 1"),
        ({"bins": 0}, ValueError, "at least 1"),
        ({"bins": 10**12}, ValueError, "at most"),
        ({"bins": 2.5}, TypeError, "integer"),
        ({"bins": "best"}, ValueError, "'sturges'"),
        ({"range": (1, 0)}, ValueError, "low must be below high"),
        ({"range": (0, np.nan)}, ValueError, "low must be below high"),
        ({"range": (50, 60)}, ValueError, "No row"),
        ({"bins": 3, "range": (50, 60)}, ValueError, "No row"),
        ({"bins": 3, "range": (50, None)}, ValueError, "No row"),
        ({"bins": 9, "range": (1, 1 + 4e-16)}, ValueError, "no room"),
        ({"bins": [0, 1], "range": (0, 2)}, ValueError, "differs"),
    ],
)
def test_bad_options_leave_a_fitted_model_as_it_was(options, error, message):
    model = ds.Histogram(3).fit([0, 1, 2])
    with pytest.raises(error, match=message):
        model.set_params(**{"bins": "auto", **options}).fit(normal(20))
    assert_array_equal(model.counts_, [1, 1, 1])


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.nan], [1]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        ds.Histogram(2).fit([0, 1], sample_weight=weights)


def test_a_rule_needs_spread_or_a_range():
    with pytest.raises(ValueError, match="column 1 of X, which is constant"):
        ds.Histogram().fit(np.c_[normal(10), np.full(10, 0.1)])
    assert ds.Histogram(range=(0, 2)).fit([0.1] * 10).pdf(0.1) == 0.5


@pytest.mark.parametrize("step", [1, 0.1, 0.0254])
@pytest.mark.parametrize(("n", "d"), [(300, 1), (100_000, 1), (3000, 2)])
def test_each_bin_holds_whole_rounding_steps(step, n, d):
    model = ds.Histogram().fit((128 + 40 * normal(n, d)).round() * step)
    for edges in model.edges_:
        assert_allclose(edges / step % 1, 0.5, atol=1e-6)


def test_the_last_bin_of_a_lattice_is_as_high_as_the_rest():
    model = ds.Histogram().fit(np.arange(101).repeat(30))
    assert_allclose(model.pdf(np.arange(101)), 1 / 101)


def test_uneven_steps_leave_no_bin_empty():
    inches = (67 + 4 * normal(200_000)).round()
    heights = np.linspace(1.6, 1.8, 200)
    expected = stats.norm.pdf(heights, 67 * 0.0254, 4 * 0.0254)
    assert_allclose(ds.Histogram().fit((inches * 0.0254).round(2)).pdf(heights), expected, rtol=0.3)
    counts = np.random.default_rng(0).poisson(6, 20_000)
    assert ds.Histogram().fit(np.log1p(counts)).pdf(np.linspace(0, 2.5, 200)).all()


@pytest.mark.parametrize("code", [[9999], [99], [-999] * 30])
@pytest.mark.parametrize("mean", [0.02, 0.2, 3])
def test_counts_beside_a_code_get_a_bin_each(code, mean):
    x = np.append(np.random.default_rng(0).poisson(mean, 5000), code)
    values, counts = np.unique(x, return_counts=True)
    assert_allclose(ds.Histogram().fit(x).pdf(values), counts / len(x))


def test_a_scale_with_favourite_answers_keeps_every_answer():
    x = np.arange(11).repeat([900, 100, 100, 100, 100] * 2 + [900])
    assert_array_equal(ds.Histogram().fit(x).counts_, np.bincount(x))


def test_an_atom_and_an_outlier_leave_the_rest_its_shape():
    x = np.concatenate([np.zeros(16_000), np.random.default_rng(0).uniform(1, 2, 4000), [1e3]])
    assert_allclose(ds.Histogram().fit(x).pdf([0.6, 1.5]), [0, 0.2], atol=0.03)


def test_named_rules_keep_their_width_on_rounded_data():
    x = (128 + 40 * normal(5000)).round()
    for rule in "fd", "scott", "sturges":
        assert_array_equal(ds.Histogram(rule).fit(x).edges_[0], np.histogram_bin_edges(x, rule))


@pytest.mark.parametrize("bins", [*RULES, 40])
@pytest.mark.parametrize(
    "X", [normal(3000, 1).round(1), normal(2000, 2).round(1), normal(200, 2).repeat(5, axis=0)]
)
def test_a_tally_is_its_rows(bins, X):
    values, counts = np.unique(X, axis=0, return_counts=True)
    rows = ds.Histogram(bins).fit(X)
    tally = ds.Histogram(bins).fit(values, sample_weight=counts, weight_kind="counts")
    for ours, theirs in zip(tally.edges_, rows.edges_, strict=True):
        assert_allclose(ours, theirs, atol=1e-12)
    assert_allclose(tally.levels([0.1, 0.5, 0.9]), rows.levels([0.1, 0.5, 0.9]), rtol=1e-9)
    assert tally.n_effective_ == pytest.approx(rows.n_effective_)


def test_a_possible_tally_warns_only_where_a_rule_reads_it():
    values, counts = np.unique(normal(3000).round(1), return_counts=True)
    with pytest.warns(UserWarning, match="weight_kind") as caught:
        ds.Histogram().fit(values, sample_weight=counts)
    assert caught[0].filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ds.Histogram(10).fit(values, sample_weight=counts)


def test_repeated_rows_get_the_bins_of_the_distinct_ones():
    X = normal(300, 2)
    repeated = ds.Histogram().fit(X.repeat(10, axis=0))
    assert repeated.n_effective_ == pytest.approx(300)
    assert repeated.counts_.shape == ds.Histogram().fit(X).counts_.shape


def test_levels_of_a_chain_cover_new_data():
    fresh, r, held = normal(20_000, 2, seed=99), np.exp(-1 / 50), []
    for seed in range(8):
        chain = signal.lfilter([np.sqrt(1 - r * r)], [1, -r], normal(5500, 2, seed=seed), axis=0)
        model = ds.Histogram(25).fit(chain[500:], dependence="serial")
        assert 20 < model.n_effective_ < 100  # in theory 50
        held.append(np.mean(model.pdf(fresh) >= model.levels(0.7)))
    assert np.mean(held) == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(
    "x", [[0.3, 0.1 + 0.2], [1e16] * 3, [1e16, 1e16 + 16], [-1e300] * 2, [np.finfo(float).max]]
)
def test_values_too_close_for_the_bins_are_given_room(x):
    model = ds.Histogram(10).fit(x)
    assert model.counts_.shape == (10,)
    assert model.counts_.sum() == len(x)
    assert 0 < model.pdf(x[0]) == pytest.approx(model.pdf(x[-1]))
    assert model.pdf(x[0]) < 11
    assert np.isfinite(model.levels(0.5))


def test_edges_cannot_be_changed_from_outside():
    model = ds.Histogram(4).fit(normal(50, 2))
    with pytest.raises(ValueError, match="read-only"):
        model.edges_[0][0] = 0
    model.edges_.clear()
    assert len(model.edges_) == 2


@pytest.mark.parametrize("seed", range(5))
def test_fine_rounding_hardly_moves_the_edges(seed):
    x = (100 * normal(300, seed=seed)).round()
    ours, theirs = ds.Histogram().fit(x).edges_[0], np.histogram_bin_edges(x, "auto")
    assert_allclose(ours, theirs, atol=len(theirs) / 2)  # half a step for each bin


@pytest.mark.parametrize("n", [3000, 200_000])
def test_float32_counts_as_unrounded(n):
    x = normal(n).astype(np.float32)
    expected = np.histogram_bin_edges(x.astype(float), "auto")
    assert_array_equal(ds.Histogram().fit(x).edges_[0], expected)


def test_a_long_tail_puts_no_mass_below_the_lowest_value():
    x = np.exp(2 * normal(1000))
    edges = ds.Histogram().fit(x).edges_[0]
    assert edges[0] == x.min()
    assert edges[1] - edges[0] == pytest.approx(2 * stats.iqr(x) / 10)


def test_one_column_of_few_uneven_values_keeps_its_bins():
    x = np.random.default_rng(0).choice(normal(30), 2000)
    assert_array_equal(ds.Histogram().fit(x).edges_[0], np.histogram_bin_edges(x, "auto"))


def test_tied_values_at_the_ends_of_float64():
    assert ds.Histogram().fit([-8e307, 8e307] * 4).counts_[[0, -1]].tolist() == [4, 4]


def test_a_rounded_outlier_is_no_spike():
    x = (100 + 30 * normal(60)).round()
    for far in range(2000, 2030):
        model = ds.Histogram().fit(np.append(x, far))
        assert model.pdf(far) < 0.1 * model.pdf(x).max()
