"""Draws the three bandwidth_*.png pictures for bandwidth.md and algorithms.md."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import densest as ds

HERE = Path(__file__).parent
mixtures = runpy.run_path(str(HERE.parents[1] / "benchmarks/quality/marron_wand.py"))
COLOURS = {"scott": "tab:orange", "sj": "tab:green", "isj": "tab:purple", "auto": "tab:blue"}
NAMES = ["skewed unimodal", "claw", "discrete comb"]
generator = np.random.default_rng(0)
samples = [mixtures["draw"](name, 1000, generator) for name in NAMES]


def panels(height):
    figure, axes = plt.subplots(1, 3, figsize=(10, height), layout="constrained")
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


figure, axes = panels(2.8)
x = np.linspace(-3.3, 3.3, 1000)
for ax, name, sample in zip(axes, NAMES, samples, strict=True):
    ax.fill_between(x, mixtures["density"](name, x), color="0.86", label="true")
    for rule in ("scott", "auto"):
        ax.plot(x, ds.KDE(rule).fit(sample).pdf(x), color=COLOURS[rule], linewidth=1.2, label=rule)
    ax.set(title=name, ylim=(0, None))
axes[0].set_ylabel("density")
axes[0].legend(frameon=False)
figure.savefig(HERE / "bandwidth_rules.png", dpi=100)

figure, axes = panels(2.8)
bandwidths = np.geomspace(0.015, 0.7, 100)
for ax, name, sample in zip(axes, NAMES, samples, strict=True):
    error = mixtures["SquaredError"](name, sample)
    least = error.least()
    ax.loglog(bandwidths, [error(h) / least for h in bandwidths], color="0.5")
    for (rule, colour), marker in zip(COLOURS.items(), "sD^o", strict=True):
        h = ds.KDE(rule).fit(sample).bandwidth_[0]
        ax.plot(h, error(h) / least, marker, color=colour, label=rule, alpha=0.8)
    ax.set(title=name, xlabel="bandwidth", ylim=(0.85, 20))
    ax.set_xticks([0.02, 0.05, 0.1, 0.2, 0.5], ["0.02", "0.05", "0.1", "0.2", "0.5"])
    ax.set_yticks([1, 2, 5, 10], ["1", "2", "5", "10"])
    ax.minorticks_off()
axes[0].set_ylabel("squared error / least")
axes[0].legend(frameon=False, loc="upper center")
figure.savefig(HERE / "bandwidth_error.png", dpi=100)

figure, axes = panels(3.4)
normal = generator.standard_normal((450, 2))
tables = {
    "one cluster": normal @ [[1, 0.8], [0, 0.6]],
    "clusters across the trend": normal @ [[1, -1], [0.2, 0.2]] + np.arange(450)[:, None] % 3 * 4,
    "outliers (most are off the plot)": np.vstack([normal, generator.uniform(-60, 60, (12, 2))]),
}
angles = np.linspace(0, 2 * np.pi, 100)
for ax, (name, table) in zip(axes, tables.items(), strict=True):
    centre = np.median(table, axis=0)
    half_width = 1.6 * np.percentile(abs(table - table.mean(0)), 97)
    ax.plot(*table.T, ".", color="0.7", markersize=3)
    for rule in ("scott", "auto"):
        root = np.linalg.cholesky(ds.KDE(rule).fit(table).covariance_)
        ellipse = centre[:, None] + 2 * root @ [np.cos(angles), np.sin(angles)]
        ax.plot(*ellipse, color=COLOURS[rule], label=rule)
    limits = centre[:, None] + [-half_width, half_width]
    ax.set(title=name, aspect=1, xlim=limits[0], ylim=limits[1])
axes[0].legend(frameon=False, loc="upper left")
figure.savefig(HERE / "bandwidth_shapes.png", dpi=100)
