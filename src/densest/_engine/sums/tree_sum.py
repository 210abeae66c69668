"""A kernel sum over a k-d tree, which skips the nodes that add too little to matter.

The method descends from Gray and Moore (2003). docs/error-bounds.md derives the limits set here.
"""

import math

import numpy as np

from densest._compiled import tree_sum as compiled
from densest._compiled.records import NodeTerms, SampleTerms, SumLimits
from densest._engine import costs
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
        self.tree = tree = SampleTree(
            mixture.centres, leaf_size, centre=self.centre, whitening=whitening
        )
        self._query_ns = n * costs.pair_ns(d) + costs.whitening_ns(whitening)
        self.log_unit = 0.0 if cumulative else mixture.log_peak

        amplitudes = neg_log2_weights = inverse_sq_scales = widest = narrowest = None
        log2_weight_range, least_factor = 0.0, 1.0
        if mixture.factors is not None:
            inverse_sq_scales = tree.by_position(mixture.factors**-2.0, 1.0)
            widest = tree.nodes.reduce(inverse_sq_scales, True)
            narrowest = -tree.nodes.reduce(-inverse_sq_scales, True)
            least_factor = min(1.0, float(mixture.factors.min()))
        if mixture.weights is not None or (mixture.factors is not None and not cumulative):
            amplitudes, neg_log2_weights, log_largest = _amplitudes(mixture, tree, cumulative)
            self.log_unit += log_largest
            log2_weight_range = float(neg_log2_weights.max())
        self.node_masses, self.neg_log2_weights = tree.nodes.reduce(amplitudes), neg_log2_weights

        may_expand = mixture.factors is None and not tree.is_one_leaf
        expansion = expansion_of(mixture.kernel, d, cumulative, may_expand)
        # A dot product of d terms, its two squared lengths and the shift round d + 5 times.
        dot_limit = tolerance / 2 / (math.log(2) * (d + 5) * EPSILON / 2)
        has_one_width = mixture.is_gaussian and not cumulative and mixture.factors is None
        if not (has_one_width and costs.dot_products_pay(d, tolerance)):
            dot_limit = 0.0
        gain = mixture.bandwidth.rounding_gain
        # Beyond this, a query's coordinates are too coarsely rounded to take differences of.
        self.largest_coordinate = least_factor * max(
            256.0, math.sqrt(tolerance / (EPSILON * gain)) / (8 * d)
        )
        limits = SumLimits(
            pruning_rtol=tolerance / 4,
            exp2_degree=3 if tolerance >= 1e-3 else 5 if tolerance >= 1e-6 else 9,
            max_coordinate=self.largest_coordinate,
            coordinate_error=4 * (d + 2) * EPSILON * gain * self.largest_coordinate,
            float_dot_limit=dot_limit * 2.0**-29 if tolerance >= 2e-5 else 0.0,
            double_dot_limit=dot_limit,
            # Two roundings are of a shift that may lag by 41.
            dot_size_offset=log2_weight_range + 82 / (d + 5),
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
        self._compiled.evaluate(
            queries,
            self.tree.blocks(queries, request.leave_out, self._query_ns),
            values,
            request.log,
            self.log_unit,
            request.log_scale,
            request.log_floor,
            mean_shifts,
        )
        if mean_shifts is not None:
            mean_shifts *= 2 * math.log(2) / self._radius
            return Answer(values, gradients=self._bandwidth.unwhiten_gradients(mean_shifts))
        if request.quantity == Quantity.CDF:  # the compiled sum leaves it in units of the largest
            values *= math.exp(self.log_unit)
        return Answer(values)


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
    logs = -tree.d * np.log2(mixture.factors)
    if mixture.weights is not None:
        logs += np.log2(mixture.weights)
    largest = float(logs.max())
    neg_log2_weights = tree.by_position(largest - logs)
    return np.exp2(-np.minimum(neg_log2_weights, 1020)), neg_log2_weights, largest * math.log(2)
