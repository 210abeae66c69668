"""Kernel sums with a bounded relative error at every query."""

from dataclasses import replace

import numpy as np

from densest._engine import costs
from densest._engine.index import Once
from densest._engine.kernels import Form, Kernel
from densest._engine.tree_sum import Terms, TreeSum
from densest._types import Floats, Ints


class KernelSum:
    """S(q) = Σ w f^-d K(A (q - x) / f) over samples x, with weights w and factors f.

    K has mass 1 and unit covariance, and the whitening matrix A is lower triangular.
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
        self._terms = Terms(samples, whitening, kernel, rtol, weights, factors)
        self._box = box
        self._leaf_size = costs.sum_leaf_size(*samples.shape, kernel.is_compact)
        self._tree: Once[TreeSum] = Once()
        self._cumulative: Once[TreeSum] = Once()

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
        """exp(log_scale) S, or its logarithm. S is within rtol · max(S, exp(log_floor))."""
        tree = self._tree.get(self._build_tree, n_threads)
        values = tree.evaluate(queries, log, log_scale, leave_out, log_floor, n_threads)
        if log and self._terms.kernel.form == Form.EXPONENTIAL:
            self._mend_overflow(queries, values, leave_out, log_floor, n_threads)
        return values

    def gradient(self, queries: Floats, n_threads: int | None = None) -> tuple[Floats, Floats]:
        """log S and its gradient, for the Gaussian kernel."""
        return self._tree.get(self._build_tree, n_threads).gradient(queries, n_threads)

    def below(self, queries: Floats, n_threads: int | None = None) -> Floats:
        """In one column, Σ w F(A (q - x) / f) for the kernel's distribution function F."""
        return self._cumulative.get(self._build_cumulative, n_threads).below(queries, n_threads)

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
            rows = None if leave_out is None else leave_out[lost]
            shrunk = TreeSum(terms, self._leaf_size, n_threads)
            with np.errstate(over="ignore"):
                logs[lost] = shrunk.evaluate(queries[lost], True, 0, rows, None, n_threads) / shrink

    def _build_tree(self, n_threads: int | None, cumulative: bool = False) -> TreeSum:
        return TreeSum(self._terms, self._leaf_size, n_threads, cumulative)

    def _build_cumulative(self, n_threads: int | None) -> TreeSum:
        return self._build_tree(n_threads, True)
