"""A map of a density on the sphere: the whole globe, or the region that holds the data."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.projections.geo import GeoAxes
from matplotlib.projections.polar import PolarAxes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from densest._fits.base import DensityFit
from densest._plot import canvas
from densest._plot.densities import covered_points
from densest._plot.view import (
    DEFAULT_COVERAGE,
    View,
    density_at,
    dots,
    mesh,
    nodes,
    padded_range,
    typical_points,
)
from densest._types import Floats

# Data that spans more longitude than this gets a map of the whole globe.
WIDEST_REGION = 120.0
# Such data, if all of it is nearer to one pole than this latitude, gets a map about that pole.
POLAR_LATITUDE = 30.0
MAP_NODES = (720, 360)
FIGURE_SIZES = {None: (5.8, 4.4), "mollweide": (7.5, 4.2), "polar": (4.8, 5.0)}


def draw(fit: DensityFit, ax: Any, view: View) -> Any:
    if view.columns != [0, 1]:
        raise ValueError("A map shows both latitude and longitude; leave columns out.")
    view = replace(view.part([1, 0]), labels=["longitude", "latitude"])
    coverage = view.coverage or DEFAULT_COVERAGE
    levels = fit.levels(np.array(coverage))
    covered = covered_points(fit, typical_points(fit), levels[0])[:, ::-1]
    west = _western_edge(covered[:, 0], ax, view)
    region = padded_range(_east_of(west, covered), 0.15)
    is_wide = region[1, 0] - region[0, 0] > WIDEST_REGION
    projection = _projection(ax, view, region, is_wide)
    if projection is not None or (is_wide and np.isinf(view.limits[:, 0]).all()):
        west, region[:, 0] = -180.0, (-180, 180)
    if projection == "mollweide":
        region[:, 1] = -90, 90
    pole = np.copysign(90, region[:, 1].mean())
    if projection == "polar":
        region[int(pole > 0), 1] = pole
    box = view.within(region if projection or is_wide else _at_least_square(region))
    box[:, 1] = np.clip(box[:, 1], -90, 90)
    covered = _east_of(west, covered)
    x, y = (nodes(box[:, axis], MAP_NODES[axis], covered[:, axis]) for axis in (0, 1))
    density = density_at(fit, mesh(x, y)[..., ::-1])

    ax = canvas.axes_for(ax, FIGURE_SIZES[projection], projection)
    is_first, color = not ax.has_data(), canvas.color_for(ax, view)
    # matplotlib's projections take radians.
    unit = np.where([projection is not None, projection == "mollweide"], np.pi / 180, 1)
    canvas.draw_contours(ax, x * unit[0], y * unit[1], density, coverage, levels, color, view)
    canvas.keep_legend_off(ax, covered * unit)
    samples = _east_of(west, dots(fit, view)) * unit
    canvas.draw_dots(ax, samples, color if view.label else canvas.INK)
    ax.grid(True, linewidth=0.4, color="0.8")
    ax.set_axisbelow(True)
    if projection is None:
        canvas.show_range(ax, box, view, is_first)
        _format_region(ax)
        return ax
    if projection == "polar":
        _format_polar(ax, pole, box[int(pole < 0), 1])
    else:
        _format_globe(ax)
    ax.tick_params(labelsize="small", labelcolor="0.35")
    canvas.draw_legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.04), ncols=4)
    return ax


def _projection(ax: Any, view: View, region: Floats, is_wide: bool) -> str | None:
    """matplotlib's name for the kind of map; None for plain axes of degrees."""
    has_limits = np.isfinite(view.limits).any()
    if ax is None:
        if has_limits or not is_wide:
            return None
        south, north = region[:, 1]
        return "polar" if south > POLAR_LATITUDE or north < -POLAR_LATITUDE else "mollweide"
    if not isinstance(ax, GeoAxes | PolarAxes):
        return None
    if has_limits:
        raise ValueError("limits need plain axes, not a projection; leave limits or ax out.")
    return "polar" if isinstance(ax, PolarAxes) else "mollweide"


def _at_least_square(region: Floats) -> Floats:
    """A region widened until it is as wide as it is high, which leaves room for the labels."""
    width, height = region[1] - region[0]
    missing = max(min(height * _stretch(region[:, 1]), WIDEST_REGION) - width, 0)
    return region + np.array([[-missing / 2, 0], [missing / 2, 0]])


def _stretch(latitudes: Any) -> float:
    """How many degrees east are as long as one degree north, midway between these latitudes."""
    return 1 / max(np.cos(np.radians(np.mean(latitudes))), 0.1)


def _western_edge(longitudes: Floats, ax: Any, view: View) -> float:
    """Where to cut the circle: opposite the range in use, or else in the data's widest gap."""
    given = view.limits[:, 0][np.isfinite(view.limits[:, 0])]
    if given.size:
        return float(given.mean() - 180)
    if ax is not None and canvas.axes_for(ax, (0, 0)).has_data():
        return float(np.mean(ax.get_xbound()) - 180)
    ordered = np.sort(longitudes)
    gaps = np.diff(ordered, prepend=ordered[-1] - 360)
    return float(ordered[gaps.argmax()] - gaps.max() / 2)


def _east_of(west: float, points: Floats) -> Floats:
    return np.column_stack([west + (points[:, 0] - west) % 360, points[:, 1]])


def _format_globe(ax: Any) -> None:
    ax.set_longitude_grid(60)
    ax.set_latitude_grid(30)
    ax.set_longitude_grid_ends(90)
    # matplotlib labels the meridians along the equator, where they would cover most data.
    ax.set_xticklabels([])
    for x in ax.get_xticks():
        ax.text(x, -np.pi / 3, _longitude(np.degrees(x)), size="small", color="0.35", ha="center")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _latitude(np.degrees(y))))


def _format_polar(ax: Any, pole: float, rim: float) -> None:
    """A disc with the latitude `pole` at its centre, and the latitude `rim` around it."""
    ax.set_rlim(pole, rim)
    # As seen from above: east runs anticlockwise around the north pole.
    ax.set_theta_zero_location("S" if pole > 0 else "N")
    ax.set_theta_direction(1 if pole > 0 else -1)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _longitude(np.degrees(x))))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _latitude(y) if y != pole else ""))
    ax.yaxis.set_major_locator(MaxNLocator(4))


def _format_region(ax: Any) -> None:
    ax.set_aspect(_stretch(ax.get_ybound()))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _longitude(x)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: _latitude(y)))
    ax.locator_params(nbins=5)
    canvas.name_axes(ax, "longitude", "latitude")
    canvas.draw_legend(ax)


def _longitude(degrees: float) -> str:
    return _compass((degrees + 180) % 360 - 180, "W", "E")


def _latitude(degrees: float) -> str:
    return _compass(degrees, "S", "N")


def _compass(degrees: float, negative: str, positive: str) -> str:
    size = round(abs(degrees), 7)
    return f"{size:.10g}°" + ("" if size in (0, 180) else negative if degrees < 0 else positive)
