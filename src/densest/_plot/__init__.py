"""Pictures of fitted models. matplotlib is imported by the first call."""

from typing import Any

import numpy as np

from densest._base.calls import CallScope
from densest._base.estimator import Estimator, fit_of
from densest._fits.base import ClassifierFit, DensityFit
from densest._fits.spherical import SphericalFit
from densest._plot.view import View, used_columns
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.arrays import as_floats
from densest._validation.columns import Columns
from densest._validation.containers import is_frame, is_labelled
from densest._validation.extras import needs_extra

__all__ = ["plot"]


def plot(
    model: Any,
    ax: Any = None,
    *,
    columns: Any = None,
    coverage: Data = None,
    limits: Any = None,
    color: Any = None,
    label: str | None = None,
    fill: bool = True,
    show_samples: bool = True,
) -> Any:
    """Draw a fitted model, and return the axes (for a corner plot, a square array of them).

    A density of one column gives a curve, of two gives coverage contours, and of more gives a
    corner plot. `SphericalKDE` gives a map, and a classifier gives its decision regions.
    `AutoDensity` shows a category as bars, an atom as a stem, and pairs with either as draws.

    Parameters
    ----------
    model : a fitted density or classifier
    ax : matplotlib axes, optional
        Where to draw; by default, in a new figure. A corner plot divides one axes into panels, or
        draws on the array that an earlier call returned.
    columns : position, name or a list of those, optional
        The columns to draw. A density shows their marginal. A classifier takes one or two (by
        default the first two), and holds the others at their medians.
    coverage : number or list of numbers in (0, 1), optional
        The share of new data inside each contour; by default 0.5 and 0.9. On a curve these
        regions are shaded, only if asked for.
    limits : (low, high), or one such pair for each column drawn, or a dict by column, optional
        The range to draw. None leaves a limit to the model.
    color : matplotlib colour, optional
        By default, the next one of the axes' cycle. For a classifier, a list or a dict with one for
        each class.
    label : str, optional
        The model's name in the legend, to tell apart several on one axes. It is shown as text.
    fill : bool
        Shade under the curve, inside the contours, or over the regions.
    show_samples : bool
        Also draw up to 2,000 of the samples, where the model keeps them.
    """
    with needs_extra("plot", "densest.plot"):
        from densest._plot import canvas, corner, densities, regions, sphere, table

    fit = fit_of(model) if isinstance(model, Estimator) else None
    if not isinstance(fit, DensityFit | ClassifierFit):
        raise TypeError(
            f"plot draws a densest density or classifier, not {type(model).__name__}. For a "
            "search or a pipeline, pass the model inside, such as search.best_estimator_[-1]."
        )
    is_mixed = getattr(fit, "encoding", None) is not None
    shown = _read_columns(
        fit, table.default_columns(fit) if is_mixed and columns is None else columns
    )
    view = View(
        columns=shown,
        labels=[_column_name(fit.columns, column) for column in shown],
        limits=_read_limits(limits, fit.columns, shown),
        coverage=_read_coverage(coverage),
        color=color,
        label=None if label is None else canvas.legend_text(label),
        fill=parameters.flag(fill, "fill"),
        show_samples=parameters.flag(show_samples, "show_samples"),
    )
    with CallScope(model, "plot"):
        if is_mixed:
            return table.draw(fit, ax, view)
        if isinstance(fit, ClassifierFit):
            return regions.draw(fit, ax, view)
        if isinstance(fit, SphericalFit):
            return sphere.draw(fit, ax, view)
        panels = densities.Panels(densities.draw_curve, densities.draw_coverage)
        return (corner if len(shown) > 2 else densities).draw(fit, ax, view, panels)


def _read_columns(fit: DensityFit | ClassifierFit, columns: Any) -> list[int]:
    used = used_columns(fit)
    if columns is None:
        return used[:2] if isinstance(fit, ClassifierFit) else used
    shown = parameters.column_positions(columns, "columns", fit.columns).tolist()
    for column in shown:
        if column not in used:
            raise ValueError(
                f"{fit.columns.label(column)} is constant, so scale='std' left it out. "
                "Choose other columns."
            )
    return shown


def _column_name(columns: Columns, column: int) -> str:
    if columns.names is not None and columns.names.tolist() != list(range(columns.count)):
        return str(columns.names[column])
    return (columns.series_name or "x") if columns.count == 1 else f"column {column}"


def _read_limits(limits: Any, columns: Columns, shown: list[int]) -> Floats:
    """A list has a pair for each column drawn; labels are those of the model's columns."""
    if is_labelled(limits) or is_frame(limits):
        return parameters.intervals(limits, "limits", columns)[:, shown]
    return parameters.intervals(limits, "limits", Columns(len(shown)))


def _read_coverage(coverage: Data) -> list[float] | None:
    """The probabilities, largest first."""
    if coverage is None:
        return None
    probabilities = np.unique(as_floats(coverage, "coverage")[0])
    if probabilities.size == 0 or not ((probabilities > 0) & (probabilities < 1)).all():
        raise ValueError(
            f"coverage is {coverage!r}; give shares between 0 and 1, such as [0.5, 0.9]."
        )
    return probabilities[::-1].tolist()
