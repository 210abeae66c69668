"""A density for a table as it comes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from densest._base import methods
from densest._base.calls import CallScope
from densest._base.density import Density
from densest._base.estimator import fit_of, fitted, with_fit
from densest._fits.grid import Grid
from densest._fits.table.fit import TableFit
from densest._fits.table.summary import atoms_of, kinds_of, summary_of
from densest._selection.table.reading import read_given_table
from densest._selection.table.search import describe, fit_table
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.sampling import Sampling
from densest._types import Data, Floats, Generator
from densest._validation import parameters
from densest._validation.arrays import with_query_shape
from densest._validation.containers import is_labelled
from densest._validation.mixed import read_mixed_queries
from densest._validation.names import with_labels_of


class AutoDensity(Density[TableFit]):
    """The density of a table with numbers, categories, times and missing cells.

    It is a blend of Gaussian mixtures on transformed columns, weighted on held-out rows. In a
    query, a missing cell is integrated out. So rows with different atoms or missing cells are
    ranked by `coverage`, and not by `logpdf`.

    Parameters
    ----------
    kinds : mapping from column to "continuous", "category" or "time", or None
        By default numbers are continuous, dates and durations are times, and text, booleans,
        categoricals and constants are categories.
    bounds : (low, high), or such a pair for each column as a list or a mapping, or None
        Hard limits; None leaves a side open. A time's limits are dates or durations.
    period : float, or one for each column as a list or a mapping, or None
        The column is circular, on `bounds` or else from 0. A time's period is a duration, or days.
    random_state : None, int or NumPy Generator
        None is the seed 0, so a fit is repeatable.
    n_threads : int or None
        None uses every core that the process may use. The result does not depend on it.

    Attributes
    ----------
    kinds_ : dict
        Each column's kind, by its name or else its position.
    atoms_ : dict
        For each column that has point masses, their values.
    members_ : list of AutoDensity
        The models that were blended.
    weights_ : array
        Their weights: `pdf` is the weighted sum of theirs.
    """

    weights_ = fitted[Floats]("weights")

    def __init__(
        self,
        *,
        kinds: Any = None,
        bounds: Any = None,
        period: Any = None,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.kinds = kinds
        self.bounds = bounds
        self.period = period
        self.random_state = random_state
        self.n_threads = n_threads

    @property
    def kinds_(self) -> dict[Any, str]:
        return kinds_of(fit_of(self))

    @property
    def atoms_(self) -> dict[Any, Any]:
        return atoms_of(fit_of(self))

    @property
    def members_(self) -> list["AutoDensity"]:
        fit = fit_of(self)
        return [with_fit(self, fit.member(member)) for member in fit.blend.member_weights()]

    score = methods.score
    levels = methods.levels
    coverage = methods.coverage
    marginal = methods.marginal

    def summary(self) -> None:
        """Print what was inferred of each column, and the members with their weights."""
        print(summary_of(fit_of(self)))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Independent draws, as a table with the fitted one's type, names and dtypes.

        Each column is rounded as it was recorded. Draws lie near training rows: they give no
        privacy.
        """
        fit, n = fit_of(self), parameters.integer(n_samples, "n_samples", 0)
        with CallScope(self, "sample"):
            rows = fit.as_recorded(fit.draw(n, parameters.generator(random_state)))
        return fit.encoding.form.write(fit.encoding.decode(rows))

    def impute(self, X: Data, method: str = "median", random_state: Any = None) -> Any:
        """A copy of `X` with each missing cell filled, given the other cells of its row.

        "median" fills in the median, or a category's likeliest level. "draw" draws all of a row's
        missing cells together, and so keeps the spread of the data.
        """
        fit, is_drawn = (
            fit_of(self),
            parameters.choice(method, "method", ("median", "draw")) == "draw",
        )
        table, shape = read_mixed_queries(X, fit.columns, type(self).__name__)
        with CallScope(self, "impute"):
            generator = parameters.generator(random_state) if is_drawn else None
            result = fit.encoding.fill(table, fit.impute(fit.encoding.encode(table), generator))
        if not isinstance(result, np.ndarray):
            return result
        if fit.columns.count == 1 and not is_labelled(X):
            return result.reshape(np.shape(X))
        return with_labels_of(X, result.reshape(*shape, fit.columns.count), fit.columns)

    def quantile(self, X: Data, column: Any, q: Data) -> Any:
        """The quantiles `q` of one column given each row's other cells, with shape `(m, len(q))`.

        `X` has all the columns, or all but that one. The quantiles of a time are times.
        """
        fit = fit_of(self)
        positions = parameters.column_positions(column, "column", fit.columns)
        if len(positions) > 1:
            raise ValueError(f"quantile takes one column, not {column!r}.")
        position, (shares, q_shape) = int(positions[0]), methods.read_shares(q)
        queries, shape = fit.encoding.read_given(X, position, type(self).__name__)
        with CallScope(self, "quantile"):
            result = fit.column_quantiles(queries, position, shares).reshape(len(queries), *q_shape)
        return fit.encoding.exact_values(with_query_shape(result, shape), position)

    def conditional(self, given: Mapping[Any, Any]) -> "AutoDensity":
        """The fitted density of the other columns where `given`, `{column: value}`, holds.

        A missing value, or a category that was not seen, says nothing of the other columns.
        """
        fit = fit_of(self)
        kept, positions, entries = methods.read_given(given, fit.columns)
        values = [
            fit.encoding.encode_value(entry, column, f"The value for {fit.columns.label(column)}")
            for column, entry in zip(positions.tolist(), entries, strict=True)
        ]
        with CallScope(self, "conditional"):
            return with_fit(self, fit.conditional(kept, positions, np.array(values)))

    def cdf(self, x: Data) -> Floats:
        """The mass at or below each `x`, for one column of numbers or times."""
        return methods.cdf(self, self._as_numbers(x))

    def sf(self, x: Data) -> Floats:
        """The mass above each `x`, for one column of numbers or times."""
        return methods.sf(self, self._as_numbers(x))

    def ppf(self, q: Data) -> Any:
        """The least value whose `cdf` is at least each share `q`."""
        fit, values = fit_of(self), methods.ppf(self, q)
        return fit.encoding.exact_values(np.maximum(values, fit.ordered(0, "ppf").support.low), 0)

    def hdi(self, coverage: float = 0.95) -> Any:
        """`(k, 2)`: the intervals on which the density is at least `levels(coverage)`.

        It needs one column of numbers or times, without atoms.
        """
        return fit_of(self).encoding.exact_values(methods.hdi(self, coverage), 0)

    def grid(self, points: Any = None, limits: Any = None) -> Grid:
        """The density on a grid, as for `KDE`. Times are in days, and dates count from 1970."""
        fit = fit_of(self)
        for column in range(fit.columns.count):
            fit.ordered(column, "grid")
        return methods.grid(self, points, limits)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _as_numbers(self, x: Data) -> Data:
        fit = fit_of(self)
        if fit.columns.count > 1 or fit.encoding.of_columns[0].kind == "continuous":
            return x
        fit.ordered(0, "A distribution function")
        days, shape = fit.encoding.read_queries(x, type(self).__name__)
        return days.reshape(shape)

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> TableFit:
        table = read_given_table(X, sample_weight, sampling, self.kinds, self.bounds, self.period)
        generator = generator_of(self)
        warn_if_ambiguous(table.as_samples())
        return fit_table(table.data, describe(table.data, table.encoding, table.domain), generator)

    def _parameters_of(self, fit: TableFit) -> dict[str, Any]:
        bounds: list[Any] = [None] * fit.columns.count
        periods = bounds.copy()
        for column, ordered in fit.blend.variables.ordered.items():
            ends = np.array([ordered.support.low, ordered.support.high])
            if np.isfinite(ends).any():
                values = zip(ends, fit.encoding.exact_values(ends, column), strict=True)
                bounds[column] = tuple(value if np.isfinite(end) else None for end, value in values)
            if ordered.support.cut is not None:
                periods[column] = ordered.support.width
        return {
            "kinds": None
            if self.kinds is None
            else [each.kind for each in fit.encoding.of_columns],
            "bounds": bounds if any(bounds) else None,
            "period": periods if any(periods) else None,
        }


def generator_of(model: AutoDensity) -> Generator:
    """For a fit. Without a seed it is still repeatable."""
    return parameters.generator(0 if model.random_state is None else model.random_state)
