"""The three transforms of each column on which mixtures are fitted.

"linear" keeps linear relations between columns, "asinh" evens out skew and heavy tails, and
"normal scores" makes the column normal whatever its shape, as a copula does.
"""

from typing import NamedTuple

import numpy as np

from densest._stats.normalisers import Normaliser
from densest._types import Floats

VIEWS = ("asinh", "linear", "normal scores")
# "linear" bends at this many spreads, so that no value is too large to square.
LINEAR_SPREADS = 1e4
CENTRES = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])  # as quantiles
SCALES = 2.0 ** np.arange(-7, 5)  # in spreads
SEARCH_POINTS = 256  # quantiles on which those are compared
KNOTS_PER_CUBE_ROOT = 2.5  # of the number of rows
MOST_KNOTS = 64
KNOT_COST = 2.0  # in nats: twice Akaike's, since the places of the knots are fitted too
LEAST_ROWS = 10  # between two knots; fewer would make the density spiky
OUTER_ROWS = 2  # lie beyond each of the outermost knots


class FittedNormaliser(NamedTuple):
    normaliser: Normaliser
    # What its parameters add to the mean log-likelihood of the rows that chose them.
    optimism: float


def fit_normalisers(
    x: Floats, weights: Floats, size: float, spread: float
) -> list[FittedNormaliser]:
    """One for each of `VIEWS`, from `size` independent values.

    `spread` stands in for that of `x` if it has none.
    """
    order = np.argsort(x)
    x, weights = x[order], weights[order] / weights.sum()
    ranks = weights.cumsum() - weights / 2
    lower, median, upper = np.interp([0.25, 0.5, 0.75], ranks, x)
    if x[0] == x[-1]:
        x, weights, ranks = (
            median + spread * np.array([-1, 1]),
            np.full(2, 0.5),
            np.array([0.25, 0.75]),
        )
    spread = max(upper - lower, 1e-3 * float(np.median(abs(x - median)))) or x[-1] - x[0]
    count = min(len(x), SEARCH_POINTS)
    points = np.interp((np.arange(count) + 0.5) / count, ranks, x)
    asinh = _standardised(x, weights, *_best_asinh(points, np.interp(CENTRES, ranks, x), spread))
    scores = _normal_scores(asinh, x, ranks, size)
    return [
        FittedNormaliser(asinh, 1 / size),
        FittedNormaliser(
            _standardised(x, weights, median, min(LINEAR_SPREADS * spread, 1e300)), 0.0
        ),
        FittedNormaliser(scores, KNOT_COST * max(len(scores.knots) - 2, 1) / size),
    ]


def _best_asinh(points: Floats, centres: Floats, spread: float) -> tuple[float, float]:
    """The centre and scale under which a normal fits best."""
    with np.errstate(over="ignore"):
        scaled = ((points - centres[:, None, None]) / spread / SCALES[:, None]).clip(-1e300, 1e300)
    stds = np.maximum(np.arcsinh(scaled).std(axis=2), 1e-300)
    costs = np.log(stds * SCALES) + np.log(np.hypot(scaled, 1)).mean(axis=2)
    # The first of those that tie, so that rounding does not choose.
    centre, scale = np.argwhere(costs < costs.min() + 1e-7)[0]
    return float(centres[centre]), float(spread * SCALES[scale])


def _standardised(x: Floats, weights: Floats, centre: float, scale: float) -> Normaliser:
    bent = _bent(x, centre, scale)
    mean = np.average(bent, weights=weights)
    std = max(np.sqrt(np.average((bent - mean) ** 2, weights=weights)), 1e-12)
    return Normaliser(
        float(centre), float(scale), np.array([mean]), np.zeros(1), np.array([1 / std])
    )


def _normal_scores(asinh: Normaliser, x: Floats, ranks: Floats, size: float) -> Normaliser:
    from scipy.special import ndtr

    heights = _knot_heights(size)
    knots = np.interp(ndtr(heights), ranks, _bent(x, asinh.centre, asinh.scale))
    is_distinct = np.diff(knots, prepend=-np.inf) * asinh.slopes > 1e-9
    if is_distinct.sum() < 3:
        return asinh
    knots, heights = knots[is_distinct], heights[is_distinct]
    inverse_secants = np.pad(np.diff(knots) / np.diff(heights), 1, "edge")
    slopes = 2 / (inverse_secants[1:] + inverse_secants[:-1])
    return Normaliser(asinh.centre, asinh.scale, knots, heights, slopes)


def _knot_heights(size: float) -> Floats:
    """Normal scores that are evenly spaced, but further apart where the tails have few rows."""
    from scipy.special import ndtr, ndtri

    if size < 2 * (OUTER_ROWS + LEAST_ROWS):
        return np.zeros(1)
    scores = np.linspace(1, -1, 257) * ndtri(OUTER_ROWS / size)
    most_pieces = min(KNOTS_PER_CUBE_ROOT * size ** (1 / 3), MOST_KNOTS - 1)
    pieces = np.minimum(most_pieces / 256, np.diff(ndtr(scores)) * size / LEAST_ROWS)
    before = np.append(0, pieces.cumsum())
    return np.interp(np.linspace(0, before[-1], int(before[-1]) + 1), before, scores)


def _bent(x: Floats, centre: float, scale: float) -> Floats:
    return Normaliser(centre, scale, np.zeros(1), np.zeros(1), np.ones(1)).forward(x)[0]
