"""How finely a column was recorded. Every function takes its values in increasing order."""

import math
from typing import NamedTuple

import numpy as np

from densest._stats.lattice_counts import excess_variation
from densest._stats.weights import weighted_quantile
from densest._types import Flags, Floats, Ints

# Values closer than this, relative to their size, differ only by arithmetic: 0.3 and 0.1 + 0.2.
LAST_BITS = 4 * 2.0**-52
_GAP_SUBSAMPLE = 4096  # gaps from which a typical one is read
# By chance, 1% of the gaps are under a hundredth of the usual one.
_NEAR_TIE, _NEAR_TIED_ROWS = 0.01, 0.2
_MOST_VALUES = 1 << 15  # the rounding of a column with more is read from those around its median
_HEAP_RATIO = 1.25  # a heap has this many times the rows of its neighbours, beyond sampling noise
_HEAPED_ROWS = 0.1  # heaps count if they hold this fraction of the rows
_FEWEST_HEAPS, _FEWEST_HEAPED = 5, 3  # heaps in a column, and rows in a heap
_FEW_VALUES = 10  # a column with fewer distinct values is discrete, however they are spaced
# Ratios of a value's smaller gap to its larger: on any lattice, and on an even one.
_LEAST_EVENNESS, _EVEN = 0.6, 0.9


def differ_only_by_rounding(low: float, high: float) -> bool:
    return high - low <= LAST_BITS * abs(high)


def is_new_value(ordered: Floats) -> Flags:
    """For each value but the first, whether it exceeds the one before by more than noise."""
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
    is_new = gaps > max(1e-8 * wide_gap, min(last_bits, 1e-3 * wide_gap))
    return _without_near_ties(ordered, is_new)


