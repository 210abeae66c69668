"""Runs rows and prints them as Markdown."""

import math
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

from threadpoolctl import threadpool_info, threadpool_limits

import densest
from densest._compiled import parallel_times

from .release import time_release
from .rows import JOBS, LARGE_CALLS, MOST_SERIAL
from .timing import CORES, REPEATS, Result, time_ours, time_peer

COLUMNS = (
    *("Name", "Work", "Time", "Worst error", "Extra memory"),
    *("Beside", "Its time", "Its worst error", "Ratio", "Target", "Slower peers"),
)
PEER_NOTES = """ † Timed on a part of the queries, and scaled up.
Errors are relative, tails included; "over 1" means no correct digit at some query."""
LIBRARIES = (
    *("numpy", "scipy", "scikit-learn", "KDEpy", "finufft", "pykdtree", "napf"),
    *("boost-histogram", "statsmodels", "faiss-cpu", "torch"),
)


def print_machine():
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    blas = {
        f"{pool['internal_api']} {pool.get('architecture')} on {pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    print("```")
    densest.show_config()
    print(f"CPU: {named[1] if named else platform.processor()}, {CORES} cores")
    print(f"BLAS: {', '.join(sorted(blas))}")
    print(", ".join(f"{name} {version(name)}" for name in LIBRARIES))
    print("```")


def print_summary(title, rows, shape, ours_only):
    """Print a table for the docs: no names, no targets, and only the fastest peer."""
    has_peers = any(row.peers for row in rows)
    beside = ("Fastest peer", "Its time", "Its worst error")
    if not has_peers:
        beside = ("Plain call", "Its time", "Ratio")
    _print_header(title, shape, ("Work", "Size", "Time", "Worst error", *beside))
    for row in rows:
        workload, ours, others = JOBS[row.workload], *_results(row, shape, ours_only)
        cells = [workload.title, _sizes(workload), _time(ours.seconds), _error(ours.error)]
        for other in others[:1]:
            if has_peers:
                cells += [other.name, _time(other.seconds) + " †" * other.is_scaled]
                cells.append(_error(other.error))
            else:
                plain = JOBS[row.baseline]
                cells.append(plain.title + f", d = {plain.d}" * (plain.d != workload.d))
                cells += [_time(other.seconds), f"{ours.seconds / other.seconds:.1f}× as long"]
        print(_line(cells), flush=True)
    print("\nn samples, m queries, d columns.", end="")
    print(PEER_NOTES if has_peers else "")


def print_group(title, rows, shape, ours_only):
    """Print a table with targets, and return the names of the rows that miss theirs."""
    _print_header(title, shape, COLUMNS)
    misses = []
    for row in rows:
        workload, ours, others = JOBS[row.workload], *_results(row, shape, ours_only)
        ratio, target, is_met = _judge(row, ours, others[0] if others else None)
        input_bytes = 8 * (workload.n + workload.m) * workload.d
        is_lean = ours.extra_bytes is None or ours.extra_bytes <= 5 * input_bytes + 256e6
        if not (is_met and is_lean):
            misses.append(row.name)
        memory = "" if ours.extra_bytes is None else f"{ours.extra_bytes / 1e6:.0f} MB"
        work = "; ".join(filter(None, (workload.title, _sizes(workload))))
        cells = [row.name, work, _time(ours.seconds), _error(ours.error), _flagged(memory, is_lean)]
        if others:
            cells += [others[0].name, _noted_time(others[0]), _error(others[0].error)]
        else:
            cells += ["", "", ""]
        slower = "; ".join(f"{other.name}: {_noted_time(other)}" for other in others[1:])
        print(_line([*cells, ratio, _flagged(target, is_met), slower]), flush=True)
    return misses


def print_serial_shares(shape):
    """Print how much of each large call one thread runs alone, and return those that miss."""
    columns = ("Name", "On one thread", "Outside parallel regions", "Share", "Speed-up allowed")
    _print_header("serial", shape, columns)
    misses = []
    for name in LARGE_CALLS:
        whole = _ours(name, shape, 1)[0].seconds
        call = JOBS[name].call(JOBS[name].problem(shape))
        outside = min(_serial_seconds(call) for _ in range(REPEATS))
        share = min(outside / whole, 1)
        misses += [f"serial-{name}"] * (share > MOST_SERIAL)
        cells = [name, _time(whole), _time(outside), _flagged(f"{share:.0%}", share <= MOST_SERIAL)]
        print(_line([*cells, f"{1 / (share + (1 - share) / 16):.1f}×"]), flush=True)
    print("\nThe speed-up is a projection to 16 cores by Amdahl's law, and not a measurement.")
    return misses


def _serial_seconds(call):
    token = parallel_times.set(regions := [])
    start = perf_counter()
    call()
    elapsed = perf_counter() - start
    parallel_times.reset(token)
    return elapsed - sum(regions)


def _print_header(title, shape, columns):
    print(f"\n### {title} (data: {shape})\n\n{_line(columns)}\n{_line(['---'] * len(columns))}")


def _results(row, shape, ours_only):
    """Our result, and those of the baseline or the peers, fastest first."""
    ours, checks = _ours(row.workload, shape, None)
    if row.in_release:
        return ours, [time_release(row.baseline, shape)]
    if row.baseline:
        plain, _ = _ours(row.baseline, shape, row.baseline_threads)
        name = "one thread" if row.baseline_threads else row.baseline
        return ours, [Result(name, plain.seconds, plain.error)]
    others = []
    if row.peers and not ours_only:
        workload = JOBS[row.workload]
        problem = workload.problem(shape)
        for peer in row.peers:
            best = min((other.seconds for other in others), default=math.inf)
            others.append(time_peer(peer, workload, problem, checks, best))
    return ours, sorted(others, key=lambda other: other.seconds)


@cache
def _ours(name, shape, threads):
    with threadpool_limits(threads, user_api="openmp"):
        return time_ours(JOBS[name], JOBS[name].problem(shape))


def _judge(row, ours, other):
    """The ratio, the target, and whether it is met."""
    if row.seconds:
        spent = ours.seconds - (other.seconds if other else 0)
        if other:
            return f"{1e3 * spent:+.0f} ms", f"≤ +{_time(row.seconds)}", spent <= row.seconds
        return "", f"≤ {_time(row.seconds)}", spent <= row.seconds
    target = f"≥ {row.faster:g}×" if row.faster else f"≤ {row.slower:g}×"
    if other is None:
        return "", target, True
    if row.faster:
        ratio = other.seconds / ours.seconds
        return f"{_digits(ratio)}× as fast", target, ratio >= row.faster
    ratio = ours.seconds / other.seconds
    return f"{_digits(ratio)}× as long", target, ratio <= row.slower


def _sizes(workload):
    if workload.n <= 2:
        return ""
    n, m = _size(workload.n), _size(workload.m)
    rows = f"n = m = {n}" if n == m else f"n = {n}, m = {m}" if workload.m else f"n = {n}"
    return f"{rows}, d = {workload.d}"


def _size(count):
    short = f"{count:.0e}".replace("e+0", "e")
    return short if count >= 10_000 and float(short) == count else str(count)


def _digits(value):
    return f"{float(f'{value:.3g}'):,g}"


def _time(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_digits(seconds * scale)} {unit}"


def _noted_time(result):
    return _time(result.seconds) + (f" ({result.note})" if result.note else "")


def _error(error):
    if error is None:
        return ""
    return "0" if error == 0 else "over 1" if error > 1 else f"{error:.1e}"


def _flagged(text, is_met):
    return text if is_met else f"{text} **missed**"


def _line(cells):
    return f"| {' | '.join(cells)} |"
