"""A Gaussian sum on one dense grid: spread the centres, convolve, and interpolate at the queries.

These are the steps of a non-uniform FFT, but with a direct convolution, whose error is local. A
second grid bounds that error, and a query is resolved only where the bound is within tolerance.
"""

import math
from typing import NamedTuple

import numpy as np

from densest._compiled import convolution, gather, spread
from densest._compiled.constants import SPLINE_ORDER
from densest._compiled.records import GridErrorBound, GridGeometry
from densest._engine import costs
from densest._engine.numbers import EPSILON, aligned_zeros
from densest._engine.sums.grid.stencil import Stencil, spline_basis
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Request
from densest._engine.threads import CORES, threads_for
from densest._types import Flags, Floats

# In a certified cell, a left-out term may be up to this fraction of the sum.
_LEFT_OUT_FRACTION = 0.125


class GridRegion(NamedTuple):
    """The part of space that one local grid covers."""

    origin: Floats  # in the data's units
    box: Floats  # (2, d), in whitened coordinates about the origin
    stencil: Stencil


class Core(NamedTuple):
    """Blocks of a grid's cells that lie deep within those where every query is resolved."""

    origin: Floats  # in the data's units
    blocks: Floats  # (k, d): their middles, in whitened coordinates about the origin
    block_radius: float
    holds: Flags  # for each centre, whether it is in one of them


class LocalGrid:
    """Σ w exp(-|A (q - x)|² / 2) over a mixture's centres, for queries in a region.

    `omitted` bounds what further centres, which the caller left out of the mixture, can add.
    Given `cdf_range`, the `(2, 1)` range of the queries to resolve, and a stencil of cell means,
    each term is integrated up to q.
    """

    def __init__(
        self,
        mixture: KernelMixture,
        region: GridRegion,
        tolerance: float,
        *,
        omitted: float = 0.0,
        cdf_range: Floats | None = None,
    ) -> None:
        (n, d), stencil, spacing = mixture.centres.shape, region.stencil, region.stencil.spacing
        shape = _padded_shape(region.box, spacing)
        geometry = GridGeometry(
            shape=shape,
            to_cells=mixture.bandwidth.whitening / spacing,
            origin=region.origin,
            origin_in_cells=-region.box[0] / spacing,
            low=np.zeros(d),
            high=np.subtract(shape, float(SPLINE_ORDER)),
            basis=spline_basis(),
        )
        self._query_ns = costs.grid_point_ns(d)

        # A sum of n terms can be off by n roundings, so a tight tolerance sums in batches.
        batch = min(n, math.ceil(tolerance / (8 * EPSILON)))
        grids, (lowest, highest) = _spread_and_convolve(geometry, mixture, stencil, batch)
        # Where centres lie beyond an edge, queries must keep the stencil's reach from it.
        geometry = geometry._replace(
            low=geometry.low + (lowest < geometry.low) * (stencil.reach + 1),
            high=geometry.high - (highest > geometry.high) * (stencil.reach + 1),
        )

        absolute_error = mixture.total_weight * stencil.beyond_reach + omitted + 1e-280
        # A coordinate is off by the rounding of A (x - origin); an exponent by that times distance.
        gain = mixture.bandwidth.rounding_gain
        coordinate_error = (d + 3) * EPSILON * gain * np.abs(region.box).max()
        rounding = EPSILON * (batch + n / batch) + 4 * d * (
            stencil.rounding + coordinate_error * stencil.reach * spacing
        )
        if cdf_range is not None:
            grids = np.cumsum(grids, axis=1) * spacing
            low, high = (cdf_range - region.box[0]) / spacing
            # A running sum of cell means ends half a cell further on.
            shifted = geometry.origin_in_cells - 0.5
            geometry = geometry._replace(origin_in_cells=shifted, low=low, high=high)
            absolute_error *= 2 * stencil.reach * spacing  # the tails past the reach, summed
            rounding += EPSILON * (shape[0] + stencil.reach)

        # In a certified cell the bound holds everywhere, so the second grid need not be read.
        allowed = tolerance * (1 - _LEFT_OUT_FRACTION) / (1 + tolerance)
        values, upper_values = grids
        is_certified = gather.certify_nodes(
            values,
            upper_values,
            (1 + allowed) / (1 + rounding),
            absolute_error,
            threads_for(len(values)),
        )
        for axis in range(d):  # a cell is certified if all 8 nodes of its spline are, on each axis
            for nodes in (1, 2, 4):
                step = nodes * math.prod(shape[axis + 1 :])
                is_certified[:-step] &= is_certified[step:]
        self._region, self._geometry, self._is_certified = region, geometry, is_certified
        bound = GridErrorBound(
            tolerance=tolerance,
            max_own_fraction=_LEFT_OUT_FRACTION,
            absolute_error=absolute_error,
            relative_rounding=rounding,
        )
        self._interpolator = gather.Interpolator(
            geometry, values, upper_values, is_certified, bound
        )

    def evaluate(
        self, request: Request, log_unit: float, left_out: Floats | None
    ) -> tuple[Floats, int]:
        """Answer for S = exp(log_unit) (sum - left_out), with NaN where it is unresolved.

        Also gives the number of NaNs.
        """
        queries = request.queries
        values = np.empty(len(queries))
        n_unresolved = self._interpolator.evaluate(
            queries,
            values,
            request.log,
            log_unit,
            request.log_scale,
            left_out,
            request.log_floor,
            threads_for(len(queries) * self._query_ns),
        )
        return values, n_unresolved

    def core(self, centres: Floats) -> Core:
        """The blocks of cells that lie deep among certified ones, and the centres in them."""
        geometry, d, size = self._geometry, centres.shape[1], costs.CORE_BLOCK
        width = size * self._region.stencil.spacing
        is_core = self._is_certified.reshape(geometry.shape)[(slice(None, None, size),) * d] != 0
        # Empty blocks around them keep the erosion below from wrapping around.
        is_core = np.pad(is_core, (1, SPLINE_ORDER))
        for axis in np.repeat(range(d), math.ceil(costs.CORE_DEPTH / width)):
            is_core &= np.roll(is_core, 1, axis) & np.roll(is_core, -1, axis)
        coarse = geometry._replace(
            shape=is_core.shape,
            to_cells=geometry.to_cells / size,
            origin_in_cells=geometry.origin_in_cells / size + 1,
            low=np.zeros(d),
            high=np.subtract(is_core.shape, float(SPLINE_ORDER)),
        )
        holds = spread.is_in_cells(
            coarse, centres, is_core.ravel().view(np.uint8), threads_for(centres.size)
        )
        # A point belongs to the block with the nearest centre, so it is within half a diagonal.
        blocks = (np.argwhere(is_core) - coarse.origin_in_cells) * width
        return Core(
            geometry.origin, np.ascontiguousarray(blocks), 0.501 * width * math.sqrt(d), holds
        )

    def values_and_errors(self, queries: Floats) -> tuple[Floats, Floats]:
        """The sums, or NaN outside the region, and their errors where they exceed the tolerance."""
        values, errors = np.empty(len(queries)), np.zeros(len(queries))
        threads = threads_for(len(queries) * self._query_ns)
        self._interpolator.evaluate(queries, values, False, 0.0, 0.0, None, None, threads, errors)
        return values, errors


