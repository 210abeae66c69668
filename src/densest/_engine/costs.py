"""The cost model: estimates of time, in nanoseconds on one core, and sizes tuned for speed.

These choose routes and thread counts. They never decide whether a route is valid or a buffer large
enough, and no statistical choice reads them. `benchmarks/route_sweep.py` checks the choices.
"""

import math
from typing import TypeVar

import numpy as np

from densest._compiled.constants import BLOCK
from densest._types import Floats

Amount = TypeVar("Amount", float, Floats)

# A thread must have at least this much work to be worth waking.
THREAD_START_NS = 40_000


# Gaussian mixtures and histograms.

COMPONENT_NS = 0.6  # one Gaussian at one row, beside its multiplications
MULTIPLICATION_NS = 0.015
BIN_NS = 1.0  # finding one value's bin


# The tree.

SMALLEST_TREE = 512  # fewer samples are summed directly
WALK_NS = 60  # the tree's cost for each point, before any pair
FEW_BALLS = 2000  # up to this many balls are measured in one pass, tied or not
RANK_NS = 20  # one query in a sorted column


def pair_ns(d: int) -> float:
    """One term of a kernel sum."""
    return 0.25 + 0.02 * d


def whitening_ns(packed: Floats) -> float:
    """Whitening one point."""
    return 0.2 * packed.size


def tree_ns(n: int, d: int) -> float:
    """Building a tree."""
    return n * (d + 1) * 0.25 * math.log2(n + 1)


def sum_leaf_size(d: int, is_compact: bool) -> int:
    return 64 if is_compact and d <= 3 else 128 if d <= 4 else 512


def tree_can_prune(diameter: float) -> bool:
    """Whether a Gaussian sum skips enough of samples that span this many bandwidths."""
    return diameter >= 12


def dot_products_pay(d: int, tolerance: float) -> bool:
    """Whether distances from dot products, in float32 where allowed, beat plain differences."""
    return d >= 4 or tolerance >= 1e-4


def direct_beats_tree(m: int, n: int, d: int) -> bool:
    """Whether summing every pair for m queries costs less than building the tree."""
    return m * n * pair_ns(d) < tree_ns(n, d) * 0.7


