"""Sharded densities against the same estimator on one machine."""

import runpy
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds
from densest._selection.bandwidth import likelihood
from densest.distributed import Sharded, _neighbours, _summary

rng = np.random.default_rng(0)
# Sorted, with empty and tiny shards, and more of them than are merged at once.
CHUNKS = (0, 1, 150, 0, 2, 60, 3, 4, 5, 6, 69, 100, 0)
SMOOTH = rng.normal(size=(400, 2)) @ [[1, 0.5], [0, 2]]
SMOOTH = SMOOTH[SMOOTH[:, 0].argsort()]
QUERIES = np.vstack([2 * rng.normal(size=(40, 2)), SMOOTH[::40], [[60, -90]]])
WEIGHTS = rng.lognormal(size=400) * (rng.random(400) > 0.2) * np.geomspace(1e-3, 1e3, 400)
WEIGHTS[151:213] = 0  # two whole shards

MODELS = [
    ds.KDE(rtol=0),
    ds.KDE("scott", "epanechnikov", adjust=1.5, rtol=0),
    ds.KDE([0.3, 0.5], adaptive=True, rtol=0),
    ds.KDE([0.1, 0.2], adaptive="tails", rtol=0),
    ds.ParzenWindow(),
    ds.ParzenWindow("silverman"),
    ds.KNNDensity(),
    ds.KNNDensity(7, metric="chebyshev", scale="std"),
    ds.Histogram(),
    ds.Histogram([4, 30], range=[(-1, 2), (None, 3)]),
]


@pytest.fixture(autouse=True)
def _in_this_thread():
    """Tests that ask for `client` use the cluster instead."""
    with dask.config.set(scheduler="synchronous"):
        yield


def compare(model, X, queries, weights=None, chunks=CHUNKS):
    lazy_weights = None if weights is None else da.from_array(weights, 77)
    sharded = Sharded(model).fit(da.from_array(X, (chunks, 1)), sample_weight=lazy_weights)
    whole = type(model)(**model.get_params()).fit(X, sample_weight=weights)
    assert_allclose(sharded.logpdf(queries), whole.logpdf(queries), rtol=1e-10, atol=1e-10)
    return sharded, whole


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_shards_give_the_one_machine_answer(model, weights):
    sharded, whole = compare(model, SMOOTH, QUERIES, weights)
    lazy = sharded.pdf(da.from_array(QUERIES, ((20, 0, 31), 1)))
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), whole.pdf(QUERIES), rtol=1e-9)
    for name in ("covariance_", "bandwidth_", "width_", "k_", "counts_", "n_outside_"):
        assert hasattr(sharded, name) == hasattr(whole, name)
        assert_allclose(getattr(sharded, name, 0), getattr(whole, name, 0), rtol=1e-12)
    assert sharded.n_shards_ == (
        10
        if weights is None
        else len([part for part in np.split(weights, np.cumsum(CHUNKS)) if part.any()])
    )
    assert not hasattr(model, "n_features_in_")


def test_the_promise_holds_against_a_direct_sum():
    model = Sharded(ds.KDE(0.2, rtol=1e-4)).fit(da.from_array(SMOOTH, (CHUNKS, 2)))
    terms = -(((QUERIES[:, None] - SMOOTH) / 0.2) ** 2).sum(axis=2) / 2
    exact = np.logaddexp.reduce(terms, axis=1) - np.log(400 * 2 * np.pi * 0.04)
    assert_allclose(model.logpdf(QUERIES), exact, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": [(0, None), None]},
        {"bandwidth": "scott", "log": [True, False]},
        {"bandwidth": "scott", "period": [None, 3]},
        {"log": [True, False], "period": [None, 3], "adaptive": True},
    ],
    ids=str,
)
def test_bounds_logs_and_periods(options):
    X = np.column_stack([np.exp(SMOOTH[:, 0]), SMOOTH[:, 1]])
    compare(ds.KDE(rtol=0, **options), X, QUERIES, WEIGHTS)


