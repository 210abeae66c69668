"""Which boxes of the space get a grid, and how fine. It depends on the model alone."""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import ranges
from densest._engine import costs
from densest._engine.neighbours.windows import WindowSum
from densest._engine.sums.grid.local_grid import GridRegion
from densest._engine.sums.grid.stencil import design
from densest._engine.sums.mixture import Terms, robust_centre
from densest._engine.threads import threads_for
from densest._engine.tree import Once
from densest._types import Flags, Floats, Ints

_TRIMS = (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2)  # shares of the samples beyond each face
_LEAST_SHARE = 0.03  # of the samples, for a block of their own


class GridResolution(NamedTuple):
    """A spacing and what goes with it, all in standard deviations."""

    spacing: float
    valid: float  # how far from the nearest samples a query is likely to be accepted
    reach: int

    def cells(self, box: Floats) -> float:
        ends = zip(*box.tolist(), strict=True)
        return math.prod(min(high - low, 1e30) / self.spacing + 12 for low, high in ends)

    def cost_ns(self, box: Floats) -> float:
        return self.cells(box) * costs.grid_cell_ns(box.shape[1], self.reach / self.spacing)


def choose_resolution(tolerance: float, d: int, n: int, level: int = 0) -> GridResolution:
    """The coarsest spacing that serves the bulk of the data, halved every four levels.

    A stencil's error at distance D is about (spacing / 2π)^8 (2000 + 4 D^8) on each axis. This is
    only a forecast: the proved bound decides what is accepted.
    """
    coarsest = 2 * math.pi * (tolerance / (d * 1e4)) ** (1 / 8)
    spacing = 0.6 * 2 ** (-(max(0, math.ceil(8 * math.log2(0.6 / coarsest))) + 2 * level) / 8)
    valid = min(2 * math.pi / spacing * (tolerance / 4) ** (1 / 8), 20.0)
    # Sizes are rounded up to powers of 1000, so that few stencils are ever designed.
    log_size = math.ceil(math.log(n + 1, 1000) - 0.1) * math.log(1000)
    return GridResolution(
        spacing, valid, math.ceil(math.sqrt(valid**2 + 2 * (log_size - math.log(tolerance))))
    )