def _padded_shape(box: Floats, spacing: float) -> tuple[int, ...]:
    """Odd strides avoid cache conflicts: an odd number of cache lines, and of lines in a plane."""
    *outer, last = (
        math.ceil(width / spacing) + SPLINE_ORDER for width in (box[1] - box[0]).tolist()
    )
    return (*(length | 1 for length in outer), 8 * (math.ceil(last / 8) | 1))


def _spread_and_convolve(
    geometry: GridGeometry, mixture: KernelMixture, stencil: Stencil, batch: int
) -> tuple[Floats, Floats]:
    """The `(2, cells)` grids of values and of upper bounds, and the centres' range in cells."""
    centres, weights = mixture.centres, mixture.weights
    (n, d), cells = centres.shape, math.prod(geometry.shape)
    # The number of copies sets the order of the sums, so it must not follow the caller's threads.
    spread_ns = batch * costs.grid_point_ns(d)
    copies = min(threads_for(spread_ns, CORES), costs.grid_copies(cells, n))
    threads = min(copies, threads_for(spread_ns))
    grids = aligned_zeros(max(2, copies), cells)
    if batch == n:
        centre_range = spread.spread(geometry, centres, weights, grids[:copies], threads)
    else:
        total, ranges = np.zeros(cells), []
        for start in range(0, n, batch):
            rows = slice(start, start + batch)
            given = None if weights is None else weights[rows]
            ranges.append(spread.spread(geometry, centres[rows], given, grids[:copies], threads))
            for grid in grids[:copies]:
                total += grid
                grid[:] = 0
        grids[0], copies = total, 1
        centre_range = np.array([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))])
    threads = threads_for(cells * costs.grid_cell_ns(d, stencil.taps.shape[1]))
    convolution.convolve(grids, geometry.shape, copies, stencil.taps, threads)
    return (grids if len(grids) == 2 else grids[:2].copy()), centre_range
