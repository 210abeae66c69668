"""The stored form of a model. It names no private module, so the source is free to move.

A pickle holds a model's public name, its parameters, and its fit as nested dicts of fields. Any
change to those fields needs a new `FORMAT`, and a step in `migrations.STEPS`.
"""

import sys
from dataclasses import fields
from importlib import import_module
from typing import Any

from densest._base import migrations

FORMAT = 2

# The dataclasses that a fit may consist of, and their modules. Their names are part of the format.
_RECORDS = {
    "BayesFit": "densest._fits.bayes_classifier",
    "Blend": "densest._fits.table.blend",
    "Categorical": "densest._stats.variables",
    "CategoryEncoding": "densest._validation.encoding",
    "CellCounts": "densest._engine.histogram",
    "Columns": "densest._validation.columns",
    "Components": "densest._stats.components",
    "Domain": "densest._stats.domain",
    "GaussianFit": "densest._fits.gaussians",
    "HeldOut": "densest._fits.table.fit",
    "HeldOutRows": "densest._fits.outliers.fit",
    "HistogramFit": "densest._fits.histogram",
    "KDEFit": "densest._fits.kde",
    "KDESettings": "densest._fits.kde",
    "KNNClassifierFit": "densest._fits.knn_classifier",
    "KNNFit": "densest._fits.knn_density",
    "KNNSettings": "densest._fits.knn_density",
    "Lattice": "densest._stats.variables",
    "Log": "densest._stats.transforms",
    "MixtureFit": "densest._fits.gaussians",
    "ModelScorer": "densest._fits.outliers.scorers",
    "Normaliser": "densest._stats.normalisers",
    "NumberEncoding": "densest._validation.encoding",
    "Ordered": "densest._stats.variables",
    "OutlierFit": "densest._fits.outliers.fit",
    "ParzenFit": "densest._fits.parzen",
    "Samples": "densest._stats.samples",
    "Sampling": "densest._stats.sampling",
    "SphericalFit": "densest._fits.spherical",
    "StudentFit": "densest._fits.student",
    "Support": "densest._stats.support",
    "TableEncoding": "densest._validation.encoding",
    "TableFit": "densest._fits.table.fit",
    "TableForm": "densest._validation.forms",
    "TableScorer": "densest._fits.outliers.scorers",
    "TimeEncoding": "densest._validation.encoding",
    "TrainingRows": "densest._fits.outliers.fit",
    "Variables": "densest._stats.variables",
    "View": "densest._fits.table.view",
}


class PickledByName:
    """Pickles an instance of a public class under that class's public name."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = public_name(type(self))
        if name is None:  # a user's subclass
            return super().__reduce_ex__(protocol)
        return unpickle, (name,), self.__getstate__()


def unpickle(name: str) -> Any:
    """An empty instance of a public class, such as "KDE" or "compat.gaussian_kde"."""
    package, _, class_name = f"densest.{name}".rpartition(".")
    return object.__new__(getattr(import_module(package), class_name))


unpickle.__module__ = "densest"  # where pickles look for it


def public_name(cls: type) -> str | None:
    """The name of one of densest's own classes, without "densest."; None for any other class."""
    package, is_private, _ = cls.__module__.partition("._")
    if not is_private or package.partition(".")[0] != "densest":
        return None
    is_exported = getattr(sys.modules[package], cls.__name__, None) is cls
    return f"{package}.{cls.__name__}".removeprefix("densest.") if is_exported else None


def write_state(attributes: dict[str, Any]) -> dict[str, Any]:
    attributes = attributes.copy()
    fit = attributes.pop("_fit", None)
    return {"format": FORMAT, "attributes": attributes, "fit": _as_dicts(fit)}


def read_state(state: dict[str, Any], cls: type) -> dict[str, Any]:
    """A model's attributes, from a state of this or an earlier format."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"This {cls.__name__} was pickled in format {state['format']}, but this densest reads "
            f"formats up to {FORMAT}. Upgrade densest to open it."
        )
    name = next(filter(None, map(public_name, cls.__mro__)), cls.__name__)
    for earlier in range(state["format"], FORMAT):
        state = migrations.STEPS[earlier](state, name)
    fit = _from_dicts(state["fit"])
    return state["attributes"] | ({} if fit is None else {"_fit": fit})


def _as_dicts(value: Any) -> Any:
    cls = type(value)
    if cls is tuple:
        return tuple(map(_as_dicts, value))
    if _RECORDS.get(cls.__name__) != cls.__module__:
        return value
    stored = {field.name: _as_dicts(getattr(value, field.name)) for field in fields(value)}
    return migrations.record(cls.__name__, **stored)


def _from_dicts(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_from_dicts, value))
    if type(value) is not dict or "record" not in value:
        return value
    cls = getattr(import_module(_RECORDS[value["record"]]), value["record"])
    return cls(**{name: _from_dicts(field) for name, field in value["fields"].items()})
