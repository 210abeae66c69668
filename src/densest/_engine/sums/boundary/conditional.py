"""Gaussian bumps cut at given values of some columns, which leaves Gaussian bumps in the rest."""

import numpy as np

from densest._engine.sums.boundary.images import ImageFinder, too_many_images_error
from densest._engine.sums.bumps import Bumps
from densest._engine.sums.mixture import box_of
from densest._stats.domain import HIGH, LOGGED, LOW, PERIOD, Domain
from densest._types import Floats, Ints

# A weight this many nats below the largest is beyond float64.
WEIGHT_RANGE = 700.0
MAX_SLICE_VALUES = 1 << 27


class ConditionalMixture:
    """The bumps in the columns `kept`, where the columns `fixed` have the given `values`.

    Each image of the values cuts each bump; `rows` says which bump a cut came from. The kernel
    sum of the cuts, weighted by exp(`log_weights`), is that of the bumps over those images.
    """

    def __init__(
        self, bumps: Bumps, domain: Domain, kept: Ints, fixed: Ints, values: Floats
    ) -> None:
        self.source, self.domain = bumps, domain.of_columns(kept)
        marginal = bumps.of_columns(fixed)
        cross = bumps.covariance[np.ix_(kept, fixed)] @ marginal.whitening.T
        order = np.concatenate([fixed, kept])
        factor = np.linalg.cholesky(bumps.covariance[np.ix_(order, order)])
        factor = factor[len(fixed) :, len(fixed) :]
        self.covariance = factor @ factor.T

        cuts = [_cut(marginal, values)]
        points = bumps.points.take(kept, axis=1)
        fixed_domain, level = domain.of_columns(fixed), cuts[0][0].max()
        if len(fixed_domain.imaged) and level > -np.inf:
            lattice = ImageFinder(marginal, fixed_domain, 1.0)
            images = lattice.find(values[None], np.array([level - WEIGHT_RANGE]), True, 0.0, 0)
            if images.is_stuck:
                raise too_many_images_error()
            size = (len(images.points) + 1) * bumps.points.size
            if cross.any() and size > MAX_SLICE_VALUES:
                raise ValueError(
                    f"The conditional density would hold {size:,} values, past the limit of "
                    f"{MAX_SLICE_VALUES:,}. Give one bandwidth for each column, or fit fewer rows."
                )
            for image in images.points:
                cuts.append(_cut(marginal, image))
                if not cross.any():  # the cuts of one bump then share their centre
                    cuts = [(np.logaddexp(cuts[0][0], cuts[1][0]), cuts[0][1])]
        log_weights = np.concatenate([cut[0] for cut in cuts])
        live = np.flatnonzero(log_weights > -np.inf)
        self.log_weights, self.rows = log_weights[live], live % len(points)
        self.centres = points[self.rows]
        if cross.any():
            offsets = np.concatenate([cut[1] for cut in cuts])[live]
            self.centres += np.einsum("ij,kj->ik", offsets, cross)
        self._bring_near()

    def _bring_near(self) -> None:
        """Move the centres by the symmetries that leave the sum over all images as it is.

        Shifts always do. A mirror does only in a column that the kernel ties to no other.
        """
        limits = self.domain.limits.copy()
        limits[:PERIOD], limits[LOGGED] = self.domain.table[:PERIOD], 0
        is_tied = np.count_nonzero(self.covariance, axis=0) > 1
        for column in np.flatnonzero(is_tied & ~self.domain.is_periodic):
            low, width = limits[LOW, column], limits[HIGH, column] - limits[LOW, column]
            shifts = (low, low + 2 * width, 2 * width) if width < np.inf else (-np.inf, np.inf, 0)
            limits[[LOW, HIGH, PERIOD], column] = shifts
        Domain(limits).fold(self.centres)

    def heaviest(self, among: Ints) -> tuple[Bumps, float, Ints]:
        """Some cuts as bumps, the logarithm of their unit of weight, and the cuts too light."""
        log_unit = float(self.log_weights[among].max())
        relative = self.log_weights[among] - log_unit
        is_heavy = relative > -WEIGHT_RANGE
        points, factors = self.centres[among[is_heavy]], self.source.factors
        bumps = Bumps(
            points,
            box_of(points),
            np.exp(relative[is_heavy]),
            None if factors is None else factors[self.rows[among[is_heavy]]],
            self.covariance,
            self.source.kernel,
        )
        return bumps, log_unit, among[~is_heavy]


def _cut(marginal: Bumps, values: Floats) -> tuple[Floats, Floats]:
    """The logarithm of each bump's term of the kernel sum at a point, and its whitened offset."""
    d = len(values)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.einsum("ij,kj->ik", values - marginal.points, marginal.whitening)
        terms = np.fmax(np.einsum("ij,ij->i", offsets, offsets) / -2, -np.inf)
        if marginal.factors is not None:
            terms = terms / marginal.factors**2 - d * np.log(marginal.factors)
    if marginal.weights is not None:
        terms += np.log(marginal.weights)
    return terms + marginal.kernel.log_peak(d), offsets