class Layout:
    """The blocks of a model's grid. Planning goes only as far as a call's size can repay."""

    def __init__(self, terms: Terms, box: Floats | None, n_threads: int | None) -> None:
        """`box` is the samples' own, if it is known."""
        self._terms, d = terms, len(terms.whitening)
        self._centre = robust_centre(terms.samples)
        corners = terms.samples if box is None or np.count_nonzero(terms.whitening) > d else box
        threads = threads_for(corners.size, n_threads)
        self._box = ranges.whitened_box(corners, self._centre, terms.whitening, threads)
        self._widest = terms.widest_block()
        is_narrow = (self._box[1] / 2 - self._box[0] / 2).max() < self._widest / 2
        whole = _cheap_grid(terms, self._box) if is_narrow else None
        self._whole = None if whole is None else [_block(self._centre, *whole)]
        self._survey: Once[Survey] = Once()
        self._parts: Once[Parts] = Once()

    @property
    def blocks(self) -> list[GridRegion]:
        return self._whole or self._parts.get(self._find_parts, None).blocks

    def pays_for(self, m: int) -> bool:
        """Whether the grid beats the tree at m queries that are distributed like the samples."""
        if self._whole:
            return True
        n, d = self._terms.samples.shape
        m = costs.nominal_queries(m, n)
        if m * n * costs.pair_ns(d) < 6 * costs.PLANNING_NS:
            return False
        if m * self._survey.get(self._take_survey, None).saved_ns.sum() < 3 * costs.PLANNING_NS:
            return False
        parts = self._parts.get(self._find_parts, None)
        return m * parts.saved_ns > parts.fixed_ns

    def _take_survey(self, _: int | None) -> "Survey":
        terms = self._terms
        n, d = terms.samples.shape
        rows = terms.samples[:: n // min(costs.LAYOUT_SAMPLES, 128 + n // 128) | 1]
        with np.errstate(all="ignore"):
            keys = np.einsum("nk,jk->nj", rows - self._centre, terms.whitening, order="C")
        is_placed = (np.abs(keys) < 1e14).all(axis=1)
        rows, keys = rows[is_placed], keys[is_placed]
        if not len(keys):
            return Survey(rows, keys, np.zeros(0))
        window = np.full(d, costs.sum_window(d, terms.tolerance))
        near = (WindowSum(keys, window).count(keys, 1) - 1) * n / len(keys)
        return Survey(rows, keys, costs.grid_saving_ns(d, near) / len(keys))

    def _find_parts(self, _: int | None) -> "Parts":
        rows, keys, saved_ns = self._survey.get(self._take_survey, None)
        n, d = self._terms.samples.shape
        coarse, room = choose_resolution(self._terms.tolerance, d, n), costs.most_grid_cells(n, d)
        blocks, fixed_ns, total_saved_ns = [], 0.0, 0.0
        groups = _separate(keys, np.arange(len(keys)), 2 * coarse.reach + 8)
        for group in sorted(groups, key=len, reverse=True):
            # A small model may be asked far more queries than it has samples.
            gains = saved_ns[group] * max(n, costs.MANY_QUERIES)
            box, inside = _trim(keys[group], gains, self._box, coarse, room, self._widest)
            if inside.any():
                # Each block has a centre of its own, so that a distant one loses no accuracy.
                middle = group[np.abs(keys[group] - box.mean(axis=0)).max(axis=1).argmin()]
                blocks.append(_block(rows[middle].copy(), box - keys[middle], coarse))
                room -= coarse.cells(box)
                fixed_ns += costs.LOCAL_GRID_NS + coarse.cost_ns(box) + n * costs.grid_point_ns(d)
                total_saved_ns += saved_ns[group][inside].sum()
        return Parts(blocks, fixed_ns, total_saved_ns)


class Survey(NamedTuple):
    """A few of the samples, whitened, and each one's share of what a grid saves at a query."""

    rows: Floats
    keys: Floats
    saved_ns: Floats


class Parts(NamedTuple):
    blocks: list[GridRegion]
    fixed_ns: float  # to build them
    saved_ns: float  # at each query


def _block(centre: Floats, box: Floats, fine: GridResolution) -> GridRegion:
    return GridRegion(centre, box, design(fine.spacing, fine.reach))


def _widen(box: Floats, is_cut: Flags | np.bool_, fine: GridResolution) -> Floats:
    """Leave room for queries outside the samples, or where samples go on, for their reach."""
    outside = fine.valid if box.shape[1] == 3 else max(fine.valid, 8.0)
    return box + np.where(is_cut, fine.reach + 2 * fine.spacing, outside) * [[-1], [1]]


def _cheap_grid(terms: Terms, box: Floats) -> tuple[Floats, GridResolution] | None:
    """One grid for all the samples, if it costs less than a tree would, whatever their shape.

    A finer one accepts queries farther out, and is taken while it costs little beside the points.
    """
    n, d = terms.samples.shape
    for level in costs.LEVELS[d]:
        fine = choose_resolution(terms.tolerance, d, n, level)
        widened = _widen(box, np.False_, fine)
        allowed_ns = n * costs.REFINE_NS[d] + costs.LOCAL_GRID_NS / 8
        if not level:
            allowed_ns = n * costs.WALK_NS + costs.LOCAL_GRID_NS
        if fine.cost_ns(widened) <= allowed_ns and fine.cells(widened) <= costs.most_grid_cells(
            n, d
        ):
            return widened, fine
    return None


def _separate(keys: Floats, members: Ints, gap: float) -> list[Ints]:
    """Split the members at empty slabs wider than `gap`."""
    least = math.ceil(_LEAST_SHARE * len(keys))
    for column in keys[members].T:
        ordered = np.sort(column)[least - 1 : len(column) - least + 1]
        if len(ordered) > 1 and np.diff(ordered).max() > gap:
            is_low = column <= ordered[np.diff(ordered).argmax()]
            return _separate(keys, members[is_low], gap) + _separate(keys, members[~is_low], gap)
    return [members]


def _trim(
    keys: Floats, gains_ns: Floats, box: Floats, fine: GridResolution, room: float, widest: float
) -> tuple[Floats, Flags]:
    """The block that gains most for a group of points, and those of them that it serves."""
    ordered = np.sort(keys, axis=0)
    best, most_ns = (box, np.zeros(len(keys), bool)), 0.0
    for trimmed in sorted({int(share * len(keys)) for share in _TRIMS}):
        extent = ordered[[trimmed, -1 - trimmed]]
        if not trimmed and keys.shape[1] < 3:  # the rows that were not surveyed reach farther
            extent = extent + np.ptp(extent, axis=0) * [[-0.2], [0.2]]
            extent = np.clip(extent, box[0], box[1])
        is_cut = np.abs(box - extent) > fine.reach - fine.valid
        extent = np.where(is_cut, extent, box)
        widened = _widen(extent, is_cut, fine)
        inside = ((keys >= extent[0]) & (keys <= extent[1])).all(axis=1)
        gain_ns = gains_ns[inside].sum() - fine.cost_ns(widened) - costs.LOCAL_GRID_NS
        if (
            gain_ns > most_ns
            and fine.cells(widened) <= room
            and np.ptp(extent, axis=0).max() < widest
        ):
            best, most_ns = (widened, inside), gain_ns
    return best
