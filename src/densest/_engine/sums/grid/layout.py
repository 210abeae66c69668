"""Which regions of space get a grid, and how fine. It depends on the mixture alone.

Boxes and points are in whitened coordinates, so lengths are in bandwidths.
"""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import ranges
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.neighbours.windows import WindowSum
from densest._engine.numbers import rough_median
from densest._engine.sums.grid.local_grid import GridRegion
from densest._engine.sums.grid.resolution import GridResolution, choose_resolution
from densest._engine.sums.mixture import KernelMixture
from densest._engine.threads import threads_for
from densest._types import Flags, Floats, Ints

_TRIMS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2)  # fractions of a group to leave beyond each face
_SMALLEST_GROUP = 0.03  # the fraction of the centres that may have a region of their own


class Probes(NamedTuple):
    """A subsample of the centres, which stands in for the queries."""

    centres: Floats
    whitened: Floats
    saved_ns: Floats  # each one's part of what a grid saves at the average query


def probe(mixture: KernelMixture, origin: Floats, tolerance: float) -> Probes:
    n, d = mixture.centres.shape
    centres = mixture.centres[:: n // min(costs.LAYOUT_SAMPLES, 128 + n // 128) | 1]
    with np.errstate(all="ignore"):
        whitened = mixture.bandwidth.whiten(centres - origin)
    is_precise = (np.abs(whitened) < 1e14).all(axis=1)
    centres, whitened = centres[is_precise], whitened[is_precise]
    if not len(whitened):
        return Probes(centres, whitened, np.zeros(0))
    window = np.full(d, costs.visited_width(d, tolerance))
    neighbours = (WindowSum(whitened, window).count(whitened) - 1) * n / len(whitened)
    return Probes(centres, whitened, costs.grid_saving_ns(d, neighbours) / len(whitened))


class _DenseRegions(NamedTuple):
    regions: list[GridRegion]
    build_ns: float
    saved_ns: float  # at the average query


class Layout:
    """One region around all centres if that is cheap, or else regions around their dense groups.

    Finding the groups takes time too, so `pays_for` goes only as far as a call can repay.
    """

    def __init__(self, mixture: KernelMixture, tolerance: float) -> None:
        self._mixture, self._tolerance = mixture, tolerance
        self._n, self._d = mixture.centres.shape
        self._origin, whitening = rough_median(mixture.centres), mixture.bandwidth.whitening
        points = mixture.centres if np.count_nonzero(whitening) > self._d else mixture.box
        self._box = ranges.whitened_box(points, self._origin, whitening, threads_for(points.size))
        self._widest = mixture.bandwidth.widest_grid(tolerance)
        self._single_region = self._cheap_single_region()

    @property
    def regions(self) -> list[GridRegion]:
        return [self._single_region] if self._single_region else self._dense_regions.regions

    def pays_for(self, m: int) -> bool:
        """Whether grids beat the tree at m queries that are distributed like the centres."""
        if self._single_region:
            return True
        m = costs.amortised_queries(m, self._n)
        return (
            m * self._n * costs.pair_ns(self._d) >= 6 * costs.PLANNING_NS
            and m * self._probes.saved_ns.sum() >= 3 * costs.PLANNING_NS
            and m * self._dense_regions.saved_ns > self._dense_regions.build_ns
        )

    def total_ns(self, m: int) -> float:
        if self._single_region:
            return (self._n + m) * costs.grid_point_ns(self._d)
        left_ns = self._probes.saved_ns.sum() - self._dense_regions.saved_ns
        return self._dense_regions.build_ns + m * left_ns

    def _cheap_single_region(self) -> GridRegion | None:
        """A region around all centres, if it costs less than a tree would whatever their shape.

        A finer grid resolves queries farther out, and is taken while it costs little beside them.
        """
        n, d = self._n, self._d
        if not (self._box[1] / 2 - self._box[0] / 2).max() < self._widest / 2:
            return None
        for refinement in costs.REFINEMENTS[d - 1]:
            resolution = choose_resolution(self._tolerance, d, n, refinement)
            box = _padded(self._box, np.False_, resolution)
            if refinement:
                allowed_ns = n * costs.REFINEMENT_NS[d - 1] + costs.LOCAL_GRID_NS / 8
            else:
                allowed_ns = n * costs.WALK_NS + costs.LOCAL_GRID_NS
            fits_in_memory = resolution.cells(box) <= costs.most_grid_cells(n, d)
            if fits_in_memory and resolution.cost_ns(box) <= allowed_ns:
                return GridRegion(self._origin, box, resolution.stencil())
        return None

    @cached
    def _probes(self) -> Probes:
        return probe(self._mixture, self._origin, self._tolerance)

    @cached
    def _dense_regions(self) -> _DenseRegions:
        (centres, whitened, saved_ns), n, d = self._probes, self._n, self._d
        resolution = choose_resolution(self._tolerance, d, n)
        regions, cells_left, build_ns, total_saved_ns = [], costs.most_grid_cells(n, d), 0.0, 0.0
        groups = _split_at_gaps(whitened, np.arange(len(whitened)), 2 * resolution.reach + 8)
        for group in sorted(groups, key=len, reverse=True):
            gains_ns = saved_ns[group] * costs.lifetime_queries(n)
            box, is_inside = self._best_box(whitened[group], gains_ns, resolution, cells_left)
            if is_inside.any():
                # Each region has an origin of its own, so that a distant one loses no accuracy.
                middle = group[np.abs(whitened[group] - box.mean(axis=0)).max(axis=1).argmin()]
                origin = centres[middle].copy()
                regions.append(GridRegion(origin, box - whitened[middle], resolution.stencil()))
                cells_left -= resolution.cells(box)
                build_ns += costs.LOCAL_GRID_NS + resolution.cost_ns(box)
                build_ns += n * costs.grid_point_ns(d)
                total_saved_ns += saved_ns[group][is_inside].sum()
        return _DenseRegions(regions, build_ns, total_saved_ns)

    def _best_box(
        self, points: Floats, gains_ns: Floats, resolution: GridResolution, most_cells: float
    ) -> tuple[Floats, Flags]:
        """The box that saves most for a group of probes, and which of them it holds."""
        ordered = np.sort(points, axis=0)
        best, best_gain_ns = (self._box, np.zeros(len(points), bool)), 0.0
        for trimmed in sorted({int(fraction * len(points)) for fraction in _TRIMS}):
            extent = ordered[[trimmed, -1 - trimmed]]
            if not trimmed and self._d < 3:  # the centres that are not probes reach farther
                extent = extent + np.ptp(extent, axis=0) * [[-0.2], [0.2]]
                extent = np.clip(extent, self._box[0], self._box[1])
            is_cut = np.abs(self._box - extent) > resolution.reach - resolution.resolved_distance
            extent = np.where(is_cut, extent, self._box)
            box = _padded(extent, is_cut, resolution)
            is_inside = ((points >= extent[0]) & (points <= extent[1])).all(axis=1)
            gain_ns = gains_ns[is_inside].sum() - resolution.cost_ns(box) - costs.LOCAL_GRID_NS
            if (
                gain_ns > best_gain_ns
                and resolution.cells(box) <= most_cells
                and np.ptp(extent, axis=0).max() < self._widest
            ):
                best, best_gain_ns = (box, is_inside), gain_ns
        return best


def _padded(box: Floats, is_cut: Flags | np.bool_, resolution: GridResolution) -> Floats:
    """Add room for queries outside the centres; or, at a face that cuts them, for the stencil."""
    distance = resolution.resolved_distance
    outside = distance if box.shape[1] == 3 else max(distance, 8.0)
    return box + np.where(is_cut, resolution.reach + 2 * resolution.spacing, outside) * [[-1], [1]]


def _split_at_gaps(points: Floats, members: Ints, gap: float) -> list[Ints]:
    """Split the members into groups wherever a column has an empty stretch wider than `gap`."""
    least = math.ceil(_SMALLEST_GROUP * len(points))
    for column in points[members].T:
        ordered = np.sort(column)[least - 1 : len(column) - least + 1]
        if len(ordered) > 1 and np.diff(ordered).max() > gap:
            is_low = column <= ordered[np.diff(ordered).argmax()]
            low, high = members[is_low], members[~is_low]
            return _split_at_gaps(points, low, gap) + _split_at_gaps(points, high, gap)
    return [members]
