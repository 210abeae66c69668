"""The door for data: whatever users pass becomes finite, contiguous float64, or is refused."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._compiled import moments, tables
from densest._engine.threads import threads_for
from densest._types import Data, Flags, Floats, Ints

Names = NDArray[np.object_]
# Values closer than this, relative to their size, differ only by rounding: 0.3 and 0.1 + 0.2.
LAST_BITS = 4 * 2.0**-52
_FLOAT64 = np.dtype(np.float64)
# `float` accepts some values of each of these types, and would drop their meaning.
_NOT_REAL = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64)


@dataclass(slots=True)
class Samples:
    """Training data, less its rows of zero weight. The arrays are the model's own."""

    points: Floats  # (n, d)
    weights: Floats | None  # positive, the largest is 1; None where all are equal
    box: Floats  # (2, d): each column's lowest and highest value
    names: Names | None = None
    kept: Ints | None = None  # each point's row in the input, if any row was dropped
    dropped: Floats | None = None  # the other rows, in order

    @property
    def n_rows(self) -> int:
        """The number of rows given to `fit`."""
        return len(self.points) + (0 if self.dropped is None else len(self.dropped))

    @property
    def total_weight(self) -> float:
        return float(len(self.points) if self.weights is None else self.weights.sum())

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw², the sample size for rules, priors and BIC."""
        if self.weights is None:
            return float(len(self.points))
        return self.total_weight**2 / float(np.einsum("i,i", self.weights, self.weights))

    def moments(self, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """The weighted mean and the maximum-likelihood covariance."""
        n, d = self.points.shape
        return moments.moments(
            self.points, self.weights, threads_for(n * d * (1 + d / 8), n_threads)
        )

    def of_columns(self, columns: list[int]) -> "Samples":
        """The rows of positive weight, in these columns only."""
        names = None if self.names is None else self.names[columns]
        points, box = (array.take(columns, axis=1) for array in (self.points, self.box))
        return Samples(points, self.weights, box, names)

    def constant_columns(self) -> Flags:
        """Which columns have values that differ by no more than their last bits."""
        ends = zip(*self.box.tolist(), strict=True)
        return np.array([high - low <= LAST_BITS * abs(high) for low, high in ends])

    def column(self, index: int) -> str:
        return column_label(index, self.names)

    def per_row(self, of_kept: NDArray[Any], of_dropped: Any) -> NDArray[Any]:
        """Merge results for the kept and the dropped rows into the order of the input."""
        if self.kept is None:
            return of_kept
        merged = np.empty((self.n_rows, *of_kept.shape[1:]), of_kept.dtype)
        is_dropped = np.ones(self.n_rows, bool)
        is_dropped[self.kept] = False
        merged[self.kept], merged[is_dropped] = of_kept, of_dropped
        return merged


@dataclass(slots=True)
class NamedTable:
    """The least frame: it carries column names from one estimator to another's `fit`."""

    values: Floats
    columns: Names | None


def read_samples(
    X: Data, sample_weight: Data = None, n_threads: int | None = None, copy: bool = True
) -> Samples:
    """Check the arguments of `fit`. Without `copy`, the points may be the caller's own array."""
    table, names = read_table(X)
    weights = read_weights(sample_weight, len(table))
    points = np.empty_like(table) if copy else table
    box = column_ranges(table, names, n_threads, points if copy else None)
    if weights is None or weights.all():
        return Samples(points, weights, box, names)
    kept = np.flatnonzero(weights)
    points, dropped, weights = points[kept], points[weights == 0], weights[kept]
    box = column_ranges(points, names, n_threads)
    return Samples(points, weights if weights.min() < 1 else None, box, names, kept, dropped)


def read_table(X: Data) -> tuple[Floats, Names | None]:
    """`X` as an `(n, d)` array that may be the caller's own, and not yet checked to be finite."""
    table, names = as_floats(X, "X")
    if table.ndim not in (1, 2):
        raise ValueError(
            f"X has shape {table.shape}, but must be (n, d), or (n,) for one column. "
            "Reshape your data to one row for each sample."
        )
    if len(table) == 0:
        raise ValueError(f"X has no rows (shape={table.shape}); at least 1 sample is required.")
    if table.size == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return table.reshape(len(table), -1), names


def column_ranges(
    table: Floats, names: Names | None, n_threads: int | None, copy: Floats | None = None
) -> Floats:
    """The `(2, d)` box of a table, which is refused unless finite. Fills `copy` on the way."""
    box = tables.scan(table, copy, threads_for(table.size / 2, n_threads))
    if box is None:
        raise not_finite_error(table, "X", names)
    return box


def read_weights(sample_weight: Data, n_rows: int) -> Floats | None:
    """A new array of the weights over their largest, or None where all are equal."""
    if sample_weight is None:
        return None
    weights, _ = as_floats(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight for each row, ({n_rows},)."
        )
    least, most = weights.min(), weights.max()
    if not np.isfinite(most) or not least >= 0:
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(
            f"sample_weight is {weights[row]} at row {row}; weights must be finite and not "
            "negative. Use 0 to drop a row."
        )
    if most == 0:
        raise ValueError("sample_weight is zero in every row; at least one must be positive.")
    return None if least == most else weights / most


