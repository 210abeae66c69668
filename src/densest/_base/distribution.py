"""A density as a distribution: the public calls, their checks, and the hooks that models fill.

Hooks are only called on a fitted model, with checked arguments.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from densest._base.contours import Contours, coverage_levels
from densest._base.density import NormalizedDensity
from densest._stats.quantiles import invert_tails
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Names, as_floats, column_label

# A coverage estimated from this many draws has a standard error of at most 0.001.
LEVEL_DRAWS = 1 << 18


class Distribution(Contours, NormalizedDensity):
    """A subclass writes `_draw`, `_tail` and `_extent`, and may replace the other hooks."""

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """`n_samples` independent draws, with shape `(n_samples, d)`.

        `random_state` is a seed, a NumPy `Generator` or `RandomState`, or None for fresh entropy.
        """
        self._require_fitted()
        return self._draw(
            parameters.integer(n_samples, "n_samples", 0), read_generator(random_state)
        )

    def cdf(self, x: Data) -> Floats:
        """The mass at or below each `x` (±inf is allowed), accurate far into the lower tail."""
        return self._tail_at(x, "cdf")

    def sf(self, x: Data) -> Floats:
        """The mass above each `x` (±inf is allowed), accurate far into the upper tail."""
        return self._tail_at(x, "sf")

    def ppf(self, q: Data) -> Floats:
        """The inverse of `cdf` at each share `q`; 0 and 1 give the ends of the support."""
        self._require_one_column("ppf")
        shares, shape = _read_column(q, "q")
        wrong = (shares < 0) | (shares > 1)
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(f"q is {shares[row]} at position {row}; give shares from 0 to 1.")
        low, high = self._support()
        result = np.where(shares == 0, low, high)
        inner = (shares > 0) & (shares < 1)
        if inner.any():
            result[inner] = self._quantiles(shares[inner])
        return result.reshape(shape)[()]

    def _tail_at(self, x: Data, call: str) -> Floats:
        self._require_one_column(call)
        if hasattr(x, "columns"):  # for the check of its names
            self._answer(x[:0], lambda queries: queries)
        values, shape = _read_column(x, "x")
        upper = call == "sf"
        low, high = self._support()
        if values.size and low < values.min() and values.max() < high:
            result = self._tail(values, upper)
        else:
            result = (values <= low if upper else values >= high).astype(np.float64)
            inner = (values > low) & (values < high)
            if inner.any():
                result[inner] = self._tail(values[inner], upper)
        return np.clip(result, 0, 1, out=result).reshape(shape)[()]

    def _require_one_column(self, call: str) -> None:
        self._require_fitted()
        if self.n_features_in_ != 1:
            remedy = "Take marginal([column])" if hasattr(self, "marginal") else "Fit one column"
            raise ValueError(
                f"{call} needs a model of one column, but this {type(self).__name__} has "
                f"{self.n_features_in_}. {remedy} first."
            )

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        """`(n, d)` draws; n may be 0."""
        raise NotImplementedError

    def _tail(self, x: Floats, upper: bool) -> Floats:
        """d = 1: a new array of the mass above, or else below, each x inside the support."""
        raise NotImplementedError

    def _support(self) -> tuple[float, float]:
        """d = 1: the ends of the support."""
        return -np.inf, np.inf

    def _quantiles(self, shares: Floats) -> Floats:
        """d = 1: `ppf` at `(m,)` shares strictly between 0 and 1."""
        return invert_tails(
            shares,
            self._tail,
            lambda x: self._density(x[:, None], False),
            self._default_axis(0, 257),
            self._support(),
        )

    def _levels(self, coverage: Floats) -> Floats:
        """The model's own mass, from a fixed set of draws."""
        generator = np.random.default_rng(0)
        values = [self._density(self._draw(LEVEL_DRAWS // 16, generator), True) for _ in range(16)]
        return coverage_levels(np.concatenate(values), None, coverage)


class Peaked(Distribution):
    """A subclass also writes `_modes`, usually with `climbing.local_maxima`."""

    def modes(self) -> Floats:
        """The distinct local maxima of the density, with shape `(k, d)`, highest first."""
        self._require_fitted()
        points = np.ascontiguousarray(self._modes())
        return points[np.argsort(-self._density(points, True), kind="stable")]

    def _modes(self) -> Floats:
        """The distinct local maxima `(k, d)`, in any order."""
        raise NotImplementedError


class SmoothDistribution(Peaked):
    """A subclass also writes `_gradient`, `_marginal` and `_conditional`."""

    def grad_logpdf(self, X: Data) -> Floats:
        """The gradient of `logpdf` at queries of shape `(..., d)`, with shape `(..., d)`."""
        return self._answer(X, self._gradient)

    def marginal(self, columns: Any) -> Any:
        """The fitted density of `columns` alone: one position or name, or several, in order."""
        self._require_fitted()
        listed = columns if np.ndim(columns) else [columns]
        return self._marginal(column_positions(listed, "columns", self.n_features_in_, self._names))

    def conditional(self, given: Mapping[Any, float]) -> Any:
        """The fitted density of the other columns where `given`, `{column: value}`, holds.

        Columns are given by position or name.
        """
        self._require_fitted()
        if not isinstance(given, Mapping):
            raise TypeError(f"conditional takes a dict of {{column: value}}, not {given!r}.")
        fixed = column_positions(list(given), "conditional", self.n_features_in_, self._names)
        values = np.empty(len(fixed))
        for index, value in enumerate(given.values()):
            name = f"The value for {column_label(fixed[index], self._names)}"
            values[index] = parameters.number(value, name)
            if not np.isfinite(values[index]):
                raise ValueError(f"{name} must be finite, not {value}.")
        kept = np.setdiff1d(np.arange(self.n_features_in_), fixed)
        if kept.size == 0:
            raise ValueError("conditional was given every column; leave one out, or call pdf.")
        return self._conditional(kept, fixed, values)

    def _names_of(self, kept: Ints) -> Names | None:
        """The column names of a marginal or conditional density."""
        return None if self._names is None else self._names[kept]

    def _gradient(self, queries: Floats) -> Floats:
        """The `(m, d)` gradient of the log-density at finite queries; m may be 0."""
        raise NotImplementedError

    def _marginal(self, kept: Ints) -> Any:
        """A new fitted model of the distinct columns `kept`, in that order."""
        raise NotImplementedError

    def _conditional(self, kept: Ints, fixed: Ints, values: Floats) -> Any:
        """A new fitted model of the columns `kept` (increasing), with `fixed` at `values`."""
        raise NotImplementedError


def column_positions(columns: Any, argument: str, d: int, names: Names | None) -> Ints:
    """The positions of distinct columns, given by position or name."""
    positions = []
    for column in columns:
        if not isinstance(column, str):
            position = parameters.integer(column, "A column's position", -d)
            if position >= d:
                raise ValueError(f"There is no column {column}; positions go up to {d - 1}.")
            positions.append(position % d)
        elif names is None:
            raise ValueError(f"The data had no column names; give {column!r} by its position.")
        else:
            positions.append(list(names).index(parameters.choice(column, "column", list(names))))
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"{argument} needs at least one column, and each once: got {columns}.")
    return np.array(positions, np.int64)


def read_generator(random_state: Any) -> np.random.Generator:
    """The generator for a `random_state`; one that the caller passes is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(1 << 32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_state must be None, an integer that is not negative, or a NumPy Generator, "
            f"not {random_state!r}."
        ) from None


def _read_column(values: Data, argument: str) -> tuple[Floats, tuple[int, ...]]:
    """Numbers that may be infinite, flattened, and the shape of their result."""
    array, _ = as_floats(values, argument)
    if hasattr(values, "columns") and array.shape[1] != 1:
        raise ValueError(f"{argument} has {array.shape[1]} columns; pass one.")
    flat = array.reshape(-1)
    if flat.size and np.isnan(flat.min()):
        raise ValueError(
            f"{argument} contains NaN at position {np.isnan(flat).argmax()}. Drop or fill it."
        )
    return flat, array.shape[:1] if array.shape[1:] == (1,) else array.shape
