# The interval of each column, at whose finite ends a density is reflected or wraps around.
from checks cimport check_given, vector_data


cdef struct Intervals:
    # Each is (d,).
    const double* low  # -inf for an open side
    const double* high  # inf for an open side
    const double* period  # 0 for a column that is not periodic


cdef inline int read_intervals(Intervals* intervals, record, Py_ssize_t d) except -1:
    """Check and view Python's `Intervals`, which must outlive these."""
    check_given("intervals", record is not None)
    intervals.low = vector_data("low", record.low, d)
    intervals.high = vector_data("high", record.high, d)
    intervals.period = vector_data("period", record.period, d)
    return 0
