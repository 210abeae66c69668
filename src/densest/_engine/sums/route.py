"""What a route is: a way to compute a kernel sum at some of the queries of a request."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from densest._engine.numbers import LOG_UNDERFLOW
from densest._engine.sums.mixture import KernelMixture
from densest._types import Floats, Ints

ROUNDING_ONLY = 1e-12  # the tolerance that rtol=0 stands for
NO_ROWS: Ints = np.empty(0, np.int64)


class Quantity(IntEnum):
    """What is asked of the kernel sum S."""

    SUM = 0  # exp(log_scale) S, or its logarithm
    GRADIENT = 1  # log S and its gradient, for the Gaussian kernel
    CDF = 2  # in one column, Σ w F(A (q - x) / f) for the kernel's distribution function F


class Request(NamedTuple):
    """`log`, `log_scale`, `leave_out` and `log_floor` apply to `Quantity.SUM` alone."""

    quantity: Quantity
    queries: Floats  # (m, d)
    log: bool = False
    log_scale: float = 0.0
    leave_out: Ints | None = None  # for each query, the row whose term is left out, or -1
    log_floor: Floats | None = None  # S need only be within rtol · max(S, exp(log_floor))
    is_remainder: bool = False  # an earlier route left these queries unresolved

    def remainder(self, rows: Ints) -> "Request":
        """The request for some increasing rows."""
        if len(rows) == len(self.queries):
            return self._replace(is_remainder=True)
        return self._replace(
            queries=self.queries.take(rows, axis=0),
            leave_out=None if self.leave_out is None else self.leave_out.take(rows),
            log_floor=None if self.log_floor is None else self.log_floor.take(rows),
            is_remainder=True,
        )

    def values_from(self, log_sums: Floats) -> Floats:
        """What was asked for, given log S, which is overwritten."""
        log_sums += self.log_scale
        if self.log:
            return log_sums
        log_sums[is_zero := log_sums < LOG_UNDERFLOW] = 0  # exp is slow where it underflows
        with np.errstate(over="ignore"):
            values = np.exp(log_sums, out=log_sums)
        values[is_zero] = 0
        return values


class Answer(NamedTuple):
    """A route's result. The entries of its unresolved rows mean nothing."""

    values: Floats  # (m,)
    unresolved: Ints = NO_ROWS  # increasing
    gradients: Floats | None = None  # (m, d), for `Quantity.GRADIENT`

    @classmethod
    def except_at_nan(cls, values: Floats, gradients: Floats | None = None) -> "Answer":
        return cls(values, np.flatnonzero(np.isnan(values)), gradients)

    @classmethod
    def none_resolved(cls, request: Request) -> "Answer":
        is_gradient = request.quantity == Quantity.GRADIENT
        gradients = np.empty_like(request.queries) if is_gradient else None
        return cls(np.empty(len(request.queries)), np.arange(len(request.queries)), gradients)


class Route(ABC):
    """Whatever a route resolves is within `tolerance`; docs/error-bounds.md has the proofs.

    A route builds its indexes on first use, so making one costs nothing.
    """

    name: ClassVar[str]
    is_grid: ClassVar[bool] = False  # its time at a query does not depend on a floor

    def __init__(self, mixture: KernelMixture, rtol: float) -> None:
        self.mixture, self.tolerance = mixture, max(rtol, ROUNDING_ONLY)
        self.n, self.d = mixture.centres.shape

    @abstractmethod
    def supports(self, quantity: Quantity) -> bool:
        """Whether the route is valid for this mixture and tolerance, whatever it costs."""

    @abstractmethod
    def pays(self, request: Request) -> bool:
        """Whether the cost model expects it to be quicker than the routes that follow it."""

    @abstractmethod
    def answer(self, request: Request) -> Answer:
        """Resolve the queries that it can, of at least one, and hand back the rest."""


def weighted_gradients(log_terms: Floats, log_totals: Floats, gradients: Floats) -> Floats:
    """Each gradient times its term's fraction of the total. A term of 0 adds nothing."""
    with np.errstate(invalid="ignore"):
        fractions = np.exp(log_terms - log_totals)[:, None]
        return np.where(fractions > 0, fractions * gradients, 0.0)


def combined_gradient(first: Answer, second: Answer) -> Answer:
    """The answer to `Quantity.GRADIENT` for a sum, from those for its two parts."""
    assert first.gradients is not None
    assert second.gradients is not None
    logs = np.logaddexp(first.values, second.values)
    gradients = weighted_gradients(first.values, logs, first.gradients)
    return Answer(
        logs, gradients=gradients + weighted_gradients(second.values, logs, second.gradients)
    )
