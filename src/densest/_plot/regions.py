"""A classifier's decision regions."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import is_color_like, to_rgba

from densest._base.density import Density
from densest._base.estimator import fit_of
from densest._fits.base import ClassifierFit
from densest._fits.bayes_classifier import BayesFit
from densest._plot import canvas
from densest._plot.view import (
    CURVE_NODES,
    MOST_DOTS,
    View,
    bulk_range,
    chosen_rows,
    mesh,
    typical_points,
    used_columns,
)
from densest._types import Floats
from densest._validation.classes import by_class
from densest._validation.labels import Labels

REGION_NODES = 400
MARKERS = "o^sDvP<X>"


def draw(fit: ClassifierFit, ax: Any, view: View) -> Any:
    if view.coverage is not None or len(view.columns) > 2:
        raise ValueError("A classifier's regions take one or two columns, and no coverage.")
    colors = _class_colors(view.color, fit.classes)
    typical, samples = _class_points(fit)
    is_slice = len(view.columns) < fit.columns.count
    if len(typical):
        box = view.within(bulk_range(typical[:, view.columns], 0.1))
    elif is_slice or np.isinf(view.limits).any():
        raise ValueError(
            "This classifier's densities do not tell where the data lies. Give limits, and fit "
            "it to no more than two columns."
        )
    else:
        box = view.limits

    def placed(points: Floats) -> Floats:
        queries = np.empty((*points.shape[:-1], fit.columns.count))
        if is_slice:
            queries[...] = np.median(typical, axis=0)
        queries[..., view.columns] = points
        return queries

    ax = canvas.axes_for(ax, canvas.CURVE_SIZE if len(view.columns) == 1 else canvas.PLANE_SIZE)
    is_first = not ax.has_data()
    shown = [points[: None if view.show_samples else 0, view.columns] for points in samples]
    if len(view.columns) == 1:
        x = np.linspace(box[0, 0], box[1, 0], CURVE_NODES)
        _draw_posteriors(fit, ax, view, x, placed(x[:, None]), shown, colors)
    else:
        x, y = np.linspace(box[0], box[1], REGION_NODES).T
        _draw_regions(fit, ax, view, x, y, placed(mesh(x, y)), shown, colors)
    canvas.show_range(ax, box, view, is_first)
    if is_slice:
        ax.set_title("other columns at their medians", loc="right", fontsize="small")
    canvas.draw_legend(ax, title=view.label, frameon=True, framealpha=0.85, edgecolor="none")
    return ax


def _draw_posteriors(
    fit: ClassifierFit,
    ax: Any,
    view: View,
    x: Floats,
    queries: Floats,
    samples: list[Floats],
    colors: Any,
) -> None:
    posterior, decided = fit.posterior(queries, False), fit.decide(queries)
    for code, (name, color) in enumerate(zip(fit.classes, colors, strict=True)):
        ax.plot(x, posterior[:, code], color=color, linewidth=1.5, label=canvas.legend_text(name))
        if view.fill:
            inside = decided == code
            inside[1:] |= inside[:-1]  # reach the next node, so that the regions meet
            ax.fill_between(x, -1, 2, where=inside, color=color, alpha=0.12, linewidth=0)
        canvas.draw_rug(ax, samples[code][:, 0], color)
    ax.set_ylim(-0.05, 1.03)
    canvas.name_axes(ax, view.labels[0], "probability")


def _draw_regions(
    fit: ClassifierFit,
    ax: Any,
    view: View,
    x: Floats,
    y: Floats,
    queries: Floats,
    samples: list[Floats],
    colors: Any,
) -> None:
    from scipy.ndimage import uniform_filter

    decided = fit.decide(queries.reshape(-1, queries.shape[-1])).reshape(len(y), len(x))
    size = float(np.clip(300 / np.sqrt(1 + sum(map(len, samples))), 4, 20))
    for code, (name, color) in enumerate(zip(fit.classes, colors, strict=True)):
        # The mean over neighbouring nodes turns a staircase into a line, within a node of it.
        inside = uniform_filter((decided == code).astype(float), 3, mode="nearest")
        if view.fill and inside.max() > 0.5:
            ax.contourf(x, y, inside, [0.5, 2], colors=[to_rgba(color, 0.18)], antialiased=True)
        if inside.min() < 0.5 < inside.max():
            ax.contour(x, y, inside, [0.5], colors=["0.35"], linewidths=0.7)
        ax.scatter(
            *samples[code].T,
            s=size,
            color=color,
            marker=MARKERS[code % len(MARKERS)],
            edgecolors="white",
            linewidths=0.3,
            label=canvas.legend_text(name),
            zorder=2.5,
        )
    canvas.name_axes(ax, *view.labels)


def _class_colors(color: Any, classes: Labels) -> Any:
    color, n_classes = by_class(color, "color", classes, "colour"), len(classes)
    if color is None:
        cycle = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
        if n_classes <= len(cycle):
            return cycle[:n_classes]
        return plt.colormaps["turbo"](np.linspace(0.05, 0.95, n_classes))
    if is_color_like(color) or not hasattr(color, "__len__") or len(color) != n_classes:
        raise ValueError(f"color must hold one colour for each of {n_classes} classes: {color!r}.")
    return color


def _class_points(fit: Any) -> tuple[Floats, list[Floats]]:
    """Points that are spread as all the data is, and the samples to draw for each class."""
    d = fit.columns.count
    if not isinstance(fit, BayesFit):
        rows = chosen_rows(fit.samples, MOST_DOTS)
        points, codes = np.zeros((len(rows), d)), fit.codes[rows]
        points[:, used_columns(fit)] = fit.samples.points[rows]
        return points, [points[codes == code] for code in range(len(fit.classes))]
    typical, samples = [np.empty((0, d))], []
    for density, prior in zip(fit.densities, fit.priors, strict=True):
        count = max(20, round(prior * MOST_DOTS))
        class_fit = fit_of(density) if isinstance(density, Density) else None
        kept = getattr(class_fit, "samples", None)
        samples.append(np.empty((0, d)) if kept is None else kept.points[chosen_rows(kept, count)])
        if kept is not None:
            typical.append(samples[-1])
        elif class_fit is not None:
            typical.append(typical_points(class_fit)[:count])
    return np.concatenate(typical), samples
