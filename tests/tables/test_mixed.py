"""Mixed tables are read without loss, and written back in the user's own library."""

import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from densest._validation.cells import Cells
from densest._validation.columns import Columns, as_names
from densest._validation.mixed import read_mixed_queries, read_mixed_table

BIG = 2**60
INSTANTS = [datetime(2024, 3, 31, 0, 30, tzinfo=UTC), None, datetime(2024, 10, 27, 1, tzinfo=UTC)]
DAYS = [date(2024, 2, 29), None, date(1066, 10, 14)]
SPANS = [timedelta(hours=1), None, timedelta(days=-2)]
WORDS = ["b", None, "a"]
DECIMALS = [Decimal("1.50"), None, Decimal("-2.25")]
ARROW_COLUMNS = [
    ("numbers", [1.5, None, 2.0], pa.float32()),
    ("numbers", [BIG + 1, None, 3], pa.int64()),
    ("numbers", DECIMALS, pa.decimal128(5, 2)),
    ("categories", WORDS, pa.large_string()),
    ("categories", WORDS, pa.dictionary(pa.int8(), pa.string())),
    ("categories", [7, None, 3], pa.dictionary(pa.int32(), pa.int64())),
    ("categories", [True, None, False], pa.bool_()),
    ("dates", DAYS, pa.date32()),
    ("dates", INSTANTS, pa.timestamp("ns", "Europe/Paris")),
    ("durations", SPANS, pa.duration("s")),
]
COLUMNS = [
    *((holds, pa.chunked_array([values], kind)) for holds, values, kind in ARROW_COLUMNS),
    *((holds, pd.Series(data, dtype=pd.ArrowDtype(kind))) for holds, data, kind in ARROW_COLUMNS),
    ("numbers", pd.Series([1.5, None, 2], dtype="float32")),
    ("numbers", pd.Series([1.5, None, 2], dtype="Float64")),
    ("numbers", pd.Series([BIG + 1, None, 3], dtype="Int64")),
    ("numbers", pd.Series(DECIMALS)),
    *(("categories", pd.Series(WORDS, dtype=kind)) for kind in (None, object, "string")),
    ("categories", pd.Series(WORDS, dtype=pd.CategoricalDtype(["z", "b", "a"], ordered=True))),
    ("categories", pd.Series([7, None, 3], dtype="category")),
    ("categories", pd.Series(pd.cut([0.5, np.nan, 1.5], [0, 1, 2]))),
    ("categories", pd.Series([True, None, False], dtype="boolean")),
    ("categories", pd.Series([True, None, False])),
    ("categories", pd.Series([1.5, None, "unknown"])),
    ("dates", pd.Series(DAYS)),
    ("dates", pd.Series(INSTANTS, dtype=object)),
    ("dates", pd.Series(INSTANTS).dt.tz_convert("Europe/Paris")),
    ("dates", pd.Series(INSTANTS).dt.tz_convert("+05:30")),
    ("dates", pd.Series(INSTANTS).dt.tz_localize(None).astype("M8[ns]")),
    ("durations", pd.Series(SPANS)),
    ("numbers", pl.Series("x", [1.5, None, 2], pl.Float32)),
    ("numbers", pl.Series("x", [BIG + 1, None, 3])),
    ("numbers", pl.Series("x", [2**100 + 1, None, 3], pl.Int128)),
    ("numbers", pl.Series("x", DECIMALS, pl.Decimal(5, 2))),
    *(
        ("categories", pl.Series("x", WORDS, kind))
        for kind in (pl.String, pl.Categorical, pl.Enum(["z", "b", "a"]))
    ),
    ("categories", pl.Series("x", [True, None, False])),
    ("dates", pl.Series("x", DAYS)),
    ("dates", pl.Series("x", INSTANTS).dt.convert_time_zone("Europe/Paris")),
    ("durations", pl.Series("x", SPANS)),
]


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected, check_exact=True)
    elif isinstance(expected, pl.DataFrame):
        polars.testing.assert_frame_equal(actual, expected, check_exact=True)
    elif isinstance(expected, pl.Series):
        polars.testing.assert_series_equal(actual, expected, check_exact=True)
    else:
        assert actual.equals(expected)


