"""`auto` above one column: the shape and scale with the best leave-one-out likelihood.

The constants here, in `bulk` and in `bandwidth_matrix` were set on the tuning tables of the
bandwidth quality benchmark.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._engine.sums.boundary.images import nears_image_limit
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix, local_covariance
from densest._selection.bandwidth.bulk import Bulk, find_bulk
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.search import nearest_minimum
from densest._stats.covariance import has_full_rank, whiten
from densest._stats.domain import plain_domain
from densest._stats.duplicates import DistinctRows, merge_rows
from densest._stats.subsample import row_keys, sample_by_keys
from densest._types import Floats

# Shapes are compared on this many rows. The scale is then revised on this many times more, in turn.
_SHAPE_ROWS = 4096
_GROWTH = 16
_STEP = 0.2  # of a search, in the logarithm of the scale


class _Candidate(NamedTuple):
    loss: float
    shape: BandwidthMatrix
    log_scale: float


def choose_shape_and_scale(
    data: DistinctRows, steps: Floats, least_bandwidths: Floats, boundary: Boundary
) -> tuple[BandwidthMatrix, float]:
    """The best of a diagonal, a full and a local shape, each judged by its gain over Scott's."""
    part, d = data.subsample(_SHAPE_ROWS), len(steps)
    bulk = find_bulk(part, steps)
    criteria = _criteria_in_bulk(part, bulk, boundary)
    radii = bulk.radii(part.points)
    # Rows of negligible weight would displace the neighbours that matter.
    is_inside = bulk.holds(part.points, radii) & (part.weights > 1e-3 * part.weights.mean())
    inside = part.select(is_inside)
    tail_loss = _tail_loss(inside, radii[is_inside], bulk)
    scott_scale = math.log(scott_factor(part.size, d))
    scott = BandwidthMatrix(bulk.full_or_diagonal(), least_bandwidths).at(scott_scale)
    baseline, allowed_tail_loss = criteria.log_densities(scott), tail_loss(scott)

    def scaled(covariance: Floats, start: float, inflation: float) -> _Candidate:
        """A shape fits the rows that gave it: new rows' squared distances are `inflation` times
        theirs.
        """
        shape = BandwidthMatrix(covariance, least_bandwidths)

        def loss(log_scale: float) -> float:
            trial = shape.at(log_scale)
            tail_risk = max(tail_loss(trial) - allowed_tail_loss, 0)
            return criteria.cautious_loss(criteria.log_densities(trial) - baseline) + tail_risk

        log_scale, least_loss = nearest_minimum(loss, start, shape.least_log_scale, _STEP)
        widening = math.log(inflation) / 2
        return _Candidate(least_loss + d * widening, shape, log_scale + widening)

    def better(simpler: _Candidate, other: _Candidate) -> _Candidate:
        if other.loss >= simpler.loss - 1e-6:
            return simpler
        covariance = other.shape.at(other.log_scale)
        return simpler if nears_image_limit(covariance, inside.points, boundary) else other

    best = scaled(np.diag(bulk.covariance.diagonal()), scott_scale, 1.0)
    if (dof := part.size - d - 2) > 1 and has_full_rank(bulk.covariance):
        best = better(best, scaled(bulk.covariance, scott_scale, 1 + 0.5 * (d - 1) / dof))
        covariance = best.shape.at(best.log_scale)
        local = local_covariance(inside, covariance, least_bandwidths) if dof > d else None
        if local is not None:
            log_volumes = np.linalg.slogdet([covariance, local])[1]
            start = min(float(log_volumes[0] - log_volumes[1]) / (2 * d), 0.0)
            best = better(best, scaled(local, start, 1 + 0.5 * (d + 1) / dof))
    return best.shape, _scale_for_all_rows(
        data, part, best.shape, best.log_scale, bulk, boundary, d
    )


def isotropic_bandwidth(points: Floats, weights: Floats | None, dimension: int) -> float:
    """One standard deviation for all columns, for points on a surface of the given dimension.

    It is chosen as `auto` chooses a scale. Equal rows count as one, with their total weight.
    """
    extent, d = float(np.ptp(points, axis=0).max()), points.shape[1]
    data = merge_rows(points - np.median(points, axis=0), weights).as_single_samples()
    if len(data.points) < 2:
        raise ValueError(
            "The rule 'auto' finds no spread in X, whose rows are all the same point. "
            "Give the bandwidth as a number."
        )
    scale = float(np.median(abs(data.points).max(axis=1))) or extent
    scaled = data.points / scale
    data = replace(data, points=scaled, keys=row_keys(scaled, np.zeros(d), np.ones(d)))
    part, boundary = data.subsample(_SHAPE_ROWS), plain_domain(d).boundary
    bulk = find_bulk(part, np.zeros(d))
    bulk.covariance = np.eye(d) * bulk.covariance.trace() / dimension
    shape = BandwidthMatrix(bulk.covariance, np.zeros(d))
    criteria = _criteria_in_bulk(part, bulk, boundary)
    # A density on the surface is normalised in its own dimension, and not in d.
    log_scale, _ = nearest_minimum(
        lambda at: criteria.log_loss(shape.at(at)) - (d - dimension) * at,
        math.log(scott_factor(part.size, dimension)),
        shape.least_log_scale,
        _STEP,
    )
    log_scale = _scale_for_all_rows(data, part, shape, log_scale, bulk, boundary, dimension)
    return scale * math.sqrt(shape.at(log_scale)[0, 0])


