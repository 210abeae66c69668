"""The planner: it offers a request to each route in turn, until every query is resolved."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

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


class KernelSum:
    """A mixture's sum S, through `routes` in order. The last of them resolves every query.

    The choice depends on the mixture and the queries alone: not on the threads, nor on the indexes
    that earlier calls have built.
    """

    def __init__(self, routes: list[Route]) -> None:
        self._routes = routes
        self._valid_routes: dict[Quantity, list[Route]] = {}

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
        routes = self._valid_routes.get(request.quantity)
        if routes is None:
            routes = [route for route in self._routes if route.supports(request.quantity)]
            self._valid_routes[request.quantity] = routes
        trace = _trace.get()
        if trace is not None:
            routes = sorted(routes, key=lambda route: route.name not in trace.forced)
        return _resolve(request, iter(routes), trace)


def _resolve(request: Request, routes: Iterator[Route], trace: _Trace | None) -> Answer:
    """Use the next route that pays, and the routes after it for what it leaves."""
    for route in routes:
        if (trace is not None and route.name in trace.forced) or route.pays(request):
            break
    answer = route.answer(request)
    rows, m = answer.unresolved, len(request.queries)
    if trace is not None:
        trace.resolved[route.name] += m - len(rows)
    if not len(rows):
        return answer
    rest = _resolve(request.remainder(rows), routes, trace)
    if len(rows) == m:
        return rest
    answer.values[rows] = rest.values
    if answer.gradients is not None:
        answer.gradients[rows] = rest.gradients
    return Answer(answer.values, gradients=answer.gradients)
