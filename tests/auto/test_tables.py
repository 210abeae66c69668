"""`AutoDensity` takes tables as they come, and gives back tables like them."""

import pickle
from functools import cache

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from auto_tables import known_model, known_table, messy_table
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

import densest as ds

LIBRARIES = {"pandas": lambda table: table, "polars": pl.from_pandas, "arrow": pa.table}
TABLE, NEW = messy_table(), messy_table(40, seed=1)
each_library = pytest.mark.parametrize("library", LIBRARIES)


@cache
def model_of(library="pandas"):
    return ds.AutoDensity().fit(LIBRARIES[library](TABLE))


def types_of(table):
    return table.dtypes.to_dict() if isinstance(table, pd.DataFrame) else table.schema


def as_pandas(table):
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def test_kinds_are_inferred_and_summarised(capsys):
    kinds = dict.fromkeys(TABLE, "category") | dict.fromkeys(["day", "wait", "sent"], "time")
    assert model_of().kinds_ == kinds | dict.fromkeys(["count", "price", "stars"], "continuous")
    assert model_of().atoms_ == {}
    model_of().summary()
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("steps of 0.25", "constant", "empty", "3 levels"))


@each_library
def test_every_library_gives_the_same_density(library):
    expected = model_of().logpdf(NEW)
    assert np.isfinite(expected).all()
    assert_allclose(model_of(library).logpdf(LIBRARIES[library](NEW)), expected, 1e-9)
    assert_allclose(model_of().logpdf(LIBRARIES[library](NEW)), expected, 1e-9)


@each_library
def test_draws_have_the_type_and_the_rounding_of_the_table(library):
    draws, table = model_of(library).sample(300, 0), LIBRARIES[library](TABLE)
    assert type(draws) is type(table)
    assert types_of(draws) == types_of(table) == types_of(model_of(library).sample(0))
    draws = as_pandas(draws)
    assert draws.isna().sum().to_dict() == dict.fromkeys(TABLE, 0) | {"empty": 300}
    assert (draws["price"] % 0.25 == 0).all()
    assert (draws["day"] == draws["day"].dt.normalize()).all()
    assert (draws["wait"].dt.total_seconds() % 60 == 0).all()
    assert set(draws["size"]) == {"S", "M", "L"}


@each_library
@pytest.mark.parametrize("method", ["median", "draw"])
def test_impute_changes_only_the_missing_cells(library, method):
    table = LIBRARIES[library](NEW.set_axis(NEW.index[::-1]) if library == "pandas" else NEW)
    filled, before = model_of(library).impute(table, method, 0), as_pandas(table)
    assert types_of(filled) == types_of(table)
    filled = as_pandas(filled)
    assert list(filled.columns[filled.isna().any()]) == ["empty"]
    assert_frame_equal(filled.mask(before.isna()), before, check_dtype=False)


def test_arrays_and_series_come_back_as_they_came():
    X = np.random.default_rng(0).integers(0, 50, (60, 2))
    model = ds.AutoDensity().fit(X)
    assert (model.sample(3).shape, model.sample(3).dtype) == ((3, 2), X.dtype)
    assert model.impute([1, np.nan]).shape == (2,)
    assert model.logpdf(np.ones((4, 5, 2))).shape == (4, 5)
    assert model.quantile(X[:7, 0], 1, [0.1, 0.9]).shape == (7, 2)
    assert ds.AutoDensity().fit(TABLE["price"]).sample(3).name == "price"
    rows = [["a", 1.5], ["b", None], ["a", 2.5], [None, 4.0]]
    assert ds.AutoDensity().fit(rows).impute(rows)[3].tolist() == ["a", 4.0]


def test_a_row_is_matched_by_its_names():
    row = NEW.iloc[0]
    assert model_of().logpdf(row[::-1]) == pytest.approx(model_of().logpdf(NEW)[0])
    assert model_of().logpdf(row.to_dict()) == pytest.approx(model_of().logpdf(NEW)[0])
    with pytest.raises(ValueError, match="order"):
        model_of().logpdf(NEW.iloc[:, ::-1])


