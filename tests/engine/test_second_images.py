"""Across a period, the second nearest image can lie in the same direction as the nearest."""

import numpy as np
import pytest

import densest as ds
from densest._engine.sums.planner import trace_routes


@pytest.mark.parametrize(
    ("bandwidth", "rtol"),
    [(0.15, 1e-10), (0.2, 1e-10), (0.25, 1e-10), (0.2, 1e-6), (0.25, 1e-6), (0.3, 1e-6)],
)
@pytest.mark.parametrize("samples", [[0.0] * 7 + [0.5], [0.0, 0.99], [0.5] + [0.999] * 7])
def test_no_image_that_matters_is_left_out(samples, bandwidth, rtol):
    queries = np.linspace(0, 0.999, 200)
    offsets = queries[:, None, None] - np.array(samples)[:, None] + np.arange(-8, 9)
    terms = np.exp(-((offsets / bandwidth) ** 2) / 2) / (bandwidth * np.sqrt(2 * np.pi))
    with trace_routes("images") as resolved:
        actual = ds.KDE(bandwidth, period=1, rtol=rtol).fit(samples).pdf(queries)
    assert resolved["images"] == len(queries)
    np.testing.assert_allclose(actual, terms.sum(axis=2).mean(axis=1), rtol=rtol)
