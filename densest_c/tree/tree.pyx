"""Builds the k-d tree that `nodes.pxd` describes.

A node is split at the mean of its widest column. Unlike a split at the median, that needs no
selection and never separates equal values. A wide table is split only on its most widely spread
columns, and the others are put in order once, at the end.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from checks cimport check_at_least, optional_vector_data, table_data, vector_data
from constants cimport PADDING
from coordinates cimport Whitening, range_and_mean, transpose, whiten, whitening_of
from lanes cimport (
    ALL_LANES, LANES, bits_le, compress, count_lanes, f64v, first_lanes, load, round_up, splat,
    store,
)
from nodes cimport DUPLICATES, LEAF, UNSPLIT, Node, TreeView, size_of
from parallel cimport fetch_add, run_tasks

import numpy as np

from densest._compiled.records import Leaves


cdef enum:
    STRIP = 256  # rows that are transposed and whitened at a time
    TASK_ROWS = 32 * STRIP  # the most that one task loads
    TASK_PRODUCTS = 1 << 24  # about the most multiplications that it makes
    MAX_SPLIT_COLUMNS = 32
    MIN_DUPLICATES = 8  # fewer equal rows are as quick to visit one by one
    MAX_SUBTREE_VALUES = 1 << 21  # one task builds a subtree of at most this many numbers


cdef struct BuildJob:
    TreeView* tree
    const double* points  # (n, d), in the data's units
    const double* centre
    Whitening whitening
    const int64_t* columns  # first those that nodes may be split on, then the others; or NULL
    Py_ssize_t n_split_columns
    Py_ssize_t task_rows  # of `load_coordinates`; whole vectors
    const double* multipliers  # multiply the columns' widths before they are compared; may be NULL
    double leaf_width  # a node that is no wider than this is a leaf
    Py_ssize_t leaf_size  # and so is one with no more points than this
    Py_ssize_t max_subtree_size  # a task splits a larger node only once
    Py_ssize_t capacity  # nodes that there is room for
    Py_ssize_t n_nodes  # may pass the capacity, in which case some nodes stay unsplit
    int64_t* pending  # the unsplit nodes of this round, one for each task
    double* scratch  # for `partition`
    uint8_t* goes_left  # one mask for each vector of points


cdef void load_coordinates(void* job, Py_ssize_t task, int thread) noexcept nogil:
    """Whiten one task's rows into the tree's columns, in their original order."""
    cdef BuildJob* build = <BuildJob*>job
    cdef TreeView tree = build.tree[0]
    cdef Py_ssize_t start = task * build.task_rows, count, i
    cdef Py_ssize_t stop = min(tree.n, start + build.task_rows)
    cdef double* coordinates
    for i in range(start, stop):
        tree.order[i] = i
    while start < stop:
        count = min(<Py_ssize_t>STRIP, stop - start)
        coordinates = tree.coordinates + start
        transpose(build.points + start * tree.d, count, tree.d, coordinates, tree.stride)
        if build.whitening.matrix:
            whiten(
                build.whitening, build.centre, coordinates, coordinates, count, tree.d, tree.stride)
        start += STRIP


cdef inline Py_ssize_t partition(
    double* column, Py_ssize_t size, const uint8_t* goes_left, double* scratch
) noexcept nogil:
    """Stably move the entries marked in `goes_left` to the front, and return their number."""
    cdef Py_ssize_t n_full_vectors = size // LANES, left = 0, right = 0, v
    cdef unsigned bits
    cdef f64v values
    for v in range(n_full_vectors):
        values = load(column + v * LANES)
        bits = goes_left[v]
        store(column + left, compress(values, bits))
        store(scratch + right, compress(values, bits ^ ALL_LANES))
        left += count_lanes(bits)
        right = (v + 1) * LANES - left
    # A whole vector must not be stored past the end: that is another thread's node.
    cdef double[2 * LANES] tail
    values = load(column + n_full_vectors * LANES)
    bits = goes_left[n_full_vectors] & first_lanes(size % LANES)
    store(tail, compress(values, bits))
    store(scratch + right, compress(values, bits ^ ALL_LANES))
    memcpy(column + left, tail, count_lanes(bits) * sizeof(double))
    left += count_lanes(bits)
    memcpy(column + left, scratch, (size - left) * sizeof(double))
    return left


cdef bint same_rows(const BuildJob* build, const Node* node) noexcept nogil:
    """Whether a node's original rows are equal, given that their split coordinates are.

    Whitening can round different rows to the same coordinates.
    """
    cdef Py_ssize_t d = build.tree.d, i, j
    cdef const int64_t* order = build.tree.order
    if not build.whitening.matrix and build.n_split_columns == d:
        return True
    for i in range(node.start + 1, node.stop):
        for j in range(d):
            if build.points[order[i] * d + j] != build.points[order[node.start] * d + j]:
                return False
    return True


cdef bint split(
    BuildJob* build, Py_ssize_t index, double* scratch, uint8_t* goes_left
) noexcept nogil:
    """Give a node its box, and children if it needs them; return whether it got any."""
    cdef TreeView* tree = build.tree
    cdef Node* node = tree.nodes + index
    cdef Py_ssize_t size = node.stop - node.start, axis = -1, i, j, v
    cdef double* low = tree.boxes + 2 * tree.d * index
    cdef double* high = low + tree.d
    cdef double* coordinates = tree.coordinates + node.start
    cdef double widest = -1.0, cut = 0.0, width, mean
    for i in range(build.n_split_columns):
        j = build.columns[i] if build.columns else i
        mean = range_and_mean(coordinates + j * tree.stride, size, low + j, high + j)
        width = (high[j] - low[j]) * (build.multipliers[j] if build.multipliers else 1.0)
        if high[j] > low[j] and width > widest:
            widest, axis, cut = width, j, mean
    if axis < 0 or size <= build.leaf_size or widest <= build.leaf_width:
        node.axis = LEAF
        if axis < 0 and size >= MIN_DUPLICATES and same_rows(build, node):
            node.axis = DUPLICATES
        return False
    if not low[axis] <= cut < high[axis]:  # the mean overflowed, or rounded to the end
        cut = 0.5 * low[axis] + 0.5 * high[axis]
        cut = cut if low[axis] <= cut < high[axis] else low[axis]

    cdef Py_ssize_t left = fetch_add(&build.n_nodes, 2)
    if left + 2 > build.capacity:
        return False
    cdef const double* column = coordinates + axis * tree.stride
    for v in range(size // LANES + 1):
        goes_left[v] = bits_le(load(column + v * LANES), splat(cut))
    for i in range(build.n_split_columns):
        j = build.columns[i] if build.columns else i
        partition(coordinates + j * tree.stride, size, goes_left, scratch)
    cdef Py_ssize_t middle = node.start + partition(
        <double*>(tree.order + node.start), size, goes_left, scratch)
    node.left, node.axis, node.split = left, axis, cut
    tree.nodes[left] = Node(node.start, middle, 0, UNSPLIT, 0.0)
    tree.nodes[left + 1] = Node(middle, node.stop, 0, UNSPLIT, 0.0)
    return True


cdef void grow(
    BuildJob* build, Py_ssize_t node, double* scratch, uint8_t* goes_left
) noexcept nogil:
    """Build the whole subtree of a node."""
    cdef Py_ssize_t left
    cdef bint right_is_smaller
    # Recursing into the smaller child alone keeps the stack shallow however uneven the splits.
    while split(build, node, scratch, goes_left):
        left = build.tree.nodes[node].left
        right_is_smaller = size_of(build.tree, left + 1) < size_of(build.tree, left)
        grow(build, left + right_is_smaller, scratch, goes_left)
        node = left + 1 - right_is_smaller


cdef void grow_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef BuildJob* build = <BuildJob*>job
    cdef Py_ssize_t node = build.pending[task]
    # Pending nodes are in the order of their positions, so these ranges do not overlap.
    cdef Py_ssize_t offset = build.tree.nodes[node].start + task * PADDING
    if size_of(build.tree, node) > build.max_subtree_size:
        split(build, node, build.scratch + offset, build.goes_left + offset // LANES)
    else:
        grow(build, node, build.scratch + offset, build.goes_left + offset // LANES)


cdef void order_column(void* job, Py_ssize_t task, int thread) noexcept nogil:
    """Put a column that no node is split on in the order of the positions, and find its boxes."""
    cdef BuildJob* build = <BuildJob*>job
    cdef TreeView tree = build.tree[0]
    cdef Py_ssize_t j = build.columns[build.n_split_columns + task], d = tree.d, index, i
    cdef double* column = tree.coordinates + j * tree.stride
    cdef double* by_row = build.scratch + thread * tree.n
    cdef double* low
    cdef const double* left
    cdef Node node
    memcpy(by_row, column, tree.n * sizeof(double))
    for i in range(tree.n):
        column[i] = by_row[tree.order[i]]
    for index in range(tree.n_nodes - 1, -1, -1):
        node, low = tree.nodes[index], tree.boxes + 2 * d * index + j
        if node.axis < 0:
            range_and_mean(column + node.start, node.stop - node.start, low, low + d)
        else:
            left = tree.boxes + 2 * d * node.left + j
            low[0], low[d] = min(left[0], left[2 * d]), max(left[d], left[3 * d])


cdef columns_by_spread(coordinates, multipliers):
    """The indices of the rows of `coordinates`, from the most widely spread to the least."""
    with np.errstate(all="ignore"):
        few = coordinates[:, ::1 + coordinates.shape[1] // 128]
        spreads = abs(few - few.mean(axis=1, keepdims=True)).mean(axis=1)
        spreads *= 1.0 if multipliers is None else multipliers
    return np.argsort(-spreads, kind="stable").astype(np.int64)


cdef class Tree:
    """A k-d tree over the rows of `points` `(n, d)`, or over `whitening` (row - `centre`).

    A node is a leaf once it has at most `leaf_size` points, or is at most `leaf_width` wide. The
    columns' widths are multiplied by `multipliers` `(d,)`, if given. `order` `(n,)` is the row at
    each position. With a `run_size` below `leaf_size`, a leaf's points are ordered as if it had
    been split down to that size. The tree depends on the arguments alone; only its nodes' numbers
    depend on the threads.
    """

    cdef TreeView tree
    cdef readonly object view, order
    cdef double[:, ::1] columns, boxes
    cdef int64_t[:, ::1] nodes

    def __cinit__(
        self, const double[:, ::1] points, Py_ssize_t leaf_size, int n_threads,
        const double[::1] multipliers=None,
        const double[::1] centre=None, const double[:, ::1] whitening=None,
        double leaf_width=-1.0, Py_ssize_t run_size=0,
    ):
        cdef TreeView* tree = &self.tree
        cdef Py_ssize_t n = points.shape[0], d = points.shape[1], j, i
        cdef BuildJob build
        build.tree, build.points = tree, table_data("points", points)
        build.leaf_size = run_size if 0 < run_size < leaf_size < n else leaf_size
        build.leaf_width = leaf_width
        check_at_least("leaf_size", leaf_size, 1)
        build.multipliers = optional_vector_data("multipliers", multipliers, d)
        build.whitening.matrix = NULL
        if whitening is not None:
            build.whitening = whitening_of(whitening, d)
            build.centre = vector_data("centre", centre, d)

        # An odd number of cache lines keeps the columns out of each other's cache sets.
        tree.n, tree.d, tree.stride = n, d, round_up(n + PADDING, 16) + 8
        self.columns = np.empty((d, tree.stride))
        order = np.empty(n + PADDING, np.int64)
        cdef int64_t[::1] rows = order
        self.order = order[:n]
        tree.coordinates, tree.order = &self.columns[0, 0], &rows[0]
        for j in range(d):
            for i in range(n, tree.stride):
                self.columns[j, i] = 0.0
        cdef Py_ssize_t row_products = (
            d * d if whitening is not None and not build.whitening.diagonal else d)
        build.task_rows = min(<Py_ssize_t>TASK_ROWS, round_up(1 + TASK_PRODUCTS // row_products, 8))
        run_tasks(load_coordinates, &build, (n - 1) // build.task_rows + 1, n_threads)

        cdef int64_t[::1] columns
        build.n_split_columns = d if n <= leaf_size else min(d, <Py_ssize_t>MAX_SPLIT_COLUMNS)
        build.columns, build.capacity = NULL, 0
        if build.n_split_columns < d:
            columns = columns_by_spread(np.asarray(self.columns)[:, :n], multipliers)
            build.columns = &columns[0]
        # The capacity is odd, as nodes but the root come in pairs.
        self.reserve(&build, 1 if n <= leaf_size else 6 * (n // build.leaf_size) + 17)
        tree.nodes[0] = Node(0, n, 0, UNSPLIT, 0.0)
        build.n_nodes = tree.n_nodes = 1
        if n <= leaf_size:
            split(&build, 0, NULL, NULL)
        else:
            self.grow_all(&build, n_threads)
        # Splits below `leaf_size` only served to order a leaf's rows. Those nodes are dropped here.
        for i in range(tree.n_nodes):
            if tree.nodes[i].axis >= 0 and size_of(tree, i) <= leaf_size:
                tree.nodes[i].axis = LEAF
        cdef double[::1] scratch
        if build.n_split_columns < d:
            scratch = np.empty(n_threads * n)
            build.scratch = &scratch[0]
            run_tasks(order_column, &build, d - build.n_split_columns, n_threads)
        self.view = PyCapsule_New(tree, "TreeView", NULL)

    cdef reserve(self, BuildJob* build, Py_ssize_t capacity):
        """Make room for `capacity` nodes, and keep those that exist."""
        cdef int64_t[:, ::1] nodes = np.empty((capacity, sizeof(Node) // 8), np.int64)
        cdef double[:, ::1] boxes = np.empty((capacity, 2 * self.tree.d))
        if build.capacity:
            nodes[:build.capacity] = self.nodes
            boxes[:build.capacity] = self.boxes
        self.nodes, self.boxes, build.capacity = nodes, boxes, capacity
        self.tree.nodes, self.tree.boxes = <Node*>&nodes[0, 0], &boxes[0, 0]

    cdef grow_all(self, BuildJob* build, int n_threads):
        """Build the tree in parallel rounds. Each splits the large nodes once, and finishes the
        small.
        """
        cdef TreeView* tree = &self.tree
        cdef int64_t[::1] pending = np.zeros(1, np.int64)
        cdef double[::1] scratch = np.empty(1)
        cdef uint8_t[::1] goes_left
        cdef Py_ssize_t scratch_size
        build.max_subtree_size = min(
            tree.n // (4 * n_threads - 3), <Py_ssize_t>MAX_SUBTREE_VALUES // (tree.d + 1))
        while pending.shape[0]:
            scratch_size = tree.n + PADDING * pending.shape[0]
            if scratch_size > scratch.shape[0]:
                scratch_size += scratch_size // 16
                scratch = np.empty(scratch_size)
                goes_left = np.empty(scratch_size // LANES + 1, np.uint8)
            build.pending, build.scratch, build.goes_left = &pending[0], &scratch[0], &goes_left[0]
            run_tasks(grow_task, build, pending.shape[0], n_threads)
            if build.n_nodes > build.capacity:
                build.n_nodes = build.capacity
                self.reserve(build, 2 * build.capacity + 1)
            tree.n_nodes = build.n_nodes
            pending = self.in_order(UNSPLIT)

    cdef in_order(self, int highest_axis):
        """The nodes with `axis <= highest_axis`, by position. Also finds the depth."""
        cdef TreeView* tree = &self.tree
        result = np.empty(tree.n_nodes, np.int64)
        cdef int64_t[::1] found = result
        cdef int64_t[:, ::1] stack = np.empty((tree.n_nodes + 1, 2), np.int64)
        cdef Py_ssize_t count = 0, top = 1, node, depth
        stack[0, 0] = stack[0, 1] = 0
        while top:
            top -= 1
            node, depth = stack[top, 0], stack[top, 1]
            while tree.nodes[node].axis >= 0:
                node, depth = tree.nodes[node].left, depth + 1
                stack[top, 0], stack[top, 1] = node + 1, depth
                top += 1
            tree.depth = max(tree.depth, depth)
            found[count] = node
            count += tree.nodes[node].axis <= highest_axis
        return result[:count]

    def cuts(self, Py_ssize_t longest):
        """The positions, from 0 to n, that cut the leaves into runs of at most `longest` points."""
        check_at_least("longest", longest, 1)
        cdef int64_t[::1] leaves = self.in_order(LEAF)
        result = np.empty(leaves.shape[0] + self.tree.n // longest + 1, np.int64)
        cdef int64_t[::1] cuts = result
        cdef Py_ssize_t count = 0, i, position = 0
        cuts[0] = 0
        for i in range(leaves.shape[0]):
            while position < self.tree.nodes[leaves[i]].stop:
                position = min(position + longest, self.tree.nodes[leaves[i]].stop)
                count += 1
                cuts[count] = position
        return result[:count + 1]

    def box(self):
        """The lowest and the highest coordinate of each column, `(2, d)`."""
        return np.asarray(self.boxes[0]).reshape(2, -1)

    def reduce(self, const double[::1] values, bint least=False):
        """For each node, the sum of its `values`, or with `least` their minimum.

        `values` is ordered by position, and may be padded. For None, the result is each node's
        size.
        """
        if values is not None:
            check_at_least("The length of values", values.shape[0], self.tree.n)
        result = np.empty(self.tree.n_nodes)
        cdef double[::1] out = result
        cdef Py_ssize_t index, i
        cdef Node node
        cdef double total, compensation, term
        for index in range(self.tree.n_nodes - 1, -1, -1):
            node = self.tree.nodes[index]
            if values is None:
                total = node.stop - node.start
            elif node.axis >= 0:
                total, term = out[node.left], out[node.left + 1]
                total = min(total, term) if least else total + term
            elif least:
                total = INFINITY
                for i in range(node.start, node.stop):
                    total = min(total, values[i])
            elif node.axis == LEAF:
                total = 0.0
                for i in range(node.start, node.stop):
                    total += values[i]
            else:  # a leaf of duplicates can hold millions, so use Kahan summation
                total = compensation = 0.0
                for i in range(node.start, node.stop):
                    term = values[i] - compensation
                    compensation = ((total + term) - total) - term
                    total += term
            out[index] = total
        return result

    def leaves(self):
        """The `Leaves`, in the order of their positions."""
        nodes = self.in_order(LEAF)
        cdef int64_t[::1] leaves = nodes
        cdef Py_ssize_t count = leaves.shape[0], i
        start_array, stop_array = np.empty(count, np.int64), np.empty(count, np.int64)
        cdef int64_t[::1] starts = start_array, stops = stop_array
        for i in range(count):
            starts[i], stops[i] = self.tree.nodes[leaves[i]].start, self.tree.nodes[leaves[i]].stop
        boxes = np.asarray(self.boxes)[nodes].reshape(count, 2, -1)
        return Leaves(starts=start_array, stops=stop_array, boxes=boxes, nodes=nodes)

    def coordinates(self):
        """The coordinates by position, in d rows that are padded beyond n."""
        return np.asarray(self.columns)