def as_frame(column):
    if isinstance(column, pd.Series):
        return pd.DataFrame({2020: column, "n": [1, 2, 3]}).set_axis(["p", "q", "r"])
    if isinstance(column, pl.Series):
        return pl.DataFrame({"x": column, "n": [1, 2, 3]})
    return pa.table({"x": column, "n": [1, 2, 3]})


@pytest.mark.parametrize(("holds", "column"), COLUMNS)
def test_a_column_is_read_by_its_type_and_written_back_as_it_was(holds, column):
    for given in (column, as_frame(column)):
        table = read_mixed_table(given)
        assert table.cells[0].holds == holds
        assert table.cells[0].is_missing.tolist() == [False, True, False]
        form = pickle.loads(pickle.dumps(table.form))
        assert_same(form.write(table.cells, table.index), given)


def test_dates_with_a_time_zone_are_read_as_instants():
    expected = np.array(["2024-03-31T00:30", "2024-10-27T01:00"], "M8[us]")
    zoned = [table.cells[0] for _, column in COLUMNS if (table := read_mixed_table(column))]
    zoned = [cells for cells in zoned if cells.time_zone is not None]
    assert len(zoned) == 6
    for cells in zoned:
        assert_array_equal(cells.values[[0, 2]], expected)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_floats_are_rounded_into_the_range_of_an_integer_column(library):
    form = read_mixed_table(library({"n": np.array([1, 2], np.uint8)})).form
    written = form.write([Cells("numbers", np.array([-3, 1.6, 300]), np.zeros(3, bool))])
    assert_same(written, library({"n": np.array([0, 2, 255], np.uint8)}))
    assert_same(form.write_floats(np.array([[0.5]])), library({"n": [0.5]}))


def test_rows_of_a_list_keep_the_types_of_their_cells():
    rows = [[1.5, "a", True, DAYS[0]], [None, None, False, None], [3, "1", None, DAYS[2]]]
    table = read_mixed_table(rows)
    assert [cells.holds for cells in table.cells] == ["numbers", *["categories"] * 2, "dates"]
    assert_array_equal(table.cells[0].floats("x"), [1.5, np.nan, 3])
    assert table.form.write(table.cells).tolist() == rows


def test_masked_entries_and_nan_are_missing():
    table = read_mixed_table(np.ma.array([[1, np.nan], [3, 4]], mask=[[0, 0], [1, 0]], dtype="f4"))
    expected = np.array([[1, np.nan], [np.nan, 4]], "f4")
    assert_array_equal(table.form.write(table.cells), expected, strict=True)


def test_queries_are_matched_by_name():
    columns = Columns(2, as_names(["x", "kind"]))
    for row in ({"kind": "a", "x": None}, pd.Series({"kind": "a", "x": np.nan}), [None, "a"]):
        table, shape = read_mixed_queries(row, columns, "Model")
        assert shape == ()
        assert table.cells[0].is_missing.all()
        assert table.cells[1].values.tolist() == ["a"]
    assert read_mixed_queries({"kind": "a", "x": [1, 2]}, columns, "Model")[1] == (2,)
    with pytest.raises(ValueError, match=r"\['kind', 'x'\], but Model"):
        read_mixed_queries(pl.DataFrame({"kind": ["a"], "x": [1]}), columns, "Model")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.DataFrame({"x": [[1, 2]]}), "column 'x' of X holds several values"),
        (pd.DataFrame({"x": [[1, 2]]}), "column 'x' of X holds several values"),
        (pd.DataFrame({"x": [1j]}), "column 'x' of X holds complex"),
        (pd.DataFrame({"x": [INSTANTS[0], datetime(2024, 1, 1)]}), "with and without a time zone"),
        (pd.DataFrame({"x": []}), "no rows"),
        (pd.DataFrame(index=[0]), "0 feature"),
        (pd.DataFrame({"x": [1, np.inf]}), "infinity in row 1"),
        (pl.DataFrame({"x": [BIG, None, BIG + 1]}), "cannot tell apart"),
    ],
)
def test_cells_without_a_meaning_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        read_mixed_table(table).cells[0].floats("x")


def test_arrays_do_not_import_narwhals():
    program = (
        "import sys, densest; densest.Histogram(2).fit([1, 2, 4]).pdf({0: 2});"
        "assert 'narwhals' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
