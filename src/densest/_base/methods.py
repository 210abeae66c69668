"""The public methods that only some densities have. A class lists those that work on it.

Each checks its arguments and calls the fit. The type of `self` says what that fit must offer.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from densest._base.calls import CallScope
from densest._base.density import Density
from densest._base.estimator import fit_of, with_fit
from densest._base.scoring import answers_to_score, mean_log_likelihood
from densest._fits import base as fits
from densest._fits.grid import Grid, density_grid
from densest._stats.level_sets import level_set
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import as_floats, read_one_column
from densest._validation.columns import Columns
from densest._validation.containers import frame_names, in_unit, is_frame, is_labelled
from densest._validation.names import check_frame_names, labels_and_entries, query_entries
from densest._validation.results import check_inside_float64

OneColumn = TypeVar("OneColumn", bound=fits.HasCdf)


def score(self: Density[Any], X: Data, y: object = None, sample_weight: Data = None) -> float:
    """The weighted mean of `logpdf`."""
    logs = answers_to_score(self, self.logpdf, X, sample_weight)
    return mean_log_likelihood(logs, sample_weight)[0]


def loo_logpdf(self: Density[fits.HasSamples]) -> Floats:
    """The log-density at each training row with that row left out."""
    fit = fit_of(self)
    if fit.samples.n < 2:
        raise ValueError("loo_logpdf needs at least 2 rows of positive weight; there is 1.")
    with CallScope(self, "loo_logpdf"):
        return fit.samples.per_input_row(
            fit.left_out_logpdf(), lambda rows: fit.density(rows, True)
        )


def grid(self: Density[fits.DensityFit], points: Any = None, limits: Any = None) -> Grid:
    """The density on a grid, as the named tuple `(axes, density)` in `ij` order; d ≤ 3.

    `points` is the count of nodes on each axis, or one count for each: by default 1024, 256
    or 64 for d = 1, 2 or 3. A grid of more than 2²⁷ nodes is refused. `limits` is
    `(low, high)`, or one pair for each column; None leaves a limit to the model.
    """
    fit = fit_of(self)
    if fit.columns.count > 3:
        raise ValueError(
            f"grid needs at most 3 columns, but this {type(self).__name__} has "
            f"{fit.columns.count}. Take a marginal, or fit fewer columns."
        )
    with CallScope(self, "grid"):
        return density_grid(fit, points, limits)


def levels(self: Density[fits.DensityFit], coverage: Data, *, log: bool = False) -> Floats:
    """For each share in `coverage`, the density at or above which that much new data falls.

    A level is 0 where more than the remaining share falls where the density is 0. For `Gaussian`
    and `GaussianMixture` the share is of the model's own mass, and so of new data only as far as
    the model is right. With `log`, the result is the level's logarithm; without, a level beyond
    float64 is refused.
    """
    fit, log = fit_of(self), parameters.flag(log, "log")
    probabilities = _read_coverage(coverage)
    result, is_inner = np.full(probabilities.shape, -np.inf if log else 0.0), probabilities < 1
    if is_inner.any():
        with CallScope(self, "levels"):
            result[is_inner] = (fit.ranks.log_levels if log else fit.levels)(
                probabilities[is_inner]
            )
    return result[()]


def coverage(self: Density[fits.DensityFit], X: Data) -> Floats:
    """The inverse of `levels`: the share of new data whose density is above that at each query.

    So `1 - coverage(X)` is a p-value, which is small at an unusual row.
    """
    return self._answer(X, fit_of(self).coverage)


def hdi(self: Density[fits.HasIntervals], coverage: float = 0.95) -> Floats:
    """`(k, 2)`: the intervals, in order, on which the density is at least `levels(coverage)`.

    An interval across a period's seam comes as its two parts. A level of 0 gives the support.
    """
    fit = _fit_of_one_column(self, "hdi")
    share = _read_coverage([parameters.number(coverage, "coverage")])
    with CallScope(self, "hdi"):
        log_level = fit.ranks.log_levels(share)[0] if share[0] < 1 else -np.inf
        return level_set(
            lambda x: fit.density(x[:, None], True), log_level, fit.resolving_nodes(), fit.support()
        )


def sample(self: Density[fits.HasDraws], n_samples: int = 1, random_state: Any = None) -> Floats:
    """`n_samples` independent draws, with shape `(n_samples, d)`.

    `random_state` is a seed, a NumPy `Generator` or `RandomState`, or None for fresh entropy.
    """
    fit = fit_of(self)
    n = parameters.integer(n_samples, "n_samples", 0)
    draws = fit.draw(n, parameters.generator(random_state))
    check_inside_float64(draws, "A draw")
    return draws


def cdf(self: Density[fits.HasCdf], x: Data) -> Floats:
    """The mass at or below each `x` (±inf is allowed), accurate far into the lower tail."""
    return _tail(self, x, "cdf")


def sf(self: Density[fits.HasCdf], x: Data) -> Floats:
    """The mass above each `x` (±inf is allowed), accurate far into the upper tail."""
    return _tail(self, x, "sf")


def ppf(self: Density[fits.HasCdf], q: Data) -> Floats:
    """The inverse of `cdf` at each share `q`; 0 and 1 give the ends of the support."""
    fit = _fit_of_one_column(self, "ppf")
    probabilities, shape = read_shares(q)
    result = np.where(probabilities == 0, *fit.support())
    is_inner = (probabilities > 0) & (probabilities < 1)
    if is_inner.any():
        with CallScope(self, "ppf"):
            result[is_inner] = fit.quantiles(probabilities[is_inner])
        check_inside_float64(result[is_inner], "A quantile")
    return result.reshape(shape)[()]


def modes(self: Density[fits.HasModes], min_share: float = 0) -> Floats:
    """The distinct local maxima of the density, with shape `(k, d)`, highest first.

    With `min_share`, only those whose basins hold at least that share of the mass. There may be
    none, where the estimate has a peak at nearly every sample.
    """
    fit = fit_of(self)
    if not 0 <= parameters.number(min_share, "min_share") <= 1:
        raise ValueError(f"min_share must be from 0 to 1, such as 0.05 for 5%, not {min_share}.")
    with CallScope(self, "modes"):
        points = np.ascontiguousarray(fit.modes(float(min_share)))
        return points[np.argsort(-fit.density(points, True), kind="stable")]


def grad_logpdf(self: Density[fits.IsSmooth], X: Data) -> Floats:
    """The gradient of `logpdf` at queries of shape `(..., d)`, with shape `(..., d)`."""
    return self._answer(X, fit_of(self).gradient)


def marginal(self: Density[fits.HasMarginals], columns: Any) -> Any:
    """The fitted density of `columns` alone: one position or name, or several, in order."""
    fit = fit_of(self)
    kept = parameters.column_positions(columns, "columns", fit.columns)
    with CallScope(self, "marginal"):
        return with_fit(self, fit.marginal(kept))


def conditional(self: Density[fits.IsSmooth], given: Mapping[Any, float]) -> Any:
    """The fitted density of the other columns where `given`, `{column: value}`, holds.

    Columns are given by position or name. A Series is read as a dict.
    """
    fit = fit_of(self)
    kept, positions, entries = read_given(given, fit.columns)
    values = np.empty(len(positions))
    for index, value in enumerate(entries):
        name = f"The value for {fit.columns.label(positions[index])}"
        values[index] = parameters.number(value, name)
        if not np.isfinite(values[index]):
            raise ValueError(f"{name} must be finite, not {value}.")
    with CallScope(self, "conditional"):
        return with_fit(self, fit.conditional(kept, positions, values))


def read_given(given: Any, columns: Columns) -> tuple[Ints, Ints, list[Any]]:
    """The columns that a conditional keeps, those that it is given, and their values."""
    if not is_labelled(given):
        raise TypeError(f"conditional takes a dict of {{column: value}}, not {given!r}.")
    labels, entries = labels_and_entries(given)
    positions = parameters.column_positions(labels, "conditional", columns)
    kept = np.setdiff1d(np.arange(columns.count), positions)
    if kept.size == 0:
        raise ValueError("conditional was given every column; leave one out, or call pdf.")
    return kept, positions, entries


def read_shares(q: Data) -> tuple[Floats, tuple[int, ...]]:
    """Numbers from 0 to 1, flattened, and their shape."""
    probabilities, shape = read_one_column(q, "q")
    is_wrong = (probabilities < 0) | (probabilities > 1)
    if is_wrong.any():
        row = is_wrong.argmax()
        raise ValueError(f"q is {probabilities[row]} at position {row}; give shares from 0 to 1.")
    return probabilities, shape


def _read_coverage(coverage: Data) -> Floats:
    probabilities, _ = as_floats(coverage, "coverage")
    is_wrong = ~((probabilities > 0) & (probabilities <= 1))
    if is_wrong.any():
        raise ValueError(
            f"coverage holds {probabilities[is_wrong][0]}; give shares above 0 and up to 1, such "
            "as 0.9 for 90%."
        )
    return probabilities


def _tail(model: Density[fits.HasCdf], x: Data, call: str) -> Floats:
    fit, upper = _fit_of_one_column(model, call), call == "sf"
    entries = query_entries(x, fit.columns)
    values, shape = read_one_column(
        in_unit(x, fit.columns.unit) if entries is None else entries[0], "x"
    )
    if is_frame(x):
        check_frame_names(frame_names(x), fit.columns, type(model).__name__)
    low, high = fit.support()
    with CallScope(model, call):
        if values.size and low < values.min() and values.max() < high:
            result = fit.tail(values, upper)
        else:
            result = (values <= low if upper else values >= high).astype(np.float64)
            is_inner = (values > low) & (values < high)
            if is_inner.any():
                result[is_inner] = fit.tail(values[is_inner], upper)
    return np.clip(result, 0, 1, out=result).reshape(shape)[()]


def _fit_of_one_column(model: Density[OneColumn], call: str) -> OneColumn:
    fit = fit_of(model)
    if fit.columns.count != 1:
        raise ValueError(
            f"{call} needs a model of one column, but this {type(model).__name__} has "
            f"{fit.columns.count}. Take marginal([column]) first."
        )
    return fit
