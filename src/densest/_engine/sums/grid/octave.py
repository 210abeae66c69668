"""Gaussians whose widths lie within an octave, as Gaussians of one width on a lattice.

One of width f is one of width a convolved with one of width √(f² - a²). The trapezoid rule turns
that integral into a sum over a lattice, with the same small relative error at any distance.
Lengths here are in nodes of the lattice. docs/accuracy.md has the bound.
"""

import math
from dataclasses import replace

import numpy as np

from densest._compiled import blur
from densest._engine import costs
from densest._engine.sums.grid.local_grid import aligned_zeros
from densest._engine.sums.mixture import Terms, robust_centre
from densest._engine.threads import threads_for
from densest._engine.tree import Index
from densest._types import Floats, Ints

_LEAF_WIDTH = 96.0
_LONGEST_RUN = 1 << 16  # bounds both a task's time and the rounding of a node's sum


class BandwidthOctave:
    """Some rows of the terms, whose factors are between `least` and twice that.

    They are cut into runs of nearby samples. `keep` picks the runs that get a lattice.
    """

    def __init__(
        self, terms: Terms, rows: Ints, least: float, reach: float, n_threads: int | None
    ) -> None:
        assert terms.factors is not None
        self._terms, self._reach, d = terms, reach, len(terms.whitening)
        self._common = least / math.sqrt(2)
        log_aliasing = math.log(17 * d / min(terms.tolerance, 1e-3))
        spacing = least / 2 * math.pi * math.sqrt(2 / log_aliasing)
        samples, self._to_nodes = terms.samples.take(rows, axis=0), terms.whitening / spacing
        self.centre = robust_centre(samples)
        index = Index(
            samples,
            costs.OCTAVE_LEAF_SIZE,
            n_threads,
            None,
            self.centre,
            self._to_nodes,
            _LEAF_WIDTH,
        )
        self._places, self._rows = index.tree.keys(), rows.take(index.tree.order)
        self._widths = np.sqrt((terms.factors.take(self._rows) / least) ** 2 - 0.5)
        self._widths *= least / spacing

        cuts, (starts, _, boxes, _) = index.tree.cuts(_LONGEST_RUN), index.tree.leaves()
        self._runs = np.column_stack([cuts[:-1], cuts[1:]])
        self._boxes = boxes[np.searchsorted(starts, cuts[:-1], "right") - 1]
        self._halos = np.maximum.reduceat(self._widths, cuts[:-1])[:, None] * reach + 1
        farthest = terms.widest_block() / 8  # the parts get only a share of the tolerance
        self.keep(np.flatnonzero((np.abs(self._boxes) < farthest).all(axis=(1, 2))))

    def keep(self, runs: Ints) -> None:
        self._runs, self._boxes, self._halos = (
            self._runs[runs],
            self._boxes[runs],
            self._halos[runs],
        )

    @property
    def rows(self) -> Ints:
        """The terms' rows that the runs hold."""
        return self._rows.take(Index.positions_in(*self._runs.T))

    def forecast(self, probes: Floats) -> tuple[Floats, Floats, Floats]:
        """For each run: its nodes, the cost of its lattice, and the tree's time at a mean probe."""
        counts, d = self._runs[:, 1] - self._runs[:, 0], probes.shape[1]
        extents = self._boxes[:, 1] - self._boxes[:, 0]
        nodes = (extents + 2 * self._halos + 8).prod(axis=1)
        window = costs.sum_window(d, self._terms.tolerance) * self._halos / self._reach
        with np.errstate(all="ignore"):
            places = np.einsum("qk,jk->jq", probes - self.centre, self._to_nodes)
        is_near = np.ones((len(counts), len(probes)), bool)
        for column, low, high in zip(
            places, *self._boxes.transpose(1, 2, 0)[..., None], strict=True
        ):
            is_near &= (low - window / 2 < column) & (column < high + window / 2)
        pairs = is_near.mean(axis=1) * counts * (window / (window + extents)).prod(axis=1)
        return nodes, costs.nodes_ns(d, nodes, counts), pairs * costs.adaptive_pair_ns(d)

    def as_terms(self, rtol: float, n_threads: int | None) -> tuple[Terms, float, float]:
        """The lattices' terms, relative to `centre`; the log units of their weights, and sum."""
        terms, d = self._terms, len(self.centre)
        corners = np.floor(self._boxes[:, 0] - self._halos).astype(np.int64)
        shapes = np.ceil(self._boxes[:, 1] + self._halos).astype(np.int64) + 1 - corners
        shapes[:, -1] = 8 * (-(-shapes[:, -1] // 8) | 1)
        offsets = np.append(0, np.cumsum(shapes.prod(axis=1)))
        lines = np.ones((len(shapes), 2 - d), np.int64)
        table = np.column_stack([self._runs, offsets[:-1], 0 * lines, corners, lines, shapes])
        weights = np.ones(len(self._rows)) if terms.weights is None else terms.weights[self._rows]
        heaviest = weights.take(Index.positions_in(*self._runs.T)).max()
        nodes = aligned_zeros(1, offsets[-1])[0]
        threads = threads_for(costs.nodes_ns(d, 0, len(weights)), n_threads)
        with np.errstate(over="ignore"):  # only outside the runs
            blur.blur(
                self._places, self._widths, weights / heaviest, table, self._reach, nodes, threads
            )

        kept = np.flatnonzero(nodes > nodes.mean() * math.exp(-(self._reach**2) / 2))
        runs = np.searchsorted(offsets, kept, "right") - 1
        places = np.column_stack(np.divmod(kept - offsets[runs], shapes[runs, -1])[2 - d :])
        points = np.einsum(
            "nk,jk->nj", places + corners[runs], np.linalg.inv(self._to_nodes), order="C"
        )
        largest = nodes.max()
        lattice = replace(
            terms,
            samples=points,
            whitening=terms.whitening / self._common,
            rtol=rtol,
            weights=nodes[kept] / largest,
            factors=None,
        )
        log_weight = math.log(largest) + math.log(heaviest)
        return lattice, log_weight, log_weight - d * math.log(self._common)
