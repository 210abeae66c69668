"""Whatever carries labels is matched by them, or refused with the labels in the message."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import densest as ds

RNG = np.random.default_rng(0)
X = RNG.normal([5, 50], [1, 8], (120, 2))
Y = np.where(X[:, 0] + RNG.normal(size=120) > 5, "yes", "no")
WEIGHTS = RNG.uniform(0.2, 2, 120)
FRAME = pd.DataFrame(X, columns=["a", "b"])
MODELS = [
    ds.KDE("scott"),
    ds.ParzenWindow("scott"),
    ds.KNNDensity(),
    ds.SphericalKDE(300),
    ds.Histogram(4),
    ds.Gaussian(),
    ds.GaussianMixture(2),
    ds.BayesClassifier(ds.Gaussian()),
    ds.KNNClassifier(9),
]
every = pytest.mark.parametrize("model", MODELS, ids=repr)


def answer(model, queries=X):
    return getattr(model, "predict_proba" if hasattr(model, "classes_") else "logpdf")(queries)


def named(*names):
    return FRAME.set_axis(pd.Index(list(names)), axis=1)


@every
@pytest.mark.parametrize("names", [("a", "b"), (2020, 2019), (1, 0), (("x", 1), ("x", 2))])
def test_a_labelled_row_is_matched_by_name(model, names):
    model.fit(named(*names), Y)
    first, second = names
    row = {second: 48, first: 5.5}
    for query in (row, pd.Series(row)):
        assert_array_equal(answer(model, query), answer(model, [5.5, 48]), strict=True)
    for queries in (
        {second: 48, first: [5.5, 6]},
        [row, {first: 6, second: 48}],
        [pd.Series(row), pd.Series({first: 6, second: 48})],
    ):
        assert_array_equal(answer(model, queries), answer(model, [[5.5, 48], [6, 48]]), strict=True)


@pytest.mark.parametrize("kind", [dict, pd.Series])
@pytest.mark.parametrize("labels", ["a", "ac", "abc", "cd"])
def test_a_row_with_other_labels_is_refused(kind, labels):
    with pytest.raises(ValueError, match=rf"labels \['{labels[0]}'.*\['a', 'b'\]"):
        ds.Gaussian().fit(FRAME).pdf(kind(dict.fromkeys(labels, 1.0)))


def test_where_one_side_has_no_labels_the_order_holds():
    unnamed, model = ds.Gaussian().fit(X), ds.Gaussian().fit(FRAME)
    expected = model.pdf(X[3])
    assert unnamed.pdf(FRAME.iloc[3]) == model.pdf(pd.Series(X[3])) == expected
    assert unnamed.pdf({1: X[3, 1], 0: X[3, 0]}) == expected
    assert model.pdf(pd.DataFrame(X))[3] == pytest.approx(expected)
    with pytest.raises(ValueError, match="no column names"):
        unnamed.pdf({"a": 1, "b": 2})
    with pytest.raises(ValueError, match="3 features"):
        unnamed.pdf(pd.Series([1.0, 2, 3]))


def test_for_one_column_a_series_is_many_queries_unless_it_names_the_column():
    model = ds.Gaussian().fit(FRAME[["a"]])
    for call in (model.pdf, model.cdf):
        assert_array_equal(call(pd.Series([4, 5], ["p", "q"])), call([4, 5]))
        assert call({"a": 4}) == call(pd.Series({"a": 4})) == call(4)
        for query in (
            FRAME.iloc[0],
            [FRAME.iloc[0]],
            {"b": 4},
            FRAME[["b"]],
            pa.table({"b": [4.0]}),
        ):
            with pytest.raises(ValueError, match=r"'b'\].*\['a'\]"):
                call(query)


@every
@pytest.mark.parametrize(
    ("fitted", "given"),
    [((2019, 2020), (2020, 2019)), ((0, 1), (1, 0)), ((1, 2), (0, 1)), (("a", 1), (1, "a"))],
)
def test_a_frame_with_other_names_is_refused_whatever_their_type(model, fitted, given):
    model.fit(named(*fitted), Y)
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(answer(model, named(*fitted)), answer(model))
    with pytest.raises(ValueError, match="Pass those columns, in that order"):
        answer(model, named(*given))


def test_a_column_is_refused_where_its_name_and_a_position_disagree():
    def mean(names, column):
        return round(ds.Gaussian().fit(named(*names)).marginal(column).mean_[0], -1) > 20

    assert mean((2019, 2020), 2020) == mean((2019, 2020), 1) == mean((1, 2), 2) == mean((0, 1), 1)
    assert not mean((1, 2), -2)
    assert mean((("x", 1), ("x", 2)), ("x", 2))
    model = ds.Gaussian().fit(named(1, 2))
    for call, argument in ((model.marginal, 1), (model.conditional, {1: 5})):
        with pytest.raises(ValueError, match=r"1 is the name .* \[1, 2\].* give -2 .* or -1"):
            call(argument)
    with pytest.raises(ValueError, match="Unknown column 7; choose from 1, 2"):
        model.marginal(7)
    with pytest.raises(ValueError, match="all named 'a'"):
        ds.Gaussian().fit(named("a", "a")).marginal("a")


def test_named_tuples_and_xarray_coordinates_are_labels():
    model, turned = ds.Gaussian().fit(FRAME), FRAME[["b", "a"]]
    rows, array = list(turned.itertuples(index=False)), xr.DataArray(turned)
    assert_array_equal(model.pdf(rows), model.pdf(X))
    assert model.pdf(rows[3]) == model.pdf(array[3]) == model.pdf(X[3])
    with pytest.raises(ValueError, match="in that order"):
        model.pdf(array)
    assert ds.Gaussian().fit(array).feature_names_in_.tolist() == ["b", "a"]
    assert ds.KDE(array.std(array.dims[0])).fit(FRAME).bandwidth_ == pytest.approx(X.std(axis=0))
    spaced = named("a", "b c")
    assert model.fit(spaced).pdf(next(spaced.itertuples(index=False))) == model.pdf(X[0])


@pytest.mark.parametrize("missing", [np.nan, pd.NA])
def test_a_missing_name_matches_itself(missing):
    model = ds.Gaussian().fit(named(missing, 1.5))
    assert_array_equal(model.pdf(named(missing, 1.5)), model.pdf(X))
    assert model.marginal(1.5).mean_ == model.mean_[1]
    with pytest.raises(ValueError, match=r"missing value.* column 1\.5"):
        model.pdf({0: 1, 1.5: None})


def test_conditional_takes_a_series():
    model = ds.Gaussian().fit(FRAME)
    assert model.conditional(pd.Series({"b": 48})).mean_ == model.conditional({1: 48}).mean_


PER_COLUMN = {
    "bandwidth": (ds.KDE, [1, 9]),
    "class bandwidth": (lambda value: ds.BayesClassifier(ds.KDE(value)), [1, 9]),
    "bins": (ds.Histogram, [3, [20, 45, 90]]),
    "width": (ds.ParzenWindow, [1, 9]),
    "scale": (lambda value: ds.KNNDensity(scale=value), [1, 9]),
    "classifier's scale": (lambda value: ds.KNNClassifier(5, scale=value), [1, 9]),
    "class width": (lambda value: ds.BayesClassifier(ds.ParzenWindow(value)), [4, 30]),
    "bounds": (lambda value: ds.KDE(1.0, bounds=value), [(1, 9), (20, None)]),
    "one bound": (lambda value: ds.KDE(1.0, bounds=value), [None, (25, None)]),
    "period": (lambda value: ds.KDE(1.0, period=value), [None, 24]),
    "log": (lambda value: ds.KDE(1.0, log=value), [False, True]),
    "range": (lambda value: ds.Histogram(3, range=value), [(4, 6), (30, 60)]),
    "mean": (lambda value: ds.Gaussian(prior=ds.NormalPrior(value, 0.1, 4)), [1, 9]),
    "variances": (lambda value: ds.Gaussian(prior=ds.NormalPrior(0, value, value)), [1, 9]),
}


@pytest.mark.parametrize("argument", PER_COLUMN)
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_an_argument_for_each_column_is_matched_by_name(argument, kind):
    make, (first, second) = PER_COLUMN[argument]
    expected = answer(make([first, second]).fit(FRAME, Y))
    assert_array_equal(answer(make(kind({"b": second, "a": first})).fit(FRAME, Y)), expected)
    years = kind({2019: second, 2020: first})
    assert_array_equal(answer(make(years).fit(named(2020, 2019), Y)), expected)
    with pytest.raises(ValueError, match=r"labels \['c', 'a'\], but the data has \['a', 'b'\]"):
        make(kind({"c": second, "a": first})).fit(FRAME, Y)
    if first:
        return
    assert_array_equal(answer(make(kind({"b": second})).fit(FRAME, Y)), expected)


def test_an_argument_without_a_default_needs_every_column():
    with pytest.raises(ValueError, match=r"width has the labels \['b'\]"):
        ds.ParzenWindow({"b": 1}).fit(FRAME)


def test_bins_and_grids_leave_other_columns_to_their_defaults():
    model = ds.Histogram({"b": 3}).fit(FRAME)
    assert_array_equal(answer(model), answer(ds.Histogram(["auto", 3]).fit(X)))
    (a, b), _ = model.grid({"b": 5}, {"a": (4, 6)})
    assert (len(a), len(b), a[0], a[-1]) == (256, 5, 4, 6)
    quartiles = FRAME["a"].quantile([0, 0.25, 0.5, 0.75, 1])
    assert ds.Histogram(quartiles).fit(FRAME[["a"]]).counts_.tolist() == [30] * 4


def test_longitude_first_is_refused_in_every_kind_of_query():
    model = ds.SphericalKDE(300).fit(X)
    row = {"lon": 50.0, "lat": 5.0}
    for query in (pd.Series(row), pd.DataFrame([row]), pa.Table.from_pylist([row])):
        with pytest.raises(ValueError, match="named 'lon'"):
            model.pdf(query)


def test_ranges_from_pandas_own_summaries():
    ends = FRAME.agg(["min", "max"])
    expected = answer(ds.KDE(3.0, bounds=ends.T.to_numpy()).fit(X))
    for bounds in (ends[["b", "a"]], ends.T[::-1], pl.from_pandas(ends[["b", "a"]])):
        assert_array_equal(answer(ds.KDE(3.0, bounds=bounds).fit(FRAME)), expected)
    for pair in (ends["a"], FRAME["a"].quantile([0, 1])):
        edges = ds.Histogram(1, range=pair).fit(FRAME[["a"]]).edges_
        assert edges[0].tolist() == ends["a"].tolist()


MATRICES = [ds.KDE, lambda value: ds.Gaussian(prior=ds.NormalInverseWishart(0, 1, 50, value))]


@pytest.mark.parametrize("make", MATRICES)
def test_both_axes_of_a_matrix_are_matched(make):
    matrix = FRAME.cov()
    expected = answer(make(matrix.to_numpy()).fit(X))
    turned = matrix.loc[["b", "a"], ["b", "a"]]
    for given in (turned, matrix[["b", "a"]], pl.from_pandas(turned)):
        assert_array_equal(answer(make(given).fit(FRAME)), expected)
    with pytest.raises(ValueError, match=r"labels \['b', 'a'\], but the data has \['a', 'c'\]"):
        make(turned).fit(named("a", "c"))


def test_costs_as_nested_dicts_are_matched_by_class():
    expected = ds.BayesClassifier(ds.Gaussian(), loss=[[0, 1], [9, 0]]).fit(X, Y).predict(X)
    rows = {"yes": {"yes": 0, "no": 9}, "no": pd.Series({"yes": 1, "no": 0})}
    for loss in (rows, [rows["no"], rows["yes"]]):
        assert_array_equal(
            ds.BayesClassifier(ds.Gaussian(), loss=loss).fit(X, Y).predict(X), expected
        )


@every
def test_row_labels_in_another_order_are_refused(model):
    shuffled, weights, y = FRAME.sample(frac=1, random_state=0), pd.Series(WEIGHTS), pd.Series(Y)
    order = shuffled.index
    expected = answer(model.fit(shuffled, Y[order], WEIGHTS[order]))
    assert_array_equal(answer(model.fit(shuffled, y[order], weights[order])), expected)
    # Other labels say nothing about the order.
    assert_array_equal(
        answer(model.fit(shuffled.set_axis(order + 7), y[order], weights[order])), expected
    )
    for call in filter(None, (model.fit, getattr(model, "score", None))):
        with pytest.raises(ValueError, match="sample_weight has the row labels of X in another"):
            call(shuffled, y[order], weights)
        if hasattr(model, "classes_"):
            with pytest.raises(ValueError, match="y has the row labels of X in another"):
                call(shuffled, y)
    with pytest.raises(ValueError, match=r"X\['b'\] has the row labels of X\['a'\]"):
        answer(model, {"a": FRAME["a"], "b": shuffled["b"]})
