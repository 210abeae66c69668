"""Runs rows and prints them as Markdown."""

import math
import platform
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

import densest

from .rows import JOBS
from .timing import CORES, Result, time_ours, time_peer

COLUMNS = (
    *("Row", "Work", "Time", "Worst error", "Extra memory"),
    *("Against", "Its time", "Its worst error", "Ratio", "Target", "Slower peers"),
)
LIBRARIES = (
    *("numpy", "scipy", "scikit-learn", "KDEpy", "finufft", "pykdtree", "napf"),
    *("boost-histogram", "statsmodels"),
)


def print_machine(shape):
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
    print(f"data: {shape}\n```")


def print_group(title, rows, shape, ours_only):
    """Print one table, and return the names of the rows that miss their target."""
    print(f"\n### {title}\n\n{_line(COLUMNS)}\n{_line(['---'] * len(COLUMNS))}")
    misses = []
    for row in rows:
        workload = JOBS[row.workload]
        ours, checks, allowance = _ours(row.workload, shape, None)
        rivals = []
        if row.baseline:
            own, *_ = _ours(row.baseline, shape, row.baseline_threads)
            name = "one thread" if row.baseline_threads else row.baseline
            rivals.append(Result(name, own.seconds, own.error))
        elif row.peers and not ours_only:
            problem = workload.problem(shape)
            for peer in row.peers:
                best = min((rival.seconds for rival in rivals), default=math.inf)
                rivals.append(time_peer(peer, workload, problem, checks, best))
            rivals.sort(key=lambda rival: rival.seconds)

        ratio, target, met = _judge(row, ours, rivals[0] if rivals else None)
        lean = ours.extra_bytes is None or ours.extra_bytes <= allowance
        if not (met and lean):
            misses.append(row.name)
        memory = "" if ours.extra_bytes is None else f"{ours.extra_bytes / 1e6:.0f} MB"
        cells = [row.name, _describe(workload), _time(ours.seconds), _error(ours.error)]
        cells.append(_flagged(memory, lean))
        if rivals:
            cells += [rivals[0].name, _noted_time(rivals[0]), _error(rivals[0].error)]
        else:
            cells += ["", "", ""]
        slower = "; ".join(f"{rival.name}: {_noted_time(rival)}" for rival in rivals[1:])
        print(_line([*cells, ratio, _flagged(target, met), slower]), flush=True)
    return misses


@cache
def _ours(name, shape, threads):
    workload = JOBS[name]
    problem = workload.problem(shape)
    with threadpool_limits(threads, user_api="openmp"):
        result, checks = time_ours(workload, problem)
    return result, checks, 5 * (problem.X.nbytes + problem.Q.nbytes) + 256e6


def _judge(row, ours, rival):
    """The ratio, the target, and whether it is met."""
    if row.seconds:
        spent = ours.seconds - (rival.seconds if rival else 0)
        if rival:
            return f"{1e3 * spent:+.0f} ms", f"≤ +{_time(row.seconds)}", spent <= row.seconds
        return "", f"≤ {_time(row.seconds)}", spent <= row.seconds
    target = f"≥ {row.faster:g}×" if row.faster else f"≤ {row.slower:g}×"
    if rival is None:
        return "", target, True
    if row.faster:
        ratio = rival.seconds / ours.seconds
        return f"{_digits(ratio)}× as fast", target, ratio >= row.faster
    ratio = ours.seconds / rival.seconds
    return f"{_digits(ratio)}× as long", target, ratio <= row.slower


def _describe(workload):
    if workload.n <= 2:
        return workload.title
    n, m = _size(workload.n), _size(workload.m)
    sizes = f"n = m = {n}" if n == m else f"n = {n}, m = {m}" if workload.m else f"n = {n}"
    return f"{workload.title}; {sizes}, d = {workload.d}"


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
    return "" if error is None else "0" if error == 0 else f"{error:.1e}"


def _flagged(text, is_met):
    return text if is_met else f"{text} **missed**"


def _line(cells):
    return f"| {' | '.join(cells)} |"
