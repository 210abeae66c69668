"""The rules that scale a shape by leaving rows out: `lscv`, `mlcv`, and `auto` above 1-D."""

import math
from dataclasses import replace

import numpy as np

from densest._selection.bandwidth.automatic import choose_shape_and_scale
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix
from densest._selection.bandwidth.bulk import find_bulk
from densest._selection.bandwidth.checks import scott_factor
from densest._selection.bandwidth.columns import Column, standardized
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.search import best_minimum
from densest._stats.duplicates import DistinctRows, discount_column, discount_rows, merge_rows
from densest._stats.subsample import keys_by_rank, poisson_sample, row_keys
from densest._types import Floats
from densest._validation.arrays import Samples


def cross_validated(
    rule: str,
    samples: Samples,
    columns: list[Column],
    bounds: Floats | None,
    shrink: float,
    n_threads: int | None,
) -> Floats:
    """The standardized covariance; its scale is multiplied by `shrink` before the floors apply."""
    steps, floors = np.array([(column.step, column.floor) for column in columns]).T
    data = _distinct_rows(samples, columns, steps, n_threads)
    if rule == "auto":
        shape, log_scale = choose_shape_and_scale(data, steps, floors, bounds, n_threads)
    else:
        shape = BandwidthMatrix(find_bulk(data.subsample(2**17), steps).full_or_diagonal(), floors)
        log_scale = _textbook(rule, data, shape, bounds, n_threads)
    return shape.at(log_scale + math.log(shrink))


def _distinct_rows(
    samples: Samples, columns: list[Column], steps: Floats, n_threads: int | None
) -> DistinctRows:
    """The standardized table, with its copies discounted and its keys."""
    if columns[0].distinct is not None:
        data = discount_column(columns[0].distinct, columns[0].step)
        keys = keys_by_rank(len(data.points))
        return replace(data, points=data.points[:, None], keys=keys)
    centres, scales, medians, ranges = np.array(
        [(c.centre, c.scale, c.median, c.half_quartile_range) for c in columns], order="F"
    ).T
    data = merge_rows(standardized(samples.points, centres, scales), samples.weights)
    data.keys = row_keys(data.points, medians, ranges)
    return discount_rows(data, steps, n_threads)


def _textbook(
    rule: str,
    data: DistinctRows,
    shape: BandwidthMatrix,
    bounds: Floats | None,
    n_threads: int | None,
) -> float:
    n, d = data.points.shape
    # Up to 3-D the engine's cost is about linear; above, it is one term for each pair.
    rows, probabilities = poisson_sample(
        data.weights, data.keys, n if d <= 3 else max(4e8 / n, 1024), draw=2
    )
    criteria = LeaveOneOut(data, rows, data.weights[rows] / probabilities, bounds, 1e-6, n_threads)
    start, least = math.log(1.5 * scott_factor(data.size, d)), shape.least_log_scale
    if rule == "mlcv":
        return best_minimum(lambda at: criteria.likelihood(shape.at(at)), start, least, 3)
    log_unit = float(np.linalg.slogdet(2 * math.pi * shape.at(start))[1]) / 2
    # Least squares often has a shallow minimum that smooths over what a deeper one resolves.
    return best_minimum(lambda at: criteria.least_squares(shape.at(at), log_unit), start, least, 7)
