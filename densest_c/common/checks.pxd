# Checks of the sizes and index ranges that the loops rely on. Each raises ValueError.
#
# The loops read through raw pointers, so every function that Python can call gets its pointers
# from the `*_data` functions below. They return NULL for an empty array, and drop `const`: an
# entry point's signature says which arrays it writes to.
from cpython.exc cimport PyErr_Format
from libc.stdint cimport int64_t


cdef enum:
    ANY = -1  # as an expected size


cdef inline int check_given(const char* name, bint is_given) except -1:
    if not is_given:
        PyErr_Format(ValueError, "%s is required, but is None.", name)
    return 0


cdef inline int check_equal(const char* what, Py_ssize_t value, Py_ssize_t expected) except -1:
    if value != expected:
        PyErr_Format(ValueError, "%s is %zd, but must be %zd.", what, value, expected)
    return 0


cdef inline int check_at_least(const char* what, Py_ssize_t value, Py_ssize_t low) except -1:
    if value < low:
        PyErr_Format(ValueError, "%s is %zd, but must be at least %zd.", what, value, low)
    return 0


cdef inline int check_range(
    const char* what, Py_ssize_t value, Py_ssize_t low, Py_ssize_t high
) except -1:
    """Both ends are allowed."""
    if not low <= value <= high:
        PyErr_Format(ValueError, "%s is %zd, but must be from %zd to %zd.", what, value, low, high)
    return 0


cdef inline int check_axis(
    const char* name, int axis, Py_ssize_t size, Py_ssize_t expected
) except -1:
    if size != expected and expected != ANY:
        PyErr_Format(
            ValueError, "%s has size %zd on axis %d, but must have %zd.", name, size, axis,
            expected)
    return 0


cdef inline double* vector_data(
    const char* name, const double[::1] vector, Py_ssize_t size
) except? NULL:
    check_given(name, vector is not None)
    check_axis(name, 0, vector.shape[0], size)
    return <double*>&vector[0] if vector.shape[0] else NULL


cdef inline double* optional_vector_data(
    const char* name, const double[::1] vector, Py_ssize_t size
) except? NULL:
    return NULL if vector is None else vector_data(name, vector, size)


cdef inline double* matrix_data(
    const char* name, const double[:, ::1] matrix, Py_ssize_t rows, Py_ssize_t columns
) except? NULL:
    check_given(name, matrix is not None)
    check_axis(name, 0, matrix.shape[0], rows)
    check_axis(name, 1, matrix.shape[1], columns)
    return <double*>&matrix[0, 0] if matrix.shape[0] and matrix.shape[1] else NULL


cdef inline double* optional_matrix_data(
    const char* name, const double[:, ::1] matrix, Py_ssize_t rows, Py_ssize_t columns
) except? NULL:
    return NULL if matrix is None else matrix_data(name, matrix, rows, columns)


cdef inline double* table_data(const char* name, const double[:, ::1] table) except NULL:
    """For a matrix of any shape that is not empty."""
    cdef double* data = matrix_data(name, table, ANY, ANY)
    if not data:
        PyErr_Format(ValueError, "%s must have at least one row and one column.", name)
    return data


cdef inline double* array3_data(
    const char* name, const double[:, :, ::1] array, Py_ssize_t planes, Py_ssize_t rows,
    Py_ssize_t columns,
) except? NULL:
    check_given(name, array is not None)
    check_axis(name, 0, array.shape[0], planes)
    check_axis(name, 1, array.shape[1], rows)
    check_axis(name, 2, array.shape[2], columns)
    if not (array.shape[0] and array.shape[1] and array.shape[2]):
        return NULL
    return <double*>&array[0, 0, 0]


cdef inline int64_t* integer_data(
    const char* name, const int64_t[::1] vector, Py_ssize_t size
) except? NULL:
    check_given(name, vector is not None)
    check_axis(name, 0, vector.shape[0], size)
    return <int64_t*>&vector[0] if vector.shape[0] else NULL


cdef inline int64_t* integer_matrix_data(
    const char* name, const int64_t[:, ::1] matrix, Py_ssize_t rows, Py_ssize_t columns
) except? NULL:
    check_given(name, matrix is not None)
    check_axis(name, 0, matrix.shape[0], rows)
    check_axis(name, 1, matrix.shape[1], columns)
    return <int64_t*>&matrix[0, 0] if matrix.shape[0] and matrix.shape[1] else NULL


cdef inline int64_t* index_data(
    const char* name, const int64_t[::1] indices, Py_ssize_t size, Py_ssize_t low, Py_ssize_t high
) except? NULL:
    """For integers that must all be from `low` to `high`. This check reads the whole array."""
    cdef int64_t* data = integer_data(name, indices, size)
    cdef Py_ssize_t i
    for i in range(indices.shape[0]):
        if not low <= data[i] <= high:
            PyErr_Format(
                ValueError, "%s[%zd] is %zd, but must be from %zd to %zd.", name, i,
                <Py_ssize_t>data[i], low, high)
    return data
