"""The rows of the comparison: each workload, what it is timed beside, and its target."""

import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np

from ..suite.workloads import WORKLOADS
from ..suite.workloads.core import AWKWARD, ESTIMATORS
from ..suite.workloads.workload import Workload
from . import model_peers, peers, wide_peers
from .timing import Peer


@dataclass(frozen=True)
class Row:
    """A workload beside its `peers`, or beside our own `baseline` workload, or alone.

    With `in_release`, the baseline is timed under release 0.1.0.

    The target is one of `faster` (the other's time over ours, at least), `slower` (ours over the
    other's, at most) and `seconds` (ours, less the other's, at most).
    """

    workload: str
    peers: tuple[Peer, ...] = ()
    baseline: str | None = None
    baseline_threads: int | None = None
    in_release: bool = False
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


def since_release(workload, faster):
    return Row(workload, baseline=workload, in_release=True, faster=faster)


def within_release(workload, slower, baseline):
    return Row(workload, baseline=baseline, in_release=True, slower=slower)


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

DIRECT_PEERS = peers.TILED_NUMPY, wide_peers.TILED_TORCH
GRID_PEERS = {
    1: (peers.kdepy_grid(16384), peers.nufft()),
    2: (peers.nufft(), peers.kdepy_grid(1024)),
    3: (peers.nufft(), peers.kdepy_grid(192)),
}

# The tables of docs/speed.md. They have no targets.
SUMMARIES = {
    "headline": [
        *(Row(f"kde-d{d}", GRID_PEERS[d]) for d in (1, 2, 3)),
        *(
            Row(f"default-d{d}", tuple(map(peers.given_default_bandwidth, GRID_PEERS[d])))
            for d in (1, 2, 3)
        ),
        Row("kde-d4", DIRECT_PEERS),
        Row("kde-d8", DIRECT_PEERS),
        Row("wide-kde-d128", (wide_peers.TILED_TORCH_LOGS,)),
        # The binned peer is far faster and far less accurate than the exact one, so both are shown.
        Row("epanechnikov-d2", (peers.kdepy_grid(1024, "epa"),)),
        Row("epanechnikov-d2", (peers.sklearn_kde("epanechnikov"),)),
        Row("counts-d2", peers.COUNTERS),
        Row("knn-d2", peers.TREES),
        *(Row(f"wide-knn-d{d}", (wide_peers.FAISS,)) for d in (32, 768)),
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
        Row("kde-d4", baseline="kde-d3"),
        Row("weights-counts", baseline="counts-d2"),
        Row("default-d2-cauchy", baseline="default-d2"),
        Row("small-default", baseline="small-scott"),
    ],
}

GROUPS = {
    "sums": [
        *(versus(f"kde-d{d}", faster, *GRID_PEERS[d]) for d, faster in ((1, 2), (2, 4), (3, 2))),
        versus("kde-d8", 4, *DIRECT_PEERS),
        versus("kde-d8-loose", 8, *DIRECT_PEERS),
        *(versus(f"exact-d{d}", 5, *DIRECT_PEERS) for d in (1, 2, 3)),
        versus("exact-d8", 3, *DIRECT_PEERS),
        versus("exact-d32", 2, *DIRECT_PEERS),
        versus("epanechnikov-d2", 1000, peers.sklearn_kde("epanechnikov")),
    ],
    "defaults": [
        *(within_release(f"default-d{d}", 3, f"kde-d{d}") for d in (1, 2, 3)),
        *(within_release(f"default-d{d}-cauchy", 15, f"kde-d{d}") for d in (1, 2, 3)),
    ],
    "columns": [
        since_release("kde-d4", 4),
        *(since_release(f"kde-d{d}-1e6", 2) for d in (5, 8, 12)),
        *(versus(f"wide-knn-d{d}", 1.2, wide_peers.FAISS) for d in (32, 128, 768)),
        *(Row(f"wide-kde-d{d}", (wide_peers.BARE_PRODUCT,), slower=1.25) for d in (32, 128, 768)),
    ],
    "counts": [
        versus("counts-d1", 10, peers.SORTED_COUNTS),
        versus("counts-d2", 100, *peers.COUNTERS),
        versus("counts-d3", 150, *peers.COUNTERS),
        versus("counts-d8", 40, *peers.COUNTERS),
        within_release("counts-d2", 5, "counts-d1"),
        *(since_release(f"counts-d{d}", 2) for d in (3, 8)),
    ],
    "neighbours": [
        versus("knn-d1-k32", 10, *peers.TREES),
        versus("knn-d2", 5, *peers.TREES),
        versus("knn-d3", 5, *peers.TREES),
        versus("knn-d8", 6, *peers.TREES),
        since_release("knn-default", 2),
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
        *(
            within(f"large-{job}-d{d}", 15, f"{job}-d{d}")
            for job in ("kde", "knn")
            for d in (1, 2, 3)
        ),
        within("large-counts-d2", 15, "counts-d2"),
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
# Large calls, of whose time at most this share may lie outside parallel regions.
MOST_SERIAL = 0.06
LARGE_CALLS = [
    *(f"{job}-d{d}" for job in ("kde", "default", "counts", "knn") for d in (1, 2, 3)),
    *("kde-d4", "kde-d8", "wide-kde-d128", "wide-knn-d128", "knn-default", "epanechnikov-d2"),
    *(f"{job}-d{d}" for job in ("adaptive-1e6", "bounds") for d in (1, 2)),
    *("histogram-d2", "histogram-auto-1e6", "mixture-d2", "knn-classifier", "table-fit"),
]
# These take long, and run only when they are named.
EXTRA_GROUPS = {
    **{f"awkward-{name}": _awkward(name) for name in ESTIMATORS if name != "kde"},
    "rules-d2": _cross_validation(2),
}
