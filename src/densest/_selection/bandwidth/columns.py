"""The data as the rules see it: distinct observations, in standardized columns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from densest._engine.caching import cached
from densest._engine.sums.boundary.boundary import Boundary
from densest._selection.bandwidth.reference import scott_factor
from densest._stats.duplicates import DistinctRows, merge_neighbours
from densest._stats.recording import Recording
from densest._stats.subsample import keys_by_rank, row_keys
from densest._stats.weights import quartiles
from densest._types import Floats

FEWEST_DRAWN = 128  # no subsample is smaller
# Standardized values stop here, so that their squares can be summed.
_FARTHEST = 1e100
# Keeps a bandwidth above its least value through the roundings that follow.
_MARGIN = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class StandardizedData:
    """Each column is (x - centre) / scale, and all lengths here are in those units."""

    recording: Recording
    scales: Floats
    centres: Floats
    boundary: Boundary
    least_bandwidths: Floats
    most_values: int | None = None  # in `rows`, for one column

    @cached
    def rows(self) -> DistinctRows:
        rows = self.recording.observations
        if self.most_values:
            rows = merge_neighbours(rows, self.most_values)
        return replace(rows, points=standardized(rows.points, self.centres, self.scales))

    @cached
    def keyed_rows(self) -> DistinctRows:
        """With the keys by which subsamples are drawn."""
        rows, d = self.rows, len(self.scales)
        if d == 1 or len(rows.points) <= FEWEST_DRAWN:  # so few rows are all drawn, by any keys
            return replace(rows, keys=keys_by_rank(len(rows.points)))
        # Rounding can make two values of a column equal, which hardly moves the rows' quartiles.
        low, median, high = np.column_stack([quartiles(np.sort(each)) for each in rows.points.T])
        units = np.where(high - low > 1e-6, (high - low) / 2, 1.0)
        return replace(rows, keys=row_keys(rows.points, median, units))


def standardize(recording: Recording, boundary: Boundary) -> StandardizedData:
    """No column may be constant."""
    centres, scales = np.array(
        [_centre_and_scale(each.points) for each in recording.column_values]
    ).T
    if len(boundary.columns):
        bounds = np.array([boundary.low, boundary.high])
        low, high = np.where(np.isinf(bounds), bounds, standardized(bounds, centres, scales))
        boundary = replace(boundary, low=low, high=high)
    least = standardized(least_bandwidths(recording), 0.0, scales)
    return StandardizedData(recording, scales, centres, boundary, least)


def standardized(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        result = values - centre
        result /= scale
    return np.clip(result, -_FARTHEST, _FARTHEST, out=result)


def least_bandwidths(recording: Recording) -> Floats:
    """Half of each column's resolution, at which kernels on a lattice add up to a flat density."""
    least, samples = recording.resolutions / 2 * _MARGIN, recording.samples
    for index, values in enumerate(recording.column_values):
        if len(values.points) == 2:  # an indicator is not rounded, so Scott's rule may be narrower
            upper = np.average(
                samples.points[:, index] >= values.points[1], weights=samples.weights
            )
            size = samples.effective_size
            std = 2 * least[index] * math.sqrt(upper * (1 - upper) * size / max(size - 1, 1e-8))
            least[index] = min(least[index], std * scott_factor(size, len(least)))
    return least


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """The median of the distinct values, and its distance to the nearer quartile."""
    low, centre, high = quartiles(values)
    return centre, min(centre - low, high - centre) or high - low or math.ulp(centre)
