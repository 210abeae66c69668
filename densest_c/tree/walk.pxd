# The one traversal: a block of nearby queries descends the tree together.
#
# A set of the block's queries is a bit mask, called `lanes`. What a walk computes is up to its
# two callbacks, and is kept in a struct whose first member is the Block.
from libc.stdint cimport uint64_t

from blocks cimport BLOCK, Block, Frame, lanes_at_most
from lanes cimport lowest_bit
from nodes cimport Node, box_of, size_of


# Returns the lanes that must look inside the node, having dealt with it for the others.
ctypedef uint64_t (*test_t)(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil
ctypedef void (*leaf_t)(Block* block, Py_ssize_t node, uint64_t lanes) noexcept nogil


cdef inline bint right_is_nearer(
    const Block* block, const Node* node, Py_ssize_t lane
) noexcept nogil:
    cdef Py_ssize_t d = block.tree.d, j
    cdef const double* left = box_of(block.tree, node.left)
    cdef const double* right = left + 2 * d
    cdef double x, to_left, to_right, lead = 0.0
    for j in range(d):
        x = block.points[j * BLOCK + lane]
        to_left = max(max(left[j] - x, x - left[d + j]), 0.0)
        to_right = max(max(right[j] - x, x - right[d + j]), 0.0)
        lead += (to_left - to_right) * (to_left + to_right)
    return lead > 0.0


cdef inline void walk(
    Block* block, Py_ssize_t root, uint64_t lanes, test_t test, leaf_t leaf, bint nearest_first
) noexcept nogil:
    """Visit a subtree, less the lanes' homes."""
    cdef Frame* top = block.stack + block.tree.depth + 2
    cdef Frame* bottom = top
    cdef Py_ssize_t index = root, i, first
    cdef const Node* node
    while True:
        node = block.tree.nodes + index
        if node.stop - node.start <= block.largest_home:
            for i in range(block.n_homes):
                lanes &= ~block.homes[i].lanes if block.homes[i].node == index else lanes
        if lanes:
            lanes = test(block, index, lanes)
        if lanes and node.axis >= 0:
            first = nearest_first and right_is_nearer(block, node, lowest_bit(lanes))
            top[0] = Frame(node.left + 1 - first, lanes)
            top += 1
            index = node.left + first
            continue
        if lanes:
            leaf(block, index, lanes)
        if top == bottom:
            return
        top -= 1
        index, lanes = top.node, top.lanes


cdef inline void walk_homes(
    Block* block, uint64_t lanes, Py_ssize_t least_size, test_t test, leaf_t leaf
) noexcept nogil:
    """Let each lane first walk the smallest subtree of `least_size` that holds its query.

    That gives it a bound to prune with, however far the block's other queries are. The caller
    then walks the root, and must not let a lane take a node whole that holds its home.
    """
    cdef Frame* top = block.stack + 1
    cdef const Node* node
    cdef Py_ssize_t index, side
    cdef uint64_t left, part, staying
    block.n_homes = block.largest_home = 0
    block.stack[0] = Frame(0, lanes)
    while top != block.stack:
        top -= 1
        index, staying = top.node, top.lanes
        node = block.tree.nodes + index
        if node.axis >= 0:
            left = lanes_at_most(block, block.points + node.axis * BLOCK, node.split)
            for side in range(2):
                part = staying & (~left if side else left)
                if part and size_of(block.tree, node.left + side) >= least_size:
                    top[0] = Frame(node.left + side, part)
                    top += 1
                    staying &= ~part
        if staying:
            walk(block, index, staying, test, leaf, True)
            block.homes[block.n_homes] = Frame(index, staying)
            block.n_homes += 1
            block.largest_home = max(block.largest_home, node.stop - node.start)
