"""Kernel sums, window counts and neighbours: plain, with options, and on awkward data."""

from dataclasses import replace
from itertools import product

import numpy as np

import densest as ds

from . import direct
from .shapes import BOX_EDGE
from .workload import Workload


def gaussian(title="Gaussian KDE", rtol=1e-6, **sizes):
    return Workload(title, lambda p: ds.KDE(p.h, rtol=rtol).fit(p.X).pdf, direct.gaussian, **sizes)


def epanechnikov(**sizes):
    return Workload(
        "Epanechnikov KDE",
        lambda p: ds.KDE(p.h, "epanechnikov").fit(p.X).pdf,
        direct.epanechnikov,
        **sizes,
    )


def counts(**sizes):
    return Workload(
        "Hypercube counts",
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


def _wide(d):
    """In logarithms, since densities in hundreds of columns underflow."""
    sizes = {"n": 50_000 if d > 128 else 10**5, "m": 4000, "d": d, "log": True}
    return {
        f"wide-kde-d{d}": Workload(
            "Gaussian KDE", lambda p: ds.KDE(p.h).fit(p.X).logpdf, direct.log_gaussian, **sizes
        ),
        f"wide-knn-d{d}": Workload(
            "k-NN density, k = 20",
            lambda p: ds.KNNDensity(p.k).fit(p.X).logpdf,
            direct.log_knn_density,
            settings={"k": 20},
            **sizes,
        ),
    }


def _exact(d):
    return gaussian("Gaussian KDE, `rtol=0`", 0, n=20_000, m=20_000, d=d)


def _scott(title, **sizes):
    return Workload(title, lambda p: ds.KDE("scott").fit(p.X).pdf, direct.scott_gaussian, **sizes)


def _default(detail="", **sizes):
    return Workload(
        f"Gaussian KDE, default bandwidth{detail}",
        lambda p: ds.KDE().fit(p.X).pdf,
        direct.default_gaussian,
        **sizes,
    )


CORE = {
    **{f"kde-d{d}": gaussian(d=d) for d in (1, 2, 3)},
    **{f"default-d{d}": _default(d=d) for d in (1, 2, 3)},
    **{f"kde-d{d}-1e5": gaussian(n=10**5, m=10**5, d=d) for d in (3, 4)},
    **{f"default-d{d}-cauchy": _default(", Cauchy tails", d=d, shape="cauchy") for d in (1, 2, 3)},
    "kde-d4": gaussian(d=4),
    **{f"kde-d{d}-1e6": gaussian(m=20_000, d=d) for d in (5, 8, 12)},
    **{name: workload for d in (32, 128, 768) for name, workload in _wide(d).items()},
    "kde-d8": gaussian(n=10**5, m=20_000, d=8),
    "kde-d8-loose": gaussian("Gaussian KDE, `rtol=1e-3`", 1e-3, n=10**5, m=20_000, d=8),
    **{f"exact-d{d}": _exact(d) for d in (1, 2, 3, 8, 32)},
    **{f"epanechnikov-d{d}": epanechnikov(d=d) for d in (1, 2, 3)},
    **{f"counts-d{d}": counts(d=d) for d in (1, 2, 3)},
    "counts-d8": counts(n=10**5, m=10**5, d=8),
    **{f"knn-d{d}": knn(d=d) for d in (1, 2, 3)},
    "knn-d8": knn(n=10**5, m=10**5, d=8),
    "knn-d32": knn(32, n=10**5, m=5000, d=32),
    "knn-d1-k32": knn(32, d=1),
    "knn-d2-k1000": knn(1000, m=10**5),
    "knn-default": Workload(
        "k-NN density, default k",
        lambda p: ds.KNNDensity().fit(p.X).pdf,
        direct.default_knn_density,
    ),
    "one-query": _scott("One query on a fitted KDE", n=1000, m=1, fitted=True),
    "small-scott": _scott("Gaussian KDE, Scott's rule", n=100, m=100),
    "small-default": _default(n=100, m=100),
    "small-kde": gaussian(n=1000, m=1000),
    "small-knn": knn(n=1000, m=1000),
    **{f"large-kde-d{d}": gaussian(n=10**7, m=10**7, d=d) for d in (1, 2, 3)},
    "large-counts-d2": counts(n=10**7, m=10**7),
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
    "weights-kde": _weighted("Gaussian KDE", lambda p: ds.KDE(p.h), direct.weighted_gaussian),
    "weights-counts": _weighted("Hypercube window", lambda p: ds.ParzenWindow(p.edge)),
    "weights-knn": _weighted("k-NN density, k = 10", lambda p: ds.KNNDensity(10)),
    "weights-counts-d1": _weighted("Hypercube window", lambda p: ds.ParzenWindow(p.edge), d=1),
    "weights-knn-d1": _weighted("k-NN density, k = 10", lambda p: ds.KNNDensity(10), d=1),
    "loo-kde": _left_out("Gaussian KDE", lambda p: ds.KDE(p.h), direct.left_out_gaussian),
    "loo-counts": _left_out("Hypercube window", lambda p: ds.ParzenWindow(p.edge)),
    "loo-knn": _left_out("k-NN density, k = 10", lambda p: ds.KNNDensity(10)),
    "matrix": Workload(
        "Gaussian KDE, a full matrix",
        lambda p: ds.KDE(p.matrix).fit(p.X).pdf,
        direct.matrix_gaussian,
    ),
    "float32": gaussian("Gaussian KDE, float32", alter=_converted(lambda a: a.astype(np.float32))),
    "strided": gaussian(
        "Gaussian KDE, strided", alter=_converted(lambda a: a.repeat(2, 1)[:, ::2])
    ),
    "logpdf": Workload(
        "Gaussian KDE, `logpdf`",
        lambda p: ds.KDE(p.h).fit(p.X).logpdf,
        direct.log_gaussian,
        log=True,
    ),
    "batches": Workload("Gaussian KDE, 100 queries a call", _in_batches, direct.gaussian, m=10_000),
}


def _just_outside(p):
    queries = p.Q.copy()
    queries[:, 0] *= -10 * p.h / BOX_EDGE
    return replace(p, Q=queries)


CASES = {
    "blob": ("one correlated Gaussian", {"shape": "blob"}),
    "heavy": ("Student's t", {"shape": "heavy"}),
    "cauchy": ("Cauchy tails", {"shape": "cauchy"}),
    "wild": ("ten extreme values", {"shape": "wild"}),
    "rounded": ("rounded to 0.1", {"shape": "rounded"}),
    "integers": ("integer columns", {"shape": "integers"}),
    "curve": ("a thin curve", {"shape": "curve"}),
    "table": ("a skewed real table", {"shape": "table"}),
    "pixels": ("pixels of photographs", {"shape": "pixels"}),
    "far": ("far queries", {"alter": lambda p: replace(p, Q=p.Q + 10)}),
    "outside": ("queries just outside an edge", {"shape": "box", "alter": _just_outside}),
    "narrow": ("a tenth of the bandwidth", {"alter": lambda p: replace(p, h=p.h / 10)}),
    "wide": ("ten times the bandwidth", {"alter": lambda p: replace(p, h=p.h * 10)}),
}
ESTIMATORS = ("kde", "epanechnikov", "counts", "knn")


def _awkward():
    """Each case is named after its plain workload: kde-d2-cauchy is kde-d2 with Cauchy tails."""
    for estimator, d, case in product(ESTIMATORS, (1, 2, 3), CASES):
        if not (estimator == "knn" and case in ("narrow", "wide")):
            plain, (text, changes) = CORE[f"{estimator}-d{d}"], CASES[case]
            title = f"{plain.title}, {text}"
            yield f"{estimator}-d{d}-{case}", replace(plain, title=title, **changes)
    # `pdf` underflows at the far queries, so only `logpdf` has to sum there.
    far = {"title": "Gaussian KDE, `logpdf` of far queries", **CASES["far"][1]}
    for d in (1, 2, 3):
        yield f"kde-d{d}-farlog", replace(VARIANTS["logpdf"], d=d, **far)


AWKWARD = dict(_awkward())