@pytest.mark.parametrize("model", [ds.KDE("scott", rtol=0), ds.KNNDensity(scale="std")], ids=repr)
def test_an_offset_costs_no_digits(model):
    compare(model, SMOOTH + 1.7e9, QUERIES + 1.7e9)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("k", [1, 5, 40])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_ties_and_copies_that_span_shards(metric, k, weights):
    X = rng.permutation(SMOOTH.round()) * 0.1
    X[::2] = X[::2] + 0.3 - 0.1 - 0.2  # the same, but for the last bits
    X[1:151] = X[1]  # a shard of one point
    queries = np.vstack([X[::9], X[::9] + 0.05, QUERIES * 0.1])
    compare(ds.KNNDensity(k, metric=metric), X, queries, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [1, 12])
def test_a_shard_may_hold_far_more_than_its_share_of_the_neighbours(weighted, digits):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(4000, 2))
    X[10:190] = 1 + 0.03 * X[10:190]  # the first shard's range stays like the others'
    X, weights = X.round(digits), rng.random(4000) if weighted else None
    queries = np.vstack([X[:200:7], QUERIES])
    sharded, whole = compare(ds.KNNDensity(60), X, queries, weights, chunks=200)
    lazy = sharded.logpdf(da.from_array(queries, 9))
    assert_allclose(lazy.compute(), whole.logpdf(queries), rtol=1e-10)


@pytest.mark.parametrize(
    "model", [ds.KDE(adaptive=True), ds.ParzenWindow("scott"), ds.KNNDensity(scale="std")], ids=repr
)
def test_the_source_is_read_once_and_is_neither_changed_nor_shared(model):
    X, reads = SMOOTH.copy(), []

    def read():
        reads.append(1)
        return X

    sharded = Sharded(model).fit(da.from_delayed(dask.delayed(read)(), X.shape, float))
    assert_array_equal(X, SMOOTH)
    X[:] = 0
    assert_allclose(sharded.logpdf(QUERIES), model.fit(SMOOTH).logpdf(QUERIES), atol=3e-6)
    assert len(reads) == 1


@pytest.mark.parametrize("model", [ds.KDE(0.01), ds.KNNDensity(1), ds.Histogram(2)], ids=repr)
def test_a_weight_that_underflows_beside_another_shard_drops_its_row(model):
    weights = np.array([1e200, 1e200, 1e-200, 1e-200, 1e-100, 1e-200])
    compare(model, np.arange(6.0)[:, None], [0.9, 2.9, 5.0], weights, chunks=2)


def test_adaptive_kernels_on_rounded_data_in_one_column():
    compare(ds.KDE(adaptive=True, rtol=0), SMOOTH[:, 1:].round(), QUERIES[:, 1])


def test_counts_are_exact_on_the_edges_of_windows():
    X = SMOOTH.round(1)
    sharded, whole = compare(ds.ParzenWindow(0.4), X, X)
    assert_array_equal(sharded.pdf(X), whole.pdf(X))


def test_a_histogram_of_more_cells_than_rows():
    X = rng.normal(size=(400, 9))
    compare(ds.Histogram(20, range=(-2, 2)), X, X, WEIGHTS)
    compare(ds.Histogram(5, range=(2.2, 3)), SMOOTH[:, :1], SMOOTH[:, :1])


@pytest.mark.parametrize("model", [ds.KDE(1), ds.ParzenWindow(), ds.KNNDensity(), ds.Histogram()])
def test_shapes_of_queries(model, monkeypatch):
    monkeypatch.setattr(_neighbours, "CANDIDATE_BYTES", 1000)
    for X, shapes in [(SMOOTH, [(2,), (0, 2), (3, 4, 2)]), (SMOOTH[:, 0], [(), (5, 1), (4, 3)])]:
        sharded, whole = Sharded(model).fit(da.from_array(X, 250)), model.fit(X)
        for queries in (rng.normal(size=shape) for shape in shapes):
            expected = whole.pdf(queries)
            assert_allclose(sharded.pdf(queries), expected, rtol=3e-6, strict=True)
            lazy = sharded.pdf(da.from_array(queries))
            assert lazy.shape == expected.shape
            assert_allclose(lazy.compute(), expected, rtol=3e-6, strict=True)


