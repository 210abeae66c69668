"""Mixtures, thread limits and cost settings for tests that call the engine itself."""

from contextlib import contextmanager

import numpy as np

from densest._engine import costs
from densest._engine.kernels import KERNELS
from densest._engine.numbers import box_of
from densest._engine.sums.bandwidth import Bandwidth
from densest._engine.sums.mixture import KernelMixture
from densest._engine.sums.unbounded import unbounded_sum
from densest._engine.threads import thread_limit


def mixture_of(samples, whitening, kernel="gaussian", weights=None, factors=None):
    bandwidth = Bandwidth(whitening)
    return KernelMixture(samples, box_of(samples), bandwidth, KERNELS[kernel], weights, factors)


def sum_of(samples, whitening, rtol, kernel="gaussian", weights=None, factors=None):
    return unbounded_sum(mixture_of(samples, whitening, kernel, weights, factors), rtol)


@contextmanager
def threads(count):
    token = thread_limit.set(count)
    try:
        yield
    finally:
        thread_limit.reset(token)


def grid_small_inputs(monkeypatch, most_cells):
    """A route that is asked for by name still grids only what repays it. Make everything repay."""
    monkeypatch.setattr(costs, "MANY_QUERIES", 10**9)
    monkeypatch.setattr(costs, "tail_query_ns", lambda d, logs, n: np.full(len(logs), 1e12))
    monkeypatch.setattr(costs, "octave_query_ns", lambda d: 0)
    monkeypatch.setattr(costs, "SMALLEST_OCTAVE", 1)
    monkeypatch.setattr(costs, "GRID_CELLS", most_cells)
    monkeypatch.setattr(costs, "most_nodes", lambda n: most_cells / 10)
