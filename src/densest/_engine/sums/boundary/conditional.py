"""A Gaussian kernel mixture with some columns held at given values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._compiled import moments
from densest._engine.matrices import gram, marginal_covariance, product
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import ImageFinder, too_many_images_error
from densest._engine.sums.mixture import KernelMixture
from densest._types import Floats, Ints

_LOG_WEIGHT_RANGE = 700.0  # a weight this many nats below the largest is beyond float64
_LOG_PRECISION = 37.0  # and one this far below it is lost in their sum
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
        marginal, boundary = mixture.marginal(given), boundary.of_columns(given)
        regression, self._bandwidth = _regression(
            mixture.bandwidth, marginal.bandwidth, kept, given
        )

        # A column that is correlated with no other only multiplies each kernel's weight. So its
        # images are summed alone, and not in every combination with those of the other columns.
        is_alone = ~mixture.bandwidth.correlated[given]
        log_gains = np.zeros(len(mixture.centres))
        for column in boundary.columns[is_alone[boundary.columns]][:, None]:
            log_gains += _log_gain(
                marginal.marginal(column), boundary.of_columns(column), values[column]
            )

        terms = [_terms_at(marginal, values)]
        images = _images_of(values, marginal, boundary.opened(is_alone), terms[0].logs.max())
        size = (len(images) + 1) * mixture.centres.size
        if len(images) and regression is not None and size > _MAX_VALUES:
            raise ValueError(
                f"The conditional density would hold {size:,} values, past the limit of "
                f"{_MAX_VALUES:,}. Give one bandwidth for each column, or fit fewer rows."
            )
        for image in images:
            terms.append(_terms_at(marginal, image))
            if regression is None:  # all images then leave a kernel at the same centre
                terms = [terms[0]._replace(logs=np.logaddexp(terms[0].logs, terms[1].logs))]

        log_weights = np.concatenate([each.logs + log_gains for each in terms])
        positive = np.flatnonzero(log_weights > -np.inf)
        self.log_weights, self.rows = log_weights[positive], positive % len(mixture.centres)
        self._centres = mixture.centres.take(kept, axis=1)[self.rows]
        if regression is not None:
            offsets = np.concatenate([each.offsets for each in terms])[positive]
            self._centres += product(offsets, regression.T)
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
        is_correlated = self._bandwidth.correlated
        low, high, period = boundary.low.copy(), boundary.high.copy(), boundary.period.copy()
        for column in np.flatnonzero(is_correlated & ~boundary.is_periodic):
            if boundary.widths[column] < np.inf:
                period[column] = 2 * boundary.widths[column]
                high[column] = low[column] + period[column]
            else:
                low[column], high[column] = -np.inf, np.inf
        return Boundary(low, high, period)


def _regression(
    bandwidth: Bandwidth, marginal: Bandwidth, kept: Ints, given: Ints
) -> tuple[Floats | None, Bandwidth]:
    """How whitened offsets in `given` move a centre in `kept`, if at all; and its bandwidth."""
    if bandwidth.is_diagonal or not (between := bandwidth.covariance[np.ix_(kept, given)]).any():
        return None, bandwidth.marginal(kept)
    reordered = marginal_covariance(bandwidth.covariance, np.concatenate([given, kept]))
    root, n_factored = moments.root(np.ascontiguousarray(reordered), 0.0)
    if n_factored < len(root):
        raise ValueError("The bandwidth is singular to the precision of float64.")
    root = root[len(given) :, len(given) :]
    return marginal.whiten(between), Bandwidth.from_covariance(gram(root))


def _log_gain(column: KernelMixture, boundary: Boundary, value: Floats) -> Floats:
    """In one column, the logarithm of each kernel's sum over all images, over its plain term."""
    column = replace(column, weights=None)
    logs = plain = _terms_at(column, value).logs
    is_positive = plain > -np.inf
    if not is_positive.any():
        return np.zeros(len(plain))
    for image in _images_of(value, column, boundary, plain[is_positive].min(), [_LOG_PRECISION]):
        logs = np.logaddexp(logs, _terms_at(column, image).logs)
    return np.subtract(logs, plain, out=np.zeros(len(plain)), where=is_positive)


def _images_of(
    values: Floats,
    marginal: KernelMixture,
    boundary: Boundary,
    log_term: float,
    log_ranges: Sequence[float] = (_LOG_WEIGHT_RANGE, _LOG_PRECISION),
) -> Floats:
    """The images at which a term can be within a range of `log_term`: the first with few enough."""
    if not len(boundary.columns) or log_term == -np.inf:
        return np.empty((0, len(values)))
    finder = ImageFinder(marginal, boundary, 1.0)
    for log_range in log_ranges:
        batch = finder.find(values[None], np.array([log_term - log_range]), True, 0.0, 0)
        if not batch.hit_limit:
            return batch.points
    raise too_many_images_error()


def _terms_at(marginal: KernelMixture, point: Floats) -> _Terms:
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = marginal.bandwidth.whiten(point - marginal.centres)
        logs = np.fmax(np.einsum("ij,ij->i", offsets, offsets) / -2, -np.inf)
        if marginal.factors is not None:
            logs = logs / marginal.factors**2 - len(point) * np.log(marginal.factors)
    if marginal.weights is not None:
        logs += np.log(marginal.weights)
    return _Terms(logs + marginal.log_peak, offsets)
