"""Grids for crowds of queries that the model's own grid refused, such as those in the tails.

For any shift t, exp(-|q - x|²/2) is exp(-|q - t - x|²/2) times a factor in x and a factor in q.
Moving a crowd onto the samples that dominate its sums, and folding the first factor into their
weights, turns a tail into the bulk of another sum. Lengths here are in standard deviations.
"""

import math
from typing import NamedTuple

import numpy as np

from densest._engine import costs
from densest._engine.sums.grid.layout import choose_resolution
from densest._engine.sums.grid.local_grid import GridRegion, LocalGrid
from densest._engine.sums.grid.stencil import design
from densest._engine.sums.mixture import EPSILON, Terms
from densest._engine.sums.tree_sum import TreeSum
from densest._types import Floats, Ints

_KEY = math.sqrt(2 * math.log(2))  # the tree's unit of length


class QueryCluster(NamedTuple):
    positions: Ints  # in the tree of queries
    middle: Floats
    half: Floats  # of its box
    shift: Floats  # from the samples that dominate a query's sum to the query
    log_sum: float  # a low tilted sum, in units of the heaviest sample's peak


class TiltedGridRoute:
    def __init__(self, terms: Terms, tree: TreeSum, n_threads: int | None) -> None:
        self.terms, self.tree, self.n_threads = terms, tree, n_threads
        self.n, self.d = terms.samples.shape
        self.fine = choose_resolution(terms.tolerance, self.d, self.n, costs.LEVELS[self.d][0])
        self.width = costs.CLUSTER_WIDTH * self.fine.valid

    def logs(
        self, queries: Floats, leave_out: Ints | None, log_floor: Floats | None
    ) -> Floats | None:
        """log S, or NaN for the queries that are left to the tree; None if all are."""
        nearby = self.tree.index.grow(
            queries, costs.SMALLEST_CLUSTER, self.n_threads, self.width / _KEY
        )
        crowds = self._crowds(*nearby.leaves()[:3])
        if not crowds:
            return None
        logs, leaves = np.full(len(queries), np.nan), self.tree.index.tree.leaves()
        for crowd in crowds:
            patch = self._patch(crowd, *leaves)
            if patch is None:
                continue
            rows = nearby.order[crowd.positions]
            moved = _relative(nearby.keys().take(crowd.positions, axis=1), crowd.middle)
            log_units = np.einsum("qj,j->q", moved, -crowd.shift)
            log_units += self.tree.log_unit + crowd.log_sum - crowd.shift @ crowd.shift / 2
            own = None
            if leave_out is not None:
                log_own = self.terms.own_terms(queries[rows], leave_out[rows], log=True)
                log_own += self.terms.kernel.log_peak(self.d) - log_units
                own = np.exp(np.minimum(log_own, 700))
            floors = None if log_floor is None else log_floor[rows] - log_units
            log_units += patch.evaluate(moved, True, 0.0, 0.0, own, floors, self.n_threads)[0]
            logs[rows] = log_units
        return logs

    def _crowds(self, starts: Ints, stops: Ints, boxes: Floats) -> list[QueryCluster]:
        """The sets of leaves of queries for which a grid is cheaper than the tree."""
        tree = self.tree
        is_crowd = stops - starts > costs.SMALLEST_CLUSTER
        is_crowd &= np.abs(boxes).max(axis=(1, 2)) < tree.largest_key
        starts, stops, boxes = starts[is_crowd], stops[is_crowd], boxes[is_crowd] * _KEY
        middles = boxes.mean(axis=1)
        to_data = np.linalg.inv(self.terms.whitening)
        probes = np.einsum("qk,jk->qj", middles, to_data, order="C") + tree.centre
        logs, slopes = tree.gradient(probes, self.n_threads)
        shifts = -np.einsum("qk,kj->qj", slopes, to_data)
        logs -= tree.log_unit
        log_dominant = logs + (shifts**2).sum(axis=1) / 2 - math.log(tree.masses[0] / self.n)
        direct_ns = (stops - starts) * costs.tail_query_ns(self.d, log_dominant, self.n)

        def crowds_of(members: Ints) -> list[QueryCluster]:
            """Leaves with like shifts, as along a flat edge, share a grid if it is no larger."""
            if direct_ns[members].sum() <= costs.TILTED_GRID_NS[self.d]:
                return []
            box = np.array([boxes[members, 0].min(axis=0), boxes[members, 1].max(axis=0)])
            halo = np.array([[-1], [1]]) * self.fine.reach
            cells = self.fine.cells(box + halo)
            apart = self.fine.cells(boxes[members[0]] + halo) * len(members)
            if len(members) > 1 and cells > min(apart, costs.GRID_CELLS / 4):
                order = members[np.argsort(middles[members, np.ptp(box, axis=0).argmax()])]
                return [crowd for half in np.array_split(order, 2) for crowd in crowds_of(half)]
            if direct_ns[members].sum() <= costs.tilted_grid_ns(self.fine.cost_ns(box + halo)):
                return []
            middle, shift = box.mean(axis=0), shifts[members].mean(axis=0)
            tilted = logs[members] + ((middles[members] - middle + shift / 2) * shift).sum(axis=1)
            positions = tree.index.positions_in(starts[members], stops[members])
            return [QueryCluster(positions, middle, box[1] - middle, shift, tilted.min())]

        groups: dict[tuple[float, ...], list[int]] = {}
        for leaf, key in enumerate(np.rint(shifts / (self.width / 2)).tolist()):
            groups.setdefault(tuple(key), []).append(leaf)
        return [crowd for members in groups.values() for crowd in crowds_of(np.array(members))]

    def _patch(
        self, crowd: QueryCluster, starts: Ints, stops: Ints, boxes: Floats, nodes: Ints
    ) -> LocalGrid | None:
        """A patch of the samples that matter to a crowd, relative to their tilted mean."""
        tree, fine, tolerance = self.tree, self.fine, self.terms.tolerance
        mean, shift, half = crowd.middle - crowd.shift, crowd.shift, crowd.half
        # Each leaf's largest tilted term at any of the queries, column by column.
        exponents = np.log(tree.masses[nodes]) - crowd.log_sum
        for axis, (pull, room) in enumerate(zip(shift, half, strict=True)):
            peak = (mean[axis] + pull + math.copysign(room, pull)) / _KEY
            best = np.clip(peak, boxes[:, 0, axis], boxes[:, 1, axis]).clip(-1e100, 1e100)
            best = best * _KEY - mean[axis]
            exponents += pull * best - np.maximum(np.abs(best) - room, 0) ** 2 / 2
        # By Jensen's inequality, a sum falls no faster than a Gaussian away from a probe.
        fall = (np.minimum(half, self.width / 2) ** 2).sum() / 2
        matters = exponents > math.log(tolerance / (16 * len(nodes))) - fall
        positions = tree.index.positions_in(starts[matters], stops[matters])
        samples = _relative(tree.index.tree.keys().take(positions, axis=1), mean)
        log_weights = np.einsum("nj,j->n", samples, shift) - crowd.log_sum
        if tree.depths is not None:
            log_weights -= tree.depths[positions] * math.log(2)
        # The shift multiplies the rounding of the keys. Weights far above the sum would drown it.
        sizes = np.abs(mean) + np.abs(shift) + fine.reach
        moved = 8 * EPSILON * np.abs(shift).sum() * sizes.max()
        if not len(samples) or moved > tolerance / 16 or log_weights.max() > 600:
            return None

        reach = half + fine.reach + 2 * fine.spacing
        low = np.clip(boxes[matters, 0].min(axis=0) * _KEY - mean, -reach, -half)
        high = np.clip(boxes[matters, 1].max(axis=0) * _KEY - mean, half, reach)
        box = np.array([low - fine.spacing, high + fine.spacing])
        if fine.cells(box) > costs.GRID_CELLS / 4:
            return None
        return LocalGrid(
            samples,
            np.exp(log_weights),
            np.eye(self.d),
            GridRegion(np.zeros(self.d), box, design(fine.spacing, fine.reach)),
            tolerance * 3 / 4,
            self.n_threads,
            omitted=1.01 * float(np.exp(exponents[~matters]).sum()),
        )


def _relative(keys: Floats, origin: Floats) -> Floats:
    """Columns of keys as rows, relative to a point."""
    rows = np.empty(keys.shape[::-1])
    for axis, column in enumerate(keys):
        rows[:, axis] = column * _KEY - origin[axis]
    return rows
