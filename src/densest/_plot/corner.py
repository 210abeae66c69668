"""A corner plot: each column's curve on the diagonal, and each pair's contours below it."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from densest._fits.base import DensityFit
from densest._plot import canvas, densities
from densest._plot.marginals import marginals_of
from densest._plot.view import View, bulk_range, dots, typical_points

MOST_COLUMNS = 12
PANEL_INCHES = 1.6
PANEL_DOTS = 500


def draw(fit: DensityFit, ax: Any, view: View, panels: densities.Panels) -> Any:
    d = len(view.columns)
    if d > MOST_COLUMNS:
        raise ValueError(
            f"A corner plot of {d} columns would be unreadable. Choose up to {MOST_COLUMNS}, "
            "with columns=[...]."
        )
    axes = _panels(ax, d)
    marginal, samples = marginals_of(fit), dots(fit, view, PANEL_DOTS)
    bulk = densities.clipped(bulk_range(typical_points(fit), 0.05), fit)
    box = view.within(bulk[:, view.columns])
    if axes[0, 0].has_data():
        earlier = np.array([panel.get_xbound() for panel in axes.diagonal()]).T
        box = view.within(np.array([np.minimum(box, earlier)[0], np.maximum(box, earlier)[1]]))
    color = canvas.color_for(axes[0, 0], view)
    for row, column in np.transpose(np.tril_indices(d)).tolist():
        pair = [column] if row == column else [column, row]
        panel, part = axes[row, column], view.part(pair, limits=box[:, pair], color=color)
        if row == column:
            part = part.part([0], coverage=None)
            panels.single(marginal(part.columns), panel, part, samples[:0])
        else:
            panels.pair(marginal(part.columns), panel, part, samples[:, pair])
        _format_panel(panel, view.labels, row, column)
    legend_panel = axes[0, -1]
    canvas.draw_legend(legend_panel, axes[1, 0], loc="upper right")
    legend_panel.figure.align_labels([*axes[-1], *axes[:, 0]])
    return axes


def _panels(ax: Any, d: int) -> Any:
    if isinstance(ax, np.ndarray):
        if ax.shape != (d, d):
            raise ValueError(f"ax has shape {ax.shape}; {d} columns need ({d}, {d}) axes, or one.")
        axes = ax
    else:
        whole = canvas.axes_for(ax, (0.8 + PANEL_INCHES * d,) * 2)
        if whole.get_subplotspec() is None:
            raise ValueError("A corner plot can only divide a subplot; or pass an array of axes.")
        if ax is None:
            whole.figure.get_layout_engine().set(w_pad=0.02, h_pad=0.02)
        axes = whole.get_subplotspec().subgridspec(d, d, wspace=0.02, hspace=0.02).subplots()
        whole.remove()
    for panel in axes[np.triu_indices(d, 1)]:
        panel.set_axis_off()
    return axes


def _format_panel(panel: Any, labels: list[str], row: int, column: int) -> None:
    is_bottom, is_left = row == len(labels) - 1, column == 0 and row > 0
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    panel.tick_params(labelbottom=is_bottom, labelleft=is_left, labelsize="small", direction="in")
    canvas.name_axes(panel, labels[column] if is_bottom else "", labels[row] if is_left else "")
    if row == column:
        panel.set_yticks([])
        panel.spines[["left", "top", "right"]].set_visible(False)
