"""Kernel sums, window counts and neighbours: plain, with options, and on awkward data."""

from dataclasses import replace

import numpy as np

import densest as ds

from . import direct
from .shapes import BOX_EDGE
from .workload import Workload


def gaussian(title="Gaussian", rtol=1e-6, **sizes):
    return Workload(title, lambda p: ds.KDE(p.h, rtol=rtol).fit(p.X).pdf, direct.gaussian, **sizes)


def epanechnikov(**sizes):
    return Workload(
        "Epanechnikov",
        lambda p: ds.KDE(p.h, "epanechnikov").fit(p.X).pdf,
        direct.epanechnikov,
        **sizes,
    )


def counts(**sizes):
    return Workload(
        "hypercube counts",
        lambda p: ds.ParzenWindow(p.edge).fit(p.X).count,
        direct.window_count,
        **sizes,
    )


def knn(k=10, **sizes):
    return Workload(
        f"k-NN density, k = {k}",
        lambda p: ds.KNNDensity(p.k).fit(p.X).pdf,
        direct.knn_density,
        settings={"k": k},
        **sizes,
    )


def _exact(d):
    return gaussian("Gaussian, `rtol=0`", 0, n=20_000, m=20_000, d=d)


def _scott(title, **sizes):
    return Workload(title, lambda p: ds.KDE("scott").fit(p.X).pdf, direct.scott_gaussian, **sizes)


CORE = {
    **{f"A1-d{d}": _exact(d) for d in (1, 2, 3)},
    **{f"A2-d{d}": _exact(d) for d in (8, 32)},
    **{f"A3-d{d}": counts(d=d) for d in (2, 3)},
    "A4": counts(n=10**5, m=10**5, d=8),
    **{f"A5-d{d}": knn(d=d) for d in (1, 2, 3)},
    "A6": knn(n=10**5, m=10**5, d=8),
    **{f"B{d}": gaussian(d=d) for d in (1, 2, 3)},
    "B4-default": gaussian(n=10**5, m=20_000, d=8),
    "B4-loose": gaussian("Gaussian, `rtol=1e-3`", 1e-3, n=10**5, m=20_000, d=8),
    "B5": epanechnikov(),
    "B6-counts": counts(d=1),
    "B6-knn": knn(32, d=1),
    "B7": knn(1000, m=10**5),
    "B8": knn(32, n=10**5, m=5000, d=32),
    "B9-query": _scott("one query on a fitted model", n=1000, m=1, fitted=True),
    "B9-fit": _scott("`scott` fit and evaluation", n=100, m=100),
    "small-gaussian": gaussian(n=1000, m=1000),
    "small-knn": knn(n=1000, m=1000),
    **{f"large-gaussian-d{d}": gaussian(n=10**7, m=10**7, d=d) for d in (1, 2, 3)},
    **{f"large-knn-d{d}": knn(n=10**7, m=10**7, d=d) for d in (1, 2, 3)},
}


def _converted(convert):
    return lambda p: replace(p, X=convert(p.X), Q=convert(p.Q))


def _in_batches(p):
    model = ds.KDE(p.h).fit(p.X)
    return lambda Q: np.concatenate([model.pdf(Q[i : i + 100]) for i in range(0, len(Q), 100)])


def _weighted(title, model, exact=None, **rest):
    return Workload(
        f"{title}, weights", lambda p: model(p).fit(p.X, sample_weight=p.weights).pdf, exact, **rest
    )


def _left_out(title, model, exact=None, **rest):
    def ours(p):
        fitted = model(p).fit(p.X)
        return lambda _: fitted.loo_logpdf()

    return Workload(f"{title}, `loo_logpdf`", ours, exact, m=0, log=True, leave_out=True, **rest)


VARIANTS = {
    "weights-gaussian": _weighted("Gaussian", lambda p: ds.KDE(p.h), direct.weighted_gaussian),
    "weights-window": _weighted("hypercube", lambda p: ds.ParzenWindow(p.edge)),
    "weights-knn": _weighted("k-NN density, k = 10", lambda p: ds.KNNDensity(10)),
    "loo-gaussian": _left_out("Gaussian", lambda p: ds.KDE(p.h), direct.left_out_gaussian),
    "loo-window": _left_out("hypercube", lambda p: ds.ParzenWindow(p.edge)),
    "loo-knn": _left_out("k-NN density, k = 10", lambda p: ds.KNNDensity(10)),
    "matrix": Workload(
        "Gaussian, a full matrix", lambda p: ds.KDE(p.matrix).fit(p.X).pdf, direct.matrix_gaussian
    ),
    "float32": gaussian("Gaussian, float32", alter=_converted(lambda a: a.astype(np.float32))),
    "strided": gaussian("Gaussian, strided", alter=_converted(lambda a: a.repeat(2, 1)[:, ::2])),
    "logpdf": Workload(
        "Gaussian, `logpdf`", lambda p: ds.KDE(p.h).fit(p.X).logpdf, direct.log_gaussian, log=True
    ),
    "batches": Workload("Gaussian, 100 queries a call", _in_batches, direct.gaussian, m=10_000),
}


def _just_outside(p):
    queries = p.Q.copy()
    queries[:, 0] *= -10 * p.h / BOX_EDGE
    return replace(p, Q=queries)


AWKWARD = {
    "blob": ("one correlated blob", {"shape": "blob"}),
    "heavy": ("Student's t", {"shape": "heavy"}),
    "cauchy": ("Cauchy tails", {"shape": "cauchy"}),
    "wild": ("ten wild values", {"shape": "wild"}),
    "rounded": ("rounded to 0.1", {"shape": "rounded"}),
    "integers": ("integer columns", {"shape": "integers"}),
    "curve": ("a thin curve", {"shape": "curve"}),
    "table": ("a skewed real table", {"shape": "table"}),
    "pixels": ("pixels of photographs", {"shape": "pixels"}),
    "far": ("far queries", {"alter": lambda p: replace(p, Q=p.Q + 10)}),
    "outside": ("queries up to 10 h outside an edge", {"shape": "box", "alter": _just_outside}),
    "narrow": ("h / 10", {"alter": lambda p: replace(p, h=p.h / 10)}),
    "wide": ("10 h", {"alter": lambda p: replace(p, h=p.h * 10)}),
}
ESTIMATORS = {"gaussian": gaussian, "epanechnikov": epanechnikov, "counts": counts, "knn": knn}


def _cliffs():
    for estimator, make in ESTIMATORS.items():
        for d in (1, 2, 3):
            plain = make(d=d, shape="clusters")
            yield f"{estimator}-d{d}-clusters", plain
            for case, (text, changes) in AWKWARD.items():
                if not (estimator == "knn" and case in ("narrow", "wide")):
                    title = f"{plain.title}, {text}"
                    yield f"{estimator}-d{d}-{case}", replace(plain, title=title, **changes)


def _far_in_logs(d):
    """`pdf` underflows at these queries, so only `logpdf` has to sum there."""
    far = {"title": "Gaussian, far queries, `logpdf`", **AWKWARD["far"][1]}
    return f"gaussian-d{d}-farlog", replace(VARIANTS["logpdf"], d=d, shape="clusters", **far)


CLIFFS = dict(_cliffs()) | dict(map(_far_in_logs, (1, 2, 3)))
