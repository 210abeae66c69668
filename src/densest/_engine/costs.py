"""The cost model and the engine's tuning constants. Times are nanoseconds on one core.

Each names the rows of `benchmarks.compare`, or the script, that set it.
"""

import math
from typing import Any

import numpy as np

from densest._types import Floats

# A thread must have at least this much work to be worth waking (threads-small-*).
THREAD_START_NS = 40_000

# Parametric models and histograms; these only set the number of threads (C1, C2).

COMPONENT_NS = 0.6  # one Gaussian at one row, beside its products
PRODUCT_NS = 0.015
BIN_NS = 1.0

# The tree.

BLOCK = 64  # queries that walk the tree together; fixed by `walk.pxd`
SMALLEST_TREE = 512  # fewer samples are summed directly (route_sweep)
WALK_NS = 60  # what the tree costs for each point, before any pair (A5)
FEW_BALLS = 2000  # so few are measured in one pass, ties or not (threads-small-knn)
RANK_NS = 20  # one query in a sorted column (B6)


def pair_ns(d: int) -> float:
    """One term of a kernel sum (A1, A2)."""
    return 0.25 + 0.02 * d


def tree_ns(n: int, d: int) -> float:
    """Building a tree (A5)."""
    return n * (d + 1) * 0.25 * math.log2(n + 1)


def sum_leaf_size(n: int, d: int, compact: bool, width: float) -> int:
    """`width` is the samples' diameter in bandwidths; a wide kernel skips nothing (route_sweep)."""
    if n <= SMALLEST_TREE or width < 12:
        return n
    return 64 if compact and d <= 3 else 128 if d <= 4 else 512


def dots_pay(d: int, tolerance: float) -> bool:
    """Whether dot products, in floats where they may be, beat differences (A2, B4)."""
    return d >= 4 or tolerance >= 1e-4


def direct_beats_tree(m: int, n: int, d: int) -> bool:
    """For the few queries that a grid refuses (cliffs)."""
    return m * n * pair_ns(d) < tree_ns(n, d) * 0.7


