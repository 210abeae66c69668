"""What the rules know of one column: its distinct values, a robust scale and its rounding step."""

import math
from dataclasses import dataclass

import numpy as np

from densest._selection.bandwidth.checks import scott_factor
from densest._stats.duplicates import DistinctRows, merge_runs
from densest._types import Floats
from densest._validation.arrays import LAST_BITS, Samples

# Standardized values stop here, so that their squares can be summed.
_FARTHEST = 1e100
# Keeps a bandwidth above its floor through the roundings that follow.
_MARGIN = 1 + 1e-9
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(slots=True)
class Column:
    """A column as (x - centre) / scale. The other lengths are in those units."""

    centre: float
    scale: float
    step: float
    floor: float
    # Of all rows, and so unmoved where rounding ties two values, unlike `centre` and `scale`.
    median: float
    half_quartile_range: float
    distinct: DistinctRows | None  # its sorted values; kept only where it is the only column


def standardized(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        result = values - centre
        result /= scale
    return np.clip(result, -_FARTHEST, _FARTHEST, out=result)


def read_column(samples: Samples, index: int) -> Column:
    """Describe a column that is not constant."""
    values, d = samples.points[:, index], samples.points.shape[1]
    if samples.weights is None or d > 1:
        values, weights = np.sort(values), None
    else:
        order = np.argsort(values)
        values, weights = values[order], samples.weights[order]
    with np.errstate(over="ignore"):
        gaps = np.diff(values)
    is_new = gaps > _tie_tolerance(values, gaps)
    distinct = merge_runs(values, weights, is_new)

    low, centre, high = (_quantile(distinct.points, share) for share in _QUARTILES)
    scale = min(centre - low, high - centre) or high - low or math.ulp(centre)
    least_gap = float((gaps if len(distinct.points) == len(values) else gaps[is_new]).min())
    step = min(least_gap / scale, _FARTHEST)
    distinct.points = standardized(distinct.points, centre, scale)
    step = max(step, _heap_spacing(distinct.points, distinct.counts))
    floor = step / 2 * _MARGIN
    if len(distinct.points) == 2:
        share = np.average(samples.points[:, index] > centre, weights=samples.weights)
        size = samples.effective_size
        variance = share * (1 - share) * size / max(size - 1, 1e-8)
        floor = min(floor, step * math.sqrt(variance) * scott_factor(size, d))
    quartiles = np.array([_quantile(values, share) for share in _QUARTILES])
    low, median, high = standardized(quartiles, centre, scale).tolist()
    half_range = (high - low) / 2 if high - low > 1e-6 else 1.0
    return Column(centre, scale, step, floor, median, half_range, distinct if d == 1 else None)


def _quantile(ordered: Floats, share: float) -> float:
    below, part = divmod(share * (len(ordered) - 1), 1)
    return float(ordered[int(below)] * (1 - part) + ordered[int(below) + 1] * part)


def _upper_quartile(gaps: Floats) -> float:
    """A wide gap, but not an outlier's; read from a few thousand of them at most."""
    gaps = np.sort(gaps[:: 1 + len(gaps) // 4096])
    return float(gaps[(len(gaps) - 1) * 3 // 4])


def _tie_tolerance(ordered: Floats, gaps: Floats) -> float:
    """The largest gap that is only the noise of arithmetic, as between 0.3 and 0.1 + 0.2."""
    last_bits = LAST_BITS * abs(float(ordered[len(ordered) // 2]))
    real = gaps[:: 1 + len(gaps) // 4096]
    real = real[real > last_bits]
    if len(real) < 1024:
        real = gaps[gaps > last_bits]
    if len(real) == 0:
        return 0.0
    wide = min(_upper_quartile(real), 1e300)
    # Dense values at a large offset differ in their last bits too, and are not ties.
    return max(1e-8 * wide, min(last_bits, 1e-3 * wide))


def _heap_spacing(values: Floats, counts: Floats) -> float:
    """The spacing of the values on which most rows are heaped, or 0 if there are none such."""
    while (tied := counts[counts > 1]).sum() > (n_single := len(counts) - len(tied)):
        tied.sort()
        rows = n_single + np.cumsum(tied)
        median_count = tied[np.searchsorted(rows, rows[-1] / 2)]
        is_heap = counts >= max(2, median_count / 3)
        heaps = values[is_heap]
        if len(heaps) > 2:
            spacing = _even_spacing(np.diff(heaps))
            return (
                0.0 if _are_peaks(heaps, values[~is_heap], counts[~is_heap], spacing) else spacing
            )
        if is_heap.all():
            break
        # These are single values that many rows share, such as zero; the rest may be rounded.
        counts = np.minimum(counts, counts[~is_heap].max())
    return 0.0


def _even_spacing(gaps: Floats) -> float:
    """The median gap, if most gaps are multiples of it or, as after a logarithm, drift slowly."""
    gaps = gaps[gaps > 1e-3 * _upper_quartile(gaps)]
    if len(gaps) < 2:
        return 0.0
    spacing = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    is_multiple = abs(gaps / spacing - np.maximum(np.rint(gaps / spacing), 1)) < 0.15
    is_like_next = np.minimum(gaps[1:], gaps[:-1]) > 0.55 * np.maximum(gaps[1:], gaps[:-1])
    return spacing if is_multiple.mean() > 0.8 or is_like_next.mean() > 2 / 3 else 0.0


def _are_peaks(heaps: Floats, others: Floats, counts: Floats, spacing: float) -> bool:
    """Whether the heaps are the tops of narrow clusters. Unrounded rows would lie between them."""
    after = np.clip(np.searchsorted(heaps, others), 1, len(heaps) - 1)
    distances = np.minimum(abs(others - heaps[after - 1]), abs(heaps[after] - others))
    is_close = (distances > 1e-4 * spacing) & (distances < 0.09 * spacing)
    return bool(counts[is_close].sum() > 0.6 * counts.sum() + 3)
