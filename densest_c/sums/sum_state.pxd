# The data of a kernel sum over the tree: the model, a call, and a block's running sums.
#
# The sum at a query q is Σ amplitude · profile(r), where r² = inverse_sq_scale · |q - x|² for a
# sample x in whitened coordinates. Those are scaled so that the profile is as `Form` lists it in
# constants.pxd.
#
# The Gaussian and the exponential kernel are *unbounded*: their support is the whole space. Each of
# their terms is 2^-exponent, with the amplitude in the exponent, and a query's sum is held as total
# · 2^-shift so that it does not underflow in the tails. Compact kernels and distribution functions
# keep a shift of 0.
#
# docs/error-bounds.md derives the tolerances and the limits.
from libc.stdint cimport int64_t

from blocks cimport Block, BlockJob
from constants cimport BLOCK, ExpansionKind, Form
from coordinates cimport Whitening
from lanes cimport cache_line
from packed cimport PackedView
from products cimport Products
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef struct SumModel:
    const double* samples  # (n, d), in the data's units
    const double* centre
    Whitening whitening
    Form form
    int power  # of a QUADRATIC profile
    bint cumulative  # sum the kernel's distribution function, in one column
    bint uses_shift  # true for the density of an unbounded kernel
    const double* polynomial  # lowest degree first; see `profile` in leaf_sums.pxd
    int n_coefficients

    # By position, and padded. Each is NULL where it would change nothing.
    const double* amplitudes  # each kernel's height over the largest, so at most 1
    const double* neg_log2_weights  # -log2(amplitude)
    const double* inverse_sq_scales  # 1 / (local bandwidth factor)²
    # By node.
    const double* masses  # the sum of the amplitudes
    const double* log2_masses
    const double* min_inverse_sq_scales
    const double* max_inverse_sq_scales

    # Node expansions; see expansions.pxd.
    ExpansionKind expansion
    const double* moments  # (nodes, n_moments); the first is NaN where a node has no expansion
    int n_moments
    const int64_t* monomials  # for PRODUCT_MOMENTS: a multiplicity, then MAX_POWER feature indices

    # Limits that follow from the tolerance.
    double pruning_rtol  # the relative error that all pruned nodes may add up to
    int exp2_degree  # of the polynomial for 2^t
    double max_coordinate  # a larger whitened coordinate is too coarsely rounded to subtract
    double coordinate_error  # the rounding error of a coordinate of that size
    # For `gaussian_leaves.pxi`:
    double negligible_rtol, weak_rtol  # the relative errors of all negligible rows, and all weak
    double max_dot_norms  # dot products in doubles are accurate enough while |q| + |x| is within it
    Py_ssize_t max_large_terms  # of one row, that are computed apart
    double max_cancellation  # how much larger an expansion's parts may be than its least term

    double[2 * CHUNK + PAIR] zeros_then_inf  # see tile.pxd


cdef struct SumJob:
    BlockJob blocks
    const SumModel* model
    const PackedView* packed  # the samples in doubles, or NULL
    const PackedView* screen  # the samples in floats or integers; NULL if `packed` is
    # For each query, or NULL: the error is at most rtol * max(sum, floor).
    const double* log_floors
    double log_unit  # the log of the true sum over the one that is computed here
    double log_scale  # the log of a further factor, which the floors do not include
    bint log  # whether `out` gets logarithms
    double* out  # (m,)
    double* mean_shift  # (m, d), or NULL: Σ term · inverse_sq_scale · (x - q) / Σ term


cdef struct SumState:
    Block block
    const SumJob* job
    const SumModel* model
    Tile tile
    cache_line aligned
    double[GROUP * CHUNK] rows  # the tile's distances
    double[CHUNK] amplitudes  # the chunk's, and 0 past its end
    double[CHUNK] base  # the tile's, where there are weights
    # For each query. `total`, `floor` and the two errors are in units of 2^-shift.
    double[BLOCK] total, shift, floor
    double[BLOCK] budget_used  # of the error budget for pruned nodes
    double[BLOCK] weak_error  # of the weak rows so far
    double[BLOCK] cutoff  # DBL_MAX: nodes at a distance that overflows are dropped
    # NULL, except for queries beyond `max_coordinate`. Then it bounds the error of each column's
    # coordinates, and differences are taken from the original rows, relative to `origin`.
    double* box_margins
    double* margin_memory  # (d,): where `box_margins` points when it is not NULL
    double* origin  # (d,), in the data's units
    double* local_queries  # whitened from the origin: d columns of BLOCK
    double* local_columns  # likewise a chunk's samples: d columns of CHUNK
    double* raw_queries  # in the data's units: d columns of BLOCK
    double* mean_shift  # its numerator so far: d columns of BLOCK; or NULL
    # For `gaussian_leaves.pxi`:
    Products screen, products
    double budget_share  # the fraction of the remaining budget that one sample may use
    int pause, next_pause  # chunks to leave unscreened: now, and after the next failure
