"""The planner: it offers a request to each route in turn, until every query is resolved."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from densest._engine.sums.route import Answer, Quantity, Request, Route
from densest._types import Floats, Ints


class _Trace(NamedTuple):
    forced: tuple[str, ...]
    resolved: Counter[str]


_trace: ContextVar[_Trace | None] = ContextVar("route_trace", default=None)


@contextmanager
def trace_routes(*forced: str) -> Iterator[Counter[str]]:
    """For tests and benchmarks: count, by name, the queries that each route resolves.

    The routes named in `forced` go first wherever they are valid, whatever they cost.
    """
    trace = _Trace(forced, Counter())
    token = _trace.set(trace)
    try:
        yield trace.resolved
    finally:
        _trace.reset(token)


def is_tracing() -> bool:
    return _trace.get() is not None


class KernelSum:
    """A mixture's sum S, through `routes` in order. The last of them resolves every query.

    The choice depends on the mixture and the queries alone: not on the threads, nor on the indexes
    that earlier calls have built.
    """

    def __init__(self, routes: list[Route]) -> None:
        self._routes = routes
        self._valid_routes: dict[Quantity, list[Route]] = {}

    def routes(self) -> list[Route]:
        return self._routes

    def evaluate(
        self,
        queries: Floats,
        *,
        log: bool = True,
        log_scale: float = 0.0,
        leave_out: Ints | None = None,
        log_floor: Floats | None = None,
    ) -> Floats:
        """exp(log_scale) S, or its logarithm. See `Request` for the other arguments."""
        request = Request(Quantity.SUM, queries, log, log_scale, leave_out, log_floor)
        return self.answer(request).values

    def gradient(self, queries: Floats) -> tuple[Floats, Floats]:
        """log S and its gradient, for the Gaussian kernel."""
        answer = self.answer(Request(Quantity.GRADIENT, queries, log=True))
        assert answer.gradients is not None
        return answer.values, answer.gradients

    def cdf(self, queries: Floats) -> Floats:
        """In one column without a boundary, the weight at or below each query."""
        return self.answer(Request(Quantity.CDF, queries)).values

    def answer(self, request: Request) -> Answer:
        if not len(request.queries):
            return Answer.none_resolved(request)
        trace = _trace.get()
        return _resolve(request, iter(self._routes_for(request.quantity, trace)), trace)

    def quick_answer(self, request: Request) -> Answer:
        """What the first grid that pays resolves."""
        trace = _trace.get()
        for route in self._routes_for(request.quantity, trace):
            if route.is_grid and _is_chosen(route, request, trace):
                return _traced_answer(route, request, trace)
        return Answer.none_resolved(request)

    def _routes_for(self, quantity: Quantity, trace: _Trace | None) -> list[Route]:
        routes = self._valid_routes.get(quantity)
        if routes is None:
            routes = [route for route in self.routes() if route.supports(quantity)]
            self._valid_routes[quantity] = routes
        if trace is None:
            return routes
        return sorted(routes, key=lambda route: route.name not in trace.forced)


class PartOfSum(NamedTuple):
    """The sum over some increasing `rows` of a mixture, for requests about the whole."""

    sum: KernelSum
    rows: Ints

    def answer(self, request: Request, log_floor: Floats | None) -> Answer:
        return self.sum.answer(self._for_part(request)._replace(log_floor=log_floor))

    def quick_answer(self, request: Request) -> Answer:
        return self.sum.quick_answer(self._for_part(request))

    def _for_part(self, request: Request) -> Request:
        if request.leave_out is None:
            return request
        is_member = np.isin(request.leave_out, self.rows, kind="table")
        places = self.rows.searchsorted(request.leave_out)
        return request._replace(leave_out=np.where(is_member, places, -1))


def _is_chosen(route: Route, request: Request, trace: _Trace | None) -> bool:
    return (trace is not None and route.name in trace.forced) or route.pays(request)


def _traced_answer(route: Route, request: Request, trace: _Trace | None) -> Answer:
    answer = route.answer(request)
    if trace is not None:
        trace.resolved[route.name] += len(request.queries) - len(answer.unresolved)
    return answer


def _resolve(request: Request, routes: Iterator[Route], trace: _Trace | None) -> Answer:
    """Use the next route that pays, and the routes after it for what it leaves."""
    for route in routes:
        if _is_chosen(route, request, trace):
            break
    answer = _traced_answer(route, request, trace)
    rows, m = answer.unresolved, len(request.queries)
    if not len(rows):
        return answer
    rest = _resolve(request.remainder(rows), routes, trace)
    if len(rows) == m:
        return rest
    answer.values[rows] = rest.values
    if answer.gradients is not None:
        answer.gradients[rows] = rest.gradients
    return Answer(answer.values, gradients=answer.gradients)
