"""Pictures of the default density on real columns and pairs, drawn at random."""

import numpy as np
from matplotlib.figure import Figure

from . import peers, real
from .common import FOLDER


def draw(buckets, seed, fit=peers.default):
    """Write the PNG files, and return their paths."""
    rng, paths = np.random.default_rng(seed), []
    FOLDER.mkdir(parents=True, exist_ok=True)
    for source, count, per_page, panel in (
        (real.columns, 50, 25, _curve),
        (real.pairs, 20, 20, _map),
    ):
        cases = list(source(buckets))
        cases = [cases[i] for i in rng.permutation(len(cases))[:count]]
        for page, start in enumerate(range(0, len(cases), per_page), 1):
            figure = Figure(figsize=(18, 13), layout="constrained")
            axes = figure.subplots(per_page // 5, 5).flat
            for ax, case in zip(axes, cases[start : start + per_page], strict=False):
                model, scott = fit(case.train), peers.scott(case.train)
                panel(ax, case, model, scott)
                gain = case.score(model) - case.score(scott)
                title = f"{case.name[:50]}\nn = {len(case.train)}, {gain:+.2f} over scott"
                ax.set_title(title, fontsize=9, parse_math=False)
            paths.append(FOLDER / f"{source.__name__}-{page}.png")
            figure.savefig(paths[-1], dpi=90)
    return paths


def _span(x, nodes):
    low, high = np.quantile(x, [0.01, 0.99])
    margin = 0.15 * (high - low or np.ptp(x))
    return np.linspace(low - margin, high + margin, nodes)


def _curve(ax, case, model, scott):
    x, grid = case.train[:, 0], _span(case.train, 1500)
    bins = np.linspace(grid[0], grid[-1], 61)
    held_out = np.histogram(case.test, bins)[0] / (len(case.test) * (bins[1] - bins[0]))
    ax.stairs(held_out, bins, fill=True, color="0.85")
    ax.plot(grid, scott.pdf(grid), color="tab:orange", linewidth=0.8)
    ax.plot(grid, model.pdf(grid), color="tab:blue", linewidth=1.4)
    ax.plot(x, np.zeros_like(x), "|", color="black", alpha=0.3)
    ax.set(xlim=grid[[0, -1]], yticks=[])


def _map(ax, case, model, scott):
    x, y = np.meshgrid(*(_span(column, 150) for column in case.train.T))
    z = model.pdf(np.c_[x.ravel(), y.ravel()]).reshape(x.shape)
    ax.plot(*case.train.T, ".", color="0.5", markersize=2)
    # These contours hold 95%, 75%, 50% and 25% of the held-out rows.
    levels = np.unique(np.quantile(model.pdf(case.test), [0.05, 0.25, 0.5, 0.75]))
    ax.contour(x, y, z, levels, colors="tab:blue", linewidths=1)
    ax.set(xlim=x[0, [0, -1]], ylim=y[[0, -1], 0])
