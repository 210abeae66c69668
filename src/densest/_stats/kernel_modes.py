"""The modes of a sum of Gaussian bumps: where to start, and what to climb."""

from collections.abc import Callable

import numpy as np

from densest._engine.sums.boundary.image_sum import sum_over
from densest._engine.sums.bumps import Bumps
from densest._stats.domain import HIGH, LOW, PERIOD, Domain
from densest._stats.draws import draw_bumps
from densest._stats.modes import LogGradient, local_maxima
from densest._types import Floats, Ints

ASCENT_RTOL = 1e-11
ROUGH_RTOL = 1e-6
ROUGH_STEP = 0.02  # standard deviations
# Draws from the density are starts too, since a mode between samples may attract none of them.
DRAWN_STARTS = 512
# With more samples than this, starts are a whole standard deviation apart, and in few columns the
# first climb uses values alone, which cost far less than gradients.
MANY_SAMPLES = 5000
ON_THE_EDGE = 1e-5  # standard deviations


def modes_of(bumps: Bumps, domain: Domain, n_threads: int | None) -> Floats:
    """The local maxima of the density in the data's units, as points of the kernel's space."""
    chart = _Chart(domain, bumps.deviations())
    exact, rough = sum_over(bumps, domain, ASCENT_RTOL), sum_over(bumps, domain, ROUGH_RTOL)
    scale = bumps.root()

    def rough_height(at: Floats) -> Floats:
        points = chart.to_domain(at)[0]
        return rough.evaluate(points, n_threads=n_threads) + domain.log_jacobian(points)

    def log_gradient(at: Floats) -> tuple[Floats, Floats]:
        points, derivatives = chart.to_domain(at)
        heights, slopes = exact.gradient(points, n_threads)
        slopes[:, domain.logged] -= 1
        return heights + domain.log_jacobian(points), slopes * derivatives

    found = local_maxima(
        log_gradient,
        chart.from_domain(domain.fold(starts_for(bumps))),
        scale,
        noise=4 * ASCENT_RTOL,
        canonical=lambda at: chart.from_domain(chart.to_domain(at)[0]),
        rough=rough_gradient(bumps, rough_height),
    )
    points = chart.to_domain(found)[0]
    low, high = domain.table[LOW], domain.table[HIGH]
    margin = ON_THE_EDGE * np.minimum(bumps.deviations(), high - low)
    points = np.where(high - points < margin, np.where(domain.is_periodic, low, high), points)
    return np.ascontiguousarray(np.where(points - low < margin, low, points))


def starts_for(bumps: Bumps) -> Floats:
    """One sample from each occupied cell of a lattice on the kernel's scale, and some draws."""
    spacing = 1.0 if len(bumps.points) > MANY_SAMPLES else 0.25
    with np.errstate(over="ignore", invalid="ignore"):
        cells = np.einsum("ij,kj->ki", bumps.points, bumps.whitening / spacing)
        if bumps.factors is not None:
            sizes = np.exp2(np.floor(np.log2(bumps.factors)))
            cells = np.vstack([cells / sizes, 8 * sizes])
    samples = bumps.points[_one_for_each_cell(np.floor(cells))]
    return np.vstack([samples, draw_bumps(bumps, DRAWN_STARTS, np.random.default_rng(0))])


def rough_gradient(bumps: Bumps, height: Callable[[Floats], Floats]) -> LogGradient | None:
    """A gradient by central differences of `height`, where that is the cheaper one."""
    n, d = bumps.points.shape
    if n <= MANY_SAMPLES or d > 3:
        return None
    steps = ROUGH_STEP * bumps.root().T
    stencil = np.vstack([np.zeros(d), steps, -steps])

    def log_gradient(points: Floats) -> tuple[Floats, Floats]:
        around = np.add(points, stencil[:, None], order="C")
        heights = height(around.reshape(-1, d)).reshape(len(stencil), -1)
        slopes = (heights[1 : d + 1] - heights[d + 1 :]) / (2 * ROUGH_STEP)
        return heights[0], np.einsum("ji,jk->ik", slopes, bumps.whitening)

    return log_gradient


def _one_for_each_cell(cells: Floats) -> Ints:
    """`cells` has a column for each point. A 64-bit hash stands in for a sort on all rows."""
    keys = np.zeros(cells.shape[1], np.uint64)
    for row in cells:
        keys ^= np.ascontiguousarray(row).view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(keys)
    ordered = keys[order]
    return np.minimum.reduceat(order, np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])))


class _Chart:
    """Coordinates without bounds, in which the density is smooth and has the same maxima.

    Mirrors and periods continue it smoothly. In a logged column the Jacobian leaves a ridge at
    the low bound, which a hyperbola rounds off.
    """

    def __init__(self, domain: Domain, deviations: Floats) -> None:
        self.domain = domain
        self.ridged = domain.logged[np.isfinite(domain.table[LOW, domain.logged])]
        self.bounds, self.bends = domain.table[LOW, self.ridged], deviations[self.ridged]
        # Circles open at an odd place, so that no symmetry of the data puts a mode on the seam.
        self.seams = np.where(
            domain.is_periodic, domain.table[HIGH] - 0.0137 * domain.table[PERIOD], np.inf
        )

    def to_domain(self, at: Floats) -> tuple[Floats, Floats]:
        """Points of the domain, and the derivative of each coordinate."""
        points, derivatives = at.copy(), np.ones(at.shape)
        offsets = at[:, self.ridged] - self.bounds
        lengths = np.hypot(offsets, self.bends)
        points[:, self.ridged] = self.bounds + offsets**2 / (lengths + self.bends)
        derivatives[:, self.ridged] = offsets / lengths
        signs = np.ones(at.shape, np.int8)
        return self.domain.fold(points, signs), derivatives * signs

    def from_domain(self, points: Floats) -> Floats:
        at = points - self.domain.table[PERIOD] * (points > self.seams)
        offsets = points[:, self.ridged] - self.bounds
        at[:, self.ridged] = self.bounds + np.sqrt(offsets * (offsets + 2 * self.bends))
        return at
