"""What a workload is: its data, our call, and the direct answer that judges it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

import numpy as np

import densest as ds

from .shapes import SHAPES

SMOKE_ROWS = 200
# Below this a density is about to underflow, and only its logarithm is promised.
TINY = 1e-300


@dataclass
class Problem:
    """The inputs of a workload: samples `X`, queries `Q` and the bandwidth `h`.

    Cached properties are made in the warm-up, and so are not timed.
    """

    X: np.ndarray
    Q: np.ndarray
    h: float
    settings: dict = field(default_factory=dict)

    @property
    def n(self):
        return self.X.shape[0]

    @property
    def d(self):
        return self.X.shape[1]

    @property
    def edge(self):
        return 3.5 * self.h

    @property
    def k(self):
        return min(self.settings["k"], self.n // 4)

    @cached_property
    def columns(self):
        return np.ascontiguousarray(self.X.T, dtype=float)

    @cached_property
    def weights(self):
        return np.random.default_rng(1).lognormal(size=self.n)

    @cached_property
    def labels(self):
        """Two overlapping classes."""
        return (self.X[:, 0] + np.random.default_rng(2).standard_normal(self.n) > 0).astype(int)

    @cached_property
    def matrix(self):
        """A kernel covariance with correlation 0.5."""
        return self.h**2 * (np.eye(self.d) + 1) / 2

    @cached_property
    def default_covariance(self):
        """The kernel of our default fit, which the peers and the direct sum are given."""
        return ds.KDE().fit(self.X).covariance_

    @cached_property
    def default_factors(self):
        """Those of the same fit. Release 0.1.0, which the gate runs too, has none."""
        return getattr(ds.KDE().fit(self.X), "local_factors_", 1.0)

    @cached_property
    def adaptive_bandwidths(self):
        """The bandwidths of our adaptive fit, which the peer and the direct sum are given."""
        return self.h * ds.KDE(self.h, adaptive=True).fit(self.X).local_factors_


# A method fits to a problem, and returns the function that answers queries.
Method = Callable[[Problem], Callable]


@dataclass(frozen=True, eq=False)
class Workload:
    """One timed job.

    `exact(problem, query)` is the direct answer at one query, or NaN where there is none to
    compare; without queries (m = 0) it is the whole answer. `shape` fixes the data's shape, and
    `alter` changes the problem once it is drawn. With `fitted`, only the queries are timed.
    With `leave_out`, the answer is at the samples, and `exact` is given a row's number.
    """

    title: str
    ours: Method
    exact: Callable | None = None
    n: int = 10**6
    m: int = 10**6
    d: int = 2
    settings: dict = field(default_factory=dict)
    shape: str | None = None
    alter: Callable[[Problem], Problem] | None = None
    fitted: bool = False
    log: bool = False
    leave_out: bool = False

    def problem(self, shape="overlapping"):
        n, m = (min(size, SMOKE_ROWS) if is_smoke_run() else size for size in (self.n, self.m))
        rows = _draw(self.shape or shape, n + m, self.d)
        problem = Problem(rows[:n], rows[n:], n ** (-1 / (self.d + 4)), self.settings)
        return self.alter(problem) if self.alter else problem

    def call(self, problem):
        """The function to time. It returns our answer."""
        if self.fitted:
            return partial(self.ours(problem), problem.Q)
        return lambda: self.ours(problem)(problem.Q)

    def error(self, problem, values):
        """The worst error of our answer `values`, or None if there is no direct answer."""
        if self.exact is None:
            return None
        places, exact = self.checks(problem, values)
        return self.worst_error(values[places], exact)

    def checks(self, problem, values):
        """The places in our answer `values` to check, and the exact answers there."""
        if self.m == 0 and not self.leave_out:
            return slice(None), self.exact(problem, None)
        order = np.argsort(values)
        normal = order if self.log else order[values[order] > TINY]
        # Queries are in random order, so the first ones are a fair sample.
        first = np.arange(min(len(values), 32))
        places = np.unique(np.concatenate([order[:8], normal[:24], order[-2:], first]))
        queries = places if self.leave_out else problem.Q[places].astype(float)
        return places, np.array([self.exact(problem, query) for query in queries])

    def worst_error(self, values, exact):
        """The worst relative error, or None if nothing can be compared."""
        known = ~np.isnan(exact)
        values, exact = np.asarray(values, dtype=float)[known], exact[known]
        with np.errstate(over="ignore", invalid="ignore"):
            scale = 1.0 if self.log else np.maximum(np.abs(exact), TINY)
            errors = np.where(values == exact, 0.0, np.abs(values - exact) / scale)
        return float(errors.max()) if known.any() else None


def is_smoke_run():
    return bool(os.environ.get("DENSEST_BENCH_SMOKE"))


@lru_cache(maxsize=2)
def _draw(shape, n, d):
    return SHAPES[shape](np.random.default_rng(0), n, d)
