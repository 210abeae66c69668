"""The kernel's shape and scale by held-out likelihood. All in standardized coordinates."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densest._engine.matrices import log_determinant
from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix, local_covariance
from densest._selection.bandwidth.bulk import Bulk, find_bulk
from densest._selection.bandwidth.columns import FEWEST_DRAWN, StandardizedData
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.search import nearest_minimum
from densest._selection.bandwidth.spikes import without_spikes, without_spikes_in_a_peak
from densest._selection.bandwidth.squared_error import Optimum, least_squared_error
from densest._selection.bandwidth.tails import log_tail_densities, radii_of
from densest._stats.covariance import has_full_rank, whiten
from densest._stats.duplicates import DistinctRows
from densest._types import Floats

SEARCH_ROWS = 2048  # shapes are compared on a subsample of this size
_GROWTH = 16  # the scale is then revised on this many times more rows, in turn
_STEP = 0.25  # of a search, in the logarithm of the scale
_SPECTRUM_ROWS = 2**15
_PEAK_ROWS = 2**20  # few of them lie in a sharp peak; `Sharded` gathers as many
_STARTING_ROWS = 256  # validation rows for a kernel that the periodogram will refine
_FEWEST_FOR_SPECTRUM = 128  # with fewer rows the periodogram is too noisy to improve a kernel


def _validation_rows(d: int) -> int:
    """The likelihood's peak is sharper with more columns, so fewer rows locate it."""
    return min(max(8192 // d, FEWEST_DRAWN), 1024)


class _Candidate(NamedTuple):
    loss: float
    covariance: Floats


class _BulkLikelihood:
    """The leave-one-out log loss, in which isolated rows do not affect the bandwidth.

    No row's density counts as less than about what a widened kernel would give it.
    """

    def __init__(
        self, rows: DistinctRows, least: Floats, boundary: Boundary, n_validation: int
    ) -> None:
        self._rows, self._least = rows, least
        self._chosen, weights = rows.draw(n_validation, stream=2)
        rtol = 1e-6 if len(rows.points) * len(self._chosen) <= 1024**2 else 1e-3
        self._criteria = LeaveOneOut(rows, self._chosen, weights, boundary, rtol)

    def best_scale(self, covariance: Floats, start: float) -> _Candidate:
        """The best multiple of a covariance, searched for from the log scale `start`."""
        shape, rows, d = BandwidthMatrix(covariance, self._least), self._rows, len(self._least)
        start = max(start, shape.least_log_scale)
        reference = shape.at(start)
        radii = radii_of(rows, whiten(rows.points, reference), self._chosen)
        log_unit = math.log(rows.weights.sum() / rows.size) - log_determinant(reference) / 2

        def loss(log_scale: float) -> float:
            log_least = log_tail_densities(radii, log_scale - start, d) + log_unit
            return self._criteria.log_loss(shape.at(log_scale), log_least)

        log_scale, least_loss = nearest_minimum(loss, start, shape.least_log_scale, _STEP)
        return _Candidate(least_loss, shape.at(log_scale))


def for_bulk(data: StandardizedData) -> Optimum:
    """The covariance for the rows that are not isolated, in two or more columns."""
    rows, least, d = without_spikes(data.keyed_rows), data.least_bandwidths, len(data.scales)
    part = rows.subsample(SEARCH_ROWS)
    bulk = find_bulk(part, 2 * least)
    has_spectrum = d <= 3 and rows.size >= _FEWEST_FOR_SPECTRUM and not len(data.boundary.columns)
    if not has_spectrum or not has_full_rank(bulk.covariance):
        covariance = _best_shape(part, bulk, least, data.boundary, _validation_rows(d))
        return Optimum(_for_all_rows(rows, part, covariance, least, data.boundary), False)
    covariance = _best_shape(part, bulk, least, data.boundary, _STARTING_ROWS)
    larger = rows.subsample(_SPECTRUM_ROWS)
    covariance, wants_narrower = least_squared_error(larger, _rescaled(covariance, part, larger))
    if wants_narrower and larger is not rows:
        return Optimum(_for_sharp_peak(data.keyed_rows, larger, covariance, least), False)
    return Optimum(_rescaled(covariance, larger, rows), wants_narrower)


def _for_sharp_peak(
    rows: DistinctRows, part: DistinctRows, covariance: Floats, least: Floats
) -> Floats:
    """Many rows resolve a peak that the first subsample did not, so its kernel is no guide.

    Each round can halve the bandwidth, on a finer grid. The last no longer depends on the start.
    `rows` still have their spikes, since the rule for `part` would cut the peak into blocks.
    """
    sampled = rows.subsample(_PEAK_ROWS)
    larger = without_spikes_in_a_peak(sampled, np.sqrt(covariance.diagonal()))
    for chosen_on, used_on in pairwise([part, part, part, larger, larger]):
        start = BandwidthMatrix(_rescaled(covariance, chosen_on, used_on), least).at(0.0)
        covariance = least_squared_error(used_on, start, is_peaked=True).covariance
    return _rescaled(covariance, sampled, rows)


def _rescaled(covariance: Floats, chosen_on: DistinctRows, used_on: DistinctRows) -> Floats:
    return covariance * scott_factor(used_on.size / chosen_on.size, len(covariance)) ** 2


def _best_shape(
    rows: DistinctRows, bulk: Bulk, least: Floats, boundary: Boundary, n_validation: int
) -> Floats:
    """The best of a diagonal shape, the data's covariance, and the covariance within clusters."""
    d, likelihood = len(least), _BulkLikelihood(rows, least, boundary, n_validation)
    start = math.log(scott_factor(rows.size, d))
    best = likelihood.best_scale(np.diag(bulk.covariance.diagonal()), start)
    if (dof := rows.size - d - 2) <= 1 or not has_full_rank(bulk.covariance):
        return best.covariance
    # Reflection would mirror a kernel's tilt, so a column that reaches a bound is not correlated.
    reach = 3 * np.sqrt(best.covariance.diagonal())
    is_free = ((rows.points - reach > boundary.low) & (rows.points + reach < boundary.high)).all(
        axis=0
    )
    may_correlate = np.outer(is_free, is_free) | np.eye(d, dtype=bool)

    def better(covariance: Floats, start: float, n_estimated: int) -> _Candidate:
        # A shape fits the rows that gave it, so new rows are farther under it by about this factor.
        inflation = 1 + 0.5 * n_estimated / dof
        loss, covariance = likelihood.best_scale(covariance * may_correlate, start)
        loss += d * math.log(inflation) / 2
        return _Candidate(loss, covariance * inflation) if loss < best.loss - 1e-6 else best

    if is_free.sum() > 1:
        best = better(bulk.covariance, start, d - 1)
    inside = rows.select(bulk.holds(rows.points, bulk.radii(rows.points)))
    # Its d² entries need rows in proportion, and cost time in proportion.
    local = local_covariance(inside, best.covariance, least) if dof > d + d * d / 16 else None
    if local is None:
        return best.covariance
    log_ratio = log_determinant(best.covariance) - log_determinant(local * may_correlate)
    return better(local, min(log_ratio / (2 * d), 0.0), d + 1).covariance


def _for_all_rows(
    rows: DistinctRows, part: DistinctRows, covariance: Floats, least: Floats, boundary: Boundary
) -> Floats:
    """The covariance for `rows`, given the best for their `part`.

    Data near a curve or a surface shrinks its scale faster than theory says, so we search again.
    """
    n, count = len(rows.points), SEARCH_ROWS
    while part is not rows:
        count = count * _GROWTH if n > 4 * count * _GROWTH else n
        larger = rows.subsample(count)
        expected = math.log(scott_factor(larger.size / part.size, len(least)))
        likelihood = _BulkLikelihood(larger, least, boundary, _validation_rows(len(least)))
        part, covariance = larger, likelihood.best_scale(covariance, expected).covariance
    return covariance


def for_plain_sum(data: StandardizedData, covariance: Floats) -> Floats:
    """The bulk's covariance, widened until it suits all rows but outliers."""
    rows, least = data.keyed_rows, data.least_bandwidths
    bulk = find_bulk(rows.subsample(SEARCH_ROWS), 2 * least)
    chosen, weights = rows.draw(4 * _validation_rows(len(least)), stream=2)
    is_inside = bulk.holds(rows.points[chosen], bulk.radii(rows.points[chosen]))
    criteria = LeaveOneOut(rows, chosen[is_inside], weights[is_inside], data.boundary, 1e-3)
    shape = BandwidthMatrix(covariance, least)
    log_scale, _ = nearest_minimum(lambda at: criteria.log_loss(shape.at(at)), _STEP, 0.0, _STEP)
    return shape.at(log_scale)
