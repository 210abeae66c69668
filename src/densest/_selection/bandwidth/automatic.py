"""`auto` above one column: the shape and scale with the best leave-one-out likelihood, guarded.

The constants here and in `bulk` and `shapes` were set on the tuning tables of the
bandwidth_quality benchmark.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix, local_covariance
from densest._selection.bandwidth.bulk import Bulk, find_bulk
from densest._selection.bandwidth.checks import has_full_rank, scott_factor, whiten
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.search import nearest_minimum
from densest._stats.duplicates import DistinctRows, merge_rows
from densest._stats.subsample import poisson_sample, row_keys
from densest._types import Floats
from densest._validation.arrays import Samples

# Shapes are compared on this many rows. The scale is then followed up to all of them.
_SHAPE_ROWS = 4096
_GROWTH = 16
_STEP = 0.2
# Images matter out to about this many bandwidths, and a tenth of the limit on them is slow enough.
_IMAGE_REACH = 10
_MOST_IMAGES = 10_000


class _Candidate(NamedTuple):
    loss: float
    shape: BandwidthMatrix
    log_scale: float


def choose_shape_and_scale(
    data: DistinctRows, steps: Floats, floors: Floats, bounds: Floats | None, n_threads: int | None
) -> tuple[BandwidthMatrix, float]:
    """The best of a diagonal, a full and a local shape, each judged by its gain over Scott's."""
    part = data.subsample(_SHAPE_ROWS)
    bulk = find_bulk(part, steps)
    criteria = _criteria_in_bulk(part, bulk, bounds, n_threads)
    d = len(steps)
    radii = bulk.radii(part.points)
    # Rows of negligible weight would crowd out the neighbours that count.
    is_inside = bulk.holds(part.points, radii) & (part.weights > 1e-3 * part.weights.mean())
    inside = part.select(is_inside)
    tail_loss = _tail_loss(inside, radii[is_inside], bulk)

    scott_scale = math.log(scott_factor(part.size, d))
    scott = BandwidthMatrix(bulk.full_or_diagonal(), floors).at(scott_scale)
    baseline, allowed_tail_loss = criteria.log_densities(scott), tail_loss(scott)

    def scaled(covariance: Floats, start: float, optimism: float) -> _Candidate:
        """`optimism` is the factor on squared distances for rows that did not give the shape."""
        shape = BandwidthMatrix(covariance, floors)

        def loss(log_scale: float) -> float:
            trial = shape.at(log_scale)
            risk = max(tail_loss(trial) - allowed_tail_loss, 0)
            return criteria.cautious_loss(criteria.log_densities(trial) - baseline) + risk

        log_scale, least = nearest_minimum(loss, start, shape.least_log_scale, _STEP)
        widening = math.log(optimism) / 2
        return _Candidate(least + d * widening, shape, log_scale + widening)

    def better(simpler: _Candidate, other: _Candidate) -> _Candidate:
        if other.loss >= simpler.loss - 1e-6:
            return simpler
        found = other.shape.at(other.log_scale)
        return simpler if _needs_too_many_images(found, inside.points, bounds) else other

    best = scaled(np.diag(bulk.covariance.diagonal()), scott_scale, 1.0)
    if (spare := part.size - d - 2) > 1 and has_full_rank(bulk.covariance):
        best = better(best, scaled(bulk.covariance, scott_scale, 1 + 0.5 * (d - 1) / spare))
        found = best.shape.at(best.log_scale)
        local = local_covariance(inside, found, floors, n_threads) if spare > d else None
        if local is not None:
            volumes = np.linalg.slogdet([found, local])[1]
            start = min(float(volumes[0] - volumes[1]) / (2 * d), 0.0)
            best = better(best, scaled(local, start, 1 + 0.5 * (d + 1) / spare))
    _, shape, log_scale = best
    return shape, _follow_scale(data, part, shape, log_scale, bulk, bounds, d, n_threads)


def _needs_too_many_images(covariance: Floats, points: Floats, bounds: Floats | None) -> bool:
    """A correlated kernel sums a query's mirror images one by one; a diagonal one need not."""
    if bounds is None:
        return False
    reach = _IMAGE_REACH * np.sqrt(covariance.diagonal())
    widths = np.minimum(bounds[1] - bounds[0], 1e300)  # an open column has one image at most
    counts = 1 + sum(np.ceil((reach - abs(points - wall)).clip(0) / widths) for wall in bounds)
    return bool(np.log(counts).sum(axis=1).max() > math.log(_MOST_IMAGES))


def _tail_loss(data: DistinctRows, radii: Floats, bulk: Bulk) -> Callable[[Floats], float]:
    """What one new row that overshoots a heavy tail would cost, given the kernel's covariance.

    Leaving rows out cannot show this, since the two farthest rows may be neighbours. The new row
    is put twice as far beyond the farthest as that is beyond a normal sample's range: both as
    seen from the nearest row in that range, and, if the tail is plainly heavy, from the mean.
    """
    normal_range, radius = math.sqrt(len(bulk.mean)) + 2.5, float(radii.max())
    if not radii.min() <= normal_range < radius:
        return lambda covariance: 0.0
    farthest = data.points[radii.argmax()]
    share = 1 - normal_range / radius if radius > normal_range + 1.5 else 0
    steps = 2 * np.vstack(
        [share * (farthest - bulk.mean), farthest - data.points[radii <= normal_range]]
    )

    def loss(covariance: Floats) -> float:
        squares = (whiten(steps, covariance) ** 2).sum(axis=1)
        return float(max(squares[0], squares[1:].min())) / (2 * data.size)

    return loss


