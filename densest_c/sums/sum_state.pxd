# What a kernel sum carries through the walk.
#
# Coordinates are in the profile's unit of length. A term of an unbounded kernel is
# 2^-exponent, and a lane's sum is held as total * 2^-shift, so that tails do not underflow.
# Compact kernels and cumulative sums keep a shift of 0.
from libc.stdint cimport int64_t

from blocks cimport BLOCK, Block, BlockJob
from coordinates cimport Whitening
from dot_products cimport DotProducts
from lanes cimport cache_line
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef enum Form:  # mirrors `kernels.Form`
    GAUSSIAN
    EXPONENTIAL
    QUADRATIC
    RADIAL

cdef enum ExpansionKind:  # how a whole node is added at once
    NO_EXPANSION
    PRODUCT_MOMENTS  # (1 - r²)^power, from moments of products of 1, the coordinates and r²
    POWER_MOMENTS  # any polynomial profile in one column, from moments of powers
    END_SUMS  # the exponential in one column, from its sums at the node's two ends

cdef enum:
    MAX_MOMENTS = 40
    MAX_POWER = 3


cdef struct SumModel:
    const double* samples  # rows, in the data's units
    const double* centre
    Whitening whitening
    Form form
    int power
    bint cumulative  # sum the kernel's distribution function, in one column
    bint uses_shift  # an unbounded kernel's density
    const double* polynomial  # see `profile`
    int n_coefficients

    # By position and padded; NULL where all are 1. Amplitudes are at most 1.
    const double* amplitudes
    const double* neg_log2_weights  # -log2(amplitude)
    const double* inverse_sq_scales  # multiply a sample's squared distance
    # By node:
    const double* masses
    const double* log2_masses  # in base 2
    const double* min_inverse_sq_scales
    const double* max_inverse_sq_scales

    ExpansionKind expansion
    const double* moments  # n_moments for each node; NaN first where it has none
    int n_moments
    const int64_t* monomials  # for PRODUCTS: each moment's multiplicity, then its factors

    # Shares of the tolerance, and what follows from them:
    double pruning_rtol  # the relative error that skipped nodes may add up to
    int exp2_degree  # of the polynomial for 2^t
    double max_coordinate  # beyond this, whitened coordinates have lost too much
    double coordinate_error  # of a key of that size
    # On the sizes in a dot product, for floats and for doubles.
    double float_dot_limit, double_dot_limit
    double dot_size_offset
    double max_cancellation  # how much larger a summary's parts may be than its least term
    double[2 * CHUNK + PAIR] zeros_then_inf


cdef struct SumJob:
    BlockJob blocks
    const SumModel* model
    const double* log_floors  # may be NULL
    double log_unit  # log of the sum's true value over the one computed here
    double log_scale
    bint log
    double* out
    double* mean_shift  # may be NULL


cdef struct SumState:
    Block block
    const SumJob* job
    const SumModel* model
    Tile tile
    cache_line aligned
    double[GROUP * CHUNK] rows
    double[CHUNK] amplitudes
    double[BLOCK] total, shift, floor, budget_used, cutoff
    # How wrong each column's keys may be. Unless NULL, differences come from the original rows.
    double* box_margins
    double* raw_queries  # the queries in the data's units, by column
    double* mean_shift  # by column
    bint uses_dots
    # With slack, its anchor is an original row, and its coordinates are whitened after.
    DotProducts dots
