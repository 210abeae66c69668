"""The records that pass between Python and the compiled loops, which read them by field name.

n is the number of samples, m that of queries, and d that of columns. A tree reorders its samples:
a sample's *position* is its index in that order, and its *row* is its index as it was given. An
array *by position* is followed by `constants.PADDING` further numbers. Arrays are C-contiguous.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from densest._compiled.constants import ExpansionKind, Form, Metric
from densest._types import Flags, Floats, Ints

# Trees.


class Leaves(NamedTuple):
    """One entry for each leaf of a tree, in the order of their positions."""

    starts: Ints  # its first position
    stops: Ints  # one past its last
    boxes: Floats  # (leaves, 2, d): its lowest and its highest coordinates
    nodes: Ints  # its index in an array by node


class QueryBlocks(NamedTuple):
    """How a call's queries are grouped. The queries of a block walk the tree together."""

    order: Ints | None  # (m,): the queries' rows, block after block; None keeps their order
    cuts: Ints | None  # block i is order[cuts[i]:cuts[i + 1]]; None for equal blocks
    leave_out: Ints | None  # (m,): the position of a sample that the query ignores, or -1
    block_size: int  # the largest, and at most `constants.BLOCK`
    n_threads: int


# Kernel sums over a tree. docs/error-bounds.md derives the limits.


class KernelExpansion(NamedTuple):
    """A kernel's profile, and how all samples of a node are added at once."""

    form: Form
    power: int  # of a QUADRATIC profile
    cumulative: bool  # sum the kernel's distribution function, in one column
    polynomial: Floats | None  # of the profile, or of the tail if cumulative; lowest degree first
    kind: ExpansionKind = ExpansionKind.NO_EXPANSION
    n_moments: int = 0  # for each node
    # For PRODUCT_MOMENTS, (n_moments, 1 + MAX_POWER): a multiplicity, then the indices of the
    # monomial's factors among (1, x₁, ..., x_d, |x|²).
    monomials: Ints | None = None


class SampleTerms(NamedTuple):
    """What differs between the samples' kernels, by position. None where nothing does."""

    amplitudes: Floats | None  # each kernel's height over the largest
    neg_log2_weights: Floats | None  # -log2(amplitudes)
    inverse_sq_scales: Floats | None  # 1 / (local bandwidth factor)²


class NodeTerms(NamedTuple):
    """The `SampleTerms` of each node's samples together."""

    masses: Floats  # the sum of the amplitudes
    log2_masses: Floats
    min_inverse_sq_scales: Floats | None
    max_inverse_sq_scales: Floats | None


class SumLimits(NamedTuple):
    """What the tolerance allows a sum over a tree to do."""

    pruning_rtol: float  # the relative error that all pruned nodes may add up to
    exp2_degree: int  # of the polynomial for 2^t: 5 or 9
    max_coordinate: float  # a larger whitened coordinate is too coarsely rounded to subtract
    coordinate_error: float  # the rounding error of a coordinate of that size
    # For packed samples; `gaussian_leaves.pxi` defines the kinds of row.
    negligible_rtol: float  # the relative error that all negligible rows may add up to
    weak_rtol: float  # likewise, all weak rows
    max_dot_norms: float  # dot products in doubles may replace differences up to this |q| + |x|
    max_large_terms: int  # the most terms of a row that are computed apart
    max_cancellation: float  # how much larger an expansion's terms may be than its result


# Kernel sums on grids.


class GridGeometry(NamedTuple):
    """Where a grid lies. A point x is at `to_cells @ (x - origin) + origin_in_cells`."""

    shape: tuple[int, ...]
    to_cells: Floats  # (d, d), lower triangular: the whitening, over the spacing
    origin: Floats  # (d,), in the data's units
    origin_in_cells: Floats
    low: Floats  # (d,), in cells: the grid ignores points that are not from `low` to `high`
    high: Floats
    basis: Floats  # (power, node): the B-spline's weights, as polynomials in the offset in a cell


class GridErrorBound(NamedTuple):
    """A grid's value V, with upper value U, is off by at most U - V and the two errors below."""

    tolerance: float  # the relative error up to which a query is resolved
    max_own_fraction: float  # of V, that a left-out term may be in a certified cell
    absolute_error: float
    relative_rounding: float  # a fraction of U


