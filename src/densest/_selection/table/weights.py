"""The members' weights, by stacking: they maximise the likelihood of held-out rows.

Stacking of densities is from Smyth and Wolpert (1999).
"""

import numpy as np

from densest._types import Floats

STEPS = 50  # of EM. Stopping short of the maximum spreads the weight over near equals
LEAST_WEIGHT = 0.01
COMPONENT_COST = 1e-5  # the nats a row that a member must earn for each of its components
MOST_COMPONENTS = 640  # in the whole blend, which bounds the cost of a query


def stack(held_out: Floats, row_weights: Floats, sizes: Floats, least_first: float) -> Floats:
    """Weights for the members, from their log-densities `(members, rows)` and their components.

    The first member always stays, with at least the weight `least_first`.
    """
    ratios = np.exp(np.maximum(held_out - held_out.max(axis=0), -600))
    row_weights = row_weights / row_weights.sum()
    weights, steps = np.full(len(ratios), 1 / len(ratios)), STEPS
    weights[0] = least_first  # it grows at once if some row needs it
    while True:
        for _ in range(steps):
            blend = np.einsum("m,mr->r", weights, ratios)
            weights = weights * np.einsum("mr,r->m", ratios, row_weights / blend)
        weights[0], steps = max(weights[0], least_first), STEPS // 10
        weights /= weights.sum()
        others = np.flatnonzero(weights[1:]) + 1
        if not len(others):
            return weights
        if (weights[others] < LEAST_WEIGHT).any():
            weights[others[weights[others] < LEAST_WEIGHT]] = 0
            continue
        earnings = _losses(weights, ratios, row_weights)[others] / sizes[others]
        if earnings.min() >= COMPONENT_COST and sizes[others].sum() <= MOST_COMPONENTS:
            return weights
        weights[others[earnings.argmin()]] = 0


def _losses(weights: Floats, ratios: Floats, row_weights: Floats) -> Floats:
    """The fall in mean log-likelihood if each member's weight went to the others."""
    terms = weights[:, None] * ratios
    remaining = np.maximum(1 - terms / terms.sum(axis=0), 1e-12)
    return np.log(np.maximum(1 - weights, 1e-12)) - (np.log(remaining) * row_weights).sum(axis=1)
