"""A fitted kernel density estimate on the sphere."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densest._engine.caching import cached
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.unbounded import unbounded_sum
from densest._fits.base import DensityFit
from densest._fits.generic import held_out_ranks
from densest._stats import kernel_modes, sphere
from densest._stats.levels import DensityRanks
from densest._stats.modes import local_maxima, main_maxima
from densest._stats.samples import Samples
from densest._stats.subsample import draw_rows
from densest._types import Floats, Generator, Ints
from densest._validation.places import check_latitudes


@dataclass(frozen=True, eq=False)
class SphericalFit(DensityFit):
    """The von Mises-Fisher kernel exp(κ (cos θ - 1)) is a Gaussian of the chord.

    So the sum is a Gaussian one over unit vectors in three dimensions.
    """

    samples: Samples  # (latitude, longitude) in degrees
    bandwidth: float
    radius: float
    rtol: float

    def density(self, queries: Floats, log: bool) -> Floats:
        check_latitudes(queries)
        log_scale = self._log_constant - math.log(self.samples.total_weight)
        return self._sum.evaluate(sphere.to_vectors(queries), log=log, log_scale=log_scale)

    def left_out_logpdf(self) -> Floats:
        logs = self._sum.evaluate(
            self._mixture.centres, log_scale=self._log_constant, leave_out=np.arange(self.samples.n)
        )
        return logs - self.samples.log_remaining_weight()

    def of_rows(self, rows: Ints) -> Self:
        return replace(self, samples=self.samples.of_rows(rows))

    def rank_densities(self) -> DensityRanks:
        return held_out_ranks(self)

    def extent(self) -> Floats:
        return sphere.box_around(self.samples.box, 4 * self._angle)

    def draw(self, n: int, generator: Generator) -> Floats:
        rows = draw_rows(self.samples.n, self.samples.weights, n, generator)
        # 1 - cos θ is exponential, cut off at 2.
        variance = self._angle**2
        versines = -variance * np.log1p(generator.random(n) * math.expm1(-2 / variance))
        bearings = generator.uniform(0, 2 * math.pi, n)
        centres = self.samples.points.take(rows, axis=0)
        return sphere.destination(centres, np.minimum(versines, 2), bearings)

    def modes(self, min_share: float) -> Floats:
        """Maximise in R³, with a quadratic penalty on the distance from the sphere."""
        scale = min(self._angle, 0.25)
        exact = unbounded_sum(self._mixture, kernel_modes.ASCENT_RTOL)
        rough = unbounded_sum(self._mixture, kernel_modes.ROUGH_RTOL)
        narrow = replace(self._mixture, bandwidth=Bandwidth.from_covariance(scale**2 * np.eye(3)))

        def rough_log_density(at: Floats) -> Floats:
            points, lengths = sphere.onto_surface(at)
            return rough.evaluate(points) - ((lengths - 1) / scale) ** 2 / 2

        def log_gradient(at: Floats) -> tuple[Floats, Floats]:
            points, lengths = sphere.onto_surface(at)
            logs, gradients = exact.gradient(points)
            outward = np.einsum("ij,ij->i", gradients, points) + lengths * (lengths - 1) / scale**2
            gradients = (gradients - outward[:, None] * points) / lengths[:, None]
            return logs - ((lengths - 1) / scale) ** 2 / 2, gradients

        rough_gradient = kernel_modes.rough_gradient(narrow, rough_log_density)
        found = local_maxima(
            log_gradient,
            sphere.onto_surface(kernel_modes.starts_for(narrow))[0],
            scale * np.eye(3),
            noise=4 * kernel_modes.ASCENT_RTOL + 1e-16 / scale,
            rough=rough_gradient,
        )
        if min_share:
            found = main_maxima(
                found,
                min_share,
                rough_gradient or log_gradient,
                lambda n, generator: sphere.to_vectors(self.draw(n, generator)),
                scale * np.eye(3),
            )
        return sphere.to_degrees(found)

    @property
    def _angle(self) -> float:
        """The bandwidth in radians, 1 / √κ."""
        return self.bandwidth / self.radius

    @cached
    def _mixture(self) -> KernelMixture:
        vectors = sphere.to_vectors(self.samples.points)
        bandwidth = Bandwidth.from_covariance(self._angle**2 * np.eye(3))
        return KernelMixture(vectors, box_of(vectors), bandwidth, weights=self.samples.weights)

    @cached
    def _sum(self) -> KernelSum:
        return unbounded_sum(self._mixture, self.rtol)

    @cached
    def _log_constant(self) -> float:
        """What turns one Gaussian term into a kernel of mass 1 on the surface."""
        log_area = 2 * math.log(self.bandwidth)
        log_area += math.log(-2 * math.pi * math.expm1(-2 / self._angle**2))
        return -log_area - self._mixture.log_peak
