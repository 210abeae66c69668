"""Exponentially tilted grids, for clusters of tail queries that the main grid leaves unresolved.

For any shift t, exp(-|q - x|²/2) is exp(-|q - t - x|²/2) times a factor in x and a factor in q.
Shifting a cluster onto the centres that dominate its sums, and moving the first factor into their
weights, turns a tail into the bulk of another sum. Lengths here are in bandwidths.
"""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled.records import Leaves
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.numbers import EPSILON, concatenated_ranges
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.grid.local_grid import GridRegion, LocalGrid
from densest._engine.sums.grid.main_grid import grid_is_valid
from densest._engine.sums.grid.resolution import GridResolution, choose_resolution
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._engine.sums.tree_routes import TreeRoute
from densest._types import Floats, Ints

_TREE_UNIT = math.sqrt(2 * math.log(2))  # the tree's unit of length, in bandwidths


class QueryCluster(NamedTuple):
    positions: Ints  # in the tree of the queries
    middle: Floats  # of its box
    half_widths: Floats
    shift: Floats  # from the centres that dominate a query's sum to the query
    log_unit: float  # its lowest tilted sum at a probe, over the heaviest kernel's peak


class TiltedGridRoute(Route):
    """It finds the shifts, and the centres that matter to a cluster, with the tree route's tree."""

    name = "tilted_grid"

    def __init__(self, tree_route: TreeRoute) -> None:
        super().__init__(tree_route.mixture, tree_route.tolerance)
        self._tree_route = tree_route

    def supports(self, quantity: Quantity) -> bool:
        return quantity == Quantity.SUM and grid_is_valid(self.mixture, self.tolerance)

    def pays(self, request: Request) -> bool:
        return request.is_remainder and len(request.queries) > costs.SMALLEST_CLUSTER

    def answer(self, request: Request) -> Answer:
        queries, tree_sum = request.queries, self._tree_route.sum
        leaf_width = self._cluster_width / _TREE_UNIT
        query_tree = tree_sum.tree.tree_of(queries, costs.SMALLEST_CLUSTER, leaf_width)
        clusters = self._find_clusters(query_tree.leaves())
        if not clusters:
            return Answer.none_resolved(request)
        logs = np.full(len(queries), np.nan)
        for cluster in clusters:
            grid = self._tilted_grid(cluster)
            if grid is None:
                continue
            rows = query_tree.order[cluster.positions]
            shifted = _relative(
                query_tree.coordinates().take(cluster.positions, axis=1), cluster.middle
            )
            # S at each query is exp(log_units) times the tilted sum at the shifted query.
            log_units = np.einsum("qj,j->q", shifted, -cluster.shift)
            log_units += tree_sum.log_unit + cluster.log_unit - cluster.shift @ cluster.shift / 2
            left_out = None
            if request.leave_out is not None:
                terms = self.mixture.single_terms(queries[rows], request.leave_out[rows], log=True)
                terms += self.mixture.log_peak - log_units
                left_out = np.exp(np.minimum(terms, 700))
            log_floor = None if request.log_floor is None else request.log_floor[rows] - log_units
            tilted = Request(Quantity.SUM, shifted, log=True, log_floor=log_floor)
            logs[rows] = log_units + grid.evaluate(tilted, 0.0, left_out)[0]
        return Answer.except_at_nan(request.values_from(logs))

    @cached
    def _resolution(self) -> GridResolution:
        return choose_resolution(self.tolerance, self.d, self.n, costs.REFINEMENTS[self.d - 1][0])

    @property
    def _cluster_width(self) -> float:
        return costs.CLUSTER_WIDTH * self._resolution.resolved_distance

    @cached
    def _centre_leaves(self) -> Leaves:
        return self._tree_route.sum.tree.nodes.leaves()

    def _find_clusters(self, query_leaves: Leaves) -> list[QueryCluster]:
        """The sets of leaves of queries for which a grid is cheaper than the tree."""
        tree_sum, resolution = self._tree_route.sum, self._resolution
        starts, stops, boxes = query_leaves.starts, query_leaves.stops, query_leaves.boxes
        is_usable = stops - starts > costs.SMALLEST_CLUSTER
        is_usable &= np.abs(boxes).max(axis=(1, 2)) < tree_sum.largest_coordinate
        if not is_usable.any():
            return []
        starts, stops, boxes = starts[is_usable], stops[is_usable], boxes[is_usable] * _TREE_UNIT
        # The gradient at the middle of a leaf is minus its shift.
        middles, to_data = boxes.mean(axis=1), np.linalg.inv(self.mixture.bandwidth.whitening)
        probes = np.einsum("qk,jk->qj", middles, to_data, order="C") + tree_sum.centre
        logs, _, gradients = tree_sum.answer(Request(Quantity.GRADIENT, probes, log=True))
        assert gradients is not None
        shifts = -np.einsum("qk,kj->qj", gradients, to_data)
        logs -= tree_sum.log_unit
        log_mean_weight = math.log(tree_sum.node_masses[0] / self.n)
        log_dominant = logs + (shifts**2).sum(axis=1) / 2 - log_mean_weight
        tree_ns = (stops - starts) * costs.tail_query_ns(self.d, log_dominant, self.n)

        def clusters_of(leaves: Ints) -> list[QueryCluster]:
            """Leaves with like shifts, as along a flat edge, share a grid if it is no larger."""
            if tree_ns[leaves].sum() <= costs.tilted_grid_ns(self.d, 0):
                return []
            box = np.array([boxes[leaves, 0].min(axis=0), boxes[leaves, 1].max(axis=0)])
            padding = np.array([[-1], [1]]) * resolution.reach
            cells = resolution.cells(box + padding)
            cells_apart = resolution.cells(boxes[leaves[0]] + padding) * len(leaves)
            if len(leaves) > 1 and cells > min(cells_apart, costs.GRID_CELLS / 4):
                order = leaves[np.argsort(middles[leaves, np.ptp(box, axis=0).argmax()])]
                return [each for half in np.array_split(order, 2) for each in clusters_of(half)]
            cells_ns = resolution.cost_ns(box + padding)
            if tree_ns[leaves].sum() <= costs.tilted_grid_ns(self.d, cells_ns):
                return []
            middle, shift = box.mean(axis=0), shifts[leaves].mean(axis=0)
            tilted = logs[leaves] + ((middles[leaves] - middle + shift / 2) * shift).sum(axis=1)
            positions = concatenated_ranges(starts[leaves], stops[leaves])
            return [QueryCluster(positions, middle, box[1] - middle, shift, tilted.min())]

        by_shift: dict[tuple[float, ...], list[int]] = {}
        for leaf, rounded in enumerate(np.rint(shifts / (self._cluster_width / 2)).tolist()):
            by_shift.setdefault(tuple(rounded), []).append(leaf)
        return [each for leaves in by_shift.values() for each in clusters_of(np.array(leaves))]

    def _tilted_grid(self, cluster: QueryCluster) -> LocalGrid | None:
        """A grid of the centres that matter to a cluster, about their tilted mean.

        None where rounding or its size rules it out.
        """
        tree_sum, resolution, tolerance = self._tree_route.sum, self._resolution, self.tolerance
        leaves = self._centre_leaves
        boxes = leaves.boxes
        shift, half_widths = cluster.shift, cluster.half_widths
        mean = cluster.middle - shift

        # A bound on each leaf's tilted sum at any of the queries, column by column.
        log_bounds = np.log(tree_sum.node_masses[leaves.nodes]) - cluster.log_unit
        for axis, (slope, half_width) in enumerate(zip(shift, half_widths, strict=True)):
            peak = (mean[axis] + slope + math.copysign(half_width, slope)) / _TREE_UNIT
            best = np.clip(peak, boxes[:, 0, axis], boxes[:, 1, axis]).clip(-1e100, 1e100)
            best = best * _TREE_UNIT - mean[axis]
            log_bounds += slope * best - np.maximum(np.abs(best) - half_width, 0) ** 2 / 2
        # By Jensen's inequality, a sum falls no faster than a Gaussian away from a probe.
        log_fall = (np.minimum(half_widths, self._cluster_width / 2) ** 2).sum() / 2
        matters = log_bounds > math.log(tolerance / (16 * len(boxes))) - log_fall

        positions = concatenated_ranges(leaves.starts[matters], leaves.stops[matters])
        centres = _relative(tree_sum.tree.nodes.coordinates().take(positions, axis=1), mean)
        log_weights = np.einsum("nj,j->n", centres, shift) - cluster.log_unit
        if tree_sum.neg_log2_weights is not None:
            log_weights -= tree_sum.neg_log2_weights[positions] * math.log(2)
        # The shift multiplies the rounding of the coordinates, and a huge weight would overflow.
        sizes = np.abs(mean) + np.abs(shift) + resolution.reach
        rounding = 8 * EPSILON * np.abs(shift).sum() * sizes.max()
        if not len(centres) or rounding > tolerance / 16 or log_weights.max() > 600:
            return None

        reach = half_widths + resolution.reach + 2 * resolution.spacing
        extent = np.array([boxes[matters, 0].min(axis=0), boxes[matters, 1].max(axis=0)])
        extent = extent * _TREE_UNIT - mean
        low, high = extent.clip([-reach, half_widths], [-half_widths, reach])
        box = np.array([low - resolution.spacing, high + resolution.spacing])
        if resolution.cells(box) > costs.GRID_CELLS / 4:
            return None
        identity = Bandwidth(np.eye(self.d))
        return LocalGrid(
            KernelMixture(centres, extent, identity, weights=np.exp(log_weights)),
            GridRegion(np.zeros(self.d), box, resolution.stencil()),
            tolerance * 3 / 4,
            omitted=1.01 * float(np.exp(log_bounds[~matters]).sum()),
        )


def _relative(coordinates: Floats, origin: Floats) -> Floats:
    """A tree's `(d, m)` coordinates as `(m, d)` points in bandwidths from `origin`."""
    points = np.empty(coordinates.shape[::-1])
    for axis, column in enumerate(coordinates):
        points[:, axis] = column * _TREE_UNIT - origin[axis]
    return points
