"""The method: a warm-up, then the best of three, and the worst error against a direct answer."""

import math
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
from joblib import cpu_count

from ..suite.workloads.memory import with_extra_memory
from ..suite.workloads.workload import SMOKE_ROWS, Method, is_smoke_run
from .cell_order import cell_order

CORES = cpu_count()
REPEATS = 3
SHORTEST_TIMING = 0.02  # seconds; a faster call is timed in a loop
PART_SECONDS = 0.3  # the length of the part of its queries on which a slow peer is timed
SLOW_SECONDS = 3.0  # a call that takes longer than this, and has no parts, is timed once
SMALL_TREE = 10_000  # samples; a tree this small stays in the cache, so sorting would not help


@dataclass(frozen=True)
class Peer:
    """Another library's method.

    With `by_query`, its time is its build plus a constant for each query, so a part will do.
    With `one_core`, it cannot use threads, and its queries are credited with perfect scaling.
    With `is_tree`, it gets samples and queries sorted by coarse cells, and the sort is timed.
    With `most_samples`, it fits that many and is credited with time linear in their number.
    Without `is_checked`, it computes something else, and has no error.
    """

    name: str
    method: Method
    by_query: bool = False
    one_core: bool = False
    is_tree: bool = False
    most_samples: float = math.inf
    is_checked: bool = True


@dataclass
class Result:
    name: str
    seconds: float
    error: float | None = None
    note: str = ""
    is_scaled: bool = False
    extra_bytes: int | None = None


def time_ours(workload, problem):
    """Our result, and the checks by which the peers are judged too."""
    call = workload.call(problem)
    seconds, (values, extra_bytes) = _timed(lambda: with_extra_memory(call))
    seconds = best_time(call) if seconds < SLOW_SECONDS else _timed(call)[0]
    result = Result("densest", seconds, extra_bytes=extra_bytes)
    if workload.exact is None:
        return result, None
    places, exact = workload.checks(problem, values)
    result.error = workload.worst_error(values[places], exact)
    return result, (places, exact)


def time_peer(peer, workload, problem, checks, to_beat=math.inf):
    """A peer's result. One that is slow and far behind `to_beat` seconds is not repeated."""
    notes, growth = [], max(problem.n / peer.most_samples, 1)
    if growth > 1:
        problem = replace(problem, X=problem.X[: peer.most_samples])
        notes.append(f"scaled up from {problem.n:,} samples")
    # A small call first loads whatever the peer loads lazily.
    small = replace(problem, X=problem.X[:SMOKE_ROWS], Q=problem.Q[:8])
    peer.method(small)(small.Q)
    for name in vars(small).keys() - vars(problem).keys():
        getattr(problem, name)  # the cached properties that it uses are not timed

    given, sorting = problem, 0.0
    if peer.is_tree and problem.n > SMALL_TREE:
        given, sorting = _sorted(problem, workload.fitted)

    build, answer = _timed(lambda: peer.method(given))
    part = _part(answer, given.Q) if peer.by_query else given.Q
    query, _ = _timed(lambda: answer(part))
    scale = len(given.Q) / len(part) if len(part) else 1
    if scale > 1:
        notes.append(f"scaled up from {len(part):,} queries")
    if peer.one_core and query > SHORTEST_TIMING:
        scale /= CORES
        notes.append(f"queries credited with {CORES} cores")

    def total():
        return growth * (sorting + build * (not workload.fitted) + query * scale)

    if total() > max(2 * to_beat, 0.5) or (build > SLOW_SECONDS and not peer.by_query):
        notes.append("one run")
    else:
        query = best_time(lambda: answer(part))
        if not workload.fitted:
            build = best_time(lambda: peer.method(given))

    is_scaled = growth > 1 or len(part) < len(given.Q)
    result = Result(peer.name, total(), note=", ".join(notes), is_scaled=is_scaled)
    if checks is not None and peer.is_checked:
        places, exact = checks
        result.error = workload.worst_error(answer(problem.Q[places]), exact)
    return result


def best_time(call):
    """The best of three timings of a call that is already warm."""
    if is_smoke_run():
        return _timed(call)[0]
    times, number = [], 1
    while len(times) < REPEATS:
        start = perf_counter()
        for _ in range(number):
            call()
        elapsed = perf_counter() - start
        if elapsed < SHORTEST_TIMING and not times:
            number = math.ceil(1.2 * number * SHORTEST_TIMING / max(elapsed, 1e-6))
        else:
            times.append(elapsed / number)
    return min(times)


def _timed(call):
    start = perf_counter()
    value = call()
    return perf_counter() - start, value


def _sorted(problem, fitted):
    """The problem with its rows in cell order, and the seconds that sorting them takes."""

    def sort(rows):
        return rows.take(cell_order(rows), axis=0)

    order = cell_order(problem.X)
    ordered = replace(problem, X=problem.X[order], Q=sort(problem.Q))
    ordered.labels = problem.labels[order]
    timed = [problem.Q] if fitted else [problem.X, problem.Q]
    return ordered, best_time(lambda: [sort(rows) for rows in timed])


def _part(answer, queries):
    """As many of the queries as take about `PART_SECONDS`."""
    size = 16
    while size < len(queries):
        seconds, _ = _timed(lambda size=size: answer(_runs(queries, size)))
        if seconds > PART_SECONDS / 3:
            size = max(size, int(size * PART_SECONDS / seconds))
            break
        size *= 4
    return _runs(queries, size) if 3 * size < len(queries) else queries


def _runs(queries, size):
    """About `size` queries in evenly spaced runs, so that sorted ones stay near each other."""
    length = math.isqrt(size)
    starts = (np.arange(length) + 0.5) * (len(queries) - length) / length
    return queries[(starts.astype(int)[:, None] + np.arange(length)).ravel()]
