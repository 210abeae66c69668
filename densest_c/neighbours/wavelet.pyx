"""Counts the points in rectangles of ranks, in a time that does not depend on the counts.

The points' ranks in the second column, in the order of the first, form a sequence. A *wavelet
matrix* has one level for each bit of those ranks, from the highest down. A level holds that bit of
each entry, and the next level has the entries with a 0 first, in a stable order. So a range of
entries maps to one range for each value of the bit. The lowest bits have no levels: by then a
range is so short that its entries are simply compared.
"""
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int16_t, int64_t, uint32_t, uint64_t

from checks cimport check_range, index_data, integer_data, integer_matrix_data
from lanes cimport LANES, count_bits, prefetch
from narrow_lanes cimport i16v, i32v, pair_products, splat_i16, sum_of_i32
from parallel cimport run_tasks

import numpy as np


cdef enum:
    WORD = 32  # entries whose bits share 64 bits with the number of ones before them
    LOW_BITS = 9
    LOW_LANES = 4 * LANES
    TASK_ENTRIES = 1 << 15
    BATCH = 64  # queries that descend together, so that their cache misses overlap
    TASK_QUERIES = 1 << 12


cdef struct LevelJob:
    const uint32_t* entries
    uint32_t* next_entries
    Py_ssize_t n, n_zeros
    int bit
    int64_t* ones  # for each task: in its entries, and then before them
    uint64_t* words


