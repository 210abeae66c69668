"""From each earlier pickle format to the next.

A step maps plain data to plain data and uses no class of the library, so it never needs to change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]


def record(name: str, /, **fields: Any) -> State:
    """The stored form of one of a fit's dataclasses."""
    return {"record": name, "fields": fields}


def _from_format_1(state: State, model: str) -> State:
    """Format 1 held the fitted state as attributes of the model, whose names were in `_fitted`."""
    attributes = state["attributes"] | state["samples"]
    old = {name: attributes.pop(name) for name in attributes.pop("_fitted", ())}
    return {"format": 2, "attributes": attributes, "fit": _fit_from_1(old, model) if old else None}


def _fit_from_1(old: State, model: str) -> State:
    d = old["n_features_in_"]
    columns = record("Columns", count=d, names=old.get("feature_names_in_"))
    samples = _samples_from_1(old["_samples"]) if "_samples" in old else None
    match model:
        case "KDE":
            settings = record(
                "KDESettings",
                covariance=old["covariance_"],
                kernel=old["_kernel"],
                rtol=old["_rtol"],
                domain=_domain_from_1(old["_limits"], d),
                adaptive="local_factors_" in old,
            )
            factors = old.get("local_factors_")
            return record(
                "KDEFit", columns=columns, samples=samples, settings=settings, local_factors=factors
            )
        case "ParzenWindow":
            return record("ParzenFit", columns=columns, samples=samples, widths=old["width_"])
        case "SphericalKDE":
            return record(
                "SphericalFit",
                columns=columns,
                samples=samples,
                bandwidth=old["bandwidth_"],
                radius=old["_radius"],
                rtol=old["_rtol"],
            )
        case "KNNDensity":
            settings = record(
                "KNNSettings",
                k=old["k_"],
                metric=old["_metric"],
                scales=old["_scales"],
                box=old["_box"],
            )
            return record("KNNFit", columns=columns, samples=samples, settings=settings)
        case "Histogram":
            return record(
                "HistogramFit",
                columns=columns,
                edges=old["edges_"],
                counts=record(
                    "CellCounts", cells=old["_cells"], mass=old["_mass"], squares=old["_squares"]
                ),
                n_outside=old["n_outside_"],
                weight_power=old["_weight_power"],
            )
        case "Gaussian":
            components = _components(np.zeros(1), old["mean_"][None], old["scale_"][None])
            if old["dof_"] == np.inf:
                return record("GaussianFit", columns=columns, components=components)
            return record("StudentFit", columns=columns, components=components, dof=old["dof_"])
        case "GaussianMixture":
            return record(
                "MixtureFit",
                columns=columns,
                components=_components(old["_log_weights"], old["means_"], old["covariances_"]),
                form=old["_form"],
                n_iter=old["n_iter_"],
                converged=old["converged_"],
            )
        case "BayesClassifier":
            return record(
                "BayesFit",
                columns=columns,
                classes=old["classes_"],
                priors=old["priors_"],
                densities=old["densities_"],
                loss=old["_loss"],
                constants=old["_constants"],
            )
        case "KNNClassifier":
            return record(
                "KNNClassifierFit",
                columns=columns,
                classes=old["classes_"],
                samples=samples,
                codes=old["_codes"],
                used_columns=old["_columns"],
                k=old["k_"],
                metric=old["_metric"],
                scales=old["_scales"],
                by_distance=old["_by_distance"],
            )
    raise ValueError(f"A pickle does not save a fitted {model}. Fit it again.")


def _samples_from_1(old: State) -> State:
    fields = {name: old[name] for name in ("points", "weights", "box", "kept", "dropped")}
    columns = record("Columns", count=old["points"].shape[1], names=old["names"])
    return record("Samples", columns=columns, **fields)


def _domain_from_1(limits: Any, d: int) -> State:
    """`limits` had a row each for the lows, the highs, the periods and the logged columns."""
    if limits is None:
        limits = np.repeat([[-np.inf], [np.inf], [0.0], [0.0]], d, axis=1)
    low, high, period, is_logged = limits
    transforms = tuple(record("Log") if each else None for each in is_logged)
    return record("Domain", low=low, high=high, period=period, transforms=transforms)


def _components(log_weights: Any, means: Any, covariances: Any) -> State:
    return record("Components", log_weights=log_weights, means=means, covariances=covariances)


# For each format, the step to the next. It gets the state and the public name of the model's class.
STEPS: dict[int, Callable[[State, str], State]] = {1: _from_format_1}
