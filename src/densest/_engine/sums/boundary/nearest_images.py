"""A quick approximation of a reflected sum, for searches over many bandwidths.

It takes one image in each bounded column, so its cost does not grow with the kernel's width. It has
no error bound.
"""

from collections.abc import Callable

import numpy as np

from densest._engine.sums.boundary.boundary import Boundary
from densest._types import Floats


def approximate_log_sums(
    log_sum: Callable[[Floats, Floats | None], Floats], queries: Floats, boundary: Boundary
) -> Floats:
    """`log_sum(points, log_floor)` is the unbounded sum, at one point for each query.

    Each column's nearer bound multiplies the sum by a factor, as it would under a product kernel.
    """
    product = largest = plain = log_sum(queries, None)
    for column in boundary.columns.tolist():
        low, high, values = boundary.low[column], boundary.high[column], queries[:, column]
        images = queries.copy()
        images[:, column] = 2 * np.where(values - low < high - values, low, high) - values
        reflected = log_sum(images, plain)
        # Under a correlated kernel an image can outweigh its query. That is not compounded.
        product = product + np.logaddexp(0, np.minimum(reflected - plain, 0))
        largest = np.maximum(largest, np.logaddexp(plain, reflected))
    return np.maximum(product, largest)
