"""The k-nearest-neighbour density."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from densest._base.contours import SampleContours
from densest._base.estimator import derived, public
from densest._engine.kernels import log_ball_volume
from densest._engine.neighbours.search import METRICS, Balls, NeighbourSearch
from densest._engine.numbers import exp_in_place
from densest._types import Data, Flags, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Samples, read_queries


@public
class KNNDensity(SampleContours):
    """p = k_N / (N V): the ball around a query grows until it holds k samples.

    It does not integrate to 1, so it has no `sample`, `cdf` or `score`. Each of t samples that
    are tied on the ball's surface counts (t + 1) / 2t. Where the k nearest are all copies of one
    point, at distance s from the nearest different sample, the radius is at least s / 2, V is at
    least s^d, and the whole ball counts; so rounded data gives histogram-like values.

    Parameters
    ----------
    k : int or "auto"
        The number of neighbours; "auto" is round(√N). With weights the ball still holds k rows,
        and k_N / N becomes their share of the weight.
    metric : {"euclidean", "chebyshev", "manhattan"}
        The ball's shape; "chebyshev" gives the hypercube.
    scale : None, "std" or one number for each column
        What each column is divided by before distances are taken. Densities and volumes stay in
        the data's units.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    k_ : int
        The number of neighbours in use.
    """

    k_: int
    _metric: str
    _scales: Floats | None
    _box: Floats  # of all the data, even in a model of some of its rows; it bounds what is tied

    def __init__(
        self,
        k: int | str = "auto",
        *,
        metric: str = "euclidean",
        scale: Data = None,
        n_threads: int | None = None,
    ) -> None:
        self.k = k
        self.metric = metric
        self.scale = scale
        self.n_threads = n_threads

    def radius(self, X: Data) -> Floats:
        """The ball's radius at each query, in the metric and after `scale`."""
        return self._answer(X, self._radius)

    def volume(self, X: Data) -> Floats:
        """The ball's volume V at each query, in the data's units."""
        return self._answer(X, self._volume)

    def count(self, X: Data) -> Ints:
        """The number of rows in the closed ball: k, or more where distances are tied."""
        return self._answer(X, self._count)

    def kneighbors(self, X: Data = None) -> tuple[Floats, Ints]:
        """The distances to the k nearest samples and their rows, by distance and then by row.

        Both are `(m, k)`. Without `X`, they are those of each training row, itself left out.
        """
        self._require_fitted()
        samples = self._samples
        if X is not None:
            d, name = self.n_features_in_, type(self).__name__
            queries, shape = read_queries(X, d, self._names, name, self._threads)
            distances, rows = self._search.nearest(queries, self.k_, None, self._threads)
            if len(shape) > 1:
                distances, rows = distances.reshape(*shape, self.k_), rows.reshape(*shape, self.k_)
        else:
            own = self._own_rows()
            distances, rows = self._search.nearest(samples.points, self.k_, own, self._threads)
            if samples.dropped is not None:
                others = self._search.nearest(samples.dropped, self.k_, None, self._threads)
                distances = samples.per_row(distances, others[0])
                rows = samples.per_row(rows, others[1])
        return distances, rows if samples.kept is None else samples.kept[rows]

    def _fit(self, samples: Samples) -> dict[str, Any]:
        n = len(samples.points)
        if isinstance(self.k, str):
            parameters.choice(self.k, "k", ["auto"])
            k = round(math.sqrt(samples.effective_size))
        else:
            k = parameters.integer(self.k, "k")
        if k > n:
            raise ValueError(
                f"k={k} is more than the {n} sample(s) of positive weight; choose a smaller k."
            )
        metric = parameters.choice(self.metric, "metric", METRICS)
        if n > 1 and samples.constant_columns().all():
            raise ValueError(
                f"All {n} rows of X are the same, so no ball around them has a volume. Use KDE or "
                "ParzenWindow with a numeric bandwidth."
            )
        scales = read_scales(self.scale, samples, self._threads)
        return {
            "k_": k,
            "_metric": metric,
            "_scales": scales,
            "_box": samples.box,
            "_samples": samples,
        }

    @derived
    def _search(self) -> NeighbourSearch:
        samples = self._samples
        return NeighbourSearch(
            samples.points, self._metric, self._scales, samples.weights, self._box
        )

    @derived
    def _total_weight(self) -> float:
        return self._samples.total_weight

    def _read(
        self, read: Callable[[Balls], Floats], queries: Floats, leave_out: Ints | None = None
    ) -> Floats:
        return self._search.read_balls(read, queries, self.k_, leave_out, self._threads)

    def _radius(self, queries: Floats) -> Floats:
        return self._read(lambda balls: np.maximum(balls.radius, balls.spacing / 2), queries)

    def _volume(self, queries: Floats) -> Floats:
        space = self.n_features_in_, self._metric, self._scales
        return exp_in_place(self._read(lambda balls: _log_volume(balls, *space), queries))

    def _count(self, queries: Floats) -> Ints:
        def count(balls: Balls) -> Floats:
            return np.full(len(balls.radius), balls.inside + balls.surface)

        return self._read(count, queries).astype(np.int64)

    def _density(self, queries: Floats, log: bool) -> Floats:
        logs = self._log_shares(queries, None, self._total_weight)
        return logs if log else exp_in_place(logs)

    def _left_out_logpdf(self) -> Floats:
        logs = self._log_shares(self._samples.points, self._own_rows(), 1.0)
        return logs - self._log_remaining_weight()

    def _log_shares(self, queries: Floats, leave_out: Ints | None, total: float) -> Floats:
        space = self.n_features_in_, self._metric, self._scales
        return self._read(lambda balls: ball_log_density(balls, *space, total), queries, leave_out)

    def _own_rows(self) -> Ints:
        n = len(self._samples.points)
        if self.k_ >= n:
            raise ValueError(
                f"Leaving a row out leaves {n - 1} sample(s), fewer than k={self.k_}; "
                "choose a smaller k."
            )
        return np.arange(n)

    def _on_rows(self, rows: Flags, **changes: Any) -> Self:
        return super()._on_rows(rows, k_=min(self.k_, int(rows.sum())), **changes)


