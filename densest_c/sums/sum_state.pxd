# What a kernel sum carries through the walk.
#
# Coordinates are in the profile's unit of length. A term of an unbounded kernel is
# 2^-exponent, and a lane's sum is held as total * 2^-shift, so that tails do not underflow.
# Compact kernels and cumulative sums keep a shift of 0.
from libc.stdint cimport int64_t

from blocks cimport BLOCK, Batch, Block
from coordinates cimport Whitening
from dot_products cimport Dots
from lanes cimport cache_line
from tile cimport CHUNK, GROUP, PAIR, Tile


cdef enum Form:  # mirrors `kernels.Form`
    GAUSSIAN
    EXPONENTIAL
    QUADRATIC
    RADIAL

cdef enum Summary:  # how a whole node is added at once
    NO_SUMMARY
    PRODUCTS  # (1 - r²)^power, from moments of products of 1, the coordinates and r²
    POWERS  # any polynomial profile in one column, from moments of powers
    EDGES  # the exponential in one column, from its sums at the node's two ends

cdef enum:
    MAX_MOMENTS = 40
    MAX_POWER = 3


cdef struct Model:
    const double* samples  # rows, in the data's units
    const double* centre
    Whitening whitening
    Form form
    int power
    bint cumulative  # sum the kernel's distribution function, in one column
    bint shifted  # an unbounded kernel's density
    const double* polynomial  # see `profile`
    int n_coefficients

    # By position and padded; NULL where all are 1. Amplitudes are at most 1.
    const double* amplitudes
    const double* depths  # -log2(amplitude)
    const double* stretches  # multiply a sample's squared distance
    # By node:
    const double* masses
    const double* log_masses  # in base 2
    const double* least_stretches
    const double* most_stretches

    Summary summary
    const double* moments  # n_moments for each node; NaN first where it has none
    int n_moments
    const int64_t* factors  # for PRODUCTS: each moment's multiplicity, then its factors

    # Shares of the tolerance, and what follows from them:
    double pruning  # the relative error that skipped nodes may add up to
    int degree  # of the polynomial for 2^t
    double largest_key  # beyond this, whitened coordinates have lost too much
    double key_error  # of a key of that size
    double float_limit, dot_limit  # on the sizes in a dot product, for floats and for doubles
    double deepest
    double cancellation  # how much larger a summary's parts may be than its least term
    double[2 * CHUNK + PAIR] ramp


cdef struct SumJob:
    Batch batch
    const Model* model
    const double* log_floors  # may be NULL
    double log_unit  # log of the sum's true value over the one computed here
    double log_scale
    bint log
    double* out
    double* gradients  # may be NULL


cdef struct Sum:
    Block block
    const SumJob* job
    const Model* model
    Tile tile
    cache_line aligned
    double[GROUP * CHUNK] rows
    double[CHUNK] amplitudes
    double[BLOCK] total, shift, floor, spent, reach
    # How wrong each column's keys may be. Unless NULL, differences come from the original rows.
    double* slack
    double* rows_in  # the queries in the data's units, by column
    double* gradients  # by column
    bint uses_dots
    Dots dots  # with slack, its anchor is an original row, and its coordinates are whitened after
