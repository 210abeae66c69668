"""The hypercube estimator."""

import math
from typing import Any

import numpy as np

from densest._base.contours import SampleContours
from densest._base.distribution import Distribution
from densest._base.estimator import derived, public
from densest._engine.kernels import KERNELS
from densest._engine.neighbours.windows import WindowSum
from densest._engine.sums.boundary.cdf import MixtureCdf
from densest._engine.sums.bumps import Bumps
from densest._selection.bandwidth import RULES, rule_covariance
from densest._stats.domain import Domain
from densest._stats.draws import draw_rows
from densest._types import Data, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Samples


@public
class ParzenWindow(SampleContours, Distribution):
    """The density k_N / (N h^d), where k_N samples lie in the hypercube of edge h around a query.

    Parameters
    ----------
    width : rule name, number, or one number for each column
        The edge h. A bandwidth rule of `KDE` gives √12 times its value for each column, so that
        the window has that standard deviation.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    width_ : (d,) array
        The edge in each column.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if the data had any.
    """

    width_: Floats

    def __init__(self, width: Any = "auto", *, n_threads: int | None = None) -> None:
        self.width = width
        self.n_threads = n_threads

    def count(self, X: Data) -> Ints:
        """k_N: the rows of positive weight with `abs(x - row) <= width / 2` in every column."""
        return self._answer(X, self._count)

    def interval(self, X: Data, level: float = 0.95) -> tuple[Floats, Floats]:
        """`(low, high)`: the Clopper-Pearson interval for the mean density in each window.

        It covers that mean with probability at least `level`. Unweighted data only.
        """
        self._require_fitted()
        if not 0 < parameters.number(level, "level") < 1:
            raise ValueError(f"level must be above 0 and below 1, such as 0.95, not {level}.")
        if self._samples.weights is not None:
            raise ValueError(
                "interval needs unweighted data, since only a plain count is binomial. Fit "
                "without sample_weight."
            )
        ends = self._answer(X, self._interval, float(level))
        return ends[..., 0][()], ends[..., 1][()]

    def _fit(self, samples: Samples) -> dict[str, Any]:
        return {"width_": self._read_widths(samples), "_samples": samples}

    def _read_widths(self, samples: Samples, size: float | None = None) -> Floats:
        """`size` is the effective size of a larger whole that the samples were drawn from."""
        if not isinstance(self.width, str):
            d = samples.points.shape[1]
            return parameters.positive_per_column(self.width, "width", d, samples.names)
        rule = parameters.choice(self.width, "width rule", RULES)
        variances = rule_covariance(rule, samples, self._threads, size=size).diagonal()
        return math.sqrt(12) * np.sqrt(variances)

    @derived
    def _windows(self) -> WindowSum:
        return WindowSum(self._samples.points, self.width_, self._samples.weights)

    @derived
    def _total_weight(self) -> float:
        return self._samples.total_weight

    @derived
    def _volume(self) -> tuple[float | None, float]:
        """h^d, where it is safely within float64, and its logarithm."""
        widths = self.width_.tolist()
        logs = [math.log(width) for width in widths]
        return math.prod(widths) if sum(map(abs, logs)) < 600 else None, math.fsum(logs)

    def _count(self, queries: Floats) -> Ints:
        return self._windows.count(queries, self._threads)

    def _density(self, queries: Floats, log: bool) -> Floats:
        weights = self._windows.weight(queries, None, self._threads)
        return self._per_volume(weights, self._total_weight, log)

    def _per_volume(self, weights: Floats, total: float, log: bool) -> Floats:
        """weights / (total h^d), or its logarithm, in place."""
        volume, log_volume = self._volume
        if volume is not None and not log:
            weights /= total * volume
            return weights
        with np.errstate(divide="ignore", over="ignore"):
            np.log(weights, out=weights)
            weights -= math.log(total) + log_volume
            return weights if log else np.exp(weights, out=weights)

    def _left_out_logpdf(self) -> Floats:
        points = self._samples.points
        weights = self._windows.weight(points, np.arange(len(points)), self._threads)
        return self._per_volume(weights, 1.0, True) - self._log_remaining_weight()

    def _interval(self, queries: Floats, level: float) -> Floats:
        from scipy.special import betainccinv, betaincinv

        n, counts, tail = len(self._samples.points), self._count(queries), (1 - level) / 2
        k, rows = np.unique(counts, return_inverse=True)  # the inversions are slow
        low = np.where(k > 0, betaincinv(np.maximum(k, 1), n - k + 1, tail), 0.0)
        high = np.where(k < n, betainccinv(k + 1, np.maximum(n - k, 1), tail), 1.0)
        return self._per_volume(np.stack([low, high], axis=1), 1.0, False)[rows]

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        points = self._samples.points
        rows = draw_rows(len(points), self._samples.weights, n, generator)
        draws = generator.uniform(-0.5, 0.5, (n, points.shape[1]))
        draws *= self.width_
        draws += points.take(rows, axis=0)
        return draws

    @derived
    def _tails(self) -> MixtureCdf:
        """In one column the window is the top-hat kernel."""
        samples, width = self._samples, float(self.width_[0])
        if not 1e-153 < width < 1e154:
            raise ValueError(f"cdf, sf and ppf need a width from 1e-150 to 1e150, not {width}.")
        covariance = np.array([[width**2 / 12]])
        bumps = Bumps(
            samples.points, samples.box, samples.weights, None, covariance, KERNELS["tophat"]
        )
        return MixtureCdf(bumps, Domain.plain(1), 0.0)

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._tails.mass(x, upper, lambda at: self._density(at, False), self._threads)

    def _support(self) -> tuple[float, float]:
        low, high = self._samples.box[:, 0]
        return low - self.width_[0] / 2, high + self.width_[0] / 2

    def _extent(self) -> Floats:
        return self._samples.box + 0.51 * np.array([-self.width_, self.width_])