def _follow_scale(
    data: DistinctRows,
    part: DistinctRows,
    shape: BandwidthMatrix,
    log_scale: float,
    bulk: Bulk,
    bounds: Floats | None,
    dimension: int,
    n_threads: int | None,
) -> float:
    """The best scale for all the data, from that for a part of it.

    Data near a curve or a surface shrinks its scale faster than theory says, so the scale is
    measured again as the rows grow. The costly last search then starts near its answer.
    """
    n = len(data.points)
    count, rate = _SHAPE_ROWS, 1 / (dimension + 4)
    while part is not data:
        count = count * _GROWTH if n > 4 * count * _GROWTH else n
        larger = data.subsample(count)
        growth = math.log(larger.size / part.size)
        part, criteria = larger, _criteria_in_bulk(larger, bulk, bounds, n_threads)
        found = _revised(criteria, shape, log_scale - rate * growth, dimension)
        rate, log_scale = min(max((log_scale - found) / max(growth, 1), 0), 1 / dimension), found
    return log_scale


def _revised(
    criteria: LeaveOneOut, shape: BandwidthMatrix, expected: float, dimension: int
) -> float:
    """The expected scale, moved only as far as the likelihood clearly gains by it."""
    expected = max(expected, shape.least_log_scale + _STEP)
    baseline = criteria.log_densities(shape.at(expected))
    flat_axes = criteria.data.points.shape[1] - dimension

    def loss(log_scale: float) -> float:
        if log_scale == expected:
            return 0.0
        gains = criteria.log_densities(shape.at(log_scale)) - baseline
        return criteria.cautious_loss(gains) - flat_axes * (log_scale - expected)

    return nearest_minimum(loss, expected, shape.least_log_scale, _STEP)[0]


def _criteria_in_bulk(
    data: DistinctRows, bulk: Bulk, bounds: Floats | None, n_threads: int | None
) -> LeaveOneOut:
    """The criteria at rows of the bulk: one outlier would otherwise decide the likelihood."""
    n, d = data.points.shape
    # In few dimensions the likelihood is flatter and needs more rows, which a grid makes cheap.
    count = max({2: 2**15, 3: 2**12}.get(d, 512), min(2**26 / n, _SHAPE_ROWS))
    rows, probabilities = poisson_sample(data.weights, data.keys, 4 * count, draw=2)
    points = data.points[rows]
    radii = bulk.radii(points)
    inside = bulk.holds(points, radii)
    rows, shares = rows[inside], (data.weights[rows] / probabilities)[inside]
    # The likelihood varies most in the tails, so more of those rows are drawn.
    importance = shares * (1 + np.minimum(radii[inside] ** 2 / d, 100))
    drawn, probabilities = poisson_sample(importance, data.keys[rows], count, draw=3)
    rtol = 1e-6 if n <= 1024 else 1e-3
    return LeaveOneOut(data, rows[drawn], shares[drawn] / probabilities, bounds, rtol, n_threads)


def isotropic_bandwidth(samples: Samples, dimension: int, n_threads: int | None) -> float:
    """One standard deviation for all columns, for samples on a surface of the given dimension.

    It is chosen as `auto` chooses a scale. Equal rows count as one, with their total weight.
    """
    extent, d = float(np.ptp(samples.box, axis=0).max()), samples.points.shape[1]
    centred = samples.points - np.median(samples.points, axis=0)
    data = merge_rows(centred, samples.weights).as_single_samples()
    if len(data.points) < 2:
        raise ValueError(
            "The rule 'auto' finds no spread in X, whose rows are all the same point. "
            "Give the bandwidth as a number."
        )
    scale = float(np.median(abs(data.points).max(axis=1))) or extent
    data.points = data.points / scale
    data.keys = row_keys(data.points, np.zeros(d), np.ones(d))
    part = data.subsample(_SHAPE_ROWS)
    bulk = find_bulk(part, np.zeros(d))
    bulk.covariance = np.eye(d) * bulk.covariance.trace() / dimension
    shape = BandwidthMatrix(bulk.covariance, np.zeros(d))
    criteria = _criteria_in_bulk(part, bulk, None, n_threads)
    log_scale, _ = nearest_minimum(
        lambda at: criteria.likelihood(shape.at(at)) - (d - dimension) * at,
        math.log(scott_factor(part.size, dimension)),
        shape.least_log_scale,
        _STEP,
    )
    log_scale = _follow_scale(data, part, shape, log_scale, bulk, None, dimension, n_threads)
    return scale * math.sqrt(shape.at(log_scale)[0, 0])
