"""Hashes of a table's rows, for finding duplicates and for subsamples that ignore row order."""
from libc.math cimport rint
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from checks cimport ANY, integer_data, matrix_data, vector_data

import numpy as np


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    # The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


def row_hashes(
    const double[:, ::1] table,
    const double[::1] origins,
    const double[::1] cells,
    const int64_t[::1] salts,
):
    """A 64-bit hash of each row of `table` `(n, d)`; the other arguments are `(d,)`.

    Each value is first rounded to a whole number of its column's `cells` from its origin. `salts`
    are distinct integers that tell the columns apart, so permuting the columns along with their
    salts leaves the hashes unchanged.
    """
    matrix_data("table", table, ANY, ANY)
    vector_data("origins", origins, table.shape[1])
    vector_data("cells", cells, table.shape[1])
    integer_data("salts", salts, table.shape[1])
    result = np.empty(table.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef const double[::1] per_cell = np.reciprocal(cells)
    cdef uint64_t bits = 0, total
    cdef double rounded
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(table.shape[0]):
            total = 0
            for j in range(table.shape[1]):
                rounded = rint((table[i, j] - origins[j]) * per_cell[j]) + 0.0  # -0.0 becomes 0.0
                memcpy(&bits, &rounded, sizeof(bits))
                total += mix(bits + <uint64_t>(salts[j] + 1) * 0x9E3779B97F4A7C15ULL)
            hashes[i] = total
    return result


def clipped_means(const double[:, ::1] table, const double[::1] origins, const double[::1] units):
    """Each column's mean of (value - origin) / unit, clipped to ±2, for a `table` `(n, d)`."""
    matrix_data("table", table, ANY, ANY)
    vector_data("origins", origins, table.shape[1])
    vector_data("units", units, table.shape[1])
    result = np.zeros(table.shape[1])
    cdef double[::1] totals = result
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                totals[j] += min(max(table[i, j] - origins[j], -2.0 * units[j]), 2.0 * units[j])
    return result / units / table.shape[0]
