"""Draws boundaries.png for boundaries.md, and adaptive.png for bandwidth.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import densest as ds

HERE = Path(__file__).parent
generator = np.random.default_rng(0)


def compare(ax, distribution, limits, label, **option):
    """Draw the true density, and the estimates from 1000 samples with and without one option."""
    ((name, value),) = option.items()
    x, samples = np.linspace(*limits, 1000), distribution.rvs(1000, random_state=generator)
    if name == "period":
        samples = (23 + generator.vonmises(0, 2, 1000) * 24 / (2 * np.pi)) % 24
    ax.fill_between(x, distribution.pdf(x), color="0.88", label="true")
    plain = ds.KDE(adaptive=False).fit(samples)
    ax.plot(x, plain.pdf(x), color="tab:orange", linewidth=1, label="plain")
    ax.plot(x, ds.KDE(**option).fit(samples).pdf(x), color="tab:blue", label=f"{name}={value}")
    ax.set(xlabel=label, xlim=limits, ylim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small")


figure, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
compare(ax, stats.t(2), (-12, 12), "Student's t", adaptive=True)
ax.set(yscale="log", ylim=(2e-4, 3), ylabel="density")
figure.savefig(HERE / "adaptive.png", dpi=100)

figure, axes = plt.subplots(1, 3, figsize=(10, 2.8), layout="constrained")
hours = stats.vonmises(2, loc=23, scale=24 / (2 * np.pi))
compare(axes[0], stats.halfnorm(), (-0.6, 3), "half-normal", bounds=(0, None))
compare(axes[1], hours, (0, 24), "hour of the day", period=24)
compare(axes[2], stats.lognorm(1), (-0.5, 6), "log-normal", log=True)
axes[0].set_ylabel("density")
figure.savefig(HERE / "boundaries.png", dpi=100)