def _without_near_ties(ordered: Floats, is_new: Flags) -> Flags:
    """Where many gaps are far smaller than those around them, they lie between noisy copies."""
    values = ordered if is_new.all() else ordered[np.append(True, is_new)]
    reach = max(round(math.sqrt(len(values)) / 2), _FEW_VALUES)
    if len(values) < 4 * reach:
        return is_new

    def is_near(gaps: Ints) -> Flags:
        low, high = np.maximum(gaps - reach, 0), np.minimum(gaps + reach, len(values) - 1)
        # Halved, so that no difference overflows. The denser side counts, as at a cluster's edge.
        below, above = values[gaps] / 2 - values[low] / 2, values[high] / 2 - values[gaps] / 2
        usual = np.minimum(below, above) / reach
        return values[gaps + 1] / 2 - values[gaps] / 2 < _NEAR_TIE * usual

    # The stride is odd, since pairs of copies make every other gap a tie.
    probes = np.arange(0, len(values) - 1, 1 + 2 * (len(values) // _GAP_SUBSAMPLE))
    if is_near(probes).mean() > _NEAR_TIED_ROWS:
        is_new[np.flatnonzero(is_new)] = ~is_near(np.arange(len(values) - 1))
    return is_new


class Rounding(NamedTuple):
    step: float  # between neighbouring values, if most rows lie on a lattice; else 0
    resolution: float  # detail finer than this is made by the recording, and is not in the density
    dispersion: float = 1.0  # about how many copies there are of each row, if the step shows it


def find_rounding(values: Floats, counts: Floats) -> Rounding:
    """The rounding of a column with these distinct values, each recorded `counts` times.

    All follows from each value's distance to the nearest one that is about as frequent. That is the
    step on a lattice, whatever stray values lie between, and 10 for a heap on a multiple of 10.
    """
    with np.errstate(over="ignore"):
        gaps = np.diff(values)
    if len(values) < 3 or counts.max() < 2:
        gap = float(gaps.min(initial=1e300)) if len(gaps) else 0.0
        return Rounding(gap if counts.max() >= 2 else 0.0, gap)
    if len(values) > _MOST_VALUES:
        cumulative = np.cumsum(counts)
        first = max(int(np.searchsorted(cumulative, cumulative[-1] / 2)) - _MOST_VALUES // 2, 0)
        values, counts = values[first : first + _MOST_VALUES], counts[first : first + _MOST_VALUES]
        gaps = gaps[first : first + len(values) - 1]
    nearer, farther = np.sort(_distances_to_peers(values, counts), axis=0)
    has_peer, has_two = nearer < np.inf, farther < np.inf
    if not has_peer.any():
        return Rounding(0.0, 0.0)

    distances, weights = nearer[has_peer], counts[has_peer]
    step = _spacing(distances, weights, 0.5)
    # A rare value is far from its neighbours where the density is low, and that is not rounding.
    heap_spacing = _spacing(distances * (weights >= _FEWEST_HEAPED), weights, 1 - _HEAPED_ROWS)
    if heap_spacing > 1.5 * weighted_quantile(gaps, np.ones(len(gaps)), 0.5):
        heap_spacing = max(heap_spacing, _largest_heap_spacing(values, counts, step))

    # Between unrounded values, the ratio of the smaller gap to the larger is uniform on (0, 1).
    evenness, weights = nearer[has_two] / farther[has_two], counts[has_two]
    if len(values) >= _FEW_VALUES and has_two.any():
        if weighted_quantile(evenness, weights, 0.3) < _LEAST_EVENNESS:
            step = _common_divisor(gaps)
        elif weighted_quantile(evenness, weights, 0.5) < _EVEN:
            # Uneven steps, as after a change of units, make a pattern that is two steps long.
            two_steps = weighted_quantile((nearer + farther)[has_two], weights, 0.5)
            return Rounding(two_steps / 2, max(heap_spacing, two_steps))
    excess = excess_variation(values, counts, step)
    return Rounding(step, max(step, heap_spacing, excess.period), excess.dispersion)


def _spacing(distances: Floats, counts: Floats, probability: float) -> float:
    """A quantile of the distances that does not rest on a few values: atoms, or narrow clusters."""
    largest = np.sort(distances)[::-1]
    # Three values are enough if they hold nearly all the rows.
    of_few = min(largest[:3][-1], weighted_quantile(distances, counts, _HEAPED_ROWS))
    most = max(largest[:_FEWEST_HEAPS][-1], of_few)
    return float(min(weighted_quantile(distances, counts, probability), most))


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


def _largest_heap_spacing(values: Floats, counts: Floats, spacing: float) -> float:
    """Heaps can nest, as on fives and tens. Each kind stands above the trend of the last."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = (values - values[counts.argmax()]) / spacing
        heaps = np.flatnonzero(abs(places - np.rint(places)) < 1e-3)
    trend = np.sqrt(counts[heaps[:-2]] * counts[heaps[2:]])
    larger = heaps[1:-1][_least_peer_counts(counts[heaps[1:-1]]) > trend]
    if len(larger) < 3 or counts[larger].sum() < _HEAPED_ROWS * counts.sum():
        return spacing
    multiples, times = np.unique(np.diff(np.rint(places[larger])), return_counts=True)
    usual = float(multiples[times.argmax()])
    return _largest_heap_spacing(values, counts, usual * spacing) if usual > 1 else spacing


def _least_peer_counts(counts: Floats) -> Floats:
    return np.maximum((counts - 2 * np.sqrt(counts)) / _HEAP_RATIO, 1)


def _common_divisor(gaps: Floats) -> float:
    """The step of a lattice that is too fine to be filled; 0 if the gaps are not its multiples."""
    gaps = np.sort(gaps)[: 1 + len(gaps) // 2]
    multiples = gaps / gaps[0]
    return float(gaps[0]) if abs(multiples - np.rint(multiples)).max() < 1e-3 else 0.0


def _upper_quartile(gaps: Floats) -> float:
    """A wide gap, but not an outlier's."""
    gaps = np.sort(gaps[:: 1 + len(gaps) // _GAP_SUBSAMPLE])
    return float(gaps[(len(gaps) - 1) * 3 // 4])
