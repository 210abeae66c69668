"""The members' weights, by stacking: they maximise the likelihood of held-out rows.

Stacking of densities is from Smyth and Wolpert (1999).
"""

import numpy as np

from densest._types import Floats

STEPS = 50  # of EM. Stopping short of the maximum spreads the weight over near equals
LEAST_WEIGHT = 0.01
MOST_COMPONENTS = 640  # in the whole blend, which bounds the cost of a query


def stack(held_out: Floats, row_weights: Floats, sizes: Floats, least_first: float) -> Floats:
    """Weights for the members, from their log-densities `(members, rows)` and their components.

    The first member always stays, with at least the weight `least_first`.
    """
    ratios = np.exp(np.maximum(held_out - held_out.max(axis=0), -600))
    row_weights = row_weights / row_weights.sum()
    weights = _steps(np.full(len(ratios), 1 / len(ratios)), ratios, row_weights, STEPS)
    while True:
        optional = np.flatnonzero(weights[1:]) + 1
        if (weights[optional] < LEAST_WEIGHT).any():
            weights[optional[weights[optional] < LEAST_WEIGHT]] = 0
        elif sizes[optional].sum() > MOST_COMPONENTS:
            weights[optional[np.argmin(weights[optional] / sizes[optional])]] = 0
        else:
            break
        weights[0] = max(weights[0], least_first)
        weights = _steps(weights, ratios, row_weights, STEPS // 10)
    weights[0] = max(weights[0], least_first)
    return weights / weights.sum()


def _steps(weights: Floats, ratios: Floats, row_weights: Floats, count: int) -> Floats:
    for _ in range(count):
        blend = np.einsum("m,mr->r", weights, ratios)
        weights = weights * np.einsum("mr,r->m", ratios, row_weights / blend)
    return weights
