"""The 15 normal mixtures of J. S. Marron and M. P. Wand, and a bandwidth's exact error on them.

The parameters are those of Table 1 in "Exact mean integrated squared error", The Annals of
Statistics 20 (1992), 712-736.
"""

import numpy as np
from scipy.optimize import minimize_scalar

# Each component is (weight, mean, standard deviation).
_BIMODAL = [(-1, 2 / 3), (1, 2 / 3)]
DENSITIES = {
    "Gaussian": [(1, 0, 1)],
    "skewed unimodal": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "strongly skewed": [(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
    "kurtotic unimodal": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "bimodal": [(1 / 2, *mode) for mode in _BIMODAL],
    "separated bimodal": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "claw": [(1 / 2, 0, 1)] + [(1 / 10, k / 2 - 1, 1 / 10) for k in range(5)],
    "double claw": [(49 / 100, *mode) for mode in _BIMODAL]
    + [(1 / 350, (k - 3) / 2, 1 / 100) for k in range(7)],
    "asymmetric claw": [(1 / 2, 0, 1)]
    + [(2 ** (1 - k) / 31, k + 1 / 2, 2**-k / 10) for k in range(-2, 3)],
    "asymmetric double claw": [(46 / 100, *mode) for mode in _BIMODAL]
    + [(1 / 300, -k / 2, 1 / 100) for k in (3, 2, 1)]
    + [(7 / 300, k / 2, 7 / 100) for k in (1, 2, 3)],
    "smooth comb": [(2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
    "discrete comb": [(2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)]
    + [(1 / 21, 2 * k / 7, 1 / 21) for k in range(8, 11)],
}


def draw(name, n, rng):
    weights, means, deviations = np.transpose(DENSITIES[name])
    components = rng.choice(len(weights), n, p=weights)
    return rng.normal(means[components], deviations[components])


def density(name, x):
    weights, means, deviations = np.transpose(DENSITIES[name])
    return _normal(np.subtract.outer(x, means), deviations**2) @ weights


def _normal(x, variance):
    return np.exp(-(x**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)


class SquaredError:
    """The integrated squared error of a Gaussian kernel estimate, as a function of its bandwidth.

    By Parseval's identity it is an integral over frequencies, where the sample's transform is
    computed once. The trapezoid rule is exact for data this narrow, down to h = 0.008.
    """

    _SPACING = 2 * np.pi / 24
    _FREQUENCIES = np.arange(2048) * _SPACING

    def __init__(self, name, sample):
        weights, means, deviations = np.transpose(DENSITIES[name])
        t = self._FREQUENCIES[:, None]
        self._true = np.exp(1j * t * means - (t * deviations) ** 2 / 2) @ weights
        values, counts = np.unique(sample, return_counts=True)
        # The frequency (64 a + b) × spacing splits the exponential into two small tables.
        coarse = np.exp(1j * t[::64] * values) * (counts / len(sample))
        self._empirical = (coarse @ np.exp(1j * t[:64] * values).T).ravel()

    def __call__(self, bandwidth):
        estimate = self._empirical * np.exp(-((self._FREQUENCIES * bandwidth) ** 2) / 2)
        return (abs(estimate - self._true) ** 2).sum() * self._SPACING / np.pi

    def least(self):
        """The error of the best fixed bandwidth for this sample."""
        grid = np.geomspace(0.008, 2, 40)
        best = np.clip(np.argmin([self(bandwidth) for bandwidth in grid]), 1, len(grid) - 2)
        return minimize_scalar(self, bounds=grid[[best - 1, best + 1]], method="bounded").fun
