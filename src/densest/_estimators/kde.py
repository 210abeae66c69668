"""Kernel density estimation."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from densest._base.contours import SampleContours
from densest._base.distribution import SmoothDistribution
from densest._base.estimator import derived, public
from densest._engine.kernels import KERNELS
from densest._engine.numbers import exp_in_place
from densest._engine.sums.boundary.cdf import MixtureCdf
from densest._engine.sums.boundary.conditional import ConditionalMixture
from densest._engine.sums.boundary.image_sum import ImageSum, sum_over
from densest._engine.sums.bumps import Bumps
from densest._engine.sums.mixture import box_of
from densest._engine.sums.planner import KernelSum
from densest._selection import smoothing
from densest._stats.domain import Domain, as_parameters, read_limits
from densest._stats.draws import draw_bumps
from densest._stats.kernel_modes import modes_of
from densest._types import Flags, Floats, Ints
from densest._validation import parameters
from densest._validation.arrays import Names, Samples

# The standard deviations beyond which a kernel without an edge has under 1e-4 of its mass.
_VISIBLE_REACH = {"gaussian": 4.0, "exponential": 7.0}


@public
class KDE(SampleContours, SmoothDistribution):
    """A kernel density estimate whose relative error is at most `rtol` at every query.

    Parameters
    ----------
    bandwidth : rule name, number, one number for each column, or (d, d) array
        The kernel's standard deviation in the data's units, or as a 2-D array its covariance.
        The rules are "auto", "scott", "silverman", "sj", "isj", "lscv" and "mlcv".
    kernel : str
        "gaussian", "tophat", "epanechnikov", "biweight", "triweight", "triangular", "tricube",
        "cosine" or "exponential". All are radial with unit covariance, so they smooth alike.
    adjust : float
        Multiplies the kernel's standard deviation.
    adaptive : bool
        Whether to widen the kernel where samples are sparse and narrow it where they are dense,
        by Abramson's square-root law.
    bounds : (low, high), or one such pair for each column
        The range of the data, with None for an open side. Mass is mirrored back at a bound, the
        density is 0 outside, and samples there are refused.
    period : number, or one for each column with None for a plain column
        The density wraps with this period. Results lie in [0, period), or in the column's
        `bounds`, which must then span one period.
    log : bool, or one for each column
        Whether the kernel and `bandwidth` work on the natural logarithm. Queries, bounds and
        results stay in the data's units.
    rtol : float
        The bound on the relative error of `pdf`, far tails included; 0 leaves rounding only.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    covariance_ : (d, d) array
        The kernel's covariance, `adjust` included. Pass it as `bandwidth` to reuse it.
    bandwidth_ : (d,) array
        The root of the diagonal of `covariance_`.
    local_factors_ : (n,) array
        With `adaptive`: what multiplies each row's bandwidth, from 0.2 to 5.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : (d,) array
        The column names, if the data had any.
    """

    covariance_: Floats
    bandwidth_: Floats
    local_factors_: Floats
    _kernel: str
    _rtol: float
    _limits: Floats | None  # those of `Domain`; None if every column is plain

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        *,
        adjust: float = 1.0,
        adaptive: bool = False,
        bounds: Any = None,
        period: Any = None,
        log: Any = False,
        rtol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.adjust = adjust
        self.adaptive = adaptive
        self.bounds = bounds
        self.period = period
        self.log = log
        self.rtol = rtol
        self.n_threads = n_threads

    def _fit(self, samples: Samples) -> dict[str, Any]:
        d = samples.points.shape[1]
        settings, domain = self._read_settings(d, samples.names)
        if domain is not None:
            domain.admit(samples)
        state = settings | kernel_size(self._read_covariance(samples, domain))
        state["_samples"] = samples
        if self.adaptive:
            pilot = KDE(n_threads=self._threads)._set_fitted(d, None, pilot_state(state))
            least = smoothing.least_factor(samples, domain, state["bandwidth_"])
            state["local_factors_"] = pilot._factors_as_pilot(least)
        return state

    def _read_settings(self, d: int, names: Names | None) -> tuple[dict[str, Any], Domain | None]:
        """The fitted state that does not depend on the samples, and the domain if there is one."""
        parameters.flag(self.adaptive, "adaptive")
        kernel = parameters.choice(self.kernel, "kernel", KERNELS)
        rtol = parameters.share(self.rtol, "rtol")
        limits = read_limits(self.bounds, self.period, self.log, d, names)
        settings = {"_kernel": kernel, "_rtol": rtol, "_limits": limits}
        return settings, None if limits is None else Domain(limits)

    def _read_covariance(
        self, samples: Samples, domain: Domain | None, size: float | None = None
    ) -> Floats:
        """`size` is the effective size of a larger whole that the samples were drawn from."""
        adjust = parameters.positive(self.adjust, "adjust")
        if self.adaptive:
            adjust *= smoothing.adaptive_widening(self.bandwidth, samples.points.shape[1])
        return smoothing.read_covariance(
            self.bandwidth, adjust, samples, domain, self._threads, size
        )

    def _factors_as_pilot(self, least: float) -> Floats:
        samples = self._samples
        log_pilot = self._kernel_density(self._bumps.points, True)
        log_typical = float(np.average(log_pilot, weights=samples.weights))
        if samples.dropped is not None:
            points, inside = self._domain.enter(samples.dropped, self._threads)
            at_dropped = _scatter(self._kernel_density(points, True), inside, -np.inf)
            log_pilot = samples.per_row(log_pilot, at_dropped)
        return smoothing.local_factors(log_pilot, log_typical, least)

    @derived
    def _domain(self) -> Domain:
        return Domain.plain(self.n_features_in_) if self._limits is None else Domain(self._limits)

    @derived
    def _bumps(self) -> Bumps:
        samples, factors = self._samples, self.__dict__.get("local_factors_")
        points, box = samples.points, samples.box
        if self._limits is not None:
            points, box = self._domain.take_logs(points), self._domain.take_logs(box)
        if factors is not None and samples.kept is not None:
            factors = factors[samples.kept]
        return Bumps(points, box, samples.weights, factors, self.covariance_, KERNELS[self._kernel])

    @derived
    def _sum(self) -> tuple[KernelSum | ImageSum, float]:
        """The kernel sum, and the logarithm of the factor that makes it a density."""
        bumps = self._bumps
        log_scale = bumps.log_determinant() - math.log(bumps.total_weight())
        if self._limits is None:
            return bumps.kernel_sum(self._rtol), log_scale
        return sum_over(bumps, self._domain, self._rtol), log_scale

    @derived
    def _tails(self) -> MixtureCdf:
        return MixtureCdf(self._bumps, self._domain, self._rtol)

    def _kernel_density(self, points: Floats, log: bool = False) -> Floats:
        """The density of the kernel's coordinates, at points inside the domain."""
        kernel_sum, log_scale = self._sum
        return kernel_sum.evaluate(points, log=log, log_scale=log_scale, n_threads=self._threads)

    def _density(self, queries: Floats, log: bool) -> Floats:
        if self._limits is None:
            return self._kernel_density(queries, log)
        domain = self._domain
        points, inside = domain.enter(queries, self._threads)
        if len(domain.logged) == 0:
            values = self._kernel_density(points, log)
        else:
            values = self._kernel_density(points, True)
            values += domain.log_jacobian(points)
            if not log:
                exp_in_place(values)
        return _scatter(values, inside, -np.inf if log else 0.0)

    def _left_out_logpdf(self) -> Floats:
        bumps, domain = self._bumps, self._domain
        points = bumps.points
        if domain.stray_columns(self._samples.box):  # a conditional's centres may be outside
            points = domain.fold(points.copy())
        values = self._sum[0].evaluate(
            points,
            log_scale=bumps.log_determinant(),
            leave_out=np.arange(len(points)),
            n_threads=self._threads,
        )
        values -= self._log_remaining_weight()
        if len(domain.logged):
            values += domain.log_jacobian(points)
        return values

    def _on_rows(self, rows: Flags, **changes: Any) -> Self:
        if self._bumps.factors is not None:
            changes["local_factors_"] = self._bumps.factors[rows]
        return super()._on_rows(rows, **changes)

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        return self._domain.leave(draw_bumps(self._bumps, n, generator))

    def _tail(self, x: Floats, upper: bool) -> Floats:
        return self._tails.mass(x, upper, self._kernel_density, self._threads)

    def _support(self) -> tuple[float, float]:
        bumps, ends = self._bumps, self._domain.limits
        if bumps.kernel.is_compact:
            ends = self._domain.cover(bumps.span(bumps.kernel.radius(1)))
        return ends[0, 0], min(ends[1, 0], self._domain.closed[1, 0])

    def _extent(self) -> Floats:
        return self._visible_box

    @derived
    def _visible_box(self) -> Floats:
        bumps, domain = self._bumps, self._domain
        if domain.stray_columns(self._samples.box):
            points = domain.fold(bumps.points.copy())
            bumps = replace(bumps, points=points, box=box_of(points))
        reach = _VISIBLE_REACH.get(self._kernel) or 1.01 * bumps.kernel.radius(self.n_features_in_)
        box = domain.cover(bumps.span(reach, least_weight=1e-6 / len(bumps.points)))
        return np.where(domain.is_periodic, domain.closed, box)

    def _default_axis(self, column: int, count: int) -> Floats:
        low, high = self._extent()[:, column]
        return (np.geomspace if column in self._domain.logged else np.linspace)(low, high, count)

    def _gaussian_bumps(self, call: str) -> Bumps:
        if self._kernel != "gaussian":
            raise ValueError(
                f"{call} needs kernel='gaussian', not {self._kernel!r}: only that kernel is smooth "
                "everywhere and keeps its shape in fewer columns. Fit again with it; the same "
                "bandwidth smooths as much."
            )
        return self._bumps

    def _gradient(self, queries: Floats) -> Floats:
        bumps = self._gaussian_bumps("grad_logpdf")
        points, inside = self._domain.enter(queries, self._threads)
        heights, slopes = self._sum[0].gradient(points, self._threads)
        if heights.min(initial=0) == -np.inf:
            is_far = heights == -np.inf
            slopes[is_far] = bumps.slopes_at_infinity(points[is_far], self._domain.imaged)
        values = queries if inside is None else queries[inside]
        with np.errstate(over="ignore"):
            for column in self._domain.logged:
                slopes[:, column] = (slopes[:, column] - 1) / values[:, column]
        return _scatter(slopes, inside, 0.0)

    def _modes(self) -> Floats:
        points = modes_of(self._gaussian_bumps("modes"), self._domain, self._threads)
        return self._domain.leave(points)

    def _marginal(self, kept: Ints) -> "KDE":
        covariance = self._gaussian_bumps("marginal").covariance[np.ix_(kept, kept)]
        whole, domain = self._samples, self._domain.of_columns(kept)
        points = whole.points.take(kept, axis=1)
        if len(kept) == 1 and domain.stray_columns(whole.box[:, kept]):
            points = domain.leave(domain.take_logs(points))
        dropped = None if whole.dropped is None else whole.dropped.take(kept, axis=1)
        samples = replace(whole, points=points, box=box_of(points), dropped=dropped)
        return self._of_columns(kept, samples, covariance, self.__dict__.get("local_factors_"))

    def _conditional(self, kept: Ints, fixed: Ints, values: Floats) -> "KDE":
        whole = self._gaussian_bumps("conditional")
        given, _ = self._domain.of_columns(fixed).enter(values[None], 1)
        cuts = (
            ConditionalMixture(whole, self._domain, kept, fixed, given[0]) if len(given) else None
        )
        if cuts is not None and len(cuts.rows):
            bumps = cuts.heaviest(np.arange(len(cuts.rows)))[0]
            points, logged = bumps.points, cuts.domain.logged
            if np.abs(points[:, logged]).max(initial=0) < 700:
                points[:, logged] = np.exp(points[:, logged])
                samples = Samples(points, bumps.weights, box_of(points))
                return self._of_columns(kept, samples, bumps.covariance, bumps.factors)
        where = ", ".join(
            f"{self._samples.column(column)} is {value}"
            for column, value in zip(fixed, values, strict=True)
        )
        raise ValueError(
            f"The density is 0 where {where}, so it has no conditional there. Give values that "
            "are inside the bounds, positive under log, and nearer to the data."
        )

    def _of_columns(
        self, kept: Ints, samples: Samples, covariance: Floats, factors: Floats | None
    ) -> "KDE":
        """A fitted model of other samples, with this one's settings for the columns `kept`."""
        limits = self._domain.of_columns(kept).limits_if_any()
        samples.names = self._names_of(kept)
        covariance = np.ascontiguousarray(covariance)
        model = KDE(
            covariance.copy(),
            adaptive=factors is not None,
            rtol=self._rtol,
            n_threads=self.n_threads,
            **as_parameters(limits),
        )
        state = kernel_size(covariance) | {
            "_samples": samples,
            "_kernel": self._kernel,
            "_rtol": self._rtol,
            "_limits": limits,
        }
        if factors is not None:
            state["local_factors_"] = factors.copy()
        return model._set_fitted(len(kept), samples.names, state)


def kernel_size(covariance: Floats) -> dict[str, Any]:
    """The part of a fitted state that says how wide the kernel is."""
    return {"covariance_": covariance, "bandwidth_": np.sqrt(covariance.diagonal())}


def pilot_state(state: dict[str, Any]) -> dict[str, Any]:
    """The fitted state of the wider estimate from which adaptive kernels take their factors."""
    return state | kernel_size(smoothing.PILOT_WIDTH**2 * state["covariance_"])


def _scatter(values: Floats, inside: Flags | None, fill: float) -> Floats:
    """Results for the queries that are inside, spread over all queries."""
    if inside is None:
        return values
    result = np.full((len(inside), *values.shape[1:]), fill)
    result[inside] = values
    return result
