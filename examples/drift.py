"""Watch two new batches for drift from a reference table, and find the column that moved."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import densest as ds

# ggplot2's diamonds; see data/README.md. The rise in prices is made up.
diamonds = pd.read_csv(Path(__file__).parent / "data/diamonds.csv").sample(frac=1, random_state=0)
reference, steady, dearer = diamonds[:2900], diamonds[2900:3900], diamonds[3900:4900]
dearer = dearer.assign(price=(1.15 * dearer["price"]).round())


def by_chance(batch, times=39):
    """The divergences that remain once the rows are shuffled between the two tables."""
    pooled = pd.concat([batch, reference])
    shuffles = (pooled.sample(frac=1, random_state=seed) for seed in range(times))
    return np.array([ds.kl_divergence(rows[: len(batch)], rows[len(batch) :]) for rows in shuffles])


_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
p_values = {}
for name, batch, color in ("steady", steady, "C0"), ("dearer", dearer, "C3"):
    divergence, chance = ds.kl_divergence(batch, reference), by_chance(batch)
    p_values[name] = (1 + np.sum(chance >= divergence)) / (1 + len(chance))
    print(f"{name}: {divergence:.3f} nats, p = {p_values[name]:.3f}")
    left.axvline(divergence, color=color, label=f"{name} batch")
left.hist(chance, 8, color="0.75", label="shuffled")
left.set(xlabel="divergence from the reference (nats)", ylabel="shuffles")
left.legend(frameon=False)

# The drift goes when its column does.
without = pd.Series(
    {
        column: ds.kl_divergence(dearer.drop(columns=column), reference.drop(columns=column))
        for column in reference
    }
)
print("Drifted:", without.idxmin())
right.bar(without.index, without, color="C3")
right.set(xlabel="column left out", ylabel="divergence of the dearer batch (nats)")
plt.show()
