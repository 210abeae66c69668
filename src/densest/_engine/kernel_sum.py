"""Kernel sums with a bounded relative error at every query. This module picks the route."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from densest._engine import costs
from densest._engine.first_moments import FirstMoments
from densest._engine.index import Once
from densest._engine.kernels import Form, Kernel
from densest._engine.terms import Terms
from densest._engine.tree_sum import TreeSum
from densest._types import Floats, Ints

if TYPE_CHECKING:
    from densest._engine.grid.grid_sum import GridSum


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
    ) -> None:
        self._terms = terms = Terms(samples, whitening, kernel, rtol, weights, factors)
        self._box = box
        n, d = samples.shape
        self._may_use_grid = (
            kernel.form == Form.GAUSSIAN
            and factors is None
            and costs.grid_is_possible(n, d, terms.tolerance)
        )
        self._tree: Once[TreeSum] = Once()
        self._cumulative: Once[TreeSum] = Once()
        if self._may_use_grid:
            self._grid: Once[GridSum] = Once()
            self._flat: Once[TreeSum] = Once()
            self._first_moments: Once[FirstMoments] = Once()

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
                self._mend_overflow(queries, values, leave_out, log_floor, n_threads)
            return values

        own = None if leave_out is None else self._terms.own_terms(queries, leave_out)
        values, n_refused = grid.evaluate(queries, log, log_scale, own, log_floor, n_threads)
        if n_refused == len(queries):
            return self._refused(queries, log, log_scale, leave_out, log_floor, n_threads)
        if n_refused:
            rows = np.flatnonzero(np.isnan(values))
            queries, leave_out, log_floor = (
                _at(each, rows) for each in (queries, leave_out, log_floor)
            )
            values[rows] = self._refused(queries, log, log_scale, leave_out, log_floor, n_threads)
        return values

    def gradient(self, queries: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """log S and its gradient, for the Gaussian kernel."""
        if self._may_use_grid and costs.gradient_pays_on_grids(
            len(queries), *self._terms.samples.shape
        ):
            sums = self._first_moments.get(self._build_first_moments, n_threads)
            if sums.can_serve:
                logs, slopes = sums.gradient(queries, n_threads)
                rows = np.flatnonzero(logs < -1e4)  # a ratio of such sums has lost its last digits
                if len(rows):
                    tree = self._tree.get(self._build_tree, n_threads)
                    logs[rows], slopes[rows] = tree.gradient(queries[rows], n_threads)
                return logs, slopes
        return self._tree.get(self._build_tree, n_threads).gradient(queries, n_threads)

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

    def _refused(
        self,
        queries: Floats,
        log: bool,
        log_scale: float,
        leave_out: Ints | None,
        log_floor: Floats | None,
        n_threads: int | None,
    ) -> Floats:
        """`evaluate` for the queries that the model's grid refused."""
        if costs.direct_beats_tree(len(queries), *self._terms.samples.shape):
            tree = self._flat.get(self._build_flat, n_threads)
        else:
            tree = self._tree.get(self._build_tree, n_threads)
        logs = None
        if len(queries) > costs.LEAST_CROWD and not tree.index.is_flat:
            from densest._engine.grid.tilt import Tilter

            logs = Tilter(self._terms, tree, n_threads).logs(queries, leave_out, log_floor)
        if logs is None:
            return tree.evaluate(queries, log, log_scale, leave_out, log_floor, n_threads)
        rows = np.flatnonzero(np.isnan(logs))
        logs[rows] = tree.evaluate(
            _at(queries, rows), True, 0.0, _at(leave_out, rows), _at(log_floor, rows), n_threads
        )
        logs += log_scale
        with np.errstate(over="ignore"):
            return logs if log else np.exp(logs, out=np.zeros_like(logs), where=logs > -746)

    def _grid_for(self, m: int, n_threads: int | None) -> "GridSum | None":
        n, d = self._terms.samples.shape
        if not costs.grid_is_worth_planning(m, n, d):
            return None
        grid = self._grid.get(self._plan_grid, n_threads)
        return grid if grid.layout.pays_for(m) else None

    def _mend_overflow(
        self,
        queries: Floats,
        logs: Floats,
        leave_out: Ints | None,
        log_floor: Floats | None,
        n_threads: int | None,
    ) -> None:
        """Where a squared distance overflows, an exponential's logarithm is minus the distance."""
        for shrink in (2.0**-450, 2.0**-900):
            lost = np.isinf(logs) if log_floor is None else np.isinf(logs) & (log_floor < -1e150)
            if not lost.any():
                return
            terms = replace(self._terms, whitening=self._terms.whitening * shrink)
            rows = np.flatnonzero(lost)
            shrunk = TreeSum(terms, self._leaf_size(), n_threads).evaluate(
                queries[rows], True, 0.0, _at(leave_out, rows), None, n_threads
            )
            with np.errstate(over="ignore"):
                logs[rows] = shrunk / shrink

    def _plan_grid(self, n_threads: int | None) -> "GridSum":
        from densest._engine.grid.grid_sum import GridSum

        return GridSum(self._terms, self._box, n_threads)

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


def _at(values: Any, rows: Ints) -> Any:
    """Some rows of an array, which may be None."""
    return values if values is None or len(rows) == len(values) else values.take(rows, axis=0)
