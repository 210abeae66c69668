# The k-d tree as the loops see it.
#
# The tree reorders its points so that each node holds a contiguous range. A point's *position* is
# its index in that order, and its *row* is its index in the caller's array. Node 0 is the root.
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

from checks cimport check_given, optional_vector_data
from constants cimport PADDING


cdef enum:  # values of Node.axis that are not a column
    LEAF = -1
    DUPLICATES = -2  # a leaf of any size whose rows are all the same, in their original order
    UNSPLIT = -3  # only while building


cdef struct Node:
    int64_t start, stop  # the positions of its points
    int64_t left  # the left child; the right one is left + 1, and both come after their parent
    int64_t axis  # the column that it is split on, or one of the values above
    double split  # the left child holds the coordinates up to and including this


cdef struct TreeView:
    Py_ssize_t n, d, n_nodes
    Py_ssize_t depth  # of the deepest leaf; the root's is 0
    Py_ssize_t stride  # between the columns of `coordinates`
    double* coordinates  # column-major, by position; a column may be read PADDING past its end
    int64_t* order  # the row at each position
    Node* nodes
    double* boxes  # each node's bounding box: d lows, then d highs


cdef inline const TreeView* view_of(tree) except NULL:
    """The view of a `tree.Tree`, valid while that lives."""
    check_given("tree", tree is not None)
    return <const TreeView*>PyCapsule_GetPointer(tree.view, "TreeView")


cdef inline const double* position_data(
    const char* name, const double[::1] values, const TreeView* tree
) except? NULL:
    """Check an array with a number for each position, and then padding. None gives NULL."""
    return optional_vector_data(name, values, tree.n + PADDING)


cdef inline const double* box_of(const TreeView* tree, Py_ssize_t node) noexcept nogil:
    return tree.boxes + 2 * tree.d * node


cdef inline Py_ssize_t size_of(const TreeView* tree, Py_ssize_t node) noexcept nogil:
    return tree.nodes[node].stop - tree.nodes[node].start


cdef inline double weight_without(
    const TreeView* tree, Py_ssize_t node, const double* weights, double mass, Py_ssize_t left_out
) noexcept nogil:
    """The weight of a node without the sample at position `left_out`.

    `mass` is its whole weight, and `weights` is NULL if all are 1. A sample that holds over half of
    the mass is not subtracted, as that would cancel; the others are added up instead.
    """
    cdef Py_ssize_t i
    cdef double rest = 0.0
    if not weights:
        return mass - 1.0
    if 2.0 * weights[left_out] <= mass:
        return mass - weights[left_out]
    for i in range(tree.nodes[node].start, tree.nodes[node].stop):  # rare: one sample a node
        rest += weights[i] if i != left_out else 0.0
    return rest
