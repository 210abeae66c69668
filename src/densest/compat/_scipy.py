"""SciPy's `gaussian_kde`, with its sums on the engine."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from densest._compiled import moments, tables
from densest._stats.covariance import SINGULAR, has_full_rank
from densest._stats.rounding import differ_only_by_rounding
from densest._stats.samples import read_samples
from densest._types import Data, Floats
from densest.compat._sums import RTOL, DropIn, KernelDensitySum, refuse_masked

# On this few pairs SciPy's own loop is quick, and gives SciPy's last bits. It subtracts whitened
# coordinates, so it is accurate only at points within so many bandwidths of the origin.
FEW_PAIRS = 2048
NEAR_ORIGIN = 1000


class gaussian_kde(DropIn, stats.gaussian_kde):
    """`scipy.stats.gaussian_kde`, to a relative error of 1e-10 at every point.

    Parameters, attributes, methods and exceptions are SciPy's.

    Parameters
    ----------
    dataset : array of shape (d, n) or (n,)
        One *column* for each sample.
    bw_method : "scott", "silverman", a number or a callable
        The factor that multiplies the data's standard deviations.
    weights : array of shape (n,)
    """

    cho_cov: Floats
    _data_covariance: Floats

    def __init__(self, dataset: Data, bw_method: Any = None, weights: Data = None) -> None:
        refuse_masked(dataset=dataset, weights=weights)
        super().__init__(dataset, bw_method, weights)

    def set_bandwidth(self, bw_method: Any = None) -> None:
        """Change the factor. One that is refused leaves the density as it was."""
        before = vars(self).copy()
        try:
            super().set_bandwidth(bw_method)
        except Exception:
            self.__dict__ = before
            raise
        # SciPy wraps these two in lambdas, which cannot be pickled.
        if callable(bw_method):
            vars(self)["covariance_factor"] = partial(bw_method, self)
        elif bw_method is not None and not isinstance(bw_method, str):
            vars(self)["covariance_factor"] = partial(copy.copy, bw_method)

    @property
    def inv_cov(self) -> Any:
        inverse = super().inv_cov  # this computes the data's covariance again
        return linalg.inv(self._data_covariance) / self.factor**2 if self._recentre() else inverse

    def evaluate(self, points: Data) -> Any:
        """The density at `points`, of shape `(d, m)` or `(d,)`."""
        return self._answer(points, super().evaluate, False)

    __call__ = evaluate

    def logpdf(self, x: Data) -> Any:
        """The log-density at `x`, of shape `(d, m)` or `(d,)`."""
        return self._answer(x, super().logpdf, True)

    def integrate_box_1d(self, low: Any, high: Any) -> Any:
        """The mass between `low` and `high`, as accurate in the upper tail as in the lower."""
        if self.d != 1:
            return super().integrate_box_1d(low, high)
        std = np.sqrt(self.covariance[0, 0])
        low, high = (np.ravel(end - self.dataset) / std for end in (low, high))
        # Above a kernel's centre, both values of its cdf would round to 1: use the mirror image.
        sign = np.where(low > -high, -1.0, 1.0)
        return np.sum(self.weights * sign * (special.ndtr(sign * high) - special.ndtr(sign * low)))

    def integrate_box(self, low_bounds: Data, high_bounds: Data, *args: Any, **kwargs: Any) -> Any:
        """The mass in a box. Above one dimension this is SciPy's numerical integral."""
        if self.d == np.size(low_bounds) == np.size(high_bounds) == 1:
            return self.integrate_box_1d(np.ravel(low_bounds)[0], np.ravel(high_bounds)[0])
        return super().integrate_box(low_bounds, high_bounds, *args, **kwargs)

    def integrate_kde(self, other: Any) -> Any:
        """The integral of this density times `other`."""
        if other.d != self.d:
            return super().integrate_kde(other)
        # Two kernels overlap by the density, at one's centre, of the other with both covariances.
        factor = np.linalg.cholesky(np.asarray(self.covariance + other.covariance, np.float64))
        queries = np.ascontiguousarray(other.dataset.T, np.float64)
        return np.sum(other.weights * self._new_sum(factor)(queries, False))

    def marginal(self, dimensions: Data) -> "gaussian_kde":
        """The density of some of the dimensions, as an instance of this class."""
        parent = super().marginal(dimensions)
        return gaussian_kde(parent.dataset, parent.factor, parent.weights)

    def _compute_covariance(self) -> None:
        is_first = not hasattr(self, "_data_cho_cov")
        with np.errstate(invalid="ignore"):  # the logarithm of a negative factor
            super()._compute_covariance()  # type: ignore[misc]
        if np.any(np.less(self.factor, 0)):
            raise ValueError(f"The bandwidth's factor is {self.factor}, but must be positive.")
        if not is_first or self.dataset.dtype.kind == "c":
            return
        if self._recentre():
            self._data_cho_cov = linalg.cholesky(self._data_covariance, lower=True)
            super()._compute_covariance()  # type: ignore[misc]
        # SciPy refuses degenerate data only when the rounding of its covariance happens to say so.
        if self._is_degenerate():
            raise np.linalg.LinAlgError("A dimension is constant, or collinear with the others.")

    def _offset_dimensions(self) -> list[int]:
        """Those whose spread is tiny beside their values. The usual data has none."""
        values = self.dataset[:, self.weights.argmax()].tolist()
        variances = self._data_covariance.diagonal().tolist()
        return [
            row
            for row, (value, variance) in enumerate(zip(values, variances, strict=True))
            if math.sqrt(abs(variance)) <= 1e-5 * abs(value)
        ]

    def _recentre(self) -> bool:
        """Where an offset rounds the mean, take the data's covariance about a sample instead."""
        if not self._offset_dimensions():
            return False
        data = self.dataset.astype(self._data_covariance.dtype)
        data -= data[:, [self.weights.argmax()]]
        self._data_covariance = np.atleast_2d(np.cov(data, aweights=self.weights))
        return True

    def _is_degenerate(self) -> bool:
        for row in self._offset_dimensions():
            data = self.dataset[row, self.weights > 0].tolist()
            if differ_only_by_rounding(min(data), max(data)):
                return True
        covariance = np.ascontiguousarray(self._data_covariance, np.float64)
        return self.d > 1 and not has_full_rank(covariance, SINGULAR)

    def _queries(self, points: Data) -> Floats | None:
        """The points as `(m, d)` queries, or None where SciPy's code must answer or refuse."""
        points = np.atleast_2d(np.asarray(points))
        is_supported = (
            points.ndim == 2
            and points.dtype.kind in "iuf"
            # A long double is known by its code, since on some platforms it has 8 bytes.
            and points.dtype.char != "g"
            and self.covariance.dtype.char == "d"
            and all(0 < entry < np.inf for entry in self.cho_cov.diagonal().tolist())
        )
        if not is_supported or not (len(points) == self.d or points.shape == (1, self.d)):
            return None
        queries = np.array(points.T if len(points) == self.d else points, np.float64, order="C")
        return queries if tables.all_finite(queries) else None

    def _answer(self, points: Data, parent: Callable[[Data], Floats], log: bool) -> Floats:
        refuse_masked(points=points)
        queries = self._queries(points)
        if queries is None:
            return parent(points)
        is_few = len(queries) * self.n <= FEW_PAIRS
        if is_few and (np.abs(queries) <= NEAR_ORIGIN * self.cho_cov.diagonal()).all():
            values = parent(points)
            if np.isfinite(values).all():
                return values
        # SciPy shares `dataset` with the caller, so even an edit in place must show.
        arrays = (self.dataset, self.weights, self.cho_cov)
        settings = (self.dataset.strides, *(array.tobytes("A") for array in arrays))
        return self._last.get(settings, lambda: self._new_sum(self.cho_cov))(queries, log)

    def _new_sum(self, cholesky_factor: Floats) -> KernelDensitySum:
        whitening = moments.inverse(np.ascontiguousarray(cholesky_factor))
        samples = read_samples(self.dataset.T, self.weights)
        mass = self.weights.sum()  # 1, unless a program has edited them
        return KernelDensitySum(samples, whitening, "gaussian", RTOL, mass)
