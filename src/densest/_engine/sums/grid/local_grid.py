"""One dense block of the grid: spread, convolve, and read off what the error bound accepts."""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import gather, moments, spread
from densest._engine import costs
from densest._engine.sums.grid.stencil import ORDER, Stencil, basis
from densest._engine.sums.mixture import EPSILON
from densest._engine.threads import CORES, threads_for
from densest._types import Floats

_HEADROOM = 0.125  # the share of a sum that a left-out term may be, in a cell marked safe


class GridGeometry(NamedTuple):
    """Where a grid lies; `lattice.pxd` reads it by position."""

    shape: tuple[int, ...]
    to_cells: Floats
    centre: Floats
    places: Floats  # (3, d), in cells: the centre's, then the lowest and the highest served
    basis: Floats


class GridRegion(NamedTuple):
    """A box of the whitened space, relative to a point in the data's units."""

    centre: Floats
    box: Floats  # (2, d)
    stencil: Stencil


def shape_of(box: Floats, spacing: float) -> tuple[int, ...]:
    """Lines are an odd number of cache lines long, and planes an odd number of lines."""
    *outer, last = (math.ceil(width / spacing) + ORDER for width in (box[1] - box[0]).tolist())
    return (*(length | 1 for length in outer), 8 * (math.ceil(last / 8) | 1))


class LocalGrid:
    """Σ w exp(-|A (q - x)|² / 2) over the samples, for queries in a block.

    `omitted` bounds what samples that were not passed can add. Given `integrated`, the `(2, 1)`
    range of queries to serve, and a stencil of cell means, each term is integrated up to q.
    """

    def __init__(
        self,
        samples: Floats,
        weights: Floats | None,
        whitening: Floats,
        block: GridRegion,
        tolerance: float,
        n_threads: int | None,
        omitted: float = 0.0,
        integrated: Floats | None = None,
    ) -> None:
        (n, d), stencil = samples.shape, block.stencil
        shape = shape_of(block.box, stencil.spacing)
        places = np.array([-block.box[0] / stencil.spacing, np.zeros(d), np.subtract(shape, ORDER)])
        frame = GridGeometry(shape, whitening / stencil.spacing, block.centre, places, basis())
        self._query_ns = costs.grid_point_ns(d)

        # A sum of n terms can be off by n roundings, so a tight tolerance sums in batches.
        batch = min(n, math.ceil(tolerance / (8 * EPSILON)))
        grids, reached = _convolved(frame, samples, weights, stencil, batch, n_threads)
        # Where samples lie beyond an edge, queries must keep the stencil's reach from it.
        places[1] += (reached[0] < places[1]) * (stencil.reach + 1)
        places[2] -= (reached[1] > places[2]) * (stencil.reach + 1)

        mass = n if weights is None else float(weights.sum())
        margin = mass * stencil.beyond + omitted + 1e-280
        # A place is off by the rounding of A (x - centre), and an exponent by that times distance.
        moved = (d + 3) * EPSILON * moments.amplification(whitening) * np.abs(block.box).max()
        rounding = EPSILON * (batch + n / batch) + 4 * d * (
            stencil.rounding + moved * stencil.reach * stencil.spacing
        )
        if integrated is not None:
            grids = np.cumsum(grids, axis=1) * stencil.spacing
            places[1:] = (integrated - block.box[0]) / stencil.spacing
            places[0] -= 0.5  # a running sum of cell means ends half a cell on
            margin *= 2 * stencil.reach * stencil.spacing  # the tails past the reach, summed
            rounding += EPSILON * (shape[0] + stencil.reach)

        spare = tolerance * (1 - _HEADROOM) / (1 + tolerance)
        safe = np.empty(grids.shape[1], np.uint8)
        threads = threads_for(len(safe), n_threads)
        spread.compare(grids, (1 + spare) / (1 + rounding), margin, safe, threads)
        for axis in range(d):  # a cell is safe if all the nodes of its stencil are
            for nodes in (1, 2, 4):
                step = nodes * math.prod(shape[axis + 1 :])
                safe[:-step] &= safe[step:]
        bounds = (tolerance, _HEADROOM, margin, rounding)
        self._gatherer = gather.Gatherer(frame, grids, safe, bounds)

    def evaluate(
        self,
        queries: Floats,
        log: bool,
        log_unit: float,
        log_scale: float,
        own: Floats | None,
        log_floor: Floats | None,
        n_threads: int | None,
    ) -> tuple[Floats, int]:
        """The sums less `own`, times exp(log_unit + log_scale); and how many are NaN, refused."""
        values = np.empty(len(queries))
        threads = threads_for(len(queries) * self._query_ns, n_threads)
        return values, self._gatherer.evaluate(
            queries, values, log, log_unit, log_scale, own, log_floor, threads
        )


def _convolved(
    frame: GridGeometry,
    samples: Floats,
    weights: Floats | None,
    stencil: Stencil,
    batch: int,
    n_threads: int | None,
) -> tuple[Floats, Floats]:
    """The grids of values and of upper values, and the range of the samples' places."""
    (n, d), cells = samples.shape, math.prod(frame.shape)
    # The number of copies sets the order of the sums, so it must not follow the caller's threads.
    spread_ns = batch * costs.grid_point_ns(d)
    copies = min(threads_for(spread_ns, CORES), costs.grid_copies(cells, n))
    threads = min(copies, threads_for(spread_ns, n_threads))
    grids = aligned_zeros(max(2, copies), cells)
    if batch == n:
        reached = spread.spread(frame, samples, weights, grids[:copies], threads)
    else:
        total, ranges = np.zeros(cells), []
        for start in range(0, n, batch):
            part = slice(start, start + batch)
            given = None if weights is None else weights[part]
            ranges.append(spread.spread(frame, samples[part], given, grids[:copies], threads))
            for grid in grids[:copies]:
                total += grid
                grid[:] = 0
        grids[0], copies = total, 1
        reached = np.array([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))])
    threads = threads_for(cells * costs.grid_cell_ns(d, stencil.taps.shape[1]), n_threads)
    spread.convolve(grids, frame.shape, copies, stencil.taps, threads)
    return (grids if len(grids) == 2 else grids[:2].copy()), reached


def aligned_zeros(rows: int, columns: int) -> Floats:
    memory = np.zeros(rows * columns + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + rows * columns].reshape(rows, columns)
