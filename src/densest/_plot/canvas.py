"""The marks that the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from densest._plot.view import View
from densest._types import Floats

INK = "0.15"
_MARKUP = frozenset("$\\^%&#{}~<>|")  # of mathtext and TeX
CURVE_SIZE, PLANE_SIZE = (5.5, 3.4), (5.2, 4.2)  # of a new figure, in inches


def axes_for(ax: Any, size: tuple[float, float], projection: str | None = None) -> Any:
    if ax is None:
        return plt.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise TypeError(
            f"ax must be one matplotlib Axes for this picture, not {type(ax).__name__}."
        )
    return ax


def color_for(ax: Any, view: View) -> Any:
    """The colour that was asked for, or else the next of the axes' cycle."""
    (line,) = ax.plot([], [], color=view.color)
    line.remove()
    return line.get_color()


def show_range(ax: Any, box: Floats, view: View, is_first: bool) -> None:
    """Show `box`. Earlier contents stay in sight, except beyond a limit that was given."""
    for axis, ends, given in zip("xy", box.T, view.limits.T, strict=False):
        if not is_first:
            low, high = getattr(ax, f"get_{axis}bound")()
            ends = np.where(np.isinf(given), [min(low, ends[0]), max(high, ends[1])], given)
        getattr(ax, f"set_{axis}bound")(*ends)
        getattr(ax, f"set_autoscale{axis}_on")(False)


def name_axes(ax: Any, x: str, y: str) -> None:
    """Label the axes that have no label yet."""
    for axis, name in ((ax.xaxis, x), (ax.yaxis, y)):
        if not axis.get_label_text():
            label = axis.set_label_text(name)
            # Only where needed, since a label that the user sets later keeps these properties.
            if not _MARKUP.isdisjoint(name):
                label.set(parse_math=False, usetex=False)


def legend_text(name: object) -> str:
    """A name, escaped so that it also stays text in a legend that the user draws again."""
    text = str(name).replace("$", r"\$") if plt.rcParams["text.parse_math"] else str(name)
    return f" {text}" if text.startswith("_") else text  # matplotlib hides "_name"


def draw_dots(ax: Any, points: Floats, color: Any) -> None:
    if len(points):
        inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
        size = float(np.clip(35 * inches / np.sqrt(len(points)), 1.5, 10))
        ax.scatter(*points.T, s=size, color=color, alpha=0.55, linewidths=0, zorder=1.5)


def draw_rug(ax: Any, values: Floats, color: Any) -> None:
    if len(values):
        along_x = ax.get_xaxis_transform()
        ax.vlines(values, 0, 0.025, transform=along_x, color=color, alpha=0.5, linewidth=0.6)


def draw_contours(
    ax: Any,
    x: Floats,
    y: Floats,
    density: Floats,
    coverage: list[float],
    levels: Floats,
    color: Any,
    view: View,
) -> None:
    """Outline where `density` reaches each level, with an entry in the legend for each."""
    # A k-NN density is infinite at a sample; a level of 0 stands for all that is not empty.
    density = np.minimum(density, np.finfo(np.float64).max / 4)
    levels = np.maximum(levels, np.finfo(np.float64).tiny)
    widths = np.linspace(0.8, 1.6, len(levels)) if len(levels) > 1 else [1.2]
    tops = [*levels[1:], np.inf]
    for probability, level, top, shade, width in zip(
        coverage, levels, tops, shades(len(levels)), widths, strict=True
    ):
        face = to_rgba(color, shade if view.fill else 0)
        if view.fill and level < top and level <= density.max():
            ax.contourf(x, y, density, [level, top], colors=[face], antialiased=True)
        if density.min() < level <= density.max():
            ax.contour(x, y, density, [level], colors=[color], linewidths=width)
        # The legend's entry is an empty mark, which needs no projection.
        entry = {
            "label": coverage_label(probability, view),
            "linewidth": width,
            "transform": ax.transAxes,
        }
        if view.fill:
            ax.fill([], [], facecolor=face, edgecolor=color, **entry)
        else:
            ax.add_line(Line2D([], [], color=color, **entry))


def shades(count: int) -> list[float]:
    """The opacity of nested regions, outermost first."""
    return np.linspace(0.15, 0.45, count).tolist() if count > 1 else [0.25]


def coverage_label(probability: float, view: View) -> str:
    return f"{view.label}, {100 * probability:g}%" if view.label else f"{100 * probability:g}%"


def keep_legend_off(ax: Any, points: Floats) -> None:
    """matplotlib steers a legend clear of markers but not of contours, so add invisible markers."""
    ax.scatter(*points[:500].T, color="none", visible=False)


def draw_legend(ax: Any, source: Any = None, **options: Any) -> None:
    """A legend of the marks on `source`, or else on `ax`."""
    handles, labels = (source or ax).get_legend_handles_labels()
    if handles:
        legend = ax.legend(handles, labels, **{"frameon": False} | options)
        for text in (*legend.get_texts(), legend.get_title()):
            text.set_usetex(False)
