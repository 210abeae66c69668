"""How finely a column was recorded. Every function takes its values in increasing order.

| Function         | Finds                                            | For                   |
|------------------|--------------------------------------------------|-----------------------|
| `heap_spacing`   | the step on which most rows lie, even or not     | the least bandwidth   |
| `lattice_step`   | the step, only if all rows lie on an even lattice | the edges of bins     |
| `finest_spacing` | the closest spacing anywhere, rounded or not     | a mixture's least std |
"""

import math

import numpy as np

from densest._types import Flags, Floats

# Values closer than this, relative to their size, differ only by arithmetic: 0.3 and 0.1 + 0.2.
LAST_BITS = 4 * 2.0**-52
_GAP_SUBSAMPLE = 4096  # gaps from which a typical one is read
_SCREENING_ROWS = 256  # a lattice is looked for in about this many rows before all are checked
_LONGEST_RUN = 8  # the finest spacing is a mean over up to this many gaps


def differ_only_by_rounding(low: float, high: float) -> bool:
    return high - low <= LAST_BITS * abs(high)


def is_new_value(ordered: Floats) -> Flags:
    """For each value but the first, whether it exceeds the one before by more than arithmetic."""
    with np.errstate(over="ignore"):
        gaps = np.diff(ordered)
    last_bits = LAST_BITS * abs(float(ordered[len(ordered) // 2]))
    real_gaps = gaps[:: 1 + len(gaps) // _GAP_SUBSAMPLE]
    real_gaps = real_gaps[real_gaps > last_bits]
    if len(real_gaps) < _GAP_SUBSAMPLE // 4:
        real_gaps = gaps[gaps > last_bits]
    if len(real_gaps) == 0:
        return gaps > 0
    wide_gap = min(_upper_quartile(real_gaps), 1e300)
    # Dense values at a large offset differ in their last bits too, and are not ties.
    return gaps > max(1e-8 * wide_gap, min(last_bits, 1e-3 * wide_gap))


def heap_spacing(values: Floats, counts: Floats) -> float:
    """The spacing of the distinct `values` on which most rows are heaped; 0 if there are none."""
    while (tied := counts[counts > 1]).sum() > (n_single := len(counts) - len(tied)):
        tied.sort()
        rows = n_single + np.cumsum(tied)
        median_count = tied[np.searchsorted(rows, rows[-1] / 2)]
        is_heap = counts >= max(2, median_count / 3)
        heaps = values[is_heap]
        if len(heaps) > 2:
            spacing = _even_spacing(np.diff(heaps))
            are_clusters = _are_cluster_peaks(heaps, values[~is_heap], counts[~is_heap], spacing)
            return 0.0 if are_clusters else spacing
        if is_heap.all():
            break
        # One or two heaps are atoms, such as zero. Cut them down, since the rest may be rounded.
        counts = np.minimum(counts, counts[~is_heap].max())
    return 0.0


def lattice_step(ordered: Floats, least: float) -> float | None:
    """The step of a lattice on which the values lie and repeat, if it is above `least`."""
    for values in (ordered[:: 1 + len(ordered) // _SCREENING_ROWS], ordered):
        gaps = np.diff(values)[is_new_value(values)]
        if gaps.min(initial=math.inf) <= least:
            return None
    if not 0 < len(gaps) < len(ordered) / 2:
        return None
    steps = gaps[gaps < 1000 * gaps.min()] / gaps.min()  # a wider gap is a multiple of anything
    if np.abs(steps - np.rint(steps)).max() > 0.01:
        return None
    return float(gaps.min() * steps.sum() / np.rint(steps).sum())


def finest_spacing(values: Floats) -> float:
    """The least mean gap over a short run of two or more distinct values."""
    run = min(max(len(values) // 8, 1), _LONGEST_RUN)
    return narrowest_span(values, run) / run


def narrowest_span(ordered: Floats, gaps: int) -> float:
    """The least distance between values that are this many places apart."""
    return float((ordered[gaps:] - ordered[:-gaps]).min())


def _upper_quartile(gaps: Floats) -> float:
    """A wide gap, but not an outlier's."""
    gaps = np.sort(gaps[:: 1 + len(gaps) // _GAP_SUBSAMPLE])
    return float(gaps[(len(gaps) - 1) * 3 // 4])


def _even_spacing(gaps: Floats) -> float:
    """The median gap, if most gaps are multiples of it or, as after a logarithm, drift slowly."""
    gaps = gaps[gaps > 1e-3 * _upper_quartile(gaps)]
    if len(gaps) < 2:
        return 0.0
    spacing = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    is_multiple = abs(gaps / spacing - np.maximum(np.rint(gaps / spacing), 1)) < 0.15
    is_like_next = np.minimum(gaps[1:], gaps[:-1]) > 0.55 * np.maximum(gaps[1:], gaps[:-1])
    return spacing if is_multiple.mean() > 0.8 or is_like_next.mean() > 2 / 3 else 0.0


def _are_cluster_peaks(heaps: Floats, others: Floats, counts: Floats, spacing: float) -> bool:
    """Whether the other rows lie close around the heaps. Unrounded rows would lie between them."""
    after = np.clip(np.searchsorted(heaps, others), 1, len(heaps) - 1)
    distances = np.minimum(abs(others - heaps[after - 1]), abs(heaps[after] - others))
    is_close = (distances > 1e-4 * spacing) & (distances < 0.09 * spacing)
    return bool(counts[is_close].sum() > 0.6 * counts.sum() + 3)
