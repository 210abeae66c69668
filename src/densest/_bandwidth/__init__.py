"""Rules that choose the kernel's covariance from the data."""

import numpy as np

from densest._bandwidth.spread import checked_covariance, collinear_error, has_full_rank
from densest._base.tables import Samples
from densest._types import Floats

RULES = ("auto", "scott", "silverman", "sj", "isj", "lscv", "mlcv")


def rule_covariance(rule: str, samples: Samples, n_threads: int | None) -> Floats:
    """The kernel's `(d, d)` covariance by one of `RULES`, for any kernel of unit covariance."""
    covariance = checked_covariance(samples, rule, n_threads)
    d = len(covariance)
    if not has_full_rank(covariance):
        if rule in ("scott", "silverman"):
            raise collinear_error(samples, covariance, rule)
        covariance = np.diag(covariance.diagonal())
    size = samples.effective_size * ((d + 2) / 4 if rule == "silverman" else 1)
    covariance *= size ** (-2 / (d + 4))
    return covariance
