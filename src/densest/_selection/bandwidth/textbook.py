"""The named rules that must see rows: `sj`, `isj`, `lscv` and `mlcv`."""

import math

import numpy as np

from densest._engine.matrices import log_determinant
from densest._selection.bandwidth.bandwidth_matrix import BandwidthMatrix
from densest._selection.bandwidth.bulk import find_bulk
from densest._selection.bandwidth.columns import StandardizedData
from densest._selection.bandwidth.leave_one_out import LeaveOneOut
from densest._selection.bandwidth.plug_in import plug_in_bandwidth
from densest._selection.bandwidth.reference import scott_factor
from densest._selection.bandwidth.search import best_minimum
from densest._types import Floats

_COVARIANCE_ROWS = 2**17
_MOST_PAIRS = 4e8  # for one value of a criterion, where no grid applies


def choose(rule: str, data: StandardizedData, size_ratio: float) -> Floats:
    """The standardized covariance. `size_ratio` is as in `automatic.choose`."""
    least, size_factor = data.least_bandwidths, scott_factor(size_ratio, len(data.scales))
    if rule in ("sj", "isj"):
        bandwidth = plug_in_bandwidth(rule, data.rows, least[0], data.boundary)
        return np.array([[max(size_factor * bandwidth, least[0]) ** 2]])
    bulk = find_bulk(data.keyed_rows.subsample(_COVARIANCE_ROWS), 2 * least)
    shape = BandwidthMatrix(bulk.full_or_diagonal(), least)
    return shape.at(_cross_validated_log_scale(rule, data, shape) + math.log(size_factor))


def _cross_validated_log_scale(rule: str, data: StandardizedData, shape: BandwidthMatrix) -> float:
    rows = data.keyed_rows
    n, d = rows.points.shape
    # Up to 3 columns the engine's cost is about linear; above, it is one term for each pair.
    chosen, weights = rows.draw(n if d <= 3 else max(_MOST_PAIRS / n, 1024), stream=2)
    criteria = LeaveOneOut(rows, chosen, weights, data.boundary, rtol=1e-6)
    start, least = math.log(1.5 * scott_factor(rows.size, d)), shape.least_log_scale
    if rule == "mlcv":
        return best_minimum(lambda at: criteria.log_loss(shape.at(at)), start, least, patience=3)
    log_unit = log_determinant(2 * math.pi * shape.at(start)) / 2
    # Least squares often has a shallow minimum that smooths over what a deeper one resolves.
    return best_minimum(
        lambda at: criteria.least_squares(shape.at(at), log_unit), start, least, patience=7
    )