class SampleRuns(NamedTuple):
    """Ranges of nearby samples, each with its own small grid. One entry for each run."""

    starts: Ints  # its first sample
    stops: Ints  # one past its last
    offsets: Ints  # where its grid starts, in the flat array of all grids
    corners: Ints  # (runs, d): the coordinates of its grid's first node
    shapes: Ints  # (runs, d): its grid's; the last axis is a multiple of 8


# Bounds and periods.


class Intervals(NamedTuple):
    """Each column's interval, at whose finite ends a density is reflected or wraps around."""

    low: Floats  # (d,); -inf for an open side
    high: Floats  # (d,); inf for an open side
    period: Floats  # (d,); 0 for none


class ImageCutoff(NamedTuple):
    """Which images of a query matter, given the plain sum S at the query.

    An image's *gap* in a column is its distance from the samples' box, in standard deviations. With
    t = max(log_ceiling - log S, 0), the image matters if each squared gap is at most
    constant + linear t + quadratic t², and their sum is at most `sum_factor` times that.
    """

    log_ceiling: float
    constant: float
    linear: float
    quadratic: float
    sum_factor: float


class ImageBatch(NamedTuple):
    """The images of consecutive queries, without the queries themselves."""

    points: Floats  # (images, d)
    signs: NDArray[np.int8]  # (images, d): -1 where a coordinate is reflected, and otherwise 1
    query_rows: Ints  # the query of each image
    log_floors: Floats  # at most log(S at the query / its number of images)
    stop: int  # the first query that is not in the batch
    hit_limit: bool  # that query has more images than the limit for one


# Windows and nearest neighbours.

Keys = NDArray[np.int16]  # `window_keys.pxd` defines them


class SearchMetric(NamedTuple):
    """How a neighbour search measures distances, and weighs the samples."""

    kind: Metric
    multipliers: Floats  # (d,): of each column's differences
    max_tie_tolerances: Floats  # (d,): the most that a column's rounding may widen a tie by
    unscaled: bool  # Euclidean, with all multipliers 1
    unit: float  # what the multipliers were divided by, and the distances must be multiplied by
    weights: Floats | None  # by position
    node_weights: Floats | None  # their sum over each node
    screen: Any = None  # `PackedSamples` with those multipliers, to make shortlists from
    samples: Floats | None = None  # (n, d): with a screen, the rows that the tree was built from


class Balls(NamedTuple):
    """A closed ball around each query. A plain number holds for every query."""

    radius: Floats
    inside: Floats | float  # samples strictly within the radius
    surface: Floats | float  # samples tied at the radius
    inside_weight: Floats | float
    surface_weight: Floats | float
    # Where the k nearest are duplicates of one point, its distance to the nearest different sample.
    spacing: Floats | float

    @classmethod
    def untied(cls, radius: Floats, k: int) -> "Balls":
        """Balls of k samples, without ties or weights."""
        return cls(radius, k - 1.0, 1.0, k - 1.0, 1.0, 0.0)


class Spacing(NamedTuple):
    """One entry for each query."""

    n_duplicates: Floats  # the samples that equal it
    distance: Floats  # to the nearest other sample, or inf


# Histograms.


class DenseCounts(NamedTuple):
    """One entry for each cell, in C order, and a last one for the rows outside the grid."""

    mass: NDArray[Any]  # the count, or the sum of the weights
    squares: Floats | None  # the sum of the squared weights


class OccupiedCells(NamedTuple):
    """The cells of a grid that hold any rows."""

    cells: NDArray[np.int32]  # (c, d): each one's bin on each axis, in order of first appearance
    entries: Ints  # (n,): each row's index in `cells`, or -1 outside the grid


# Gaussian mixtures.


class EMTable(NamedTuple):
    """A table's categories, and the prior of its mixture. `table_tiles.pxd` defines slots."""

    codes: Ints  # (n, c): each row's slot in each category column
    slot_stops: Ints  # (c,): one past each column's last slot
    slot_shares: Floats  # each slot's probability in the whole table
    slot_rows: float  # the weight of those in each component, in rows
    covariance_rows: float  # the weight of the mean covariance in each component, in rows
    fading_rows: float  # a component with this many rows has half that weight
    correlation_factor: float  # multiplies each correlation


class EMResult(NamedTuple):
    """One entry for each start."""

    likelihood: Floats  # a lower bound on the mean log-likelihood; -inf if the start overflowed
    steps: Ints
    converged: Flags
    log_peaks: Floats  # (starts, k): the log of each component's weight times its highest density
