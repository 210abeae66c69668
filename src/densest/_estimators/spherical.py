"""Kernel density estimation on the sphere."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from densest._base.contours import SampleContours
from densest._base.distribution import Peaked
from densest._base.estimator import derived, public
from densest._engine.kernels import KERNELS
from densest._engine.sums.bumps import Bumps
from densest._engine.sums.mixture import box_of
from densest._engine.sums.planner import KernelSum
from densest._selection.bandwidth import isotropic_bandwidth
from densest._stats import kernel_modes, sphere
from densest._stats.draws import draw_rows
from densest._stats.modes import local_maxima
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.arrays import Samples

_LONGITUDE_WORDS = {"lon", "long", "lng", "lons", "longs", "longitude", "longitudes"}
_ORDER = "SphericalKDE takes (latitude, longitude) in degrees, in that order"


@public
class SphericalKDE(SampleContours, Peaked):
    """A kernel density estimate on a sphere, from rows of (latitude, longitude) in degrees.

    The kernel is von Mises-Fisher with κ = (radius / bandwidth)², and the density is per square
    of the unit of `radius`. Any longitude is accepted, and results lie in [-180, 180).

    Parameters
    ----------
    bandwidth : number or "auto"
        The kernel's standard deviation along the surface, in the unit of `radius`.
    radius : float
        The sphere's radius; by default the Earth's mean radius in kilometres.
    rtol : float
        The bound on the relative error of `pdf`, far tails included; 0 leaves rounding only.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    n_features_in_ : int
        Always 2.
    feature_names_in_ : (2,) array
        The column names, if the data had any.
    """

    bandwidth_: float
    _radius: float
    _rtol: float

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        radius: float = 6371.0088,
        rtol: float = 1e-6,
        n_threads: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.radius = radius
        self.rtol = rtol
        self.n_threads = n_threads

    def _fit(self, samples: Samples) -> dict[str, Any]:
        radius, rtol = (
            parameters.positive(self.radius, "radius"),
            parameters.share(self.rtol, "rtol"),
        )
        if samples.points.shape[1] != 2:
            raise ValueError(f"X has {samples.points.shape[1]} column(s), but {_ORDER}.")
        if samples.names is not None:
            _refuse_longitude_first(samples.names[0])
        rows = samples.points
        _check_latitudes(
            rows if samples.dropped is None else samples.per_row(rows, samples.dropped)
        )
        rows[:, 1] = sphere.wrap_longitudes(rows[:, 1])
        samples.box = box_of(rows)
        if isinstance(self.bandwidth, str):
            parameters.choice(self.bandwidth, "bandwidth rule", ("auto",))
            vectors = sphere.to_vectors(rows)
            on_sphere = Samples(vectors, samples.weights, box_of(vectors))
            bandwidth = radius * isotropic_bandwidth(on_sphere, 2, self._threads)
        else:
            bandwidth = parameters.positive(self.bandwidth, "bandwidth")
        if not 1e-150 <= bandwidth / radius <= 1e150:
            raise ValueError(
                f"bandwidth / radius is {bandwidth / radius}, but must lie between 1e-150 and "
                "1e150. Give both in the same unit."
            )
        return {"bandwidth_": bandwidth, "_samples": samples, "_radius": radius, "_rtol": rtol}

    def _answer(self, X: Data, method: Callable[..., Any], *arguments: Any) -> Any:
        if len(getattr(X, "columns", ())):
            _refuse_longitude_first(X.columns[0])
        return super()._answer(X, method, *arguments)

    @property
    def _angle(self) -> float:
        """The bandwidth in radians, 1 / √κ."""
        return self.bandwidth_ / self._radius

    @derived
    def _bumps(self) -> Bumps:
        """exp(κ (cos θ - 1)) is a Gaussian of the chord, so unit vectors serve as coordinates."""
        points = sphere.to_vectors(self._samples.points)
        covariance, weights = self._angle**2 * np.eye(3), self._samples.weights
        return Bumps(points, box_of(points), weights, None, covariance, KERNELS["gaussian"])

    @derived
    def _sum(self) -> tuple[KernelSum, float, float]:
        """The kernel sum, and the logarithms of the kernel's constant and of the total weight."""
        bumps = self._bumps
        log_area = 2 * math.log(self.bandwidth_)
        log_area += math.log(-2 * math.pi * math.expm1(-2 / self._angle**2))
        log_constant = -log_area - bumps.kernel.log_peak(3)
        return bumps.kernel_sum(self._rtol), log_constant, math.log(bumps.total_weight())

    def _density(self, queries: Floats, log: bool) -> Floats:
        _check_latitudes(queries)
        kernel_sum, log_constant, log_total = self._sum
        return kernel_sum.evaluate(
            sphere.to_vectors(queries),
            log=log,
            log_scale=log_constant - log_total,
            n_threads=self._threads,
        )

    def _left_out_logpdf(self) -> Floats:
        points, (kernel_sum, log_constant, _) = self._bumps.points, self._sum
        values = kernel_sum.evaluate(
            points,
            log_scale=log_constant,
            leave_out=np.arange(len(points)),
            n_threads=self._threads,
        )
        return values - self._log_remaining_weight()

    def _draw(self, n: int, generator: np.random.Generator) -> Floats:
        points = self._samples.points
        centres = points.take(draw_rows(len(points), self._samples.weights, n, generator), axis=0)
        # 1 - cos θ is exponential, cut off at 2.
        variance = self._angle**2
        drops = -variance * np.log1p(generator.random(n) * math.expm1(-2 / variance))
        return sphere.travel(centres, np.minimum(drops, 2), generator.uniform(0, 2 * math.pi, n))

    def _require_one_column(self, call: str) -> None:
        raise ValueError(f"{call} has no meaning on a sphere; levels gives regions of known mass.")

    def _log_unit_cell(self) -> float:
        return 2 * math.log(math.radians(self._radius))

    def _extent(self) -> Floats:
        return sphere.box_around(self._samples.box, 4 * self._angle)

    def _modes(self) -> Floats:
        """Climbs in space, where a parabola across the surface holds them to it."""
        scale, n_threads = min(self._angle, 0.25), self._threads
        exact, rough = map(
            self._bumps.kernel_sum, (kernel_modes.ASCENT_RTOL, kernel_modes.ROUGH_RTOL)
        )
        local = replace(self._bumps, covariance=scale**2 * np.eye(3))

        def rough_height(at: Floats) -> Floats:
            points, lengths = sphere.onto_surface(at)
            return rough.evaluate(points, n_threads=n_threads) - ((lengths - 1) / scale) ** 2 / 2

        def log_gradient(at: Floats) -> tuple[Floats, Floats]:
            points, lengths = sphere.onto_surface(at)
            heights, slopes = exact.gradient(points, n_threads)
            outward = np.einsum("ij,ij->i", slopes, points) + lengths * (lengths - 1) / scale**2
            slopes = (slopes - outward[:, None] * points) / lengths[:, None]
            return heights - ((lengths - 1) / scale) ** 2 / 2, slopes

        found = local_maxima(
            log_gradient,
            sphere.onto_surface(kernel_modes.starts_for(local))[0],
            scale * np.eye(3),
            noise=4 * kernel_modes.ASCENT_RTOL + 1e-16 / scale,
            rough=kernel_modes.rough_gradient(local, rough_height),
        )
        return sphere.to_degrees(found)


def _refuse_longitude_first(name: object) -> None:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))
    lowered = str(name).lower()
    if "longitude" in lowered or (
        any(word.lower() in _LONGITUDE_WORDS for word in words) and "latitude" not in lowered
    ):
        raise ValueError(
            f"The first column of X is named {name!r}, but {_ORDER}. Swap the columns."
        )


def _check_latitudes(rows: Floats) -> None:
    is_wrong = np.abs(rows[:, 0]) > 90
    if is_wrong.any():
        row = is_wrong.argmax()
        raise ValueError(
            f"X holds the latitude {rows[row, 0]} in row {row}, column 0, which is beyond ±90. "
            f"Are the columns swapped? {_ORDER}."
        )
