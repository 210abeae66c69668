# The one traversal: a block of nearby queries descends the tree together.
#
# A set of the block's queries is a bit mask, called `active`. What a walk computes is up to its
# two callbacks, and is kept in a struct whose first member is the Block.
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, Visit, queries_at_most
from lanes cimport lowest_bit
from nodes cimport Node, box_of, size_of


# Returns the lanes that must look inside the node, having dealt with it for the others.
ctypedef uint64_t (*test_t)(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil
ctypedef void (*leaf_t)(Block* block, Py_ssize_t node, uint64_t active) noexcept nogil


cdef inline bint right_is_nearer(
    const Block* block, const Node* node, Py_ssize_t query
) noexcept nogil:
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
    """Visit a subtree, less the lanes' homes."""
    cdef Visit* top = block.stack + block.tree.depth + 2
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
    """Let each lane first walk the smallest subtree of `min_size` that holds its query.

    That gives it a bound to prune with, however far the block's other queries are. The caller
    then walks the root, and must not let a lane take a node whole that holds its home.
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
