"""The mass below or above a point, for bumps in one column with its bounds or period."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from densest._engine.kernels import Form
from densest._engine.sums.boundary.images import MAX_IMAGES, too_many_images_error
from densest._engine.sums.bumps import Bumps
from densest._engine.sums.planner import KernelSum
from densest._stats.domain import PERIOD, Domain
from densest._types import Floats, Ints

QUADRATURE_NODES = 10


class MixtureCdf:
    """With images, the mass from the low end to x is an alternating sum of plain tails.

    That sum cancels only where x is within a small part of a bandwidth of the end, and there the
    density is integrated instead. The upper tail is the lower tail of the mirrored problem.
    """

    def __init__(self, bumps: Bumps, domain: Domain, rtol: float) -> None:
        self.bumps, self.domain, self.total_weight = bumps, domain, bumps.total_weight()
        self.sums: dict[int, KernelSum] = {}
        # How many times larger than their sum the terms may be. A kernel with kinks suits the
        # quadrature only on far shorter intervals, so its terms are exact to rounding.
        is_smooth = bumps.kernel.form == Form.GAUSSIAN
        self.most_cancellation = 32.0 if is_smooth else max(1e4, rtol * 1e12)
        self.share_left_out = max(rtol / 8, 1e-15) / self.most_cancellation
        self.rtol = rtol if not len(domain.imaged) else rtol / 64 if is_smooth else 0.0

    def mass(
        self, x: Floats, upper: bool, pdf: Callable[[Floats], Floats], n_threads: int | None
    ) -> Floats:
        """The share above, or else below, each x. `pdf` works in the kernel's coordinates."""
        side = -1 if upper else 1
        points = self.domain.take_logs(x[:, None])[:, 0]
        points = -points if upper else points
        mass = self._plain(side, points, n_threads)
        if len(self.domain.imaged):
            rows = self._add_images(mass, side, points, n_threads)
            if len(rows):
                mass[rows] = self._integral(x[rows], side, pdf)
        return mass

    def _plain(self, side: int, points: Floats, n_threads: int | None) -> Floats:
        """The share of the bumps, negated if `side` is -1, that lies below the points."""
        if side not in self.sums:
            bumps = self.bumps
            if side < 0:
                bumps = replace(bumps, points=-bumps.points, box=-bumps.box[::-1].copy())
            self.sums[side] = bumps.kernel_sum(self.rtol)
        mass = self.sums[side].below(points.reshape(-1, 1), n_threads)
        mass /= self.total_weight
        return mass

    def _add_images(self, mass: Floats, side: int, points: Floats, n_threads: int | None) -> Ints:
        """Add the images' terms to `mass`, and give the rows at which they cancel too much.

        On either side the terms shrink and alternate, so the first left out bounds the rest.
        """
        low, high = np.sort(side * self.domain.table[:PERIOD, 0]).tolist()
        box = np.sort(side * self.bumps.box[:, 0])
        a, b, c = self.bumps.squared_reach()
        depth = -np.log(np.maximum(mass, 1e-320)) - np.log(self.share_left_out)
        reach = np.sqrt(a + depth * (b + depth * c)) * self.bumps.deviations()[0]
        if 2 * reach.max() / MAX_IMAGES > high - low:
            raise too_many_images_error()
        sizes = mass.copy()
        cycle = float(self.domain.table[PERIOD, 0]) or 2 * (high - low)
        for direction, wall, edge in ((1, low, box[0]), (-1, high, box[1])):
            rows: slice | Ints = slice(None)
            for step in count() if cycle < np.inf else range(1 if abs(wall) < np.inf else 0):
                images = direction * self._image_end(points[rows], step, wall, -direction * cycle)
                near = np.flatnonzero(direction * edge - images <= reach[rows])
                if near.size == 0:
                    break
                rows = near if isinstance(rows, slice) else rows[near]
                images = images if len(images) == 1 else images[near]
                terms = self._plain(side * direction, images, n_threads)
                mass[rows] += (direction if step % 2 else -direction) * terms
                sizes[rows] += terms
        return np.flatnonzero(sizes > self.most_cancellation * mass)

    def _image_end(self, x: Floats, step: int, wall: float, cycle: float) -> Floats:
        """Of the ends of the images of [low, x] beyond a wall, the one that comes at `step`."""
        if step % 2:
            return x + (step + 1) // 2 * cycle
        shift = step // 2 * cycle if step else 0.0
        return np.array([wall + shift]) if self.domain.is_periodic[0] else wall - (x - wall) + shift

    def _integral(self, x: Floats, side: int, pdf: Callable[[Floats], Floats]) -> Floats:
        """Gauss-Legendre quadrature from the domain's end to x."""
        end = 0 if side > 0 else 1
        widths = x - self.domain.limits[end, 0]
        if len(self.domain.logged):
            widths = np.log1p(widths / self.domain.limits[end, 0])
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
        points = self.domain.table[end, 0] + widths[:, None] * ((nodes + 1) / 2)
        values = pdf(points.reshape(-1, 1)).reshape(points.shape)
        return np.einsum("ij,j->i", values, weights / 2) * np.abs(widths)
