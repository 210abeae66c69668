# The k-d tree as the loops see it.
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t


cdef enum:  # values of Node.axis that are not a column
    LEAF = -1
    DUPLICATES = -2  # a leaf of any size whose rows are all the same, in their original order
    UNSPLIT = -3  # only while building


cdef struct Node:
    int64_t start, stop  # positions of its points
    int64_t left  # the right child follows it; both come after their parent
    int64_t axis
    double split  # the left child holds the keys up to and including this


cdef struct TreeView:
    Py_ssize_t n, d, n_nodes, depth
    # Between columns of `coordinates`, which may be read 64 numbers past their end.
    Py_ssize_t stride
    double* coordinates
    int64_t* order  # the row at each position
    Node* nodes
    double* boxes  # for each node: d lows, then d highs


cdef inline const TreeView* view_of(tree) except NULL:
    """The view of a `tree.Tree`, valid while that lives."""
    return <const TreeView*>PyCapsule_GetPointer(tree.view, NULL)


cdef inline const double* box_of(const TreeView* tree, Py_ssize_t node) noexcept nogil:
    return tree.boxes + 2 * tree.d * node


cdef inline Py_ssize_t size_of(const TreeView* tree, Py_ssize_t node) noexcept nogil:
    return tree.nodes[node].stop - tree.nodes[node].start


cdef inline double weight_without(
    const TreeView* tree, Py_ssize_t node, const double* weights, double mass, Py_ssize_t left_out
) noexcept nogil:
    """A node's `mass` without the sample at position `left_out`, free of cancellation."""
    cdef Py_ssize_t i
    cdef double rest = 0.0
    if not weights:
        return mass - 1.0
    if 2.0 * weights[left_out] <= mass:
        return mass - weights[left_out]
    for i in range(tree.nodes[node].start, tree.nodes[node].stop):  # for one sample at most
        rest += weights[i] if i != left_out else 0.0
    return rest
