"""What the rules know of one column: its distinct values, a robust scale and its rounding step."""

import math
from dataclasses import dataclass, replace

import numpy as np

from densest._selection.bandwidth.reference import scott_factor
from densest._stats.duplicates import DistinctRows, merge_sorted_values
from densest._stats.rounding import heap_spacing, is_new_value
from densest._stats.samples import Samples
from densest._stats.weights import quantile, sort_with_weights
from densest._types import Floats

# Standardized values stop here, so that their squares can be summed.
_FARTHEST = 1e100
# Keeps a bandwidth above its least value through the roundings that follow.
_MARGIN = 1 + 1e-9
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(slots=True)
class Column:
    """A column is standardized as (x - centre) / scale. The other lengths are in those units."""

    centre: float  # the median of the distinct values
    scale: float  # their distance from it to the nearer quartile
    step: float
    least_bandwidth: float
    # Of all rows. Unlike `centre` and `scale`, these do not move where rounding ties two values.
    median: float
    half_quartile_range: float
    distinct: DistinctRows | None  # its sorted values; kept only where it is the only column


def standardized(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        result = values - centre
        result /= scale
    return np.clip(result, -_FARTHEST, _FARTHEST, out=result)


def describe_column(samples: Samples, index: int) -> Column:
    """The column must not be constant."""
    d = samples.columns.count
    is_weighted = d == 1 or samples.sampling.has_counts
    values, weights = sort_with_weights(
        samples.points[:, index], samples.weights if is_weighted else None
    )
    is_new = is_new_value(values)
    distinct = merge_sorted_values(values, weights, is_new).counted(samples.sampling)
    low, centre, high = (quantile(distinct.points, each) for each in _QUARTILES)
    scale = min(centre - low, high - centre) or high - low or math.ulp(centre)
    with np.errstate(over="ignore"):
        least_gap = float(np.diff(values).min(where=is_new, initial=math.inf))
    distinct = replace(distinct, points=standardized(distinct.points, centre, scale))
    step = max(min(least_gap / scale, _FARTHEST), heap_spacing(distinct.points, distinct.counts))

    least_bandwidth = step / 2 * _MARGIN
    if len(distinct.points) == 2:  # an indicator is not rounded, so Scott's rule may be narrower
        upper = np.average(samples.points[:, index] > centre, weights=samples.weights)
        size = samples.effective_size
        variance = upper * (1 - upper) * size / max(size - 1, 1e-8)
        least_bandwidth = min(least_bandwidth, step * math.sqrt(variance) * scott_factor(size, d))

    quartiles = np.array([quantile(values, each) for each in _QUARTILES])
    low, median, high = standardized(quartiles, centre, scale).tolist()
    half_range = (high - low) / 2 if high - low > 1e-6 else 1.0
    return Column(
        centre, scale, step, least_bandwidth, median, half_range, distinct if d == 1 else None
    )