def read_queries(
    X: Data, d: int, names: Names | None, model: str, n_threads: int | None = None
) -> tuple[Floats, tuple[int, ...]]:
    """Queries as a finite `(m, d)` array, not to be written to, and the shape of their result."""
    array, given = as_floats(X, "X")
    if given is not None and names is not None and list(given) != list(names):
        raise ValueError(
            f"X has the columns {list(given)}, but {model} was fitted on {list(names)}. "
            "Pass those columns, in that order."
        )
    shape = array.shape
    if d == 1 and not hasattr(X, "columns"):
        shape = shape[:1] if shape[1:] == (1,) else shape
    elif shape[-1:] == (d,):
        shape = shape[:-1]
    else:
        raise ValueError(
            f"X has {shape[-1] if shape else 1} features, but {model} is expecting {d} features "
            f"as input (X has shape {shape}). Reshape your data so that its last axis has "
            f"length {d}."
        )
    queries = array.reshape(-1, d)
    if queries.size > 100_000:
        column_ranges(queries, given, n_threads)
    elif not tables.all_finite(queries):
        raise not_finite_error(queries, "X", given)
    return queries, shape


def as_floats(values: Data, argument: str) -> tuple[Floats, Names | None]:
    """Real numbers as a contiguous float64 array, and a frame's column names if all are text."""
    if type(values) is np.ndarray and values.dtype is _FLOAT64:
        flags = values.flags
        return (values if flags.c_contiguous and flags.aligned else values.copy()), None
    if isinstance(values, NamedTable):
        return values.values, values.columns
    if hasattr(type(values), "collect") and not hasattr(values, "__len__"):
        raise TypeError(
            f"{argument} is a {type(values).__name__}, which holds no rows yet; collect it first."
        )
    if not hasattr(values, "columns"):
        return _array_as_floats(values, argument), None
    labels = list(values.columns)
    names = np.array(labels, object) if all(isinstance(name, str) for name in labels) else None
    table = np.empty((len(values), len(labels)))
    for index, label in enumerate(labels):
        column = values.iloc[:, index] if hasattr(values, "iloc") else values[label]
        what = f"{column_label(index, names)} of {argument}"
        column = _array_as_floats(column, what)
        if column.ndim != 1:
            raise ValueError(f"{what} holds several values in each row; give each its own column.")
        table[:, index] = column
    return table, names


def _array_as_floats(values: Data, what: str) -> Floats:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        raise TypeError(f"{what} is a sparse matrix; pass a dense array, such as X.toarray().")
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and np.ma.is_masked(values):
        where = np.argwhere(np.atleast_1d(values.mask))[0]
        raise ValueError(f"{what} has a masked entry in row {where[0]}; drop or fill such rows.")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} must have rows of equal length: {error}") from None
    kind = array.dtype.kind
    if kind == "O":
        return _objects_as_floats(array, what)
    if kind == "c":
        raise ValueError(f"Complex data not supported: split {what} into real and imaginary parts.")
    if kind not in "biuf":
        holds = {"M": "dates", "m": "durations", "V": "records"}.get(kind, "text")
        raise ValueError(f"{what} holds {holds} ({array.dtype}); convert it to numbers or drop it.")
    with np.errstate(over="ignore"):  # too large a long double becomes inf, and is refused as such
        return np.require(array, np.float64, ("C", "A"))


def _objects_as_floats(array: NDArray[np.object_], what: str) -> Floats:
    if array.ndim == 0 and not hasattr(array.item(), "__float__"):
        raise TypeError(f"{what} must be an array of numbers, not {type(array.item()).__name__}.")
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    result = np.empty(array.shape)
    for index, value in np.ndenumerate(array):
        if value is None or value is missing:
            value = np.nan
        if isinstance(value, _NOT_REAL) or hasattr(value, "isoformat"):
            raise ValueError(
                f"{what} holds {value!r} in row {index[0]}: text, dates and complex numbers must "
                "be converted to real numbers, or dropped."
            )
        try:
            result[index] = float(value)
        except (TypeError, OverflowError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{what} holds no usable number in row {index[0]}: {error}") from None
    return result


def not_finite_error(table: Floats, argument: str, names: Names | None) -> ValueError:
    """The error for the first NaN or infinity of a table."""
    row, column = divmod(int(np.argmin(np.isfinite(table))), table.shape[1])
    what = "NaN (a missing value)" if np.isnan(table[row, column]) else "infinity"
    return ValueError(
        f"{argument} contains {what} in row {row}, {column_label(column, names)}. "
        "Drop or fill such rows."
    )


def column_label(index: int, names: Names | None) -> str:
    """How messages refer to a column."""
    return f"column {index}" if names is None else f"column {names[index]!r}"
