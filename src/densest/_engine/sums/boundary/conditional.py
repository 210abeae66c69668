"""A Gaussian kernel mixture with some columns held at given values."""

from typing import NamedTuple

import numpy as np

from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import ImageFinder, too_many_images_error
from densest._engine.sums.mixture import KernelMixture
from densest._types import Floats, Ints

_LOG_WEIGHT_RANGE = 700.0  # a weight this many nats below the largest is beyond float64
_MAX_VALUES = 1 << 27


class _Terms(NamedTuple):
    """The kernels of the given columns' marginal, at one point."""

    logs: Floats  # (n,)
    offsets: Floats  # (n, given): from each centre to the point, whitened


class ConditionalMixture:
    """The kernels in the columns `kept`, where the columns `given` have the `values`.

    Each image of the values turns each kernel into a Gaussian of the kept columns, with a weight
    in `log_weights`; `rows` says which kernel it came from. Their sum is the original sum.
    """

    def __init__(
        self, mixture: KernelMixture, boundary: Boundary, kept: Ints, given: Ints, values: Floats
    ) -> None:
        self._source, self.boundary = mixture, boundary.of_columns(kept)
        marginal, covariance = mixture.marginal(given), mixture.bandwidth.covariance
        regression = covariance[np.ix_(kept, given)] @ marginal.bandwidth.whitening.T
        order = np.concatenate([given, kept])
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])[len(given) :, len(given) :]
        self._bandwidth = Bandwidth.from_covariance(root @ root.T)

        terms = [_terms_at(marginal, values)]
        images = _images_of(values, marginal, boundary.of_columns(given), terms[0].logs.max())
        size = (len(images) + 1) * mixture.centres.size
        if len(images) and regression.any() and size > _MAX_VALUES:
            raise ValueError(
                f"The conditional density would hold {size:,} values, past the limit of "
                f"{_MAX_VALUES:,}. Give one bandwidth for each column, or fit fewer rows."
            )
        for image in images:
            terms.append(_terms_at(marginal, image))
            if not regression.any():  # all images then leave a kernel at the same centre
                terms = [terms[0]._replace(logs=np.logaddexp(terms[0].logs, terms[1].logs))]

        log_weights = np.concatenate([each.logs for each in terms])
        positive = np.flatnonzero(log_weights > -np.inf)
        self.log_weights, self.rows = log_weights[positive], positive % len(mixture.centres)
        self._centres = mixture.centres.take(kept, axis=1)[self.rows]
        if regression.any():
            offsets = np.concatenate([each.offsets for each in terms])[positive]
            self._centres += np.einsum("ij,kj->ik", offsets, regression)
        self._symmetries().fold(self._centres)

    def heaviest(self, among: Ints) -> tuple[KernelMixture, float, Ints]:
        """Of the kernels `among`, those whose weights fit in float64 together.

        Also gives the logarithm of their unit of weight, and the kernels that were too light.
        """
        log_unit = float(self.log_weights[among].max())
        relative = self.log_weights[among] - log_unit
        is_heavy = relative > -_LOG_WEIGHT_RANGE
        centres, factors = self._centres[among[is_heavy]], self._source.factors
        mixture = KernelMixture(
            centres,
            box_of(centres),
            self._bandwidth,
            weights=np.exp(relative[is_heavy]),
            factors=None if factors is None else factors[self.rows[among[is_heavy]]],
        )
        return mixture, log_unit, among[~is_heavy]

    def _symmetries(self) -> Boundary:
        """A folding that brings centres near, and leaves the sum over all images as it is.

        Shifts always do. A reflection does only in a column that is correlated with no other.
        """
        boundary = self.boundary
        is_correlated = np.count_nonzero(self._bandwidth.covariance, axis=0) > 1
        low, high, period = boundary.low.copy(), boundary.high.copy(), boundary.period.copy()
        for column in np.flatnonzero(is_correlated & ~boundary.is_periodic):
            if boundary.widths[column] < np.inf:
                period[column] = 2 * boundary.widths[column]
                high[column] = low[column] + period[column]
            else:
                low[column], high[column] = -np.inf, np.inf
        return Boundary(low, high, period)


def _images_of(
    values: Floats, marginal: KernelMixture, boundary: Boundary, log_largest: float
) -> Floats:
    """The images at which a term can be within float64's range of the largest."""
    if not len(boundary.columns) or log_largest == -np.inf:
        return np.empty((0, len(values)))
    log_least = np.array([log_largest - _LOG_WEIGHT_RANGE])
    batch = ImageFinder(marginal, boundary, 1.0).find(values[None], log_least, True, 0.0, 0)
    if batch.hit_limit:
        raise too_many_images_error()
    return batch.points


def _terms_at(marginal: KernelMixture, point: Floats) -> _Terms:
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = np.einsum("ij,kj->ik", point - marginal.centres, marginal.bandwidth.whitening)
        logs = np.fmax(np.einsum("ij,ij->i", offsets, offsets) / -2, -np.inf)
        if marginal.factors is not None:
            logs = logs / marginal.factors**2 - len(point) * np.log(marginal.factors)
    if marginal.weights is not None:
        logs += np.log(marginal.weights)
    return _Terms(logs + marginal.log_peak, offsets)
