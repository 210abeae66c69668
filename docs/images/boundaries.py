"""Draws boundaries.png for boundaries.md."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import densest as ds

PANELS = [
    ({"adaptive": True}, stats.t(2), (-12, 12), "Student's t"),
    ({"bounds": (0, None)}, stats.halfnorm(), (-0.6, 3), "half-normal"),
    ({"period": 24}, stats.vonmises(2, loc=23, scale=24 / (2 * np.pi)), (0, 24), "hour of the day"),
    ({"log": True}, stats.lognorm(1), (-0.5, 6), "log-normal"),
]

generator = np.random.default_rng(0)
figure, axes = plt.subplots(2, 2, figsize=(8, 5), layout="constrained")
for ax, (option, law, limits, label) in zip(axes.flat, PANELS, strict=True):
    x, X = np.linspace(*limits, 1000), law.rvs(1000, random_state=generator)
    if "period" in option:
        X = (23 + generator.vonmises(0, 2, 1000) * 24 / (2 * np.pi)) % 24
    ((name, value),) = option.items()
    ax.fill_between(x, law.pdf(x), color="0.88", label="true")
    ax.plot(x, ds.KDE().fit(X).pdf(x), color="tab:orange", linewidth=1, label="plain")
    ax.plot(x, ds.KDE(**option).fit(X).pdf(x), color="tab:blue", label=f"{name}={value}")
    ax.set(xlabel=label, xlim=limits, ylim=(0, None))
    if "adaptive" in option:
        ax.set(yscale="log", ylim=(2e-4, 3))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small")
figure.supylabel("density")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
