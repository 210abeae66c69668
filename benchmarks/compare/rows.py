"""The rows of the comparison: each workload, what it is timed beside, and its target."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np

from ..suite.workloads import WORKLOADS
from ..suite.workloads.core import AWKWARD, ESTIMATORS
from ..suite.workloads.workload import Workload
from . import model_peers, peers
from .timing import Peer


@dataclass(frozen=True)
class Row:
    """A workload beside its `peers`, or beside our own `baseline` workload, or alone.

    The target is one of `faster` (the other's time over ours, at least), `slower` (ours over the
    other's, at most) and `seconds` (ours, less the other's, at most).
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


def versus(workload, faster, *others):
    return Row(workload, others, faster=faster)


def within(workload, slower, baseline):
    return Row(workload, baseline=baseline, slower=slower)


def threads(workload, faster):
    return Row(workload, baseline=workload, baseline_threads=1, faster=faster)


def _awkward(estimator):
    names = [name for name in AWKWARD if name.startswith(estimator)]
    return [within(name, 5, name.rpartition("-")[0]) for name in names]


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

GRID_PEERS = {
    1: (peers.kdepy_grid(16384), peers.nufft()),
    2: (peers.nufft(), peers.kdepy_grid(1024)),
    3: (peers.nufft(), peers.kdepy_grid(192)),
}

# The tables of docs/speed.md. They have no targets, and their data is "overlapping".
SUMMARIES = {
    "headline": [
        *(Row(f"kde-d{d}", GRID_PEERS[d]) for d in (1, 2, 3)),
        *(
            Row(f"default-d{d}", tuple(map(peers.given_default_bandwidth, GRID_PEERS[d])))
            for d in (1, 2, 3)
        ),
        Row("kde-d8", (peers.TILED_NUMPY,)),
        # The binned peer is far faster and far less accurate than the exact one, so both are shown.
        Row("epanechnikov-d2", (peers.kdepy_grid(1024, "epa"),)),
        Row("epanechnikov-d2", (peers.sklearn_kde("epanechnikov"),)),
        Row("counts-d2", peers.COUNTERS),
        Row("knn-d2", peers.TREES),
        Row("histogram-d2", (model_peers.BOOST_HISTOGRAM,)),
        Row("mixture-d2", (model_peers.EM,)),
        Row("knn-classifier", (model_peers.KNN_CLASSIFIER,)),
        Row("small-scott", (peers.SCIPY_KDE,)),
    ],
    "weak": [
        *(Row(f"kde-d{d}-cauchy", baseline=f"kde-d{d}") for d in (2, 3)),
        *(Row(f"kde-d{d}-farlog", baseline=f"kde-d{d}") for d in (1, 2)),
        Row("kde-d3-narrow", baseline="kde-d3"),
        Row("bounds-d2", baseline="uniform-d2"),
        Row("weights-counts-d1", baseline="counts-d1"),
        Row("weights-knn-d1", baseline="knn-d1"),
        Row("kde-d4-1e5", baseline="kde-d3-1e5"),
        Row("small-default", baseline="small-scott"),
    ],
}

GROUPS = {
    "sums": [
        *(versus(f"kde-d{d}", faster, *GRID_PEERS[d]) for d, faster in ((1, 2), (2, 4), (3, 2))),
        *(within(f"default-d{d}", 3, f"kde-d{d}") for d in (1, 2, 3)),
        versus("kde-d8", 4, peers.TILED_NUMPY),
        versus("kde-d8-loose", 8, peers.TILED_NUMPY),
        *(versus(f"exact-d{d}", 5, peers.TILED_NUMPY) for d in (1, 2, 3)),
        versus("exact-d8", 3, peers.TILED_NUMPY),
        versus("exact-d32", 2, peers.TILED_NUMPY),
        versus("epanechnikov-d2", 1000, peers.sklearn_kde("epanechnikov")),
    ],
    "counts": [
        versus("counts-d1", 10, peers.SORTED_COUNTS),
        versus("counts-d2", 100, *peers.COUNTERS),
        versus("counts-d3", 150, *peers.COUNTERS),
        versus("counts-d8", 40, *peers.COUNTERS),
    ],
    "neighbours": [
        versus("knn-d1-k32", 10, *peers.TREES),
        versus("knn-d2", 5, *peers.TREES),
        versus("knn-d3", 5, *peers.TREES),
        versus("knn-d8", 6, *peers.TREES),
        versus("knn-d32", 3, peers.BRUTE_FORCE),
        versus("knn-d2-k1000", 20, peers.CKDTREE),
        versus("knn-classifier", 8, model_peers.KNN_CLASSIFIER),
    ],
    "fits": [
        *(versus(f"histogram-d{d}", 2, model_peers.BOOST_HISTOGRAM) for d in (1, 2, 3)),
        versus("mixture-d2", 10, model_peers.EM),
        versus("mixture-d16", 6, model_peers.EM),
        versus("mixture-skewed", 3, model_peers.TEN_MIXTURES),
    ],
    "tables": [
        versus("table-fit", 2, model_peers.TEN_MIXTURES),
        versus("table-logpdf", 1, model_peers.ISOLATION_FOREST),
        versus("table-quantile", 0.2, model_peers.BOOSTED_QUANTILES),
    ],
    "small": [
        versus("one-query", 4, peers.SCIPY_KDE),
        versus("small-scott", 2, peers.SCIPY_KDE),
        # SciPy's own rule gives another density, so its error against ours would mean nothing.
        Row("small-default", (replace(peers.SCIPY_KDE, is_checked=False),), slower=3),
    ],
    "threads": [
        *(
            threads(f"{job}-d2", 1.8)
            for job in ("exact", "counts", "knn", "kde", "epanechnikov", "mixture")
        ),
        # "Never slower", less the noise between two timings of the same code.
        *(threads(name, 0.95) for name in ("small-scott", "small-kde", "small-knn")),
    ],
    "growth": [
        within(f"large-{job}-d{d}", 15, f"{job}-d{d}") for job in ("kde", "knn") for d in (1, 2, 3)
    ],
    "options": [
        *(within(name, 2, "kde-d2") for name in ("matrix", "float32", "strided", "logpdf")),
        *(
            within(f"{option}-{job}", 2, f"{job}-d2")
            for job in ("kde", "counts", "knn")
            for option in ("weights", "loo")
        ),
        *(within(f"weights-{job}-d1", 2, f"{job}-d1") for job in ("counts", "knn")),
        # A model that built its index again for each of the 100 calls would be far over this.
        within("batches", 5, "kde-d2"),
        Row("import", baseline="import-numpy", seconds=0.05),
    ],
    "awkward": _awkward("kde"),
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
    "boundaries": [
        *(
            within(f"{kind}-d{d}", 2, f"uniform-d{d}")
            for kind in ("bounds", "period")
            for d in (1, 2)
        ),
        *(versus(f"adaptive-d{d}", 50, peers.TILED_ADAPTIVE) for d in (1, 2)),
        *(Row(f"adaptive-1e6-d{d}", seconds=1) for d in (1, 2)),
        Row("bounds-d10", seconds=1),
        versus("sphere", 100, peers.TILED_SPHERE, peers.HAVERSINE),
    ],
    "distribution": [
        within("cdf", 5, "kde-d1"),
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
    "information": [versus("compat-mutual-info", 8, model_peers.MUTUAL_INFO)],
}
# These take long, and run only when they are named.
EXTRA_GROUPS = {
    **{f"awkward-{name}": _awkward(name) for name in ESTIMATORS if name != "kde"},
    "rules-d2": _cross_validation(2),
}
