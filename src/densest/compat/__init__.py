"""Drop-ins for SciPy's `gaussian_kde`, and scikit-learn's `KernelDensity` and `mutual_info_*`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densest.compat._mutual_info import mutual_info_classif as mutual_info_classif
    from densest.compat._mutual_info import mutual_info_regression as mutual_info_regression
    from densest.compat._scikit_learn import KernelDensity as KernelDensity
    from densest.compat._scipy import gaussian_kde as gaussian_kde

# Each name is imported on first use, so `gaussian_kde` does not need scikit-learn.
_MODULES = {
    "KernelDensity": "_scikit_learn",
    "gaussian_kde": "_scipy",
    "mutual_info_classif": "_mutual_info",
    "mutual_info_regression": "_mutual_info",
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