@pytest.mark.parametrize("model", [ds.KDE(rtol=0), ds.KNNDensity()], ids=repr)
def test_frames(model):
    frame = dd.from_pandas(pd.DataFrame(SMOOTH, columns=["a", "b"]).assign(w=WEIGHTS), 3)
    sharded = Sharded(model).fit(frame[["a", "b"]], sample_weight=frame["w"])
    expected = model.fit(SMOOTH, sample_weight=WEIGHTS).pdf(SMOOTH)
    assert_allclose(sharded.pdf(frame[["a", "b"]]).compute(), expected, rtol=1e-10)
    with pytest.raises(ValueError, match=r"fitted on \['a', 'b'\]"):
        sharded.pdf(frame[["b", "a"]])


@pytest.mark.parametrize("weighted", [False, True])
def test_rules_on_a_part_are_close_and_do_not_depend_on_the_chunks(weighted, monkeypatch):
    monkeypatch.setattr(_summary, "MOST_ROWS", 5000)
    x = np.sort(np.random.default_rng(1).normal(size=100_000))
    weights = np.exp(x / 2) if weighted else None

    def fit(model, chunks=30_000):
        return Sharded(model).fit(da.from_array(x, chunks), sample_weight=weights)

    whole = ds.KDE().fit(x, sample_weight=weights).bandwidth_
    assert_allclose(fit(ds.KDE()).bandwidth_, whole, rtol=0.1)
    assert_allclose(fit(ds.KDE()).bandwidth_, fit(ds.KDE(), 7001).bandwidth_, rtol=1e-9)
    assert_allclose(fit(ds.ParzenWindow()).width_, 12**0.5 * whole, rtol=0.1)
    (edges,), (expected,) = fit(ds.Histogram()).edges_, ds.Histogram().fit(x, None, weights).edges_
    assert_array_equal(edges[[0, -1]], expected[[0, -1]])
    assert len(edges) == pytest.approx(len(expected), rel=0.1)


def spoiled(array, value):
    array = array.copy()
    array[300] = value
    return array


