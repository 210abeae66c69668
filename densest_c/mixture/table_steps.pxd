# What categories, missing cells and a prior add to the steps of `em_steps.pxd`.
#
# `table_tiles.pxd` defines slots. In sums, a slot holds Σr over the rows that have it.
from libc.math cimport log
from libc.stdint cimport int64_t

from em_steps cimport add_moments, weigh_terms
from gaussian_tiles cimport TILE, VECTORS, ComponentLayout, TileBuffers, centre
from lanes cimport LANES, f64v, load, sum_of
from table_tiles cimport TableBuffers, TableCodes, fill_gaps, first_slot, table_log_term


cdef struct TableJob:
    # The fields of `records.EMTable`.
    TableCodes codes
    const int64_t* slot_stops
    const double* slot_shares
    double slot_rows, covariance_rows, fading_rows, correlation_factor


cdef inline double add_table_tile(
    ComponentLayout layout, TableCodes codes, const double* factorised, const double* precisions,
    TileBuffers buffers, TableBuffers table, const double* weights, double* all_sums,
) noexcept nogil:
    """As `add_tile`. A missing cell adds its conditional mean and covariance."""
    cdef Py_ssize_t d = layout.d, component, size, a, b, i, j, v
    cdef const int64_t* gaps
    cdef double* responsibilities
    cdef double* sums
    cdef f64v weight
    for component in range(layout.k):
        table_log_term(
            layout, codes.n_columns, factorised + component * layout.stride,
            precisions + component * d * d, buffers.tile, table, buffers.offsets,
            buffers.terms + component * TILE, -1, NULL)
    cdef double log_likelihood = weigh_terms(layout.k, buffers, weights)
    for component in range(layout.k):
        responsibilities = buffers.terms + component * TILE
        sums = all_sums + component * layout.stride
        centre(buffers.tile, factorised + component * layout.stride + 1, d, buffers.offsets)
        for v in range(VECTORS):
            size, gaps = table.n_gaps[v], table.gaps + v * d
            if size:
                fill_gaps(d, precisions + component * d * d, table, v, buffers.offsets)
            for a in range(size):
                weight = (
                    load(responsibilities + v * LANES) * load(buffers.totals + v * LANES)
                    * load(table.is_missing + gaps[a] * TILE + v * LANES))
                for b in range(a + 1):
                    sums[1 + d + gaps[a] * d + gaps[b]] += sum_of(
                        weight * table.covariance[a * size + b])
        add_moments(layout, buffers, responsibilities, sums)
        for i in range(TILE):
            for j in range(codes.n_columns):
                sums[first_slot(layout) + table.codes[j * TILE + i]] += responsibilities[i]
    return log_likelihood


cdef inline void maximise_slots(
    ComponentLayout layout, const TableJob* job, const double* all_sums, double* new
) noexcept nogil:
    """Each component's frequencies, with `slot_rows` more rows that are like the whole table."""
    cdef Py_ssize_t component, offset, column, start, slot
    cdef double total
    for component in range(layout.k):
        offset, start = component * layout.stride + first_slot(layout), 1
        for column in range(job.codes.n_columns):
            total = job.slot_rows
            for slot in range(start, job.slot_stops[column]):
                total += all_sums[offset + slot]
            for slot in range(start, job.slot_stops[column]):
                new[offset + slot] = (
                    all_sums[offset + slot] + job.slot_rows * job.slot_shares[slot]) / total
            start = job.slot_stops[column]


cdef inline void shrink(
    ComponentLayout layout, const TableJob* job, const double* all_sums, double* new
) noexcept nogil:
    """Draw the covariances that `maximise` wrote towards their mean, and weaken their correlations.

    The pull fades with a component's rows, so that a large one can be flat where the others are
    not. Each weight gains half a row.
    """
    cdef Py_ssize_t d = layout.d, stride = layout.stride, component, offset, i, j
    cdef double total = 0.0, rows, pooled, prior_rows
    for i in range(d):
        for j in range(i + 1):
            offset, pooled = 1 + d + i * d + j, 0.0
            for component in range(layout.k):
                pooled += new[component * stride] * new[component * stride + offset]
            for component in range(layout.k):
                rows = all_sums[component * stride]
                prior_rows = job.covariance_rows / (1.0 + (rows / job.fading_rows) ** 2)
                new[component * stride + offset] = (
                    (rows * new[component * stride + offset] + prior_rows * pooled)
                    / (rows + prior_rows) * (1.0 if i == j else job.correlation_factor))
    for component in range(layout.k):
        total += all_sums[component * stride] + 0.5
    for component in range(layout.k):
        new[component * stride] = (all_sums[component * stride] + 0.5) / total


cdef inline void prepare_table(
    ComponentLayout layout, const double* state, double* factorised, double* precision
) noexcept nogil:
    """After `prepare`: one component's log-probabilities, and its precision matrix AᵀA."""
    cdef Py_ssize_t d = layout.d, slot, i, j, m
    cdef const double* whitening = factorised + 1 + d
    for slot in range(first_slot(layout), layout.stride):
        factorised[slot] = log(state[slot])
    for i in range(d):
        for j in range(i + 1):
            precision[i * d + j] = 0.0
        for m in range(i, d):
            for j in range(i + 1):
                precision[i * d + j] += whitening[m * d + i] * whitening[m * d + j]
        for j in range(i):
            precision[j * d + i] = precision[i * d + j]
