"""One bandwidth for all columns, for points on a surface such as the sphere."""

import math
from dataclasses import replace

import numpy as np

from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix
from densest._selection.bandwidth.bulk import find_bulk
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.search import nearest_minimum
from densest._stats.domain import plain_domain
from densest._stats.duplicates import DistinctRows, merge_rows
from densest._stats.subsample import row_keys
from densest._types import Floats

_FIRST_ROWS = 4096  # a search on this many rows gives the start for one on all
_VALIDATION_ROWS = 4096


def isotropic_bandwidth(points: Floats, weights: Floats | None, dimension: int) -> float:
    """The standard deviation with the best leave-one-out likelihood, on a surface of `dimension`.

    Equal rows count as one, with their total weight.
    """
    extent, d = float(np.ptp(points, axis=0).max()), points.shape[1]
    rows = merge_rows(points - np.median(points, axis=0), weights).as_single_samples()
    if len(rows.points) < 2:
        raise ValueError(
            "The rule 'auto' finds no spread in X, whose rows are all the same point. "
            "Give the bandwidth as a number."
        )
    scale = float(np.median(abs(rows.points).max(axis=1))) or extent
    scaled = rows.points / scale
    rows = replace(rows, points=scaled, keys=row_keys(scaled, np.zeros(d), np.ones(d)))
    part = rows.subsample(_FIRST_ROWS)
    bulk = find_bulk(part, np.zeros(d))
    bulk.covariance = np.eye(d) * bulk.covariance.trace() / dimension
    shape = BandwidthMatrix(bulk.covariance, np.zeros(d))

    def best_log_scale(data: DistinctRows, start: float) -> float:
        chosen, weights = data.draw(_VALIDATION_ROWS, stream=2)
        is_inside = bulk.holds(data.points[chosen], bulk.radii(data.points[chosen]))
        boundary, rtol = plain_domain(d).boundary, 1e-6 if len(data.points) <= 1024 else 1e-3
        criteria = LeaveOneOut(data, chosen[is_inside], weights[is_inside], boundary, rtol)

        def loss(log_scale: float) -> float:
            # A density on the surface is normalised in its own dimension, and not in d.
            return criteria.log_loss(shape.at(log_scale)) - (d - dimension) * log_scale

        return nearest_minimum(loss, start, shape.least_log_scale, 0.2)[0]

    log_scale = best_log_scale(part, math.log(scott_factor(part.size, dimension)))
    if part is not rows:
        expected = log_scale + math.log(scott_factor(rows.size / part.size, dimension))
        log_scale = best_log_scale(rows, expected)
    return scale * math.sqrt(shape.at(log_scale)[0, 0])
