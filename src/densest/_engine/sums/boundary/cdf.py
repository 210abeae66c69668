"""The mass below or above a point, for a kernel mixture in one column with its bounds or period."""

from dataclasses import replace
from itertools import count

import numpy as np

from densest._engine.caching import cached
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import MAX_IMAGES, too_many_images_error
from densest._engine.sums.boundary.routes import bounded_sum
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.planner import KernelSum
from densest._engine.sums.unbounded import unbounded_sum
from densest._types import Floats, Ints

QUADRATURE_NODES = 10


class MixtureCdf:
    """With images, the mass from the low end to x is an alternating sum of unbounded tails.

    That sum cancels only where x is within a small part of a bandwidth of the end, and there the
    density is integrated instead. The upper tail is the lower tail of the negated mixture, so a
    `sign` of -1 below means that all coordinates are negated.
    """

    def __init__(self, mixture: KernelMixture, boundary: Boundary, rtol: float) -> None:
        self._mixture, self._boundary, self._rtol = mixture, boundary, rtol
        # How many times larger than their sum the terms may be. A kernel with kinks suits the
        # quadrature only on far shorter intervals, so its terms are exact to rounding.
        self._most_cancellation = 32.0 if mixture.is_gaussian else max(1e4, rtol * 1e12)
        self._omitted_tolerance = max(rtol / 8, 1e-15) / self._most_cancellation
        self._term_rtol = rtol
        if len(boundary.columns):
            self._term_rtol = rtol / 64 if mixture.is_gaussian else 0.0

    def mass(self, x: Floats, upper: bool, from_end: Floats | None = None) -> Floats:
        """The probability above, or else below, each of the `(m,)` points x.

        `from_end` is x minus the end at which that tail starts, if the caller knows it to more
        digits than the subtraction gives.
        """
        sign, end = (-1, self._boundary.high[0]) if upper else (1, self._boundary.low[0])
        points = -x if upper else x
        mass = self._unbounded_mass(sign, points)
        if len(self._boundary.columns):
            rows = self._add_images(mass, sign, points)
            if len(rows):
                lengths = x[rows] - end if from_end is None else from_end[rows]
                mass[rows] = self._integral(end, lengths)
        return mass

    @cached
    def _sum(self) -> KernelSum:
        return unbounded_sum(self._mixture, self._term_rtol)

    @cached
    def _negated_sum(self) -> KernelSum:
        mixture = self._mixture
        negated = replace(mixture, centres=-mixture.centres, box=-mixture.box[::-1].copy())
        return unbounded_sum(negated, self._term_rtol)

    @cached
    def _bounded_sum(self) -> KernelSum:
        return bounded_sum(self._mixture, self._boundary, self._rtol)

    def _unbounded_mass(self, sign: int, points: Floats) -> Floats:
        mass = (self._sum if sign > 0 else self._negated_sum).cdf(points.reshape(-1, 1))
        mass /= self._mixture.total_weight
        return mass

    def _add_images(self, mass: Floats, sign: int, points: Floats) -> Ints:
        """Add the images' terms to `mass`, and give the rows at which they cancel too much.

        On either side the terms shrink and alternate, so the first omitted one bounds the rest.
        """
        mixture, boundary = self._mixture, self._boundary
        low, high = sorted(sign * float(end[0]) for end in (boundary.low, boundary.high))
        box, radius = np.sort(sign * mixture.box[:, 0]), mixture.decay_radius()
        nats = -np.log(np.maximum(mass, 1e-320)) - np.log(self._omitted_tolerance)
        reach = np.sqrt(radius.constant + nats * (radius.linear + nats * radius.quadratic))
        reach *= mixture.bandwidth.stds[0]
        if 2 * reach.max() / MAX_IMAGES > high - low:
            raise too_many_images_error()
        sizes = mass.copy()
        cycle = float(boundary.period[0]) or 2 * (high - low)
        for direction, bound, edge in ((1, low, box[0]), (-1, high, box[1])):
            if abs(bound) == np.inf:
                continue
            rows: slice | Ints = slice(None)
            for step in count() if cycle < np.inf else [0]:
                ends = direction * self._image_end(points[rows], step, bound, -direction * cycle)
                near = np.flatnonzero(direction * edge - ends <= reach[rows])
                if near.size == 0:
                    break
                rows = near if isinstance(rows, slice) else rows[near]
                ends = ends if len(ends) == 1 else ends[near]
                terms = self._unbounded_mass(sign * direction, ends)
                mass[rows] += (direction if step % 2 else -direction) * terms
                sizes[rows] += terms
        return np.flatnonzero(sizes > self._most_cancellation * mass)

    def _image_end(self, x: Floats, step: int, bound: float, cycle: float) -> Floats:
        """Of the ends of the images of [low, x] beyond a bound, the one that comes at `step`."""
        if step % 2:
            return x + (step + 1) // 2 * cycle
        shift = step // 2 * cycle if step else 0.0
        if self._boundary.is_periodic[0]:
            return np.array([bound + shift])
        return bound - (x - bound) + shift

    def _integral(self, end: float, lengths: Floats) -> Floats:
        """Gauss-Legendre quadrature of the density over signed lengths from an end."""
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
        points = end + lengths[:, None] * ((nodes + 1) / 2)
        values = self._bounded_sum.evaluate(
            points.reshape(-1, 1), log=False, log_scale=self._mixture.log_normaliser
        )
        return np.einsum("ij,j->i", values.reshape(points.shape), weights / 2) * np.abs(lengths)