def block_size(m: int, n: int, query_ns: float) -> int:
    """Few queries still make several tasks, and no task is long enough to delay Ctrl-C."""
    return max(1, min(BLOCK, max(m // 8, 50_000 // n), int(6e7 / query_ns)))


def window_leaf_size(d: int) -> int:
    return 64 if d == 1 else 256


def window_ns(n: int, d: int) -> float:
    """Counting the samples in one window."""
    return 20 + min(n * d / 16, 4 * n ** (1 - 1 / d))


def search_leaf_size(d: int) -> int:
    return 80 if d <= 3 else 128


def search_ns(n: int, d: int, k: int) -> float:
    """Finding one query's k nearest neighbours."""
    return WALK_NS + k + min(n, k * 3.0 ** min(d, 20)) * d / 16


def search_block_size(k: int, n_classes: int) -> int:
    """A query holds about 3 k distances and 4 numbers for each class; a thread at most 24 MB."""
    return max(1, min(BLOCK, 3_000_000 // (3 * k + 4 * n_classes)))


# The grid. Tuples have one entry for each of d = 1, 2 and 3.

GRID_CELLS = 11_000_000  # a cell takes 17 bytes, so this is 187 MB
SMALLEST_GRID_MODEL = 200
LOCAL_GRID_NS = 200_000  # the fixed cost of one local grid
PLANNING_NS = 700_000  # finding regions, where one box around all samples is too large
LAYOUT_SAMPLES = 2048  # the most samples that the search for regions looks at
MANY_QUERIES = 100_000  # what even a small model may be asked over its life
REFINEMENTS = ((10, 7, 4, 0), (5, 3, 1, 0), (1, 0))  # to try; each four halve the spacing
REFINEMENT_NS = (0.2, 2.0, 10.0)  # what a finer grid may cost for each sample


def amortised_queries(m: int, n: int) -> int:
    """A grid is kept for later calls, so a large model builds it even for a few queries."""
    return max(m, n // 16)


def lifetime_queries(n: int) -> int:
    """The queries that a grid is laid out for. It depends on the model, and not on any call."""
    return max(n, MANY_QUERIES)


def grid_is_worth_planning(m: int, n: int, d: int) -> bool:
    all_pairs_ns = amortised_queries(m, n) * n * pair_ns(d)
    return n >= SMALLEST_GRID_MODEL and all_pairs_ns > 2 * LOCAL_GRID_NS


def gradient_pays_on_grids(m: int, n: int, d: int) -> bool:
    """It takes d + 1 fine grids, while the tree visits about a tenth of the pairs."""
    grids_ns = (d + 1) * (n * 2 * grid_point_ns(d) + (1e6, 1e7, 3e8)[d - 1])
    return n >= SMALLEST_GRID_MODEL and m * n * pair_ns(d) / 10 > grids_ns


def most_grid_cells(n: int, d: int) -> float:
    """A model's grids may take `GRID_CELLS`, and as much memory again as its samples do."""
    return min(GRID_CELLS + n * d / 2, 2**30)


def grid_point_ns(d: int) -> float:
    """Spreading one sample, or interpolating at one query."""
    return (3, 10, 50)[d - 1]


def grid_cell_ns(d: int, taps: float) -> float:
    """Clearing and convolving one cell."""
    return 6 + d * taps * 0.08


def grid_copies(cells: int, n: int) -> int:
    """Each spreading thread has a grid of its own, which must be cleared and added."""
    return max(2, min(2 * GRID_CELLS, 8 * n) // cells)


def visited_width(d: int, tolerance: float) -> float:
    """The edge, in bandwidths, of a cube that holds the samples the tree visits for a query."""
    return (2.0, 1.9, 1.8)[d - 1] * math.sqrt(2 * (3 - math.log(tolerance)))


def grid_saving_ns(d: int, neighbours: Floats) -> Floats:
    """What a grid saves over the tree at queries with this many samples in that cube."""
    return 2 * WALK_NS + neighbours * pair_ns(d) * (1 + d / 2)


# Tilted grids.

SMALLEST_CLUSTER = 256  # of queries
CLUSTER_WIDTH = 1.3  # over the distance from the samples at which a grid resolves queries
TILTED_GRID_NS = (700_000, 2_000_000, 10_000_000)  # the least that one costs


def tilted_grid_ns(d: int, cells_ns: float) -> float:
    """Spreading the samples again costs about as much as the cells."""
    return max(TILTED_GRID_NS[d - 1], 2 * cells_ns)


def tail_query_ns(d: int, log_dominant: Floats, n: int) -> Floats:
    """A tail query on the tree, given the logarithm of the number of terms near its largest."""
    return np.minimum(n, np.exp(np.minimum(log_dominant, 40)) * (20, 100, 400)[d - 1]) * pair_ns(d)


# Adaptive kernels on quadrature nodes.

SMALLEST_OCTAVE = 16  # samples
OCTAVE_LEAF_SIZE = 256
OCTAVE_LEAF_WIDTH = 96.0  # in nodes


def adaptive_pair_ns(d: int) -> float:
    return 1.5 * pair_ns(d)


def quadrature_ns(d: int, nodes: Amount, samples: Amount) -> Amount:
    """Spreading samples onto nodes, and building the nodes' own grid."""
    return nodes * 40 + samples * (15, 100)[d - 1]


def most_nodes(n: int) -> float:
    """Over all of a model's octaves. With its part of a grid, a node takes 150 bytes."""
    return 1_000_000 + n / 4


def octave_query_ns(d: int) -> float:
    return 6 + grid_point_ns(d)


# Bounds and periods.

FEW_IMAGES = 4  # of one query; so few are summed without weighing another route
PRODUCT_TASK_NS = 1e6


def product_pair_ns(d: int, n_terms: float) -> float:
    """One pair of the product route, whose columns have `n_terms` images in all."""
    return 1 + 0.1 * d + 0.2 * n_terms


def image_ns(n: int, d: int, fraction_in_reach: float) -> float:
    """An image lies outside the samples and needs less accuracy, so it visits fewer of them."""
    return 200 + 4 * d + (0.3 * n * fraction_in_reach * pair_ns(d) if d > 3 else 0)
