"""Times each route of a Gaussian sum beside the cost model's choice, over sizes and settings.

Run as `python -m benchmarks.route_sweep`. Each time includes building the route's index.
"""

import itertools
import time

import numpy as np

import densest as ds
from densest._engine.sums.planner import trace_routes

from .suite.workloads.shapes import clusters
from .suite.workloads.workload import is_smoke_run

ROUTES = {"chosen": (), "direct": ("direct",), "tree": ("tree",), "grid": ("grid",)}
SIZES = [(300, 300), (300, 30_000), (3000, 300), (3000, 3000), (3000, 100_000)]
SIZES += [(30_000, 3000), (30_000, 30_000), (300_000, 30_000)]
SLOWEST_PAIRS = 3e8  # beyond this the direct sum is not timed


def seconds(forced, X, Q, bandwidth, rtol):
    with trace_routes(*forced):
        start = time.perf_counter()
        ds.KDE(bandwidth, rtol=rtol).fit(X).pdf(Q)
        return time.perf_counter() - start


def best_times(routes, *case):
    """The routes take turns, so that a slow spell of the machine falls on all of them."""
    best, start = dict.fromkeys(routes, np.inf), time.perf_counter()
    for run in range(20):
        for route in routes:
            best[route] = min(best[route], seconds(ROUTES[route], *case))
        if run > 1 and time.perf_counter() - start > 0.1:
            break
    return best


def main():
    ratios = []
    sizes = SIZES[:1] if is_smoke_run() else SIZES
    for (n, m), d, factor, rtol in itertools.product(
        sizes, (1, 2, 3, 6), (0.1, 1, 5), (1e-3, 1e-6)
    ):
        if d > 3 and n * m > SLOWEST_PAIRS:
            continue
        rows = clusters(np.random.default_rng(0), n + m, d)
        routes = ["chosen", "tree"] + ["grid"] * (d <= 3) + ["direct"] * (n * m <= SLOWEST_PAIRS)
        times = best_times(routes, rows[:n], rows[n:], factor * n ** (-1 / (d + 4)), rtol)
        ratios.append(times["chosen"] / min(times.values()))
        if ratios[-1] > 1.5:
            shown = ", ".join(f"{route} {value * 1e3:.3g}" for route, value in times.items())
            print(f"n={n} m={m} d={d} h×{factor} rtol={rtol:g}: {ratios[-1]:.1f}× ({shown} ms)")
    print(
        f"{len(ratios)} cases; the choice over the best route: median {np.median(ratios):.2f}, "
        f"worst {max(ratios):.2f}, {sum(ratio > 1.5 for ratio in ratios)} above 1.5"
    )


if __name__ == "__main__":
    main()
