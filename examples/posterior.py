"""A bounded posterior from weighted draws: its median, shortest interval, mode and new draws."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import densest as ds

# Coaching effects at eight schools, from Rubin (1981); see data/README.md.
schools = pd.read_csv(Path(__file__).parent / "data/schools.csv")
effect, error = schools["effect"].to_numpy(), schools["standard_error"].to_numpy()

# τ ≥ 0 is the spread of the true effects. Draw it from a flat prior, and weight each draw by its
# likelihood, with the mean effect integrated out.
tau = np.random.default_rng(0).uniform(0, 40, 200_000)
precision = 1 / (error**2 + tau[:, None] ** 2)
mean = (precision * effect).sum(axis=1) / precision.sum(axis=1)
misfit = (precision * (effect - mean[:, None]) ** 2).sum(axis=1)
weight = np.sqrt(precision.prod(axis=1) / precision.sum(axis=1)) * np.exp(-misfit / 2)

posterior = ds.KDE(bounds=(0, 40)).fit(tau, sample_weight=weight)
median, mode = posterior.ppf(0.5), posterior.modes(min_share=0.05)[0, 0]
((low, high),) = posterior.hdi(0.9)  # the shortest range that holds 90%
draws = posterior.sample(1000, random_state=0)  # unweighted, and inside the bounds
print(f"Median {median:.1f}, densest 90% between {low:.1f} and {high:.1f}, mode {mode:.1f}")
print(f"P(τ > 20) = {posterior.sf(20):.3f}; the least of 1000 draws is {draws.min():.3f}")

ax = ds.plot(posterior, coverage=[0.5, 0.9], show_samples=False)
ax.set(xlabel="τ, the spread between schools (test points)", ylabel="posterior density")
plt.show()
