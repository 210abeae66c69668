"""The rows of the comparison: which workload meets which rival, and its target."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np

from ..suite.workloads import WORKLOADS
from ..suite.workloads.core import CLIFFS, ESTIMATORS
from ..suite.workloads.workload import Workload
from . import model_peers, peers
from .timing import Peer


@dataclass(frozen=True)
class Row:
    """A workload beside its `peers`, or beside our own `baseline` workload, or alone.

    The target is one of `faster` (the rival's time over ours, at least), `slower` (ours over the
    rival's, at most) and `seconds` (ours, less any rival's, at most).
    """

    workload: str
    peers: tuple[Peer, ...] = ()
    baseline: str | None = None
    baseline_threads: int | None = None
    faster: float | None = None
    slower: float | None = None
    seconds: float | None = None

    @property
    def name(self):
        return f"threads-{self.workload}" if self.baseline_threads else self.workload


def versus(workload, faster, *rivals):
    return Row(workload, rivals, faster=faster)


def within(workload, slower, baseline):
    return Row(workload, baseline=baseline, slower=slower)


def threads(workload, faster):
    return Row(workload, baseline=workload, baseline_threads=1, faster=faster)


def _cliffs(estimator):
    return [
        within(name, 5, f"{name.rpartition('-')[0]}-clusters")
        for name in CLIFFS
        if name.startswith(estimator) and not name.endswith("clusters")
    ]


def _cross_validation(d):
    return [
        versus(
            f"{ours}-d{d}", 100, model_peers.BANDWIDTH_SEARCH, model_peers.statsmodels_rule(rule)
        )
        for ours, rule in (("lscv", "cv_ls"), ("mlcv", "cv_ml"))
    ]


def _script(code):
    def ours(_):
        return lambda _: subprocess.run([sys.executable, "-c", code], check=True)

    return Workload(f"`{code}`", ours, n=2, m=0)


JOBS = WORKLOADS | {
    "import": _script("import numpy, densest; densest.KDE"),
    "import-numpy": _script("import numpy"),
}
ONE_SORT = Peer("`np.sort`", lambda p: lambda _: np.sort(p.X[:, 0]))

GROUPS = {
    "A": [
        *(versus(f"A1-d{d}", 5, peers.TILED_NUMPY) for d in (1, 2, 3)),
        versus("A2-d8", 3, peers.TILED_NUMPY),
        versus("A2-d32", 2, peers.TILED_NUMPY),
        versus("A3-d2", 100, *peers.COUNTERS),
        versus("A3-d3", 150, *peers.COUNTERS),
        versus("A4", 40, *peers.COUNTERS),
        versus("A5-d2", 8, *peers.TREES),
        versus("A5-d3", 10, *peers.TREES),
        versus("A6", 4, *peers.TREES),
    ],
    "B": [
        versus("B1", 2, peers.kdepy_grid(16384), peers.nufft()),
        versus("B2", 4, peers.nufft(), peers.kdepy_grid(1024)),
        versus("B3", 2, peers.nufft(), peers.kdepy_grid(192)),
        versus("B4-default", 4, peers.TILED_NUMPY),
        versus("B4-loose", 8, peers.TILED_NUMPY),
        versus("B5", 1000, peers.sklearn_kde("epanechnikov")),
        versus("B6-counts", 10, peers.SORTED_COUNTS),
        versus("B6-knn", 10, *peers.TREES),
        versus("B7", 20, peers.CKDTREE),
        versus("B8", 3, peers.BRUTE_FORCE),
        versus("B9-query", 4, peers.SCIPY_KDE),
        versus("B9-fit", 2, peers.SCIPY_KDE),
    ],
    "C": [
        *(versus(f"C1-d{d}", 2, model_peers.BOOST_HISTOGRAM) for d in (1, 2, 3)),
        versus("C2-d2", 10, model_peers.EM),
        versus("C2-d16", 6, model_peers.EM),
        versus("C3", 8, model_peers.KNN_CLASSIFIER),
    ],
    "threads": [
        *(threads(name, 1.8) for name in ("A1-d2", "A3-d2", "A5-d2", "B2", "B5", "C2-d2")),
        # "Never slower", less the noise between two timings of the same code.
        *(threads(name, 0.95) for name in ("B9-fit", "small-gaussian", "small-knn")),
    ],
    "growth": [
        *(within(f"large-gaussian-d{d}", 15, f"B{d}") for d in (1, 2, 3)),
        *(within(f"large-knn-d{d}", 15, f"A5-d{d}") for d in (1, 2, 3)),
    ],
    "options": [
        *(within(name, 2, "B2") for name in ("matrix", "float32", "strided", "logpdf")),
        *(
            within(f"{option}-{estimator}", 2, plain)
            for estimator, plain in (("gaussian", "B2"), ("window", "A3-d2"), ("knn", "A5-d2"))
            for option in ("weights", "loo")
        ),
        # A model that built its index again for each of the 100 calls would be far over this.
        within("batches", 5, "B2"),
        Row("import", baseline="import-numpy", seconds=0.05),
    ],
    "cliffs": _cliffs("gaussian"),
    "models": [
        versus(f"{call}-{size}", 1, peer)
        for call, peer in model_peers.CALLS.items()
        for size in ("100", "1e6")
    ],
    "rules": [
        Row("auto-d1", (ONE_SORT,), slower=10),
        *(Row(f"auto-d{d}", seconds=1) for d in (2, 5, 10)),
        *(Row(f"auto-small-d{d}", seconds=0.005) for d in (1, 2)),
        *_cross_validation(1),
    ],
    "supports": [
        *(within(f"{kind}-d{d}", 2, f"box-d{d}") for kind in ("bounds", "period") for d in (1, 2)),
        *(versus(f"adaptive-d{d}", 50, peers.TREE_KDE) for d in (1, 2)),
        *(Row(f"adaptive-1e6-d{d}", seconds=1) for d in (1, 2)),
        Row("bounds-d10", seconds=1),
        versus("sphere", 100, peers.HAVERSINE),
    ],
    "distribution": [
        within("cdf", 5, "B1"),
        within("grid", 5, "grid-points"),
        Row("ppf", seconds=1),
        Row("modes", seconds=1),
        versus("sample", 1, model_peers.RESAMPLE),
    ],
    "compat": [
        versus(f"compat-{parent}-{size}", faster, peer)
        for parent, peer in (
            ("scipy", peers.SCIPY_KDE),
            ("sklearn", peers.sklearn_kde(rtol=0, log=True)),
        )
        for size, faster in (("100", 1), ("1e5", 100))
    ],
}
# These take long, and run only when they are named.
EXTRA_GROUPS = {
    **{f"cliffs-{name}": _cliffs(name) for name in ESTIMATORS if name != "gaussian"},
    "rules-d2": _cross_validation(2),
}