cdef void count_ones(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef LevelJob job = (<LevelJob*>pointer)[0]
    cdef uint32_t ones = 0
    cdef Py_ssize_t i
    for i in range(task * TASK_ENTRIES, min((task + 1) * TASK_ENTRIES, job.n)):
        ones += job.entries[i] >> job.bit & 1
    job.ones[task] = ones


cdef void split_entries(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    """Write one task's words, and move its entries to their places in the next level."""
    cdef LevelJob job = (<LevelJob*>pointer)[0]
    cdef Py_ssize_t start = task * TASK_ENTRIES, stop = min(start + TASK_ENTRIES, job.n + 1), i
    cdef Py_ssize_t ones = job.ones[task], bit
    cdef uint64_t word
    cdef uint32_t entry
    while start < stop:
        word = <uint64_t>ones << WORD
        for i in range(start, min(start + WORD, job.n)):
            entry = job.entries[i]
            bit = entry >> job.bit & 1
            word |= <uint64_t>bit << (i - start)
            # Without a branch: the place is n_zeros + ones if the bit is 1, and else i - ones.
            job.next_entries[i - ones + (-bit & (job.n_zeros + 2 * ones - i))] = entry
            ones += bit
        job.words[start // WORD] = word
        start += WORD


cdef struct CountJob:
    const uint64_t* words  # (n_levels, n_words)
    const int64_t* n_zeros  # for each level
    const int16_t* low_bits  # of the entries after the last level, and a vector of padding
    int16_t[2 * LOW_LANES] masks  # a vector of -1, and one of 0
    Py_ssize_t n_levels, n_words, n, m
    const int64_t* first_ranges  # (m, 2)
    const int64_t* second_ranges
    int64_t* counts


cdef inline uint32_t ones_before(const uint64_t* words, uint32_t place) noexcept nogil:
    cdef uint64_t word = words[place // WORD]
    return (word >> WORD) + count_bits(word & ((<uint64_t>1 << place % WORD) - 1))


cdef inline int count_below(
    const CountJob* job, Py_ssize_t start, Py_ssize_t stop, int16_t limit
) noexcept nogil:
    cdef i16v negated = splat_i16(0), limits = splat_i16(limit)
    while start + LOW_LANES < stop:
        negated = negated + (((<const i16v*>(job.low_bits + start))[0] - limits) >> 15)
        start += LOW_LANES
    cdef i16v mask = (<const i16v*>(&job.masks[0] + LOW_LANES - max(stop - start, 0)))[0]
    negated = negated + ((((<const i16v*>(job.low_bits + start))[0] - limits) >> 15) & mask)
    return sum_of_i32(pair_products(<i32v>negated, <i32v>splat_i16(-1)))


cdef inline void count_batch(const CountJob* job, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """In each query's range of entries, count those below either end of its second range."""
    cdef uint32_t[2 * BATCH] lows, highs, limits, below
    cdef uint32_t low, high, low_ones, high_ones, takes_ones, n_zeros
    cdef const uint64_t* words
    cdef const uint64_t* next_words
    cdef Py_ssize_t level, i
    for i in range(2 * size):
        lows[i] = min(<uint64_t>job.first_ranges[2 * start + (i & -2)], <uint64_t>job.n)
        highs[i] = min(<uint64_t>job.first_ranges[2 * start + (i | 1)], <uint64_t>job.n)
        limits[i], below[i] = job.second_ranges[2 * start + i], 0
    for level in range(job.n_levels):
        words, n_zeros = job.words + level * job.n_words, job.n_zeros[level]
        next_words = words + job.n_words
        for i in range(2 * size):
            low, high = lows[i], highs[i]
            low_ones, high_ones = ones_before(words, low), ones_before(words, high)
            low, high = low - low_ones, high - high_ones
            takes_ones = -(limits[i] >> (LOW_BITS + job.n_levels - 1 - level) & 1)
            below[i] += takes_ones & (high - low)
            lows[i] = low = low + (takes_ones & (n_zeros + low_ones - low))
            highs[i] = high = high + (takes_ones & (n_zeros + high_ones - high))
            prefetch(next_words + low // WORD)
            prefetch(next_words + high // WORD)
    for i in range(2 * size):
        prefetch(job.low_bits + lows[i])
        prefetch(job.low_bits + highs[i])
    for i in range(2 * size):
        below[i] += count_below(job, lows[i], highs[i], limits[i] % (1 << LOW_BITS))
    for i in range(size):
        job.counts[start + i] = below[2 * i + 1] - below[2 * i]


cdef void count_task(void* pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef CountJob job = (<CountJob*>pointer)[0]
    cdef Py_ssize_t start = task * TASK_QUERIES, stop = min(start + TASK_QUERIES, job.m)
    while start < stop:
        count_batch(&job, start, min(<Py_ssize_t>BATCH, stop - start))
        start += BATCH


cdef class WaveletMatrix:
    """Of n points whose ranks in two columns are `first` and `second`, each `(n,)`.

    A rank is the number of lower values, so equal values have equal ranks.
    """

    cdef CountJob job
    cdef object owned  # keeps alive all that the job points to

    def __cinit__(self, const int64_t[::1] first, const int64_t[::1] second, int n_threads):
        cdef Py_ssize_t n = 0 if first is None else first.shape[0], i, place
        check_range("The number of points", n, 1, INT32_MAX)
        index_data("first", first, n, 0, n - 1)
        index_data("second", second, n, 0, n - 1)
        # Row 0 gets the sequence. Rows 1 and 2 count how often each rank of a column was met.
        cdef uint32_t[:, ::1] entries = np.zeros((3, n), np.uint32)
        for i in range(n):  # tied points take consecutive ranks, in any order
            if i % TASK_ENTRIES == 0:
                PyErr_CheckSignals()
            place = first[i] + entries[1, first[i]]
            check_range("A place among tied ranks", place, 0, n - 1)
            entries[0, place] = second[i] + entries[2, second[i]]
            entries[1, first[i]] += 1
            entries[2, second[i]] += 1

        cdef Py_ssize_t n_levels = int(n >> LOW_BITS | 1).bit_length(), level
        cdef Py_ssize_t n_tasks = n // TASK_ENTRIES + 1
        cdef uint64_t[:, ::1] words = np.empty((n_levels, n // WORD + 1), np.uint64)
        cdef int64_t[::1] n_zeros = np.empty(n_levels, np.int64), ones = np.empty(n_tasks, np.int64)
        cdef LevelJob job
        job.n, job.ones = n, &ones[0]
        for level in range(n_levels):
            job.entries, job.next_entries = &entries[level % 2, 0], &entries[1 - level % 2, 0]
            job.bit, job.words = LOW_BITS + n_levels - 1 - level, &words[level, 0]
            run_tasks(count_ones, &job, n_tasks, n_threads)
            place = 0
            for i in range(n_tasks):
                ones[i], place = place, place + ones[i]
            job.n_zeros = n_zeros[level] = n - place
            run_tasks(split_entries, &job, n_tasks, n_threads)
        self.job.words, self.job.n_zeros, self.job.n = &words[0, 0], &n_zeros[0], n
        self.job.n_levels, self.job.n_words = n_levels, words.shape[1]
        cdef int16_t[::1] low_bits = np.zeros(n + LOW_LANES, np.int16)
        for i in range(n):
            low_bits[i] = entries[n_levels % 2, i] % (1 << LOW_BITS)
        for i in range(2 * LOW_LANES):
            self.job.masks[i] = -(i < LOW_LANES)
        self.job.low_bits, self.owned = &low_bits[0], (words, n_zeros, low_bits)

    def count(
        self, const int64_t[:, ::1] first_ranges, const int64_t[:, ::1] second_ranges, int n_threads
    ):
        """The points in each of m rectangles, whose ranges `(m, 2)` are from 0 to n.

        A range includes its start but not its stop, and does not separate equal values.
        """
        cdef CountJob job = self.job
        job.m = 0 if first_ranges is None else first_ranges.shape[0]
        job.first_ranges = integer_matrix_data("first_ranges", first_ranges, job.m, 2)
        job.second_ranges = integer_matrix_data("second_ranges", second_ranges, job.m, 2)
        result = np.empty(job.m, np.int64)
        job.counts = integer_data("result", result, job.m)
        run_tasks(count_task, &job, (job.m + TASK_QUERIES - 1) // TASK_QUERIES, n_threads)
        return result
