"""Gaussians whose widths lie within a factor of 2, as Gaussians of one width on quadrature nodes.

A Gaussian of width f is one of width a convolved with one of width √(f² - a²). The trapezoid rule
turns that integral into a sum over evenly spaced nodes, with the same small relative error at any
distance. Lengths here are in units of the nodes' spacing.
"""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import variable_width
from densest._compiled.records import SampleRuns
from densest._engine import costs
from densest._engine.numbers import aligned_zeros, box_of, concatenated_ranges, rough_median
from densest._engine.sums.mixture import KernelMixture
from densest._engine.threads import threads_for
from densest._engine.tree import SampleTree
from densest._types import Floats, Ints

_LONGEST_RUN = 1 << 16  # bounds both a task's time and the rounding of a node's sum


class RunCosts(NamedTuple):
    """One entry for each run."""

    nodes: Floats  # how many it needs
    nodes_ns: Floats  # building them
    tree_ns: Floats  # summing its centres on the tree instead, at the average query


class Quadrature(NamedTuple):
    nodes: KernelMixture  # about the octave's `origin`
    log_scale: float  # turns the nodes' sum into the octave's
    log_cdf_scale: float  # the same for the distribution function


class BandwidthOctave:
    """The `rows` of a mixture, whose factors are between `least_factor` and twice that.

    They are cut into runs of nearby centres, each with a box of nodes. A kernel is spread out to
    `reach` times its own width.
    """

    def __init__(
        self,
        mixture: KernelMixture,
        rows: Ints,
        least_factor: float,
        reach: float,
        tolerance: float,
    ) -> None:
        assert mixture.factors is not None
        self._mixture, self._reach, self._tolerance = mixture, reach, tolerance
        self._d = mixture.centres.shape[1]
        self._common_factor = least_factor / math.sqrt(2)
        # By Poisson's formula, this spacing keeps the trapezoid rule within tolerance / 8.
        log_aliasing = math.log(17 * self._d / min(tolerance, 1e-3))
        spacing = least_factor / 2 * math.pi * math.sqrt(2 / log_aliasing)
        centres = mixture.centres.take(rows, axis=0)
        self._to_nodes = mixture.bandwidth.whitening / spacing
        self.origin = rough_median(centres)
        tree = SampleTree(
            centres,
            costs.OCTAVE_LEAF_SIZE,
            centre=self.origin,
            whitening=self._to_nodes,
            leaf_width=costs.OCTAVE_LEAF_WIDTH,
        ).nodes
        self._coordinates, self._rows = tree.coordinates(), rows.take(tree.order)
        self._widths = np.sqrt((mixture.factors.take(self._rows) / least_factor) ** 2 - 0.5)
        self._widths *= least_factor / spacing

        cuts, leaves = tree.cuts(_LONGEST_RUN), tree.leaves()
        self._starts, self._stops = cuts[:-1], cuts[1:]
        self._boxes = leaves.boxes[np.searchsorted(leaves.starts, self._starts, "right") - 1]
        self._margins = np.maximum.reduceat(self._widths, cuts[:-1])[:, None] * reach + 1
        # An octave has only a part of the tolerance, so its coordinates must stay smaller.
        farthest = mixture.bandwidth.widest_grid(tolerance) / 8
        self.keep_runs(np.flatnonzero((np.abs(self._boxes) < farthest).all(axis=(1, 2))))

    def keep_runs(self, runs: Ints) -> None:
        self._starts, self._stops = self._starts[runs], self._stops[runs]
        self._boxes, self._margins = self._boxes[runs], self._margins[runs]

    @property
    def rows(self) -> Ints:
        """The mixture's rows that are in the kept runs."""
        return self._rows.take(concatenated_ranges(self._starts, self._stops))

    def run_costs(self, probes: Floats) -> RunCosts:
        """`probes` stand in for the queries."""
        counts, d = (self._stops - self._starts).astype(np.float64), self._d
        extents = self._boxes[:, 1] - self._boxes[:, 0]
        nodes = (extents + 2 * self._margins + 8).prod(axis=1)
        window = costs.visited_width(d, self._tolerance) * self._margins / self._reach
        with np.errstate(all="ignore"):
            coordinates = np.einsum("qk,jk->jq", probes - self.origin, self._to_nodes)
        is_near = np.ones((len(counts), len(probes)), bool)
        lows, highs = self._boxes.transpose(1, 2, 0)[..., None]
        for column, low, high in zip(coordinates, lows, highs, strict=True):
            is_near &= (low - window / 2 < column) & (column < high + window / 2)
        pairs = is_near.mean(axis=1) * counts * (window / (window + extents)).prod(axis=1)
        nodes_ns = costs.quadrature_ns(d, nodes, counts)
        return RunCosts(nodes, nodes_ns, pairs * costs.adaptive_pair_ns(d))

    def quadrature(self) -> Quadrature:
        """Spread the kept runs onto their nodes."""
        mixture, d = self._mixture, self._d
        corners = np.floor(self._boxes[:, 0] - self._margins).astype(np.int64)
        shapes = np.ceil(self._boxes[:, 1] + self._margins).astype(np.int64) + 1 - corners
        shapes[:, -1] = 8 * (-(-shapes[:, -1] // 8) | 1)  # an odd number of cache lines
        offsets = np.append(0, np.cumsum(shapes.prod(axis=1)))
        runs = SampleRuns(
            starts=self._starts,
            stops=self._stops,
            offsets=offsets[:-1],
            corners=corners,
            shapes=shapes,
        )

        given = mixture.weights
        weights = np.ones(len(self._rows)) if given is None else given[self._rows]
        heaviest = weights.take(concatenated_ranges(self._starts, self._stops)).max()
        with np.errstate(over="ignore"):  # only outside the kept runs
            weights = weights / heaviest
        node_weights = aligned_zeros(1, offsets[-1])[0]
        threads = threads_for(costs.quadrature_ns(d, 0.0, len(weights)))
        variable_width.spread_variable_width(
            self._coordinates, self._widths, weights, runs, self._reach, node_weights, threads
        )

        least_weight = node_weights.mean() * math.exp(-(self._reach**2) / 2)
        kept = np.flatnonzero(node_weights > least_weight)
        run_of = np.searchsorted(offsets, kept, "right") - 1
        in_box = np.column_stack(np.divmod(kept - offsets[run_of], shapes[run_of, -1])[2 - d :])
        to_data = np.linalg.inv(self._to_nodes)
        centres = np.einsum("nk,jk->nj", in_box + corners[run_of], to_data, order="C")
        largest = node_weights.max()
        bandwidth = mixture.bandwidth.scaled(self._common_factor)
        log_weight = math.log(largest) + math.log(heaviest)
        return Quadrature(
            KernelMixture(
                centres, box_of(centres), bandwidth, weights=node_weights[kept] / largest
            ),
            log_weight - d * math.log(self._common_factor),
            log_weight,
        )
