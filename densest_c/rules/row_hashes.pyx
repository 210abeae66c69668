"""One number for each row of a table, the same for equal rows."""
from libc.math cimport rint
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

import numpy as np


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    # The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


def row_hashes(const double[:, ::1] table, double resolution):
    """A 64-bit hash of each row, after rounding its values to multiples of `resolution`."""
    result = np.empty(table.shape[0], np.uint64)
    cdef uint64_t[::1] hashes = result
    cdef uint64_t bits = 0, total
    cdef double rounded, per_resolution = 1.0 / resolution
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(table.shape[0]):
            total = 0
            for j in range(table.shape[1]):
                rounded = rint(table[i, j] * per_resolution) + 0.0  # -0.0 becomes 0.0
                memcpy(&bits, &rounded, sizeof(bits))
                total += mix(bits + <uint64_t>(j + 1) * 0x9E3779B97F4A7C15ULL)
            hashes[i] = total
    return result
