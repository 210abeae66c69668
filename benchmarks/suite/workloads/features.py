"""Bandwidth rules, constrained supports, a density as a distribution, and the drop-in classes."""

from dataclasses import replace
from importlib import import_module

import numpy as np

import densest as ds

from . import direct
from .core import gaussian
from .models import fitted_attribute
from .shapes import BOX_EDGE
from .workload import Workload


def _rule(rule, n, d):
    method = fitted_attribute(lambda p: ds.KDE(rule).fit(p.X), "bandwidth_")
    return Workload(f'`bandwidth="{rule}"`', method, n=n, m=0, d=d)


def _in_box(title, exact, d, **options):
    return Workload(title, lambda p: ds.KDE(p.h, **options).fit(p.X).pdf, exact, d=d, shape="box")


def _adaptive(d, size):
    return Workload(
        "`adaptive=True`",
        lambda p: ds.KDE(p.h, adaptive=True).fit(p.X).pdf,
        direct.adaptive_gaussian,
        n=size,
        m=size,
        d=d,
    )


def _on_the_globe(p, degrees=10):
    X, Q = (np.clip(degrees * rows, [-90, -180], [90, 180]) for rows in (p.X, p.Q))
    return replace(p, X=X, Q=Q, h=np.radians(degrees * p.h) * direct.EARTH_RADIUS)


def _distribution(title, call, **rest):
    def ours(p):
        model = ds.KDE(p.h).fit(p.X)
        return lambda Q: call(model, Q)

    return Workload(title, ours, **rest)


def scipy_style(gaussian_kde, p):
    model = gaussian_kde(p.X.T)
    return lambda Q: model(Q.T)


def _compat():
    # By name, so that the other workloads do not pay for importing SciPy's and scikit-learn's.
    return import_module("densest.compat")


def _drop_ins(size, rows):
    return {
        f"compat-scipy-{size}": Workload(
            "`compat.gaussian_kde`",
            lambda p: scipy_style(_compat().gaussian_kde, p),
            direct.scott_gaussian,
            n=rows,
            m=rows,
        ),
        f"compat-sklearn-{size}": Workload(
            "`compat.KernelDensity`",
            lambda p: _compat().KernelDensity(bandwidth=p.h).fit(p.X).score_samples,
            direct.log_gaussian,
            n=rows,
            m=rows,
            log=True,
        ),
    }


def _in_one_call(title, function, **sizes):
    return Workload(title, lambda p: lambda _: np.atleast_1d(function(p)), **sizes)


def with_target(mutual_info_regression, p):
    return mutual_info_regression(p.X[:, :-1], p.X[:, -1], random_state=0)


FEATURES = {
    **{f"auto-d{d}": _rule("auto", 10**6, d) for d in (1, 2, 5, 10)},
    **{f"auto-small-d{d}": _rule("auto", 100, d) for d in (1, 2)},
    **{f"{rule}-d{d}": _rule(rule, 2000, d) for rule in ("lscv", "mlcv") for d in (1, 2)},
    **{f"uniform-d{d}": gaussian("Gaussian KDE, uniform data", d=d, shape="box") for d in (1, 2)},
    **{
        f"bounds-d{d}": _in_box(
            "KDE with `bounds`", direct.bounded_gaussian, d, bounds=[(0, BOX_EDGE)] * d
        )
        for d in (1, 2)
    },
    **{
        f"period-d{d}": _in_box("KDE with `period`", direct.periodic_gaussian, d, period=BOX_EDGE)
        for d in (1, 2)
    },
    "bounds-d10": replace(
        _in_box("KDE with `bounds`", direct.bounded_gaussian, 10, bounds=(0, BOX_EDGE)),
        n=2000,
        m=2000,
    ),
    **{f"adaptive-d{d}": _adaptive(d, 10**5) for d in (1, 2)},
    **{f"adaptive-1e6-d{d}": _adaptive(d, 10**6) for d in (1, 2)},
    "sphere": Workload(
        "`SphericalKDE`",
        lambda p: ds.SphericalKDE(p.h).fit(p.X).pdf,
        direct.von_mises_fisher,
        n=10**5,
        m=10**5,
        alter=_on_the_globe,
    ),
    "cdf": Workload("`cdf`", lambda p: ds.KDE(p.h).fit(p.X).cdf, direct.gaussian_cdf, d=1),
    "grid": _distribution("`grid(512)`", lambda model, _: model.grid(512).density, m=0),
    "grid-points": gaussian(m=512**2),
    "ppf": _distribution(
        "`ppf`", lambda model, Q: model.ppf(np.linspace(1e-4, 1 - 1e-4, len(Q))), m=1000, d=1
    ),
    "modes": _distribution("`modes`", lambda model, _: model.modes(), m=0),
    "main-modes": _distribution("`modes(0.05)`", lambda model, _: model.modes(0.05), m=0),
    "coverage": Workload("`coverage`", lambda p: ds.KDE(p.h).fit(p.X).coverage),
    "hdi": _distribution("`hdi`", lambda model, _: model.hdi(), m=0, d=1),
    "interval": _distribution("`KDE.interval`", lambda model, Q: model.interval(Q)[1], m=10**4),
    "sample": _distribution("`sample`", lambda model, Q: model.sample(len(Q), random_state=0)),
    "entropy": _in_one_call("`entropy`", lambda p: ds.entropy(p.X), n=10**5, m=0, d=3),
    "mutual-information": _in_one_call(
        "`mutual_information`",
        lambda p: ds.mutual_information(p.X[:, :2], p.X[:, 2]),
        n=10**5,
        m=0,
        d=3,
    ),
    "kl-divergence": _in_one_call(
        "`kl_divergence`", lambda p: ds.kl_divergence(p.X, p.Q), n=10**5, m=10**5, d=3
    ),
    "compat-mutual-info": _in_one_call(
        "`compat.mutual_info_regression`, 4 features and a target",
        lambda p: with_target(_compat().mutual_info_regression, p),
        n=10**5,
        m=0,
        d=5,
    ),
    "compat-mutual-info-classif": _in_one_call(
        "`compat.mutual_info_classif`",
        lambda p: _compat().mutual_info_classif(p.X, p.labels, random_state=0),
        n=10**5,
        m=0,
        d=4,
    ),
    **_drop_ins("100", 100),
    **_drop_ins("1e5", 10**5),
}
