"""Pictures of a model of a mixed table, whose columns may be categories or times, or have atoms."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.ticker import FuncFormatter, MaxNLocator

from densest._base.estimator import fit_of
from densest._fits.bayes_classifier import BayesFit
from densest._fits.table.fit import TableFit
from densest._plot import canvas, corner, densities, regions
from densest._plot.view import MOST_DOTS, View, bulk_range
from densest._stats.variables import Categorical
from densest._types import Floats
from densest._validation.encoding import CategoryEncoding, ColumnEncoding, TimeEncoding

MOST_LEVELS = 20  # of a category that is drawn unasked, and on one axis
BAR_WIDTH = 0.7


def default_columns(fit: Any) -> list[Any]:
    """All but constants and identifiers, by name; for a classifier, its first two ordered ones."""
    variables = _table_fit(fit).blend.variables
    if isinstance(fit, BayesFit):
        columns = list(variables.ordered)[:2]
    else:
        columns = [
            column
            for column, each in enumerate(variables.of_columns)
            if not isinstance(each, Categorical) or 1 < each.n_levels <= MOST_LEVELS
        ]
    labels = np.arange(fit.columns.count) if fit.columns.names is None else fit.columns.names
    return list(labels[columns or [0]].tolist())


def draw(fit: Any, ax: Any, view: View) -> Any:
    """`fit` is of a density or of a classifier."""
    table, d = _table_fit(fit), len(view.columns)
    for column in view.columns:
        if isinstance(fit, BayesFit) or table.blend.variables.is_empty[column]:
            table.ordered(column, "This picture")
    encodings = [table.encoding.of_columns[column] for column in view.columns]
    if isinstance(fit, BayesFit):
        drawn = regions.draw(fit, ax, view)
    else:
        shown, limits = table.marginal(np.array(view.columns)), view.limits
        is_category = np.array([isinstance(each, CategoryEncoding) for each in encodings])
        limits = np.where(is_category & np.isinf(limits), shown.extent(), limits)
        view = replace(view, columns=list(range(d)), limits=limits)
        panels = densities.Panels(_draw_column, _draw_pair)
        drawn = (corner if d > 2 else densities).draw(shown, ax, view, panels)
    if d > 2:
        for row, column in np.transpose(np.tril_indices(d)).tolist():
            _set_ticks(drawn[row, column].xaxis, encodings[column], True)
            if row > column:
                _set_ticks(drawn[row, column].yaxis, encodings[row], True)
    else:
        if d == 1 and isinstance(encodings[0], CategoryEncoding):
            drawn.set_ylabel("probability")
        for axis, encoding in zip((drawn.xaxis, drawn.yaxis), encodings, strict=False):
            _set_ticks(axis, encoding, False)
    return drawn


class _WithoutAtoms(TableFit):
    """Leaves a gap in the curve at each atom, where `density` gives a probability."""

    def density(self, queries: Floats, log: bool) -> Floats:
        variable = self.blend.variables.ordered[0]
        is_atom = variable.outcomes_of(queries[:, 0]) < len(variable.atoms)
        return np.where(is_atom, np.nan, super().density(queries, log))


def _table_fit(fit: Any) -> TableFit:
    """A classifier's classes have the same variables, so any one will do."""
    return fit_of(fit.densities[0]) if isinstance(fit, BayesFit) else fit


def _draw_column(fit: TableFit, ax: Any, view: View, dots: Floats) -> None:
    (variable,), is_first = fit.blend.variables.of_columns, not ax.has_data()
    view = replace(view, color=canvas.color_for(ax, view))
    if isinstance(variable, Categorical):
        levels = np.arange(float(variable.n_levels))
        heights = fit.density(levels[:, None], False)
        ax.bar(levels, heights, BAR_WIDTH, color=view.color, alpha=0.5, label=view.label)
        canvas.show_range(ax, view.limits, view, is_first)
    elif not len(variable.atoms):
        densities.draw_curve(fit, ax, view, dots)
    else:
        densities.draw_curve(
            _WithoutAtoms(**fit.__getstate__()), ax, replace(view, coverage=None), dots
        )
        # A probability has no place on the scale of a density, so a stem's height is its share of
        # the panel's.
        shares, along_x = fit.density(variable.atoms[:, None], False), ax.get_xaxis_transform()
        ax.vlines(variable.atoms, 0, shares, transform=along_x, color=view.color, linewidth=2.5)
        for atom, share in zip(variable.atoms, shares, strict=True):
            ax.text(atom, share, f" {share:.0%}", transform=along_x, size="small", clip_on=True)


def _draw_pair(fit: TableFit, ax: Any, view: View, dots: Floats) -> None:
    variables = fit.blend.variables
    if not variables.slots:
        densities.draw_coverage(fit, ax, view, dots)
        return
    is_first, generator = not ax.has_data(), np.random.default_rng(0)
    points = fit.draw(MOST_DOTS, generator)
    for column in {0, 1} - set(variables.ordered):
        points[:, column] += BAR_WIDTH * (generator.random(MOST_DOTS) - 0.5)
    canvas.draw_dots(ax, points, canvas.color_for(ax, view))
    ax.collections[-1].set_label(view.label)
    canvas.show_range(ax, view.within(bulk_range(points, 0.05)), view, is_first)


def _set_ticks(axis: Any, encoding: ColumnEncoding, is_small: bool) -> None:
    if isinstance(encoding, CategoryEncoding):
        names = dict(enumerate(map(canvas.legend_text, encoding.levels)))
        axis.set_major_locator(MaxNLocator(MOST_LEVELS, integer=True, min_n_ticks=1))
        axis.set_major_formatter(FuncFormatter(lambda place, _: names.get(place, "")))
        if axis.axis_name == "x" and (is_small or len(names) > 5):
            axis.set_tick_params(labelrotation=90)
    elif isinstance(encoding, TimeEncoding) and encoding.holds == "dates":
        most = 5 if is_small else 9
        locator = dates.AutoDateLocator(minticks=2, maxticks=most)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