def read_scales(scale: Data, samples: Samples, n_threads: int | None = None) -> Floats | None:
    """The `scale` parameter as one divisor for each column."""
    d = samples.points.shape[1]
    if not isinstance(scale, str):
        return (
            None
            if scale is None
            else parameters.positive_per_column(scale, "scale", d, samples.names)
        )
    parameters.choice(scale, "scale", ["std"])
    for column in np.flatnonzero(samples.constant_columns()).tolist():
        raise ValueError(
            f"scale='std' cannot be used: {samples.column(column)} is constant over "
            f"{len(samples.points)} sample(s). Drop it, or give the divisors as numbers."
        )
    deviations = np.sqrt(samples.moments(n_threads)[1].diagonal())
    return parameters.positive_per_column(deviations, "The standard deviation", d, samples.names)


def ball_log_density(
    balls: Balls, d: int, metric: str, scales: Floats | None, total_weight: float
) -> Floats:
    """log(k_N / (N V)), with the rules for ties and for copies."""
    share = np.where(balls.spacing > 0, 1.0, (balls.surface + 1) / (2 * balls.surface))
    log_mass = np.log(balls.inside_weight + share * balls.surface_weight) - math.log(total_weight)
    logs = _log_volume(balls, d, metric, scales)
    return np.subtract(log_mass, logs, out=logs)


def _log_volume(balls: Balls, d: int, metric: str, scales: Floats | None) -> Floats:
    unit_ball = {
        "euclidean": log_ball_volume(d),
        "chebyshev": d * math.log(2),
        "manhattan": d * math.log(2) - math.lgamma(d + 1),
    }[metric]
    radius = balls.radius
    if isinstance(balls.spacing, np.ndarray):
        # The radius is at least s / 2, and at least that of a ball of volume s^d.
        radius = np.maximum(radius, balls.spacing * max(0.5, math.exp(-unit_ball / d)))
    with np.errstate(divide="ignore"):
        logs = np.log(radius)
    logs *= d
    logs += unit_ball if scales is None else unit_ball + np.log(scales).sum()
    return logs
