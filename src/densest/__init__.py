"""Probability density estimation: fast, and with a bounded error at every query."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from densest import _compiled  # noqa: F401  (refuses an impossible DENSEST_SIMD at import)

if TYPE_CHECKING:
    from densest._config import show_config as show_config
    from densest._estimators.auto_density import AutoDensity as AutoDensity
    from densest._estimators.bayes_classifier import BayesClassifier as BayesClassifier
    from densest._estimators.gaussian import Gaussian as Gaussian
    from densest._estimators.histogram import Histogram as Histogram
    from densest._estimators.information import entropy as entropy
    from densest._estimators.information import kl_divergence as kl_divergence
    from densest._estimators.information import mutual_information as mutual_information
    from densest._estimators.kde import KDE as KDE
    from densest._estimators.knn_classifier import KNNClassifier as KNNClassifier
    from densest._estimators.knn_density import KNNDensity as KNNDensity
    from densest._estimators.mixture import GaussianMixture as GaussianMixture
    from densest._estimators.outlier_detector import OutlierDetector as OutlierDetector
    from densest._estimators.parzen import ParzenWindow as ParzenWindow
    from densest._estimators.priors import NormalInverseWishart as NormalInverseWishart
    from densest._estimators.priors import NormalPrior as NormalPrior
    from densest._estimators.spherical import SphericalKDE as SphericalKDE
    from densest._plot import plot as plot
    from densest._progress import progress as progress

# Each name is imported on first use, so a program pays only for the models that it calls.
_MODULES = {
    "AutoDensity": "_estimators.auto_density",
    "BayesClassifier": "_estimators.bayes_classifier",
    "Gaussian": "_estimators.gaussian",
    "GaussianMixture": "_estimators.mixture",
    "Histogram": "_estimators.histogram",
    "KDE": "_estimators.kde",
    "KNNClassifier": "_estimators.knn_classifier",
    "KNNDensity": "_estimators.knn_density",
    "NormalInverseWishart": "_estimators.priors",
    "NormalPrior": "_estimators.priors",
    "OutlierDetector": "_estimators.outlier_detector",
    "ParzenWindow": "_estimators.parzen",
    "SphericalKDE": "_estimators.spherical",
    "entropy": "_estimators.information",
    "kl_divergence": "_estimators.information",
    "mutual_information": "_estimators.information",
    "plot": "_plot",
    "progress": "_progress",
    "show_config": "_config",
}
__all__ = list(_MODULES)
_MODULES["unpickle"] = "_base.pickling"  # pickles call it by this name
__version__: str

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name in ("compat", "distributed"):
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
