"""A kernel sum over a k-d tree, which skips the nodes that add too little to matter.

The method descends from Gray and Moore (2003). docs/error-bounds.md derives the limits set here.
"""

import math

import numpy as np

from densest._compiled import packing
from densest._compiled import tree_sum as compiled
from densest._compiled.constants import Precision
from densest._compiled.records import NodeTerms, SampleTerms, SumLimits
from densest._engine import costs
from densest._engine.caching import cached
from densest._engine.numbers import EPSILON, rough_median
from densest._engine.sums.expansion import cancellation_limit, expansion_of
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.route import Answer, Quantity, Request
from densest._engine.threads import threads_for
from densest._engine.tree import SampleTree
from densest._types import Floats


class TreeSum:
    """The mixture's sum, or with `cumulative` the sum of its kernels' distribution functions.

    The tree's coordinates are whitened, and in units of the kernel's radius, so that a Gaussian
    term is 2^(-r²). Amplitudes are held relative to the largest, whose logarithm is in `log_unit`.
    """

    def __init__(
        self, mixture: KernelMixture, tolerance: float, leaf_size: int, cumulative: bool = False
    ) -> None:
        n, d = mixture.centres.shape
        self._bandwidth, self._radius = mixture.bandwidth, mixture.kernel.radius(d)
        whitening = self._bandwidth.packed / self._radius
        self.centre = rough_median(mixture.centres)
        can_pack = mixture.is_gaussian and not cumulative and mixture.factors is None
        run_size = costs.RUN_SIZE if can_pack and d > 3 else 0
        self.tree = tree = SampleTree(
            mixture.centres, leaf_size, centre=self.centre, whitening=whitening, run_size=run_size
        )
        self._packing_queries = (
            costs.packing_queries(n, d, tolerance, tree.is_one_leaf) if can_pack else math.inf
        )
        self._query_ns = n * costs.pair_ns(d) + costs.whitening_ns(whitening)
        self._is_cumulative = cumulative
        self.log_unit = 0.0 if cumulative else mixture.log_peak

        amplitudes = neg_log2_weights = inverse_sq_scales = widest = narrowest = None
        least_factor = 1.0
        if mixture.factors is not None:
            inverse_sq_scales = tree.by_position(mixture.factors**-2.0, 1.0)
            widest = tree.nodes.reduce(inverse_sq_scales, True)
            narrowest = -tree.nodes.reduce(-inverse_sq_scales, True)
            least_factor = min(1.0, float(mixture.factors.min()))
        if mixture.weights is not None or (mixture.factors is not None and not cumulative):
            amplitudes, neg_log2_weights, log_largest = _amplitudes(mixture, tree, cumulative)
            self.log_unit += log_largest
        self.node_masses, self.neg_log2_weights = tree.nodes.reduce(amplitudes), neg_log2_weights

        may_expand = mixture.factors is None and not tree.is_one_leaf
        expansion = expansion_of(mixture.kernel, d, cumulative, may_expand)
        # Three kinds of error share half of the tolerance. Doubles seldom need a large part.
        # Budgets are fractions of the running sum, which may itself be too high by the tolerance.
        budget = tolerance / (1 + tolerance)
        negligible_rtol, dot_rtol = budget / 16, min(3 * budget / 8, 1e-10)
        # A dot product of d terms, its two squared lengths and the shift round d + 5 times. Two of
        # those roundings are of a shift that may lag by 41.
        dot_limit = (dot_rtol / (math.log(2) * EPSILON / 2) - 82) / (d + 5)
        gain = mixture.bandwidth.rounding_gain
        # Beyond this, a query's coordinates are too coarsely rounded to take differences of.
        self.largest_coordinate = least_factor * max(
            256.0, math.sqrt(tolerance / (EPSILON * gain)) / (8 * d)
        )
        limits = SumLimits(
            pruning_rtol=budget / 4,
            exp2_degree=5 if tolerance >= 8.8e-7 else 9,
            max_coordinate=self.largest_coordinate,
            coordinate_error=4 * (d + 2) * EPSILON * gain * self.largest_coordinate,
            negligible_rtol=negligible_rtol,
            weak_rtol=budget / 2 - negligible_rtol - dot_rtol,
            max_dot_norms=math.sqrt(dot_limit),
            max_large_terms=costs.large_terms(d),
            max_cancellation=cancellation_limit(expansion, tolerance / 2),
        )
        self._compiled = compiled.TreeSum(
            tree.nodes,
            mixture.centres,
            self.centre,
            whitening,
            expansion,
            SampleTerms(
                amplitudes=amplitudes,
                neg_log2_weights=neg_log2_weights,
                inverse_sq_scales=inverse_sq_scales,
            ),
            NodeTerms(
                masses=self.node_masses,
                log2_masses=np.log2(self.node_masses),
                min_inverse_sq_scales=widest,
                max_inverse_sq_scales=narrowest,
            ),
            limits,
            threads_for(n * expansion.n_moments),
        )

    def answer(self, request: Request) -> Answer:
        queries = request.queries
        values = np.empty(len(queries))
        mean_shifts = np.empty_like(queries) if request.quantity == Quantity.GRADIENT else None
        is_packed = len(queries) >= self._packing_queries and mean_shifts is None
        self._compiled.evaluate(
            queries,
            self.tree.blocks(queries, request.leave_out, self._query_ns),
            values,
            request.log,
            self.log_unit,
            request.log_scale,
            request.log_floor,
            mean_shifts,
            *(self._packed if is_packed else (None, None)),
        )
        if mean_shifts is not None:
            mean_shifts *= 2 * math.log(2) / self._radius
            return Answer(values, gradients=self._bandwidth.unwhiten_gradients(mean_shifts))
        if self._is_cumulative:  # the compiled sum leaves it in units of the largest
            values *= math.exp(self.log_unit)
        return Answer(values)

    @cached
    def _packed(self) -> tuple[packing.PackedSamples, packing.PackedSamples]:
        """The samples in doubles, and the screen."""
        tree, ones, offsets = self.tree, np.ones(self.tree.d), self.neg_log2_weights
        screen = tree.packed(costs.screen_precision(tree.d), ones, offsets)
        return tree.packed(Precision.DOUBLES, ones, offsets), screen


def _amplitudes(
    mixture: KernelMixture, tree: SampleTree, cumulative: bool
) -> tuple[Floats, Floats, float]:
    """Each term's height over the largest, -log2 of that, and the logarithm of the largest."""
    if mixture.factors is None or cumulative:
        assert mixture.weights is not None
        largest = float(mixture.weights.max())
        amplitudes = tree.by_position(mixture.weights, largest)
        amplitudes /= largest
        return amplitudes, -np.log2(amplitudes), math.log(largest)
    logs = mixture.log2_heights()
    largest = float(logs.max())
    neg_log2_weights = tree.by_position(largest - logs)
    return np.exp2(-np.minimum(neg_log2_weights, 1020)), neg_log2_weights, largest * math.log(2)
