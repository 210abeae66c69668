"""Kernel sums over the tree. docs/accuracy.md derives the shares of the tolerance used here."""

import math

import numpy as np

from densest._compiled import moments, sums
from densest._engine import costs
from densest._engine.kernels import Form
from densest._engine.sums.expansion import cancellation_limit, expansion_of
from densest._engine.sums.mixture import EPSILON, Terms, robust_centre
from densest._engine.threads import threads_for
from densest._engine.tree import Index
from densest._types import Floats, Ints


class TreeSum:
    """The terms' sum, or with `cumulative` the sum of their distribution functions."""

    def __init__(
        self, terms: Terms, leaf_size: int, n_threads: int | None, cumulative: bool = False
    ) -> None:
        n, d = terms.samples.shape
        self._to_keys = terms.whitening / terms.kernel.radius(d)
        centre = self.centre = robust_centre(terms.samples)
        index = self.index = Index(terms.samples, leaf_size, n_threads, None, centre, self._to_keys)
        self._query_ns = n * costs.pair_ns(d)
        self.log_unit = 0.0 if cumulative else terms.kernel.log_peak(d)

        amplitudes = depths = stretches = least = most = None
        deepest = 0.0
        if terms.factors is not None:
            stretches = index.by_position(terms.factors**-2.0, 1.0)
            least, most = index.tree.reduce(stretches, True), -index.tree.reduce(-stretches, True)
        if terms.weights is not None or (stretches is not None and not cumulative):
            amplitudes, depths, log_largest = _amplitudes(terms, index, cumulative)
            self.log_unit += log_largest
            deepest = float(depths.max())
        self.masses, self.depths = index.tree.reduce(amplitudes), depths

        shape = expansion_of(
            terms.kernel, d, cumulative, terms.factors is None and not index.is_flat
        )
        tolerance, gain = terms.tolerance, moments.amplification(terms.whitening)
        # A dot product of d terms, its two squared lengths and the shift round d + 5 times.
        dot_limit = tolerance / 2 / (math.log(2) * (d + 5) * EPSILON / 2)
        is_plain = shape.form == Form.GAUSSIAN and not cumulative and stretches is None
        if not (is_plain and costs.dots_pay(d, tolerance)):
            dot_limit = 0.0
        narrowest = 1.0 if terms.factors is None else min(1.0, float(terms.factors.min()))
        self.largest_key = narrowest * max(256.0, math.sqrt(tolerance / (EPSILON * gain)) / (8 * d))
        limits = (
            tolerance / 4,
            3 if tolerance >= 1e-3 else 5 if tolerance >= 1e-6 else 9,
            self.largest_key,
            4 * (d + 2) * EPSILON * gain * self.largest_key,
            dot_limit * 2.0**-29 if tolerance >= 2e-5 else 0.0,
            dot_limit,
            deepest + 82 / (d + 5),  # two roundings are of a shift, which may lag by 41
            cancellation_limit(shape, tolerance / 2),
        )
        self._compiled = sums.TreeSum(
            index.tree,
            terms.samples,
            centre,
            self._to_keys,
            shape,
            (amplitudes, depths, stretches),
            (self.masses, least, most, np.log2(self.masses)),
            limits,
            threads_for(n * shape.n_moments, n_threads),
        )

    def evaluate(
        self,
        queries: Floats,
        log: bool,
        log_scale: float,
        leave_out: Ints | None,
        log_floor: Floats | None,
        n_threads: int | None,
        pulls: Floats | None = None,
    ) -> Floats:
        values = np.empty(len(queries))
        if len(queries):
            plan = self.index.plan(queries, leave_out, self._query_ns, n_threads)
            self._compiled.evaluate(
                queries, plan, values, log, self.log_unit, log_scale, log_floor, pulls
            )
        return values

    def below(self, queries: Floats, n_threads: int | None) -> Floats:
        return self.evaluate(queries, False, 0.0, None, None, n_threads) * math.exp(self.log_unit)

    def gradient(self, queries: Floats, n_threads: int | None) -> tuple[Floats, Floats]:
        pulls = np.empty_like(queries)
        logs = self.evaluate(queries, True, 0.0, None, None, n_threads, pulls)
        return logs, np.einsum("qj,jk->qk", pulls, 2 * math.log(2) * self._to_keys)


def _amplitudes(terms: Terms, index: Index, cumulative: bool) -> tuple[Floats, Floats, float]:
    """Each term's height over the largest, -log2 of that, and the logarithm of the largest."""
    if terms.factors is None or cumulative:
        assert terms.weights is not None
        largest = float(terms.weights.max())
        amplitudes = index.by_position(terms.weights, largest)
        amplitudes /= largest
        return amplitudes, -np.log2(amplitudes), math.log(largest)
    logs = -index.d * np.log2(terms.factors)
    if terms.weights is not None:
        logs += np.log2(terms.weights)
    largest = float(logs.max())
    depths = index.by_position(largest - logs)
    return np.exp2(-np.minimum(depths, 1020)), depths, largest * math.log(2)
