"""Results that float64 cannot hold are refused, so that no 0 or inf passes for an answer."""

import numpy as np

from densest._types import Floats

_LOG_LEAST = float(np.log(np.finfo(np.float64).tiny))  # smaller numbers lose digits
_LOG_LARGEST = float(np.log(np.finfo(np.float64).max))
_END = float(np.nextafter(np.finfo(np.float64).max, 0))  # a search may stop one float short


def checked_exp(logs: Floats, what: str, remedy: str) -> Floats:
    """The exponential. An infinite logarithm stands for an exact 0 or infinity."""
    is_beyond = np.isfinite(logs) & ((logs < _LOG_LEAST) | (logs > _LOG_LARGEST))
    if is_beyond.any():
        power = logs[is_beyond][0] / np.log(10)
        raise ValueError(f"{what} is about 1e{power:+.0f}, which is beyond float64. {remedy}")
    return np.exp(logs)


def checked_densities(logs: Floats) -> Floats:
    """Densities from their logarithms. They may underflow, but not overflow."""
    checked_exp(logs[logs > 0], "A density", "Use logpdf, or rescale the columns.")
    return np.exp(logs)


def checked_limits(logs: Floats) -> Floats:
    """`(m, 2)` confidence limits from their logarithms. A lower one may underflow."""
    checked_exp(logs[:, 1], "An upper limit", "Rescale the columns, to a spread of about 1.")
    return np.exp(logs)


def check_inside_float64(values: Floats, what: str) -> None:
    """Refuse points that have run into either end of float64."""
    if values.size and not -_END < values.min() <= values.max() < _END:
        raise ValueError(f"{what} is beyond float64. Rescale the data, or fit its logarithm.")
