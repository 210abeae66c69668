"""Curves and coverage contours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from densest._fits.base import DensityFit
from densest._fits.histogram import HistogramFit
from densest._plot import canvas
from densest._plot.marginals import marginals_of
from densest._plot.view import (
    CURVE_NODES,
    DEFAULT_COVERAGE,
    View,
    bulk_range,
    density_at,
    dots,
    mesh,
    nodes,
    padded_range,
    typical_points,
)
from densest._types import Floats

CONTOUR_NODES = 240
RUG_LINES = 300


class Panels(NamedTuple):
    """The functions that draw one column and two, given their fit, the axes, a view and dots."""

    single: Callable[[Any, Any, View, Floats], None]
    pair: Callable[[Any, Any, View, Floats], None]


def draw(fit: DensityFit, ax: Any, view: View, panels: Panels) -> Any:
    shown = marginals_of(fit)(view.columns)
    if len(view.columns) == 1:
        ax = canvas.axes_for(ax, canvas.CURVE_SIZE)
        panels.single(shown, ax, view, dots(fit, view, RUG_LINES))
        canvas.name_axes(ax, view.labels[0], "density")
    else:
        ax = canvas.axes_for(ax, canvas.PLANE_SIZE)
        panels.pair(shown, ax, view, dots(fit, view))
        canvas.name_axes(ax, *view.labels)
    canvas.draw_legend(ax)
    return ax


def clipped(box: Floats, fit: DensityFit) -> Floats:
    """`box`, less what lies past the model's bounds."""
    extent = fit.extent()
    # A histogram's outermost edges are part of its outline.
    low, high = padded_range(extent, 0.02) if isinstance(fit, HistogramFit) else extent
    inside = np.clip(box, low, high)
    return np.where(inside[0] < inside[1], inside, [low, high])


def draw_curve(fit: DensityFit, ax: Any, view: View, rug: Floats) -> None:
    is_first, color = not ax.has_data(), canvas.color_for(ax, view)
    typical = typical_points(fit)
    box = view.within(clipped(bulk_range(typical, 0.08), fit))
    x = nodes(box[:, 0], CURVE_NODES, typical)
    if isinstance(fit, HistogramFit):  # nodes on both sides of each edge make the steps upright
        edges = fit.edges[0]
        sides = np.concatenate([np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
        x = np.union1d(box, sides[(sides > box[0]) & (sides < box[1])])
    density = density_at(fit, x[:, None])
    density[np.isinf(density)] = np.nan
    ax.plot(x, density, color=color, linewidth=1.5, label=view.label)
    if view.coverage:
        _shade_coverage(
            ax, x, density, view.coverage, fit.levels(np.array(view.coverage)), color, view
        )
    elif view.fill:
        ax.fill_between(x, density, color=color, alpha=0.12, linewidth=0)
    canvas.draw_rug(ax, rug[:, 0], color)
    canvas.show_range(ax, box, view, is_first)
    ax.set_ylim(0, max(1.05 * np.nanmax(density), 0 if is_first else ax.get_ylim()[1]) or 1)


def _shade_coverage(
    ax: Any,
    x: Floats,
    density: Floats,
    coverage: list[float],
    levels: Floats,
    color: Any,
    view: View,
) -> None:
    depth = np.searchsorted(levels, density, "right")  # how many of the regions hold each node
    for place, (probability, shade) in enumerate(
        zip(coverage, canvas.shades(len(levels)), strict=True)
    ):
        inside = depth == place + 1
        inside[1:] |= inside[:-1]  # reach the next node, so that the bands meet
        name = canvas.coverage_label(probability, view)
        ax.fill_between(x, density, where=inside, color=color, alpha=shade, lw=0, label=name)


def draw_coverage(fit: DensityFit, ax: Any, view: View, samples: Floats) -> None:
    is_first, color = not ax.has_data(), canvas.color_for(ax, view)
    coverage = view.coverage or DEFAULT_COVERAGE
    levels = fit.levels(np.array(coverage))
    typical = typical_points(fit)
    covered = covered_points(fit, typical, levels[0])
    box = view.within(clipped(padded_range(covered, 0.15), fit))
    x, y = (nodes(box[:, axis], CONTOUR_NODES, covered[:, axis]) for axis in (0, 1))
    canvas.draw_contours(ax, x, y, density_at(fit, mesh(x, y)), coverage, levels, color, view)
    canvas.keep_legend_off(ax, covered)
    canvas.draw_dots(ax, samples, color if view.label else canvas.INK)
    canvas.show_range(ax, box, view, is_first)


def covered_points(fit: DensityFit, typical: Floats, level: float) -> Floats:
    """The points inside the widest contour, which set the range to draw."""
    density = density_at(fit, typical)
    return typical[density >= min(level, np.median(density))]
