"""P-values from the scores of held-out rows, where a low score is unusual."""

import numpy as np

from densest._types import Floats

_TINY = np.finfo(np.float64).tiny


class ScoreRanks:
    """The i-th lowest of `size` scores has the p-value i / (size + 1), as in a conformal test.

    Between scores it is interpolated. Below them all it is inversely proportional to the depth
    under the median. Few scores have so heavy a tail, so those p-values are on the safe side.
    """

    def __init__(self, scores: Floats, weights: Floats, size: float) -> None:
        order = np.argsort(scores)
        shares = weights[order] / weights.sum()
        upper = shares.cumsum()
        # A heavy row is a run of tied observations; `lower` is the rank of the first.
        lower = upper - shares + np.minimum(shares, 1 / size)
        self._scores = scores[order].repeat(2)
        self._p_values = np.column_stack([lower, upper]).ravel() * (size / (size + 1))
        median = scores[order[upper.searchsorted(0.5 + 1e-9)]]
        # Equal scores would leave the tail without a scale.
        self._depth = max(median - self._scores[0], 1e-6)

    def p_values(self, scores: Floats) -> Floats:
        excess = np.maximum(self._scores[0] - scores, 0)
        inner = np.interp(scores, self._scores, self._p_values, right=1.0)
        return np.maximum(inner * (self._depth / (self._depth + excess)), _TINY)

    def scores(self, p_values: Floats) -> Floats:
        """The inverse of `p_values`."""
        excess = self._depth * np.maximum(self._p_values[0] / np.maximum(p_values, 1e-200) - 1, 0)
        return np.interp(p_values, self._p_values, self._scores) - excess
