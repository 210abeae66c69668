"""The rules that leave rows out: `lscv`, `mlcv`, and `auto` above one column."""

import math
from dataclasses import replace

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.automatic import choose_shape_and_scale
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix
from densest._selection.bandwidth.bulk import find_bulk
from densest._selection.bandwidth.columns import Column, standardized
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.search import best_minimum
from densest._stats.duplicates import DistinctRows, merge_rows
from densest._stats.repeats import discount_column, discount_rows
from densest._stats.samples import Samples
from densest._stats.subsample import keys_by_rank, row_keys
from densest._types import Floats

_COVARIANCE_ROWS = 2**17
_MOST_PAIRS = 4e8  # for one value of a criterion, where no grid applies


def cross_validated_covariance(
    rule: str, samples: Samples, columns: list[Column], boundary: Boundary, shrink: float
) -> Floats:
    """In standardized units. The scale is multiplied by `shrink` before least bandwidths apply."""
    steps, least = np.array([(column.step, column.least_bandwidth) for column in columns]).T
    data = _distinct_rows(samples, columns, steps)
    if rule == "auto":
        shape, log_scale = choose_shape_and_scale(data, steps, least, boundary)
    else:
        bulk = find_bulk(data.subsample(_COVARIANCE_ROWS), steps)
        shape = BandwidthMatrix(bulk.full_or_diagonal(), least)
        log_scale = _textbook_log_scale(rule, data, shape, boundary)
    return shape.at(log_scale + math.log(shrink))


def _distinct_rows(samples: Samples, columns: list[Column], steps: Floats) -> DistinctRows:
    """The standardized table, with its row keys, and with atoms and repeats discounted."""
    if columns[0].distinct is not None:
        data = discount_column(columns[0].distinct, columns[0].step)
        return replace(data, points=data.points[:, None], keys=keys_by_rank(len(data.points)))
    centres, scales, medians, ranges = np.array(
        [(c.centre, c.scale, c.median, c.half_quartile_range) for c in columns], order="F"
    ).T
    data = merge_rows(standardized(samples.points, centres, scales), samples.weights)
    data = data.counted(samples.sampling)
    return discount_rows(replace(data, keys=row_keys(data.points, medians, ranges)), steps)


def _textbook_log_scale(
    rule: str, data: DistinctRows, shape: BandwidthMatrix, boundary: Boundary
) -> float:
    n, d = data.points.shape
    # Up to 3 columns the engine's cost is about linear; above, it is one term for each pair.
    rows, weights = data.draw(n if d <= 3 else max(_MOST_PAIRS / n, 1024), stream=2)
    criteria = LeaveOneOut(data, rows, weights, boundary, rtol=1e-6)
    start, least = math.log(1.5 * scott_factor(data.size, d)), shape.least_log_scale
    if rule == "mlcv":
        return best_minimum(lambda at: criteria.log_loss(shape.at(at)), start, least, patience=3)
    log_unit = float(np.linalg.slogdet(2 * math.pi * shape.at(start))[1]) / 2
    # Least squares often has a shallow minimum that smooths over what a deeper one resolves.
    return best_minimum(
        lambda at: criteria.least_squares(shape.at(at), log_unit), start, least, patience=7
    )
