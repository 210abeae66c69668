"""The two routes that are valid for every mixture, and that resolve every query."""

import math
from dataclasses import replace

import numpy as np

from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.kernels import Form
from densest._engine.sums.planner import KernelSum, PartOfSum
from densest._engine.sums.route import Answer, Quantity, Request, Route, combined_gradient
from densest._engine.sums.tree_sum import TreeSum
from densest._types import Floats

_LOG2_HEIGHT_RANGE = 1000  # of the terms that one sum of a compact kernel can hold


class TreeRoute(Route):
    """The sum over a tree of the centres."""

    name = "tree"

    def supports(self, quantity: Quantity) -> bool:
        return True

    def pays(self, request: Request) -> bool:
        return True

    def answer(self, request: Request) -> Answer:
        if request.quantity == Quantity.CDF:
            return self._cumulative_sum.answer(request)
        if self.mixture.factors is not None and self._parts_by_height:
            return self._answer_in_parts(request)
        answer = self.sum.answer(request)
        if request.log and self.mixture.kernel.form == Form.EXPONENTIAL:
            self._replace_overflows(answer.values, request)
        return answer

    @cached
    def sum(self) -> TreeSum:
        return TreeSum(self.mixture, self.tolerance, self._leaf_size())

    @cached
    def _cumulative_sum(self) -> TreeSum:
        return TreeSum(self.mixture, self.tolerance, self._leaf_size(), cumulative=True)

    @cached
    def _parts_by_height(self) -> list[PartOfSum]:
        """The tall and the low kernels, if they are compact and the low ones would underflow."""
        mixture = self.mixture
        if mixture.factors is None or not mixture.kernel.is_compact:
            return []
        heights = mixture.log2_heights()
        is_low = heights < heights.max() - _LOG2_HEIGHT_RANGE
        parts = [np.flatnonzero(~is_low), np.flatnonzero(is_low)] if is_low.any() else []
        return [
            PartOfSum(KernelSum([type(self)(mixture.of_rows(rows), self.tolerance)]), rows)
            for rows in parts
        ]

    def _answer_in_parts(self, request: Request) -> Answer:
        parts = self._parts_by_height
        if request.quantity == Quantity.GRADIENT:
            return combined_gradient(*(each.answer(request, None) for each in parts))
        in_logs = request._replace(log=True, log_scale=0.0)
        tall, low = (each.answer(in_logs, None).values for each in parts)
        return Answer(request.values_from(np.logaddexp(tall, low)))

    def _leaf_size(self) -> int:
        return costs.sum_leaf_size(self.d, self.mixture.kernel.is_compact)

    def _replace_overflows(self, logs: Floats, request: Request) -> None:
        """Where a squared distance overflows, the exponential kernel's logarithm is still finite.

        It is minus the distance, so it is found under a far wider bandwidth and scaled back.
        """
        is_wanted = True if request.log_floor is None else request.log_floor < -1e150
        request = request._replace(log_scale=0.0, log_floor=None)
        for widening in (2.0**450, 2.0**900):
            rows = np.flatnonzero(np.isinf(logs) & is_wanted)
            if not len(rows):
                return
            wider = replace(self.mixture, bandwidth=self.mixture.bandwidth.scaled(widening))
            answer = TreeSum(wider, self.tolerance, self._leaf_size()).answer(
                request.remainder(rows)
            )
            with np.errstate(over="ignore"):
                logs[rows] = answer.values * widening


class DirectRoute(TreeRoute):
    """The sum over every pair, which is a tree with one leaf."""

    name = "direct"

    def pays(self, request: Request) -> bool:
        if self.n <= costs.SMALLEST_TREE or not self._tree_can_prune:
            return True
        return request.is_remainder and costs.direct_beats_tree(
            len(request.queries), self.n, self.d
        )

    @cached
    def _tree_can_prune(self) -> bool:
        if not self.mixture.is_gaussian:  # other kernels add whole nodes, however wide they are
            return True
        scales = self.mixture.bandwidth.diagonal.tolist()
        columns = zip(*self.mixture.box.tolist(), scales, strict=True)
        return costs.tree_can_prune(math.hypot(*((high - low) * a for low, high, a in columns)))

    def _leaf_size(self) -> int:
        return self.n
