"""Hashes of a table's rows, for finding duplicates and for subsamples that ignore row order."""
from libc.math cimport rint
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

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
    """A 64-bit hash of each row, after rounding each column to whole cells from its origin.

    The columns' salts differ. Columns that are swapped along with them give the same hashes.
    """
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
    """The mean of each column in units from its origin, with the values held within ±2."""
    result = np.zeros(table.shape[1])
    cdef double[::1] totals = result
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                totals[j] += min(max(table[i, j] - origins[j], -2.0 * units[j]), 2.0 * units[j])
    return result / units / table.shape[0]
