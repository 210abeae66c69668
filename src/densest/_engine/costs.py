"""The cost model: estimates of time, in nanoseconds on one core, and sizes tuned for speed.

These choose routes and thread counts. They never decide whether a route is valid or a buffer large
enough, and no statistical choice reads them. `benchmarks/route_sweep.py` checks the choices.
"""

import math
from typing import TypeVar

import numpy as np

from densest._compiled.constants import BLOCK, Precision
from densest._types import Floats

Amount = TypeVar("Amount", float, Floats)

# A thread must have at least this much work to be worth waking.
THREAD_START_NS = 40_000


# Gaussian mixtures and histograms.

COMPONENT_NS = 0.6  # one Gaussian at one row, beside its multiplications
MULTIPLICATION_NS = 0.015
BIN_NS = 1.0  # finding one value's bin


# Sorting.

LONG_SORT = 200_000  # from this many values, a sort uses threads
SORT_BUCKET = 50_000
SORT_NS = 8


# The tree.

SMALLEST_TREE = 512  # fewer samples are summed directly
SMALLEST_SEARCH_TREE = 128
WALK_NS = 60  # the tree's cost for each point, before any pair
PACKING_NS = 1.0  # one number, for dot products
RUN_SIZE = 32  # packed samples are ordered into compact runs of up to this many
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
    return 64 if is_compact and d <= 3 else 128 if d <= 3 else 2048


def tree_can_prune(diameter: float) -> bool:
    """Whether a Gaussian sum skips enough of samples that span this many bandwidths."""
    return diameter >= 12


def packing_queries(n: int, d: int, tolerance: float, is_one_leaf: bool) -> float:
    """The queries from which a Gaussian sum is quicker from packed samples than by differences.

    Packing costs less than building a tree, so only a sum without one needs many.
    """
    if d < 4 and tolerance < 1e-4:
        return math.inf
    return max(16, 50_000 / n) if is_one_leaf else 0


def screen_precision(d: int) -> Precision:
    """Integers multiply twice as fast as floats, but their bounds are looser."""
    return Precision.INTEGERS if d >= 20 else Precision.FLOATS


def large_terms(d: int) -> int:
    """Up to this many terms of a chunk are quicker to compute one by one than the whole chunk."""
    return 16 if d >= 20 else 0


def direct_beats_tree(m: int, n: int, d: int) -> bool:
    """Whether summing every pair for m queries costs less than building the tree."""
    return m * n * pair_ns(d) < tree_ns(n, d) * 0.7


def block_size(m: int, n: int, query_ns: float) -> int:
    """Few queries still make several tasks, and no task is long enough to delay Ctrl-C."""
    return max(1, min(BLOCK, max(m // 8, 50_000 // n), int(6e7 / query_ns)))


def ranks_beat_tree(m: int, n: int) -> bool:
    """For counts in two columns. Ranking the samples costs more than a tree, and a query less."""
    return n >= 4096 and m >= n // 16


def window_leaf_size(d: int) -> int:
    return 64 if d == 1 else 256


def window_ns(n: int, d: int) -> float:
    """Counting the samples in one window."""
    return 20 + min(n * d / 4, 4 * n ** (1 - 1 / d))


def search_leaf_size(d: int) -> int:
    return 96 if d <= 3 else 256 if d < 20 else 512


def shortlists_pay(n: int, d: int, k: int) -> bool:
    """Whether a Euclidean search gains by screening. Each neighbour then costs more."""
    return d >= 6 and k <= d * d and n >= 16 * k + 256


def search_ns(n: int, d: int, k: int) -> float:
    """Finding one query's k nearest neighbours."""
    return WALK_NS + k + min(n, k * 3.0 ** min(d, 20)) * d / 16


def search_block_size(k: int, n_classes: int) -> int:
    """A query holds up to 7 k numbers, and 4 for each class; a thread at most 24 MB."""
    return max(1, min(BLOCK, 3_000_000 // (7 * k + 4 * n_classes)))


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


def too_few_for_a_grid(n: int, d: int) -> float:
    """Up to this many queries, all pairs cost less than planning a grid."""
    most = math.inf if n < SMALLEST_GRID_MODEL else 2 * LOCAL_GRID_NS / (n * pair_ns(d))
    return most if amortised_queries(0, n) <= most else -1


def grid_is_worth_planning(m: int, n: int, d: int) -> bool:
    return m > too_few_for_a_grid(n, d)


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
    return (2.0, 1.9, 1.8, 1.7)[d - 1] * math.sqrt(2 * (3 - math.log(tolerance)))


def grid_saving_ns(d: int, neighbours: Floats) -> Floats:
    """What a grid saves over the tree at queries with this many samples in that cube."""
    return 2 * WALK_NS + neighbours * pair_ns(d) * (1 + d / 2)


# The centres outside a grid's core.

CORE_BLOCK = 4  # cells
CORE_DEPTH = 12  # in bandwidths, from the nearest cell with unresolved queries


def outer_tree_pays(m: int, n: int) -> bool:
    """Finding the core takes a pass over the centres, and each query a search for it."""
    return n >= 50_000 and 8 <= m <= n / 8


def most_outer_centres(n: int) -> float:
    return n / 2


# Slices.

# The tree's real time over `grid_saving_ns`, by d. In four columns it screens its leaves.
SLICES_MARGIN = {3: 0.8, 4: 0.3}


def slice_point_ns(d: int, n_slices: float) -> float:
    """One sample or query, which is in this many slices."""
    return 100 + n_slices * (grid_point_ns(d - 1) + 10)


def slice_is_dense(m: int, n: int) -> bool:
    return min(m, n) >= SMALLEST_GRID_MODEL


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
