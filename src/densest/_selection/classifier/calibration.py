"""How far the ratios of the classes' densities are to be believed."""

import numpy as np

from densest._fits.bayes_classifier import Calibration, evidence
from densest._selection.classifier.left_out import LeftOutRows
from densest._types import Floats

KNEES = (1.0, 4.0, 16.0, 64.0)
# The least slope is not 0, so that the densities still decide between classes of equal prior.
SLOPE_LIMITS = (0.01, 100.0)
# The log-likelihood that a search gains over the prior on labels that are pure noise.
CHANCE_GAIN = 3.0


def choose_calibration(left_out: LeftOutRows, log_densities: Floats) -> Calibration | None:
    """The knee and slope with the least log loss at the validation rows; None without any."""
    # The only row of a class says nothing of how well that class is predicted.
    sizes = np.bincount(left_out.codes)[left_out.truth]
    rows = np.flatnonzero((sizes > 1) | (left_out.counts > 1))
    if len(np.unique(left_out.truth[rows])) < 2:
        return None
    truth, priors = left_out.truth[rows], left_out.priors[:, None]
    weights = left_out.weights[rows] / left_out.weights[rows].sum()
    logs = np.maximum(log_densities[:, rows], -1e300)
    ratios = logs - logs.max(axis=0)

    # The number of equal rows that would measure a gain as precisely. Rare classes count most.
    variances = weights * (1 - priors[truth, 0]) ** 2 + 1e-300
    size = float(variances.sum() / np.sum(variances * weights / left_out.counts[rows]))
    # One more row, labelled by the prior, keeps the slope finite where no row is misclassified.
    targets = ((np.arange(len(priors))[:, None] == truth) * size + priors) / (size + 1)
    fits = [_fit_slope(evidence(ratios, 1.0, knee), targets, priors, weights) for knee in KNEES]
    # Rounded, so that the last bits do not choose between knees that fit alike.
    (gain, slope), knee = max(zip(fits, KNEES, strict=True), key=lambda fit: round(fit[0][0], 9))
    slope *= 1 - CHANCE_GAIN / max(size * gain, CHANCE_GAIN)
    return Calibration(max(slope, SLOPE_LIMITS[0]), knee)


def _fit_slope(
    values: Floats, targets: Floats, priors: Floats, weights: Floats
) -> tuple[float, float]:
    """The greatest gain in mean log-likelihood over the prior, and the slope that gives it.

    The loss is convex. This is Newton's method, with bisection where a step leaves the bracket.
    """
    observed = float(np.sum(weights * targets * values))
    (low, high), proposed = SLOPE_LIMITS, 1.0
    for _ in range(50):
        slope = proposed
        joint = priors * np.exp(slope * values)
        totals = joint.sum(axis=0)
        joint *= values
        means = joint.sum(axis=0) / totals
        gradient = float(np.sum(weights * means)) - observed
        curvature = float(np.sum(weights * ((joint * values).sum(axis=0) / totals - means**2)))
        low, high = (low, slope) if gradient > 0 else (slope, high)
        proposed = slope - gradient / max(curvature, 1e-300)
        if not low <= proposed <= high:
            proposed = (low * high) ** 0.5
        if abs(proposed - slope) < 1e-4 * slope:
            break
    return slope * observed - float(np.sum(weights * np.log(totals))), proposed