def test_a_time_has_a_density_per_day():
    model, days = model_of().marginal("day"), pd.date_range("2015-01-01", "2027-01-01")
    assert model.pdf(days.to_series()).sum() == pytest.approx(1, abs=0.005)
    median = model.ppf(0.5)
    assert abs(median - TABLE["day"].median()) < pd.Timedelta(days=40)
    assert model.cdf(median) == pytest.approx(0.5)
    assert model_of().quantile(NEW, "wait", [0.5]).dtype.kind == "m"


def test_times_take_bounds_and_periods_as_times():
    start, day = pd.Timestamp("2020-01-01"), pd.Timedelta(days=1)
    model = ds.AutoDensity(bounds={"day": (start, None)}, period={"wait": day})
    rows = model.fit(TABLE[["day", "wait"]]).sample(500, 0)
    assert rows["day"].min() >= start
    assert_allclose(model.logpdf(rows.assign(wait=rows["wait"] + day)), model.logpdf(rows), 1e-6)
    assert model.logpdf({"day": start - day, "wait": day}) == -np.inf


def test_unseen_values_share_one_small_category():
    size = model_of().marginal("size")
    unseen = size.pdf(["XL", "XXL"])
    assert unseen[0] == unseen[1] < 0.01
    assert size.pdf(["S", "M", "L", "XL"]).sum() == pytest.approx(1)
    assert model_of().marginal("unit").pdf(["kg"]) > 0.99


def test_an_identifier_and_an_empty_column_say_nothing_of_the_others():
    table, new = known_table(300), known_table(200, seed=1)
    model = ds.AutoDensity().fit(table.assign(id=[f"r{i}" for i in range(300)], empty=None))
    found = model.score(new.assign(id=None, empty=5.0))
    assert found == pytest.approx(ds.AutoDensity().fit(table).score(new), abs=0.1)


def test_kinds_can_be_given():
    model = ds.AutoDensity(kinds={"stars": "category", "paid": "continuous"})
    model.fit(TABLE[["stars", "paid"]])
    assert model.kinds_ == {"stars": "category", "paid": "continuous"}
    assert model.marginal("stars").pdf([1, 2, 3, 4, 5, 2.5]).sum() == pytest.approx(1)
    assert types_of(model.sample(5)) == types_of(TABLE[["stars", "paid"]])


@each_library
def test_a_pickle_answers_alike_and_names_no_private_module(library):
    model = model_of(library)
    stored = pickle.dumps(model)
    assert b"densest._" not in stored
    loaded = pickle.loads(stored)
    assert_array_equal(loaded.logpdf(NEW), model.logpdf(NEW))
    assert_frame_equal(as_pandas(loaded.sample(5, 0)), as_pandas(model.sample(5, 0)))


def test_a_clone_on_other_threads_gives_the_same_fit():
    again = clone(model_of()).set_params(n_threads=1).fit(TABLE)
    assert_array_equal(again.logpdf(NEW), model_of().logpdf(NEW))
    assert np.isfinite(cross_val_score(ds.AutoDensity(), known_table(60), cv=2)).all()
    assert get_tags(again).input_tags.allow_nan


