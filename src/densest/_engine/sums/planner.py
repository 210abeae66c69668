"""Kernel sums with a bounded relative error at every query. This module picks the route."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from densest._engine import costs
from densest._engine.kernels import Form, Kernel
from densest._engine.sums.gradient import FirstMoments
from densest._engine.sums.mixture import Request, Terms, box_of
from densest._engine.sums.tree_sum import TreeSum
from densest._engine.tree import Once
from densest._types import Floats, Ints

if TYPE_CHECKING:
    from densest._engine.sums.adaptive import AdaptiveGridRoute
    from densest._engine.sums.grid.route import GridRoute

LOG_UNDERFLOW = -746.0  # a smaller exponential rounds to 0


class KernelSum:
    """S(q) = Σ w f^-d K(A (q - x) / f) over samples x, with weights w and factors f.

    K has mass 1 and unit covariance, and the whitening matrix A is lower triangular. The route
    depends on the arguments and the queries alone; what is kept between calls changes only time.
    """

    def __init__(
        self,
        samples: Floats,
        whitening: Floats,
        kernel: Kernel,
        rtol: float,
        *,
        weights: Floats | None = None,
        factors: Floats | None = None,
        box: Floats | None = None,
        by_terms: bool = False,
    ) -> None:
        """`box` is the samples' range, if it is known. `by_terms` rules out grids."""
        self._terms = terms = Terms(samples, whitening, kernel, rtol, weights, factors)
        self._box = box
        n, d = samples.shape
        is_possible = costs.grid_is_possible if factors is None else costs.octave_grids_are_possible
        self._may_use_grid = (
            kernel.form == Form.GAUSSIAN and not by_terms and is_possible(n, d, terms.tolerance)
        )
        self._tree: Once[TreeSum] = Once()
        self._cumulative: Once[TreeSum] = Once()
        if self._may_use_grid:
            self._grid: Once[GridRoute | AdaptiveGridRoute] = Once()
            self._flat: Once[TreeSum] = Once()
            self._first_moments: Once[FirstMoments] = Once()

    @classmethod
    def of(cls, terms: Terms, by_terms: bool = False) -> "KernelSum":
        return cls(
            terms.samples,
            terms.whitening,
            terms.kernel,
            terms.rtol,
            weights=terms.weights,
            factors=terms.factors,
            box=box_of(terms.samples),
            by_terms=by_terms,
        )

    def evaluate(
        self,
        queries: Floats,
        *,
        log: bool = True,
        log_scale: float = 0.0,
        leave_out: Ints | None = None,
        log_floor: Floats | None = None,
        n_threads: int | None = None,
    ) -> Floats:
        """exp(log_scale) S, or its logarithm. S is within rtol · max(S, exp(log_floor)).

        A query that leaves a sample out (-1 is none) need not be at that sample.
        """
        grid = self._grid_for(len(queries), n_threads) if self._may_use_grid else None
        if grid is None:
            tree = self._tree.get(self._build_tree, n_threads)
            values = tree.evaluate(queries, log, log_scale, leave_out, log_floor, n_threads)
            if log and self._terms.kernel.form == Form.EXPONENTIAL:
                request = Request(queries, log, log_scale, leave_out, log_floor, n_threads)
                self._mend_overflow(values, request)
            return values

        request = Request(queries, log, log_scale, leave_out, log_floor, n_threads)
        values, n_refused = grid.evaluate(request)
        if n_refused == len(queries):
            return self._refused(request)
        if n_refused:
            rows = np.flatnonzero(np.isnan(values))
            values[rows] = self._refused(request.of_rows(rows))
        return values

    def gradient(self, queries: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """log S and its gradient, for the Gaussian kernel."""
        found = self._gradient_on_grids(queries, n_threads) if self._may_use_grid else None
        if found is None:
            return self._tree.get(self._build_tree, n_threads).gradient(queries, n_threads)
        logs, slopes = found
        rows = np.flatnonzero(~(logs > -1e4))  # a ratio of such sums has lost its last digits
        if len(rows):
            tree = self._tree.get(self._build_tree, n_threads)
            logs[rows], slopes[rows] = tree.gradient(queries[rows], n_threads)
        return logs, slopes

    def below(self, queries: Floats, n_threads: int | None = None) -> Floats:
        """In one column, Σ w F(A (q - x) / f) for the kernel's distribution function F."""
        grid = self._grid_for(len(queries), n_threads) if self._may_use_grid else None
        if grid is None:
            return self._cumulative.get(self._build_cumulative, n_threads).below(queries, n_threads)
        values, n_refused = grid.below(queries, n_threads)
        if n_refused:
            rows = np.flatnonzero(np.isnan(values))
            tree = self._cumulative.get(self._build_cumulative, n_threads)
            values[rows] = tree.below(queries[rows], n_threads)
        return values

    def _gradient_on_grids(
        self, queries: Floats, n_threads: int | None
    ) -> tuple[Floats, Floats] | None:
        if self._terms.factors is not None:
            bands = cast("AdaptiveGridRoute | None", self._grid_for(len(queries), n_threads))
            return None if bands is None else bands.gradient(queries, n_threads)
        if not costs.gradient_pays_on_grids(len(queries), *self._terms.samples.shape):
            return None
        sums = self._first_moments.get(self._build_first_moments, n_threads)
        return sums.gradient(queries, n_threads) if sums.can_serve else None

    def _refused(self, request: Request) -> Floats:
        """`evaluate` for the queries that the model's grid refused."""
        rows = self._in_reach(request)
        if rows is None:
            return self._by_tilts_or_terms(request)
        values = np.full(len(request.queries), -np.inf if request.log else 0.0)
        if len(rows):
            values[rows] = self._by_tilts_or_terms(request.of_rows(rows))
        return values

    def _in_reach(self, request: Request) -> Ints | None:
        """The queries whose sums may be above their floors, and above underflow; None for all."""
        terms, (queries, log, log_scale, _, log_floor, _) = self._terms, request
        if self._box is None or terms.factors is not None or (log and log_floor is None):
            return None
        log_top, deviations = self._envelope
        least: Floats | float = -math.inf if log else LOG_UNDERFLOW - log_scale
        if log_floor is not None:
            least = np.maximum(log_floor + math.log(terms.tolerance / 2), least)
        reach = np.sqrt(2 * np.maximum(log_top - least, 0))
        is_near = np.ones(len(queries), bool)
        with np.errstate(over="ignore"):
            for column, low, high, deviation in zip(queries.T, *self._box, deviations, strict=True):
                room = reach * (1.001 * deviation)
                is_near &= (column >= low - room) & (column <= high + room)
        return np.flatnonzero(is_near)

    @cached_property
    def _envelope(self) -> tuple[float, Floats]:
        """A bound on log S, and the kernel's standard deviation in each column."""
        terms = self._terms
        n, d = terms.samples.shape
        mass = n if terms.weights is None else n * terms.weights.max()
        deviations = np.hypot.reduce(np.linalg.inv(terms.whitening), axis=1)
        return math.log(mass) + terms.kernel.log_peak(d), deviations

    def _by_tilts_or_terms(self, request: Request) -> Floats:
        m, n_threads = len(request.queries), request.n_threads
        if costs.direct_beats_tree(m, *self._terms.samples.shape):
            tree = self._flat.get(self._build_flat, n_threads)
        else:
            tree = self._tree.get(self._build_tree, n_threads)
        logs = None
        if m > costs.SMALLEST_CLUSTER and not tree.index.is_flat and self._terms.factors is None:
            from densest._engine.sums.grid.tilted import TiltedGridRoute

            tilter = TiltedGridRoute(self._terms, tree, n_threads)
            logs = tilter.logs(request.queries, request.leave_out, request.log_floor)
        if logs is None:
            return tree.evaluate(*request)
        rows = np.flatnonzero(np.isnan(logs))
        logs[rows] = tree.evaluate(*request.of_rows(rows).in_logs())
        logs += request.log_scale
        if request.log:
            return logs
        with np.errstate(over="ignore"):  # NumPy's exp is slow where it underflows
            return np.exp(logs, out=np.zeros_like(logs), where=logs > LOG_UNDERFLOW)

    def _grid_for(self, m: int, n_threads: int | None) -> "GridRoute | AdaptiveGridRoute | None":
        n, d = self._terms.samples.shape
        if not costs.grid_is_worth_planning(m, n, d):
            return None
        grid = self._grid.get(self._plan_grid, n_threads)
        return grid if grid.pays_for(m) else None

    def _mend_overflow(self, logs: Floats, request: Request) -> None:
        """Where a squared distance overflows, an exponential's logarithm is minus the distance."""
        log_floor, request = request.log_floor, request.in_logs()._replace(log_floor=None)
        for shrink in (2.0**-450, 2.0**-900):
            lost = np.isinf(logs) if log_floor is None else np.isinf(logs) & (log_floor < -1e150)
            if not lost.any():
                return
            terms = replace(self._terms, whitening=self._terms.whitening * shrink)
            rows = np.flatnonzero(lost)
            tree = TreeSum(terms, self._leaf_size(), request.n_threads)
            with np.errstate(over="ignore"):
                logs[rows] = tree.evaluate(*request.of_rows(rows)) / shrink

    def _plan_grid(self, n_threads: int | None) -> "GridRoute | AdaptiveGridRoute":
        if self._terms.factors is None:
            from densest._engine.sums.grid.route import GridRoute

            return GridRoute(self._terms, self._box, n_threads)
        from densest._engine.sums.adaptive import AdaptiveGridRoute

        return AdaptiveGridRoute(self._terms, KernelSum, n_threads)

    def _leaf_size(self) -> int:
        terms, width = self._terms, math.inf
        n, d = terms.samples.shape
        if n > costs.SMALLEST_TREE and self._box is not None and terms.kernel.form == Form.GAUSSIAN:
            ends = zip(*self._box.tolist(), terms.whitening.diagonal().tolist(), strict=True)
            width = math.hypot(*((high - low) * scale for low, high, scale in ends))
        return costs.sum_leaf_size(n, d, terms.kernel.is_compact, width)

    def _build_tree(self, n_threads: int | None) -> TreeSum:
        return TreeSum(self._terms, self._leaf_size(), n_threads)

    def _build_flat(self, n_threads: int | None) -> TreeSum:
        return TreeSum(self._terms, len(self._terms.samples), n_threads)

    def _build_first_moments(self, _: int | None) -> FirstMoments:
        return FirstMoments(self._terms, KernelSum)

    def _build_cumulative(self, n_threads: int | None) -> TreeSum:
        return TreeSum(self._terms, self._leaf_size(), n_threads, cumulative=True)
