# The tree traversal that kernel sums, neighbour searches and window counts all use.
#
# A block of queries descends the tree depth first, and each query drops out where it no longer
# needs a node. Two callbacks decide what is computed. They keep their state in a struct whose first
# member is the Block, and cast the pointer to reach it.
from libc.stdint cimport uint64_t

from blocks cimport Block, Visit, queries_at_most
from constants cimport BLOCK
from lanes cimport lowest_bit
from nodes cimport Node, box_of, size_of


# Handles the node for the queries that can prune it or take it whole, and returns the others.
ctypedef uint64_t (*test_t)(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil
# Handles a leaf's samples for the queries that `test_t` returned.
ctypedef void (*leaf_t)(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil


cdef inline bint right_is_nearer(
    const Block* block, const Node* node, Py_ssize_t query
) noexcept nogil:
    """Whether a query is nearer to the box of the node's right child than to that of its left."""
    cdef Py_ssize_t d = block.tree.d, j
    cdef const double* left = box_of(block.tree, node.left)
    cdef const double* right = left + 2 * d
    cdef double x, to_left, to_right, difference = 0.0
    for j in range(d):
        x = block.points[j * BLOCK + query]
        to_left = max(max(left[j] - x, x - left[d + j]), 0.0)
        to_right = max(max(right[j] - x, x - right[d + j]), 0.0)
        difference += (to_left - to_right) * (to_left + to_right)
    return difference > 0.0


cdef inline void walk(
    Block* block, Py_ssize_t root, uint64_t active, test_t test, leaf_t leaf, bint nearest_first
) noexcept nogil:
    """Visit the subtree of `root`, except the local subtrees that a query has already walked.

    With `nearest_first`, the child that is nearer to the first active query is visited first.
    """
    cdef Visit* top = block.stack + block.tree.depth + 2  # past the part for the caller
    cdef Visit* bottom = top
    cdef Py_ssize_t index = root, i, first
    cdef const Node* node
    while True:
        node = block.tree.nodes + index
        if node.stop - node.start <= block.max_local_size:
            for i in range(block.n_local_subtrees):
                active &= (
                    ~block.local_subtrees[i].active if block.local_subtrees[i].node == index
                    else active)
        if active:
            active = test(block, index, active)
        if active and node.axis >= 0:
            first = nearest_first and right_is_nearer(block, node, lowest_bit(active))
            top[0] = Visit(node.left + 1 - first, active)
            top += 1
            index = node.left + first
            continue
        if active:
            leaf(block, index, active)
        if top == bottom:
            return
        top -= 1
        index, active = top.node, top.active


cdef inline void walk_local_subtrees(
    Block* block, uint64_t active, Py_ssize_t min_size, test_t test, leaf_t leaf
) noexcept nogil:
    """Let each query first walk the smallest subtree around it with at least `min_size` points.

    That gives it a good bound to prune with, however far away the block's other queries are. The
    caller then walks from the root. Its test must not take a node whole for a query whose local
    subtree lies in that node, or those points would count twice.
    """
    cdef Visit* top = block.stack + 1
    cdef const Node* node
    cdef Py_ssize_t index, side
    cdef uint64_t goes_left, descending, staying
    block.n_local_subtrees = block.max_local_size = 0
    block.stack[0] = Visit(0, active)
    while top != block.stack:
        top -= 1
        index, staying = top.node, top.active
        node = block.tree.nodes + index
        if node.axis >= 0:
            goes_left = queries_at_most(block, block.points + node.axis * BLOCK, node.split)
            for side in range(2):
                descending = staying & (~goes_left if side else goes_left)
                if descending and size_of(block.tree, node.left + side) >= min_size:
                    top[0] = Visit(node.left + side, descending)
                    top += 1
                    staying &= ~descending
        if staying:
            walk(block, index, staying, test, leaf, True)
            block.local_subtrees[block.n_local_subtrees] = Visit(index, staying)
            block.n_local_subtrees += 1
            block.max_local_size = max(block.max_local_size, node.stop - node.start)
