"""Draws tilting.png for error-bounds.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import special

samples = np.random.default_rng(0).uniform(-8, 0, 2000)
middle, half_width = 7.0, 1.5  # of the cluster of queries
mean = np.average(samples, weights=np.exp(-((middle - samples) ** 2) / 2))
tilt = middle - mean

PANELS = [
    ("The sum, at queries around m", np.zeros_like(samples), middle, "m"),
    ("The tilted sum, at queries around μ", tilt * (samples - mean), mean, "μ"),
]

x = np.linspace(-10, 10, 500)
figure, axes = plt.subplots(1, 2, figsize=(9, 3), layout="constrained", sharey=True)
for ax, (title, log_weights, centre, symbol) in zip(axes, PANELS, strict=True):
    log_sums = special.logsumexp(log_weights - (x[:, None] - samples) ** 2 / 2, axis=1)
    ax.axvspan(samples.min(), samples.max(), color="0.9", label="samples")
    ax.semilogy(x, np.exp(log_sums - log_sums.max()), color="tab:blue", linewidth=1)
    in_cluster = np.abs(x - centre) <= half_width
    heights = np.exp(log_sums - log_sums.max())[in_cluster]
    ax.semilogy(x[in_cluster], heights, color="tab:orange", linewidth=4, label="queries")
    ax.axvline(centre, color="0.4", linestyle=":", linewidth=1)
    ax.text(centre + 0.2, 3e-20, symbol)
    ax.set(title=title, xlabel="position in bandwidths", xlim=(-10, 10), ylim=(1e-20, 10))
    ax.spines[["top", "right"]].set_visible(False)
axes[0].set_ylabel("sum / its largest value")
axes[1].legend(frameon=False, loc="upper right")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
