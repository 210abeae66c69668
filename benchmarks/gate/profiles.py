"""What the gate measures."""

from dataclasses import replace
from functools import partial
from importlib import import_module

from ..suite.workloads import TRACKED, WORKLOADS

IMPORT = "import"

# One workload for each route and model, and the number that divides its samples and queries. A
# call should take under half a second, so that the two timings of a pair meet the same load.
DIVISORS = {
    "kde-d1": 1,
    "kde-d2": 1,
    "kde-d3": 4,
    "kde-d8": 4,
    "wide-kde-d128": 4,
    "kde-d2-farlog": 4,
    "exact-d2": 2,
    "default-d1": 1,
    "default-d2": 10,
    "epanechnikov-d2": 20,
    "bounds-d2": 2,
    "adaptive-d2": 1,
    "counts-d1": 2,
    "counts-d2": 8,
    "counts-d3": 8,
    "knn-d1-k32": 2,
    "knn-d2": 5,
    "knn-d2-k1000": 5,
    "knn-d8": 4,
    "knn-d32": 2,
    "knn-classifier": 4,
    "histogram-d2": 2,
    "mixture-d2": 1,
    # In these the time is that of the Python layer.
    "one-query": 1,
    "small-scott": 1,
    "small-default": 1,
    "knn-proba-100": 1,
    "mixture-logpdf-100": 1,
}


def _quality(score, *arguments):
    # By name, so that the other workloads do not pay for importing scipy.stats.
    return getattr(import_module("benchmarks.suite.bandwidth_quality"), score)(*arguments)


QUALITY = {
    "quality-100": partial(_quality, "marron_wand_score", "100"),
    "quality-1000": partial(_quality, "marron_wand_score", "1000"),
    "quality-rounded": partial(_quality, "marron_wand_score", "20000 rounded"),
    "quality-wand-jones": partial(_quality, "two_columns_score", "wand-jones"),
    "quality-tails": partial(_quality, "two_columns_score", "tails"),
    "quality-columns": partial(_quality, "real_score", "columns"),
    "quality-pairs": partial(_quality, "real_score", "pairs"),
}
QUICK = [*DIVISORS, IMPORT]
FULL = [*TRACKED, IMPORT, *QUALITY]
EVERY = [*WORKLOADS, IMPORT, *QUALITY]


def sized(name):
    workload, divisor = WORKLOADS[name], DIVISORS.get(name, 1)
    return replace(workload, n=workload.n // divisor, m=workload.m // divisor)
