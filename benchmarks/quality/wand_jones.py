"""The 12 bivariate normal mixtures of M. P. Wand and M. C. Jones.

They are from "Comparison of smoothing parameterizations in bivariate kernel density estimation",
Journal of the American Statistical Association 88 (1993).
"""

_S, _R = 2 / 3, 2 / 3**0.5
# Each component is (relative weight, two means, two standard deviations, correlation).
DENSITIES = {
    "uncorrelated": [(1, 0, 0, 1 / 2, 1, 0)],
    "correlated": [(1, 0, 0, 1, 1, 0.7)],
    "skewed": [
        (1, 0, 0, 1, 1, 0),
        (1, 1 / 2, 1 / 2, _S, _S, 0),
        (3, 13 / 12, 13 / 12, 5 / 9, 5 / 9, 0),
    ],
    "kurtotic": [(2, 0, 0, 1, 2, 0.5), (1, 0, 0, _S, 1 / 3, -0.5)],
    "bimodal I": [(1, -1, 0, _S, _S, 0), (1, 1, 0, _S, _S, 0)],
    "bimodal II": [(1, -1.5, 0, 1 / 4, 1, 0), (1, 1.5, 0, 1 / 4, 1, 0)],
    "bimodal III": [(1, -1, 1, _S, _S, 0.6), (1, 1, -1, _S, _S, 0.6)],
    "bimodal IV": [(1, 1, -1, _S, _S, 0.7), (1, -1, 1, _S, _S, 0)],
    "trimodal I": [
        (9, -1.2, 1.2, 0.6, 0.6, 0.3),
        (9, 1.2, -1.2, 0.6, 0.6, -0.6),
        (2, 0, 0, 1 / 4, 1 / 4, 0.2),
    ],
    "trimodal II": [
        (1, -1.2, 0, 0.6, 0.6, 0.7),
        (1, 1.2, 0, 0.6, 0.6, 0.7),
        (1, 0, 0, 0.6, 0.6, -0.7),
    ],
    "trimodal III": [(3, -1, 0, 0.6, 0.7, 0.6), (3, 1, _R, 0.6, 0.7, 0), (1, 1, -_R, 0.6, 0.7, 0)],
    "quadrimodal": [
        (1, -1, 1, _S, _S, 0.4),
        (3, -1, -1, _S, _S, 0.6),
        (1, 1, -1, _S, _S, -0.7),
        (3, 1, 1, _S, _S, -0.5),
    ],
}
