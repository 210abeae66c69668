"""How finely a column was recorded. Every function takes its values in increasing order."""

import math
from typing import NamedTuple

import numpy as np

from densest._types import Flags, Floats

# Values closer than this, relative to their size, differ only by arithmetic: 0.3 and 0.1 + 0.2.
LAST_BITS = 4 * 2.0**-52
_GAP_SUBSAMPLE = 4096  # gaps from which a typical one is read
_MOST_VALUES = 1 << 15  # the rounding of a column with more is read from those around its median
_HEAP_RATIO = 1.25  # a heap has this many times the rows of its neighbours, beyond sampling noise
_HEAPED_ROWS = 0.1  # heaps count if they hold this fraction of the rows
_FEW_VALUES = 10  # a column with fewer distinct values is discrete, however they are spaced
# Ratios of a value's smaller gap to its larger: on any lattice, and on an even one.
_LEAST_EVENNESS, _EVEN = 0.6, 0.9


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


class Rounding(NamedTuple):
    step: float  # between neighbouring values, if most rows lie on a lattice; else 0
    resolution: float  # detail finer than this is made by the recording, and is not in the density


def find_rounding(values: Floats, counts: Floats) -> Rounding:
    """The rounding of a column with these distinct values, each recorded `counts` times.

    All follows from each value's distance to the nearest one that is about as frequent. That is the
    step on a lattice, whatever stray values lie between, and 10 for a heap on a multiple of 10.
    """
    if len(values) < 3 or counts.max() < 2:
        with np.errstate(over="ignore"):
            gap = float(np.diff(values).min(initial=1e300)) if len(values) > 1 else 0.0
        return Rounding(gap if counts.max() >= 2 else 0.0, gap)
    if len(values) > _MOST_VALUES:
        cumulative = np.cumsum(counts)
        first = max(int(np.searchsorted(cumulative, cumulative[-1] / 2)) - _MOST_VALUES // 2, 0)
        values, counts = values[first : first + _MOST_VALUES], counts[first : first + _MOST_VALUES]
    nearer, farther = np.sort(_distances_to_peers(values, counts), axis=0)
    has_peer, has_two = nearer < np.inf, farther < np.inf
    if not has_peer.any():
        return Rounding(0.0, 0.0)

    # One or two frequent values are atoms, or the peaks of a coarse lattice. Heaps come in threes.
    distances, weights = nearer[has_peer], counts[has_peer]
    third_largest = float(np.sort(distances)[-3:][0])
    heap_spacing = min(_weighted_quantile(distances, weights, 1 - _HEAPED_ROWS), third_largest)
    step = min(_weighted_quantile(distances, weights, 0.5), third_largest)
    if heap_spacing > 1.5 * step:
        heap_spacing = max(heap_spacing, _larger_heap_spacing(values, counts, heap_spacing))

    # Between unrounded values, the ratio of the smaller gap to the larger is uniform on (0, 1).
    evenness, weights = nearer[has_two] / farther[has_two], counts[has_two]
    if len(values) >= _FEW_VALUES and has_two.any():
        if _weighted_quantile(evenness, weights, 0.3) < _LEAST_EVENNESS:
            return Rounding(_common_divisor(np.diff(values)), heap_spacing)
        if _weighted_quantile(evenness, weights, 0.5) < _EVEN:
            # Uneven steps, as after a change of units, make a pattern that is two steps long.
            two_steps = _weighted_quantile((nearer + farther)[has_two], weights, 0.5)
            return Rounding(two_steps / 2, max(heap_spacing, two_steps))
    return Rounding(step, heap_spacing)


def _distances_to_peers(values: Floats, counts: Floats) -> Floats:
    """`(2, k)`: how far below and above each value is one whose count is not clearly lower."""
    # Values whose least counts agree to 10% share one search.
    levels = np.floor(np.log(_least_peer_counts(counts)) / math.log(1.1)).astype(np.int64)
    distances = np.empty((2, len(values)))
    for level in np.flatnonzero(np.bincount(levels)).tolist():
        rows = np.flatnonzero(levels == level)
        peers = np.concatenate([[-np.inf], values[counts >= 1.1**level * (level > 0)], [np.inf]])
        own = np.searchsorted(peers, values[rows])
        with np.errstate(over="ignore"):
            distances[:, rows] = values[rows] - peers[own - 1], peers[own + 1] - values[rows]
    return distances


def _larger_heap_spacing(values: Floats, counts: Floats, spacing: float) -> float:
    """Heaps can nest, as on fives and tens. The spacing of those above their neighbours' trend."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = (values - values[counts.argmax()]) / spacing
        heaps = np.flatnonzero(abs(places - np.rint(places)) < 1e-3)
    trend = np.sqrt(counts[heaps[:-2]] * counts[heaps[2:]])
    larger = heaps[1:-1][_least_peer_counts(counts[heaps[1:-1]]) > trend]
    if len(larger) < 3 or counts[larger].sum() < _HEAPED_ROWS * counts.sum():
        return 0.0
    return float(np.median(np.diff(values[larger])))


def _least_peer_counts(counts: Floats) -> Floats:
    return np.maximum((counts - 2 * np.sqrt(counts)) / _HEAP_RATIO, 1)


def _common_divisor(gaps: Floats) -> float:
    """The step of a lattice that is too fine to be filled; 0 if the gaps are not its multiples."""
    gaps = np.sort(gaps)[: 1 + len(gaps) // 2]
    multiples = gaps / gaps[0]
    return float(gaps[0]) if abs(multiples - np.rint(multiples)).max() < 1e-3 else 0.0


def _weighted_quantile(values: Floats, weights: Floats, probability: float) -> float:
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, probability * cumulative[-1])]])


def _upper_quartile(gaps: Floats) -> float:
    """A wide gap, but not an outlier's."""
    gaps = np.sort(gaps[:: 1 + len(gaps) // _GAP_SUBSAMPLE])
    return float(gaps[(len(gaps) - 1) * 3 // 4])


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