@pytest.mark.parametrize(
    ("model", "X", "weights", "message"),
    [
        (ds.KDE(), spoiled(SMOOTH, np.nan), None, "NaN .* row 300, column 0"),
        (ds.KDE(), SMOOTH, spoiled(WEIGHTS, -1), "-1.0 at row 300"),
        (ds.KDE(), SMOOTH, 0 * WEIGHTS, "zero in every row"),
        (ds.KDE(), SMOOTH, WEIGHTS[1:], "one weight for each row"),
        (ds.KDE(), SMOOTH[:0], None, "no rows"),
        (ds.KDE(bounds=(-99, 99)), spoiled(SMOOTH, 100), None, "row 300, column 0"),
        (ds.KDE("scott"), SMOOTH * [1, 0], None, "column 1 of X, which is constant"),
        (ds.KDE("scot"), SMOOTH, None, "Unknown bandwidth rule"),
        (ds.KDE(kernel="box"), SMOOTH, None, "Unknown kernel"),
        (ds.KDE(1, n_threads=0), SMOOTH, None, "n_threads"),
        (ds.KNNDensity(401), SMOOTH, None, "400 sample"),
        (ds.KNNDensity(), SMOOTH * 0, None, "All 400 rows"),
        (ds.Histogram(3, range=(50, 60)), SMOOTH, None, "No row"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_model_as_it_was(model, X, weights, message):
    sharded = Sharded(ds.ParzenWindow(1)).fit(da.from_array(SMOOTH))
    before = sharded.pdf(QUERIES)
    with pytest.raises(ValueError, match=message):
        sharded.set_params(estimator=model).fit(da.from_array(X, 70), sample_weight=weights)
    assert_array_equal(sharded.pdf(QUERIES), before)


def test_wrong_kinds_of_object_are_refused():
    with pytest.raises(TypeError, match="KDE, ParzenWindow, KNNDensity or Histogram"):
        Sharded(ds.Gaussian()).fit(da.from_array(SMOOTH))
    with pytest.raises(TypeError, match="must be a Dask array"):
        Sharded(ds.KDE()).fit(SMOOTH)
    with pytest.raises(ValueError, match="not fitted"):
        Sharded(ds.KDE()).pdf(QUERIES)


def counted_frame(table, reads):
    """A frame of four partitions, one of them empty, that notes each read of one."""

    def read(start, stop):
        reads.append(start)
        return table[start:stop]

    ends = [0, 150, 151, 151, len(table)]
    parts = [dask.delayed(read)(*pair) for pair in pairwise(ends)]
    return dd.from_delayed(parts, meta=table[:0])


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (ds.KDE(), None),
        (ds.KDE(0.3), "array"),
        (ds.KDE(0.3), "column"),
        (ds.ParzenWindow(), None),
        (ds.KNNDensity(), None),
        (ds.Histogram(5, range=(-3, 3)), None),
    ],
    ids=repr,
)
def test_a_frame_is_read_once(model, weights):
    reads, table = [], pd.DataFrame(SMOOTH, columns=["a", "b"]).assign(w=1 + WEIGHTS)
    frame, plain = counted_frame(table, reads), None if weights is None else 1 + WEIGHTS
    given = frame["w"] if weights == "column" else plain
    sharded = Sharded(model).fit(frame[["a", "b"]], sample_weight=given)
    assert_allclose(sharded.pdf(SMOOTH), model.fit(SMOOTH, None, plain).pdf(SMOOTH), rtol=3e-6)
    assert (sorted(reads), sharded.n_shards_) == ([0, 150, 151, 151], 3)


@pytest.mark.parametrize(
    "model", [ds.KDE(), ds.Histogram(), ds.Histogram(3, range=(0, 1))], ids=repr
)
def test_errors_in_a_frame_count_the_rows_of_the_whole(model):
    table = pd.DataFrame(spoiled(SMOOTH, np.inf), columns=["a", "b"])
    with pytest.raises(ValueError, match="infinity in row 300, "):
        Sharded(model).fit(counted_frame(table, []))
    with pytest.raises(ValueError, match="no rows"):
        Sharded(model).fit(counted_frame(table[:0], []))


def test_an_old_dask_is_named(monkeypatch):
    monkeypatch.setattr(dask, "__version__", "2025.1.0")
    with pytest.raises(ImportError, match=r"needs Dask 2025\.4\.1 or later"):
        runpy.run_path(ds.distributed.__file__)


@pytest.mark.parametrize("model", MODELS[::4], ids=repr)
def test_rows_of_zero_weight_may_have_gaps_also_in_whole_chunks(model):
    table = np.where(WEIGHTS[:, None] > 0, SMOOTH, np.nan)
    sharded = Sharded(model).fit(da.from_array(table, (CHUNKS, 2)), sample_weight=WEIGHTS)
    assert_allclose(sharded.pdf(QUERIES), model.fit(SMOOTH, None, WEIGHTS).pdf(QUERIES), rtol=1e-9)


def test_a_sharp_peak_gets_the_bandwidth_of_one_machine(monkeypatch):
    monkeypatch.setattr(_summary, "MOST_ROWS", 2**17)
    monkeypatch.setattr(likelihood, "_PEAK_ROWS", 2**17)
    X = np.random.default_rng(0).lognormal(0, 2, (200_000, 2))
    whole = ds.KDE().fit(X).bandwidth_
    assert whole[0] == pytest.approx(whole[1], rel=0.1)  # the columns have one distribution
    sharded = Sharded(ds.KDE()).fit(da.from_array(X[X[:, 0].argsort()], (100_000, 2)))
    assert_allclose(sharded.bandwidth_, whole, rtol=0.1)
