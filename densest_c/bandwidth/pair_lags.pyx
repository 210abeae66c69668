"""Binned distances between all pairs of values in one column, and Gaussian sums over them.

Plug-in bandwidth rules need Σᵢⱼ wᵢ wⱼ φ⁽ʳ⁾((xᵢ - xⱼ) / g) for many pilot bandwidths g. After linear
binning, that is a short sum over the *lags*, the distances in whole cells (Wand and Jones, 1995,
"Kernel Smoothing").
"""
from libc.math cimport floor
from libc.string cimport memmove, memset

from checks cimport ANY, check_axis, check_given, vector_data
from lanes cimport LANES, add_to, f64v, load, splat, sum_of, vmin
from vector_math cimport vexp2

import numpy as np


cdef enum:
    LAGS = 256  # pairs that are farther apart are ignored
    WINDOW_CAPACITY = 8 * LAGS  # cells that are added before the window moves back in memory


cdef struct RecentCells:
    # A sliding window over the binned weights, so that no grid over the whole range is needed.
    double cells[WINDOW_CAPACITY + LAGS]
    Py_ssize_t start  # of the last LAGS cells, newest first


cdef inline void add_cell(
    RecentCells* window, double* lags, double mass, double gap
) noexcept nogil:
    """Append a cell `gap` cells past the last, and add its pairs with itself and earlier cells."""
    cdef Py_ssize_t step = <Py_ssize_t>min(gap, <double>LAGS), v
    if window.start < step:
        memmove(window.cells + WINDOW_CAPACITY, window.cells + window.start, LAGS * sizeof(double))
        memset(window.cells, 0, WINDOW_CAPACITY * sizeof(double))
        window.start = WINDOW_CAPACITY
    window.start -= step
    cdef double* cells = window.cells + window.start
    cells[0] = mass
    for v in range(LAGS // LANES):
        add_to(lags + v * LANES, load(cells + v * LANES) * mass)


def lag_weights(const double[::1] values, const double[::1] weights, double width):
    """The weight of the ordered pairs at each lag from 0 to 255, self-pairs included.

    `values` `(n,)` must be sorted. They are binned linearly, with their `weights`, on the multiples
    of `width`. Empty cells cost nothing, so an outlier does not slow this down.
    """
    vector_data("values", values, ANY)
    vector_data("weights", weights, values.shape[0])
    result = np.zeros(LAGS)
    cdef double[::1] lags = result
    cdef RecentCells window
    cdef Py_ssize_t i = 0, n = values.shape[0]
    cdef double per_width = 1.0 / width, cell, last = -1e308, total, upper, carried = 0.0
    with nogil:
        memset(window.cells, 0, sizeof(window.cells))
        window.start = WINDOW_CAPACITY
        while i < n:
            cell = floor(values[i] * per_width)
            if not cell >= last:
                with gil:
                    raise ValueError("values must be sorted, and finite in units of the width.")
            # `carried` is the weight that the last cell's values gave to the cell after it.
            if carried > 0.0 and cell - last > 1.0:
                add_cell(&window, &lags[0], carried, 1.0)
                last += 1.0
                carried = 0.0
            total = upper = 0.0
            while True:
                total += weights[i]
                upper += weights[i] * max(values[i] * per_width - cell, 0.0)
                i += 1
                if i == n or floor(values[i] * per_width) != cell:
                    break
            add_cell(&window, &lags[0], carried + total - upper, cell - last)
            last, carried = cell, upper
        add_cell(&window, &lags[0], carried, 1.0)
        for i in range(1, LAGS):
            lags[i] *= 2.0
    return result


def hermite_sum(const double[::1] lags, double std, int order):
    """Σ lags[k] He(u) exp(-u² / 2) at u = k / std, over the 256 lags.

    He is the probabilists' Hermite polynomial of this order.
    """
    cdef double first[LANES]
    cdef Py_ssize_t v
    cdef int degree
    cdef f64v u, older, newer, total = splat(0.0)
    vector_data("lags", lags, LAGS)
    for v in range(LANES):
        first[v] = v
    for v in range(lags.shape[0] // LANES):
        u = (load(first) + <double>(v * LANES)) * (1.0 / std)
        older, newer = splat(0.0), splat(1.0)
        for degree in range(order):
            older, newer = newer, u * newer - older * <double>degree
        # u² is capped so that no product is subnormal, which is slow. The constant is -log2(e) / 2.
        u = vmin(u * u, splat(400.0))
        total = total + load(&lags[v * LANES]) * newer * vexp2(u * -0.7213475204444817, 9)
    return sum_of(total)


def bins_from_bound(const double[:] values, const double[:] weights, double bound, double width):
    """The first 256 cells of the linear binning of `abs(values - bound)`, which must be sorted.

    `values` and `weights` are `(n,)`, and a cell is `width` wide.
    """
    check_given("values", values is not None)
    check_given("weights", weights is not None)
    check_axis("weights", 0, weights.shape[0], values.shape[0])
    if not width > 0.0:
        raise ValueError(f"width is {width}, but must be positive.")
    result = np.zeros(LAGS + 1)
    cdef double[::1] nodes = result
    cdef Py_ssize_t i, cell
    cdef double coordinate
    with nogil:
        for i in range(values.shape[0]):
            coordinate = abs(values[i] - bound) / width
            if not coordinate < LAGS:
                break
            cell = <Py_ssize_t>coordinate
            nodes[cell] += weights[i] * (cell + 1 - coordinate)
            nodes[cell + 1] += weights[i] * (coordinate - cell)
    return result[:LAGS]