def _tail_loss(data: DistinctRows, radii: Floats, bulk: Bulk) -> Callable[[Floats], float]:
    """The mean log loss that one new row beyond a heavy tail would add, given the covariance.

    Leaving rows out cannot show this, since the two farthest rows may be neighbours. The new row is
    put twice as far beyond the farthest row as that row is beyond a normal sample's range.
    """
    normal_range, radius = math.sqrt(len(bulk.mean)) + 2.5, float(radii.max())
    if not radii.min() <= normal_range < radius:
        return lambda covariance: 0.0
    farthest = data.points[radii.argmax()]
    # The excess is measured from the nearest row in that range and, in a heavy tail, from the mean.
    fraction_beyond = 1 - normal_range / radius if radius > normal_range + 1.5 else 0
    steps = 2 * np.vstack(
        [fraction_beyond * (farthest - bulk.mean), farthest - data.points[radii <= normal_range]]
    )

    def loss(covariance: Floats) -> float:
        squares = (whiten(steps, covariance) ** 2).sum(axis=1)
        return float(max(squares[0], squares[1:].min())) / (2 * data.size)

    return loss


def _scale_for_all_rows(
    data: DistinctRows,
    part: DistinctRows,
    shape: BandwidthMatrix,
    log_scale: float,
    bulk: Bulk,
    boundary: Boundary,
    dimension: int,
) -> float:
    """The best log scale of `shape` for `data`, given `log_scale`, the best for its `part`.

    Data near a curve or a surface shrinks its scale faster than its `dimension` implies, so the
    rate is measured on growing subsamples. The costly last search then starts near its answer.
    """
    n = len(data.points)
    count, rate = _SHAPE_ROWS, 1 / (dimension + 4)
    while part is not data:
        count = count * _GROWTH if n > 4 * count * _GROWTH else n
        larger = data.subsample(count)
        log_growth = math.log(larger.size / part.size)
        part, criteria = larger, _criteria_in_bulk(larger, bulk, boundary)
        found = _revised_scale(criteria, shape, log_scale - rate * log_growth, dimension)
        rate = min(max((log_scale - found) / max(log_growth, 1), 0), 1 / dimension)
        log_scale = found
    return log_scale


def _revised_scale(
    criteria: LeaveOneOut, shape: BandwidthMatrix, expected: float, dimension: int
) -> float:
    """The expected log scale, moved only as far as the likelihood clearly gains by it."""
    expected = max(expected, shape.least_log_scale + _STEP)
    baseline = criteria.log_densities(shape.at(expected))
    codimension = criteria.data.points.shape[1] - dimension

    def loss(log_scale: float) -> float:
        if log_scale == expected:
            return 0.0
        gains = criteria.log_densities(shape.at(log_scale)) - baseline
        return criteria.cautious_loss(gains) - codimension * (log_scale - expected)

    return nearest_minimum(loss, expected, shape.least_log_scale, _STEP)[0]


def _criteria_in_bulk(data: DistinctRows, bulk: Bulk, boundary: Boundary) -> LeaveOneOut:
    """The criteria at rows of the bulk: one outlier would otherwise decide the likelihood."""
    assert data.keys is not None
    n, d = data.points.shape
    # In few dimensions the likelihood is flatter and needs more rows, which a grid makes cheap.
    count = max({2: 2**15, 3: 2**12}.get(d, 512), min(2**26 / n, _SHAPE_ROWS))
    rows, weights = data.draw(4 * count, stream=2)
    points = data.points[rows]
    radii = bulk.radii(points)
    is_inside = bulk.holds(points, radii)
    rows, weights = rows[is_inside], weights[is_inside]
    # The likelihood varies most in the tails, so more of those rows are drawn.
    importance = weights * (1 + np.minimum(radii[is_inside] ** 2 / d, 100))
    drawn, probabilities = sample_by_keys(importance, data.keys[rows], count, stream=3)
    rtol = 1e-6 if n <= 1024 else 1e-3
    return LeaveOneOut(data, rows[drawn], weights[drawn] / probabilities, boundary, rtol)