def block_size(m: int, n: int, query_ns: float) -> int:
    """Few queries still make several tasks, and no task is long enough to delay Ctrl-C."""
    return max(1, min(BLOCK, max(m // 8, 50_000 // n), int(6e7 / query_ns)))


def window_leaf_size(d: int) -> int:
    """(A3, A4)"""
    return 64 if d == 1 else 256


def window_ns(n: int, d: int) -> float:
    """One query's count, roughly; it only sets the number of threads."""
    return 20 + min(n * d / 16, 4 * n ** (1 - 1 / d))


def search_leaf_size(d: int) -> int:
    """(A5, A6, B7)"""
    return 80 if d <= 3 else 128


def search_ns(n: int, d: int, k: int) -> float:
    """One query's neighbours, roughly; it only sets the number of threads."""
    return WALK_NS + k + min(n, k * 3.0 ** min(d, 20)) * d / 16


def search_block_size(k: int) -> int:
    """Each query of a block holds about 3 k distances, and a thread at most 24 MB of them."""
    return max(1, min(BLOCK, 1_000_000 // k))


# The grid (B1 to B3, cliffs, route_sweep).

GRID_CELLS = 11_000_000  # a cell takes 17 bytes
SMALLEST_GRID_MODEL = 200
LOCAL_GRID_NS = 200_000  # the fixed cost of a patch
PLANNING_NS = 700_000  # finding blocks, when one box does not serve
LAYOUT_SAMPLES = 2048
MANY_QUERIES = 100_000
LEVELS = {1: (10, 7, 4, 0), 2: (5, 3, 1, 0), 3: (1, 0)}  # each four levels halve the spacing
REFINE_NS = {1: 0.2, 2: 2.0, 3: 10.0}  # for each sample: what a finer grid may cost


def grid_is_possible(n: int, d: int, tolerance: float) -> bool:
    return d <= 3 and tolerance >= 3e-11 and n >= SMALLEST_GRID_MODEL


def nominal_queries(m: int, n: int) -> int:
    """A grid is kept, so a large model builds it even for a few queries."""
    return max(m, n // 16)


def grid_is_worth_planning(m: int, n: int, d: int) -> bool:
    return m > 0 and nominal_queries(m, n) * n * pair_ns(d) > 2 * LOCAL_GRID_NS


def gradient_pays_on_grids(m: int, n: int, d: int) -> bool:
    """It takes d + 1 fine grids; the tree visits about a tenth of the pairs."""
    return m * n * pair_ns(d) / 10 > (d + 1) * (n * 2 * grid_point_ns(d) + (1e6, 1e7, 3e8)[d - 1])


def most_grid_cells(n: int, d: int) -> float:
    """The cells that a model's grid may have: 187 MB, and as much again as its samples take."""
    return min(GRID_CELLS + n * d / 2, 2**30)


def grid_point_ns(d: int) -> float:
    """Spreading a sample, or gathering at a query."""
    return (3, 10, 50)[d - 1]


def grid_cell_ns(d: int, taps: float) -> float:
    return 6 + d * taps * 0.08


def grid_copies(cells: int, n: int) -> int:
    """Each spreading thread has a grid of its own, which must be cleared and added."""
    return max(2, min(2 * GRID_CELLS, 8 * n) // cells)


def sum_window(d: int, tolerance: float) -> float:
    """The edge of a cube, in standard deviations, that holds what the tree visits for a query."""
    return (2.0, 1.9, 1.8)[d - 1] * math.sqrt(2 * (3 - math.log(tolerance)))


def grid_saving_ns(d: int, neighbours: Floats) -> Floats:
    """At a query with so many samples in its `sum_window`."""
    return 2 * WALK_NS + neighbours * pair_ns(d) * (1 + d / 2)


# Lattices for adaptive kernels (adaptive-*).

SMALLEST_OCTAVE = 16
OCTAVE_LEAF_SIZE = 256


def octave_grids_are_possible(n: int, d: int, tolerance: float) -> bool:
    return d <= 2 and tolerance >= 1e-9 and n >= SMALLEST_GRID_MODEL


def adaptive_pair_ns(d: int) -> float:
    return 1.5 * pair_ns(d)


def nodes_ns(d: int, nodes: Any, samples: Any) -> Any:
    """Filling a lattice, and giving its nodes a grid."""
    return nodes * 40 + samples * (15, 100)[d - 1]


def most_nodes(n: int) -> float:
    """The nodes of all of a model's lattices; with its share of a grid, one takes 150 bytes."""
    return 1_000_000 + n / 4


def octave_query_ns(d: int) -> float:
    return 6 + grid_point_ns(d)


# Bounds and periods: a query's images against one pass over its pairs (bounds-d10).

FEW_IMAGES = 4  # of a query; so few are never worth a choice


def product_pair_ns(d: int, n_terms: float) -> float:
    return 1 + 0.1 * d + 0.2 * n_terms


def image_ns(n: int, d: int, share_in_reach: float) -> float:
    """An image lies outside the samples and has a floor, so it visits less than its reach."""
    return 200 + (0.3 * n * share_in_reach * pair_ns(d) if d > 3 else 0)


# Tilted grids (cliffs: far, outside, cauchy).

SMALLEST_CLUSTER = 256
CLUSTER_WIDTH = 1.3  # over the distance at which a grid still accepts
TILTED_GRID_NS = {1: 700_000, 2: 2_000_000, 3: 10_000_000}  # the least that a tilted grid costs


def tilted_grid_ns(cells_ns: float) -> float:
    """Spreading the samples again costs about as much as the cells."""
    return 2 * cells_ns


def tail_query_ns(d: int, log_dominant: Floats, n: int) -> Floats:
    """A tail query by the tree, given the logarithm of the number of terms near its largest."""
    return np.minimum(n, np.exp(np.minimum(log_dominant, 40)) * (20, 100, 400)[d - 1]) * pair_ns(d)
