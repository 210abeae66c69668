"""Numbers in other libraries' containers, rows that do not count, and shapes that are mistakes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds

RNG = np.random.default_rng(0)
X = RNG.normal([30, 50], 8, (120, 2)).round()
Y = (X[:, 0] + RNG.normal(0, 8, 120) > 30).astype(int)
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}
DENSITIES = [
    ds.KDE("scott", adaptive=True),
    ds.KDE("scott", adaptive="tails"),
    ds.ParzenWindow("scott"),
    ds.KNNDensity(),
    ds.SphericalKDE(300),
    ds.Histogram(4),
    ds.Gaussian(),
    ds.GaussianMixture(2),
]
CLASSIFIERS = [ds.BayesClassifier(ds.Gaussian()), ds.KNNClassifier(9)]
every = pytest.mark.parametrize("model", DENSITIES + CLASSIFIERS, ids=repr)


class Subclass(pd.DataFrame):
    pass


CONTAINERS = {
    "xarray": xr.DataArray(X),
    "xarray of Dask": xr.DataArray(da.from_array(X)),
    "Pint": pint.Quantity(X, "m"),
    "Arrow": pa.table(COLUMNS),
    "Arrow batch": pa.record_batch(COLUMNS),
    "Arrow chunks": pa.concat_tables([pa.table(COLUMNS)[:50], pa.table(COLUMNS)[50:]]),
    "Int128": pl.DataFrame(COLUMNS).cast(pl.Int128),
    "Decimal": pl.DataFrame(COLUMNS).cast(pl.Decimal(9, 2)),
    "pandas on Arrow": pd.DataFrame(COLUMNS).astype("int16[pyarrow]"),
    "sparse columns": pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 30.0)),
    "repeated names": pd.DataFrame(X, columns=["a", "a"]),
    "subclass": Subclass(COLUMNS),
}


def answer(model, queries=X):
    return getattr(model, "predict_proba" if hasattr(model, "classes_") else "logpdf")(queries)


@every
@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
def test_each_container_is_read_as_its_array(model):
    model.fit(X, Y)
    expected = {rows: answer(model, X[:rows]) for rows in (1, 120)}
    for name, table in CONTAINERS.items():
        model.fit(table, Y)
        for rows, values in expected.items():  # a short frame takes a quicker way in
            assert_array_equal(answer(model, table[:rows]), values, name, strict=True)


@pytest.mark.parametrize(
    "kind",
    [
        pa.array,
        lambda x: pa.chunked_array([x]),
        lambda x: pl.Series(x).cast(pl.Int128),
        xr.DataArray,
    ],
)
def test_one_column_in_any_container(kind):
    x, y, weights = X[:, 0], Y, X[:, 1]
    expected = ds.KNNClassifier(9).fit(x, y, weights).predict_proba(x)
    assert_array_equal(
        answer(ds.KNNClassifier(9).fit(kind(x), kind(y), kind(weights)), kind(x)), expected
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("cell", "message"),
    [(np.array(["2020-01-01"], "M8[ms]"), "'b' of X holds dates"), (["1"], "'b' of X holds")],
)
def test_one_query_is_checked_as_a_long_table_is(library, cell, message):
    with pytest.raises(ValueError, match=message):
        ds.Gaussian().fit(X).pdf(library({"a": [1.0], "b": cell}))


TIMES = 1_700_000_000_000_000_000 + 100 * np.arange(120)


@pytest.mark.parametrize(
    "table",
    [
        TIMES,
        -TIMES,
        TIMES.astype(np.uint64),
        TIMES.tolist(),
        [time * 10**6 for time in TIMES.tolist()],
        [[time, 0.5] for time in TIMES.tolist()],
        np.column_stack([np.arange(120), TIMES]),
        pd.Series(TIMES, dtype="Int64"),
        *(
            library({"t": TIMES[:rows], "x": X[:rows, 0]})
            for library in (pd.DataFrame, pl.DataFrame, pa.table)
            for rows in (5, 120)
        ),
    ],
)
def test_integers_that_float64_would_merge_are_refused(table):
    with pytest.raises(ValueError, match=r"cannot tell apart.* Subtract an offset"):
        ds.ParzenWindow(250).fit(table)


def test_large_integers_that_stay_distinct_are_read():
    seconds = np.repeat(1_700_000_000 + np.arange(50), 2) * 10**9 + 1
    model = ds.ParzenWindow(2.5e9).fit(seconds)
    assert model.count(seconds[10:20]).tolist() == [6] * 10
    with pytest.raises(ValueError, match="cannot tell apart"):
        model.count(TIMES)


@pytest.mark.parametrize("kind", [np.array, pl.Series, pa.array])
def test_large_integers_are_exact_as_classes(kind):
    model = ds.KNNClassifier(1).fit([0, 1], kind(TIMES[:2]))
    assert model.predict([0, 1]).tolist() == TIMES[:2].tolist()


@every
@pytest.mark.parametrize("gap", [np.nan, np.inf])
def test_a_row_of_zero_weight_may_have_gaps(model, gap):
    kept = np.arange(120) % 5 > 0
    weights, table, labels = kept * 1.0, X.copy(), np.where(kept, Y, np.nan)
    table[~kept, 0] = gap
    table[0] = X[0]
    expected = answer(model.fit(X[kept], Y[kept]))
    assert_allclose(answer(model.fit(table, labels, weights)), expected, 1e-12)
    if hasattr(model, "score"):
        assert model.score(table, labels, weights) == pytest.approx(model.score(X[kept], Y[kept]))
    if hasattr(model, "bic"):
        assert model.bic(table, weights) == pytest.approx(model.bic(X[kept]))
    if hasattr(model, "loo_logpdf"):
        logs = model.loo_logpdf()
        assert_array_equal(np.isnan(logs), ~np.isfinite(table[:, 0]))
        assert logs[0] == pytest.approx(model.logpdf(X[0]))
    if hasattr(model, "kneighbors") and not hasattr(model, "classes_"):
        distances, rows = model.kneighbors()
        assert np.isnan(distances[5]).all()
        assert (rows[5] == -1).all()
        assert_array_equal(rows[0], model.kneighbors(X[0])[1][0])
    table[7, 1] = gap
    for call in filter(None, (model.fit, getattr(model, "score", None))):
        with pytest.raises(ValueError, match="row 7, column 1"):
            call(table, labels, weights)


def test_a_missing_label_is_found_among_the_rows_that_count():
    labels = pl.Series([None, 1, None, 2])
    with pytest.raises(ValueError, match=r"missing label .* row 2"):
        ds.KNNClassifier(1).fit([1, 2, 3, 4], labels, [0, 1, 1, 1])
    assert ds.KNNClassifier(1).fit([1, 2, 3, 4], labels, [0, 1, 0, 1]).classes_.tolist() == [1, 2]


def test_a_dask_frame_is_fitted_and_scored():
    lazy = dd.from_pandas(pd.DataFrame(COLUMNS), npartitions=3)
    expected = ds.Gaussian().fit(X).score(X, sample_weight=X[:, 0])
    assert ds.Gaussian().fit(lazy).score(lazy, sample_weight=X[:, 0]) == pytest.approx(expected)


@pytest.mark.parametrize("model", [*DENSITIES, ds.KDE(), ds.KDE(1.0)], ids=repr)
def test_variables_in_rows_are_refused_at_once(model):
    rows = np.random.default_rng(0).normal(size=(2, 100_000))
    for table in (rows, list(rows), rows[:1], rows[:, :5000].tolist()):
        with pytest.raises(ValueError, match=r"transpose it \(X.T\)"):
            model.fit(table)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_one_query_as_a_frame_skips_the_reader_of_columns(make, monkeypatch):
    model = ds.KDE().fit(make({"a": X[:, 0], "b": X[:, 1]}))
    monkeypatch.delattr("densest._validation.frames.open_columns")
    assert_array_equal(model.pdf(make({"a": [0.5], "b": [2]})), model.pdf([[0.5, 2]]))
