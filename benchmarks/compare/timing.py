"""The method: a warm-up, then the best of three, and the worst error against a direct answer."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from joblib import cpu_count

from ..suite.workloads.workload import SMOKE_ROWS, Method, is_smoke_run

CORES = cpu_count()
REPEATS = 3
SHORTEST_TIMING = 0.02  # seconds; a faster call is timed in a loop
PART_SECONDS = 0.3  # the length of the part of its queries on which a slow peer is timed
SLOW_SECONDS = 3.0  # a peer that takes longer than this, and has no parts, is timed once


@dataclass(frozen=True)
class Peer:
    """Another library's method.

    With `by_query`, its time is its build plus a constant for each query, so a part will do.
    With `one_core`, it cannot use threads, and its queries are credited with perfect scaling.
    With `most_samples`, it fits that many and is credited with time linear in their number.
    """

    name: str
    method: Method
    by_query: bool = False
    one_core: bool = False
    most_samples: float = math.inf


@dataclass
class Result:
    name: str
    seconds: float
    error: float | None = None
    note: str = ""
    extra_bytes: int | None = None


def time_ours(workload, problem):
    """Our result, and the checks by which the peers are judged too."""
    resident = _reset_peak_memory()
    answer = workload.ours(problem)
    values = answer(problem.Q)
    extra = None if resident is None else _memory("VmHWM") - resident
    run = (lambda: answer) if workload.fitted else (lambda: workload.ours(problem))
    result = Result("densest", best_time(lambda: run()(problem.Q)), extra_bytes=extra)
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

    build, answer = _timed(lambda: peer.method(problem))
    part = problem.Q[: _part_size(answer, problem.Q)] if peer.by_query else problem.Q
    query, _ = _timed(lambda: answer(part))
    scale = len(problem.Q) / len(part) if len(part) else 1
    if scale > 1:
        notes.append(f"scaled up from {len(part):,} queries")
    if peer.one_core and query > SHORTEST_TIMING:
        scale /= CORES
        notes.append(f"queries credited with {CORES} cores")

    def total():
        return growth * (build * (not workload.fitted) + query * scale)

    if total() > max(2 * to_beat, 0.5) or (build > SLOW_SECONDS and not peer.by_query):
        notes.append("one run")
    else:
        query = best_time(lambda: answer(part))
        if not workload.fitted:
            build = best_time(lambda: peer.method(problem))

    result = Result(peer.name, total(), note=", ".join(notes))
    if checks is not None:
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


def _part_size(answer, queries):
    size = 16
    while size < len(queries):
        seconds, _ = _timed(lambda size=size: answer(queries[:size]))
        if seconds > PART_SECONDS / 3:
            size = max(size, int(size * PART_SECONDS / seconds))
            break
        size *= 4
    return size if 3 * size < len(queries) else len(queries)


def _reset_peak_memory():
    """The bytes now resident, or None off Linux."""
    if not os.access("/proc/self/clear_refs", os.W_OK):
        return None
    Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")


def _memory(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
