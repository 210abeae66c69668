"""The modes of a Gaussian kernel mixture: where the ascents start, and what they maximise."""

from collections.abc import Callable

import numpy as np

from densest._engine.sums.boundary.routes import bounded_sum
from densest._engine.sums.mixture import KernelMixture
from densest._stats.ascent import LogGradient
from densest._stats.domain import Domain
from densest._stats.draws import draw_from_mixture
from densest._stats.duplicates import group_by_cell
from densest._stats.modes import local_maxima, main_maxima
from densest._types import Floats, Generator

ASCENT_RTOL = 1e-11
ROUGH_RTOL = 1e-6
_DIFFERENCE_STEP = 0.02  # in bandwidths
# Draws from the density are starts too, since a mode between centres may attract none of them.
_DRAWN_STARTS = 512
# With more centres than this, starts are a whole bandwidth apart, and in few columns a first ascent
# uses values alone, which cost far less than gradients.
_MANY_CENTRES = 5000
_ON_THE_BOUND = 1e-5  # in bandwidths


def modes_of(mixture: KernelMixture, domain: Domain, min_share: float) -> Floats:
    """The local maxima of the density in the data's units, as points in kernel coordinates."""
    boundary, stds = domain.boundary, mixture.bandwidth.stds
    free = _Unconstrained(domain, stds)
    exact, rough = (bounded_sum(mixture, boundary, rtol) for rtol in (ASCENT_RTOL, ROUGH_RTOL))

    def rough_log_density(at: Floats) -> Floats:
        points = free.to_domain(at)[0]
        return rough.evaluate(points) + domain.log_jacobian(points)

    def log_gradient(at: Floats) -> tuple[Floats, Floats]:
        points, derivatives = free.to_domain(at)
        logs, gradients = exact.gradient(points)
        domain.add_jacobian_gradient(gradients, points)
        return logs + domain.log_jacobian(points), gradients * derivatives

    def canonical(at: Floats) -> Floats:
        return free.from_domain(free.to_domain(at)[0])

    def draw(n: int, generator: Generator) -> Floats:
        return free.from_domain(boundary.fold(draw_from_mixture(mixture, n, generator)))

    scale = stds if mixture.bandwidth.is_diagonal else mixture.bandwidth.root
    cheap = rough_gradient(mixture, rough_log_density)
    starts = free.from_domain(boundary.fold(starts_for(mixture)))
    found = local_maxima(
        log_gradient, starts, scale, noise=4 * ASCENT_RTOL, canonical=canonical, rough=cheap
    )
    if min_share:
        found = main_maxima(found, min_share, cheap or log_gradient, draw, scale, canonical)
    points, low, high = free.to_domain(found)[0], boundary.low, boundary.high
    margin = _ON_THE_BOUND * np.minimum(stds, boundary.widths)
    points = np.where(high - points < margin, np.where(boundary.is_periodic, low, high), points)
    return np.ascontiguousarray(np.where(points - low < margin, low, points))


def starts_for(mixture: KernelMixture) -> Floats:
    """One centre from each occupied cell of a grid on the kernels' scale, and some draws."""
    centres = mixture.centres
    with np.errstate(over="ignore", invalid="ignore"):
        whitened = mixture.bandwidth.whiten(centres)
        if mixture.factors is not None:  # each octave of factors has a grid of its own
            sizes = np.exp2(np.floor(np.log2(mixture.factors)))[:, None]
            whitened = np.hstack([whitened / sizes, 8 * sizes])
    groups = group_by_cell(whitened, 1.0 if len(centres) > _MANY_CENTRES else 0.25)
    draws = draw_from_mixture(mixture, _DRAWN_STARTS, np.random.default_rng(0))
    return np.vstack([centres if groups is None else centres[groups.first_rows], draws])


def rough_gradient(
    mixture: KernelMixture, log_density: Callable[[Floats], Floats]
) -> LogGradient | None:
    """A gradient by central differences of `log_density`, where that is the cheaper one."""
    n, d = mixture.centres.shape
    if n <= _MANY_CENTRES or d > 3:
        return None
    steps = _DIFFERENCE_STEP * mixture.bandwidth.root.T
    offsets = np.vstack([np.zeros(d), steps, -steps])

    def log_gradient(points: Floats) -> tuple[Floats, Floats]:
        around = np.add(points, offsets[:, None], order="C")
        logs = log_density(around.reshape(-1, d)).reshape(len(offsets), -1)
        slopes = (logs[1 : d + 1] - logs[d + 1 :]) / (2 * _DIFFERENCE_STEP)
        return logs[0], np.einsum("ji,jk->ik", slopes, mixture.bandwidth.whitening)

    return log_gradient


class _Unconstrained:
    """Coordinates without bounds, in which the density is smooth and has the same maxima.

    Reflections and periods continue it smoothly. In a logged column, the Jacobian leaves a kink at
    the low bound, which a hyperbolic change of variable removes.
    """

    def __init__(self, domain: Domain, stds: Floats) -> None:
        self._boundary = boundary = domain.boundary
        self._kinked = [column for column in domain.transformed if boundary.low[column] > -np.inf]
        self._bounds, self._scales = boundary.low[self._kinked], stds[self._kinked]
        # Circles are cut at an odd place, so that no symmetry of the data puts a mode on the cut.
        cuts = boundary.high - 0.0137 * boundary.period
        self._cuts = np.where(boundary.is_periodic, cuts, np.inf)

    def to_domain(self, at: Floats) -> tuple[Floats, Floats]:
        """Points in kernel coordinates, and the derivative of each coordinate."""
        points, derivatives = at.copy(), np.ones(at.shape)
        offsets = at[:, self._kinked] - self._bounds
        lengths = np.hypot(offsets, self._scales)
        points[:, self._kinked] = self._bounds + offsets**2 / (lengths + self._scales)
        derivatives[:, self._kinked] = offsets / lengths
        signs = np.ones(at.shape, np.int8)
        return self._boundary.fold(points, signs), derivatives * signs

    def from_domain(self, points: Floats) -> Floats:
        at = points - self._boundary.period * (points > self._cuts)
        offsets = points[:, self._kinked] - self._bounds
        at[:, self._kinked] = self._bounds + np.sqrt(offsets * (offsets + 2 * self._scales))
        return at