def test_dask_queries_are_lazy():
    logs = model_of().logpdf(dd.from_pandas(NEW, 3))
    assert isinstance(logs, da.Array)
    assert_allclose(logs.compute(), model_of().logpdf(NEW))
    model, rows = known_model().marginal(["x", "y"]), np.array([[0, 1], [np.nan, 2], [3, np.nan]])
    assert_allclose(model.coverage(da.from_array(rows, 1)).compute(), model.coverage(rows))


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({}, TABLE.assign(price=np.inf), "'price'.*infinity"),
        ({}, TABLE.assign(price=[[1, 2]] * len(TABLE)), "'price'.*several values"),
        ({}, TABLE[["empty"]], "Every cell of X is missing"),
        ({"kinds": {"id": "continuous"}}, TABLE, "'id'.*column is continuous"),
        ({"kinds": {"price": "time"}}, TABLE, "'price'.*holds numbers"),
        ({"kinds": {"price": "number"}}, TABLE, "'price'.*continuous"),
        ({"kinds": {"prize": "category"}}, TABLE, "prize"),
        ({"bounds": {"count": (0, 20)}}, TABLE, "'count'.*outside its bounds"),
        ({"bounds": {"size": (0, 1)}}, TABLE, "'size'.*a category"),
    ],
)
def test_a_refusal_names_the_column(parameters, table, message):
    with pytest.raises(ValueError, match=message):
        ds.AutoDensity(**parameters).fit(table)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: model_of().logpdf(NEW.assign(price="dear")), "'price'.*column is continuous"),
        (lambda: model_of().logpdf(NEW.assign(day=3.0)), "'day'.*fitted on dates"),
        (lambda: model_of().quantile(NEW, "size", 0.5), "'size' is a category"),
        (lambda: model_of().marginal("size").cdf("S"), "'size' is a category"),
        (lambda: model_of().impute(NEW, "mean"), "median"),
        (lambda: known_model().marginal("rain").hdi(), "'rain' has some"),
        (lambda: known_model().conditional({"rain": -1}), "'rain' is outside its bounds"),
    ],
)
def test_a_question_without_an_answer_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("column", ["id", "price", "size", "day", "wait", "stars"])
@each_library
def test_other_estimators_point_to_it(column, library):
    with pytest.raises(ValueError, match="AutoDensity"):
        ds.KDE().fit(LIBRARIES[library](TABLE[["count", column]]))


def _readings(unit="us"):
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(0, 900, 200), "D")
    dates = (pd.Timestamp("2020") + days).as_unit(unit)
    return pd.DataFrame({"x": rng.normal(size=200), "y": rng.gamma(2, size=200), "day": dates})


@pytest.mark.parametrize("fitted", LIBRARIES)
@each_library
@pytest.mark.parametrize("column", ["y", "day"])
def test_impute_fills_a_column_of_nothing_but_none(fitted, library, column):
    table = _readings()
    model = ds.AutoDensity().fit(LIBRARIES[fitted](table))
    cells = table[:2].to_dict("list") | {column: [None, None]}
    query = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[library](cells)
    expected = model.impute(table[:2].assign(**{column: table[column].shift(2)}))
    assert_array_equal(np.asarray(model.impute(query)[column]), expected[column])


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_labelled_row_keeps_its_labels_and_their_order(form):
    table = _readings()
    detector, query = ds.OutlierDetector().fit(table), table[:1].assign(y=np.nan)
    row = form({name: query[name][0] for name in ("y", "day", "x")})
    for call in (detector.density_.impute, detector.explain):
        result = call(row)
        assert isinstance(result, form)
        assert list(result.keys()) == ["y", "day", "x"]
        assert dict(result) == call(query).iloc[0].to_dict()


def test_impute_takes_a_dict_of_one_column():
    model = ds.AutoDensity().fit(_readings()[["x"]])
    assert_allclose(model.impute({"x": [1.0, np.nan]})["x"], [1.0, model.ppf(0.5)], atol=1e-6)


def test_a_far_quantile_of_dates_is_right_or_refused():
    model = ds.AutoDensity().fit(_readings("ns")["day"])
    far = np.datetime64("1600-01-01", "us")
    assert abs(model.ppf(model.cdf(far)) - far) < np.timedelta64(1, "D")
    with pytest.raises(ValueError, match="beyond NumPy's dates"):
        model.ppf(1e-300)


@pytest.mark.filterwarnings("error")
def test_a_value_near_the_largest_float_leaves_the_rest_alone():
    x = _readings()["y"].to_numpy()
    wild, clean = ds.AutoDensity().fit(np.append(x, 1.7e308)), ds.AutoDensity().fit(x)
    assert wild.logpdf(x).mean() == pytest.approx(clean.logpdf(x).mean(), abs=0.1)
