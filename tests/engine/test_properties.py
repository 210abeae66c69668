import numpy as np
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import densest as ds

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
# Hypothesis favours zeros, repeats and round numbers, which seeded normal draws never give.
numbers = st.floats(-1e6, 1e6).map(lambda x: round(x, 9))
tables = st.integers(1, 4).flatmap(
    lambda d: arrays(float, st.tuples(st.integers(2, 150), st.just(d)), elements=numbers)
)
bandwidths = st.floats(1e-3, 1e5)


@quick
@given(tables, bandwidths, st.sampled_from(reference.KERNELS), st.sampled_from([0, 1e-6, 1e-2]))
def test_kernel_sums_keep_the_promise(table, bandwidth, kernel, rtol):
    samples, queries, d = table[::2], table[1::2], table.shape[1]
    logs = ds.KDE(bandwidth, kernel, rtol=rtol).fit(samples).logpdf(queries)
    sums = logs + np.log(len(samples)) + d * np.log(bandwidth)
    reference.assert_sum_within(sums, rtol, samples, queries, np.eye(d) / bandwidth, kernel)


@quick
@given(tables, bandwidths)
def test_counts_follow_their_definition(table, width):
    expected = (np.abs(table[:, None] - table) <= width / 2).all(axis=2).sum(axis=1)
    np.testing.assert_array_equal(ds.ParzenWindow(width).fit(table).count(table), expected)


@quick
@given(tables, st.integers(1, 60), st.randoms(use_true_random=False))
def test_the_neighbour_density_ignores_the_order_of_rows(table, k, random):
    table = np.vstack([table, np.full(table.shape[1], 2e6)])
    shuffled = table[random.sample(range(len(table)), len(table))]
    first, second = (ds.KNNDensity(min(k, len(table))).fit(X) for X in (table, shuffled))
    np.testing.assert_array_equal(first.logpdf(table + 0.5), second.logpdf(table + 0.5))
