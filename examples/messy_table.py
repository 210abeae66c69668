"""One model of a table with text, dates and gaps: draw rows, fill the gaps, and predict a range."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import densest as ds

# Field records from Palmer Station, as they come; see data/README.md.
penguins = pd.read_csv(Path(__file__).parent / "data/penguins_raw.csv", parse_dates=["Date Egg"])
new = penguins.sample(frac=0.25, random_state=0)
known = penguins.drop(new.index)

model = ds.AutoDensity().fit(known)
model.summary()
shown = ["Island", "Date Egg", "Sex", "Body Mass (g)", "Delta 15 N (o/oo)"]

# Draws lie near real rows, so they give no privacy.
draws = model.sample(len(known), random_state=0)
print("\nDrawn:", draws[shown].head(), sep="\n")

filled = model.impute(penguins)
has_gap = penguins[shown].isna().any(axis=1)
print("\nWith gaps:", penguins.loc[has_gap, shown].head(), sep="\n")
print("\nFilled:", filled.loc[has_gap, shown].head(), sep="\n")

# A range for the mass of each penguin that the model has not seen, from its other cells.
new = new.dropna(subset="Body Mass (g)")
mass = new.pop("Body Mass (g)")
low, median, high = model.quantile(new, "Body Mass (g)", [0.05, 0.5, 0.95]).T
share_inside = mass.between(low, high).mean()
print(f"\nThe 90% ranges hold {share_inside:.0%} of {len(new)} new masses.")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
pair = "Culmen Length (mm)", "Culmen Depth (mm)"
left.scatter(*pair, data=known, s=10, color="0.3", label="real")
left.scatter(*pair, data=draws, s=10, color="C1", label="drawn")
left.set(xlabel=pair[0], ylabel=pair[1])
right.vlines(median, low, high, alpha=0.4, label="90% range")
right.scatter(median, mass, s=10, color="0.3", label="new penguin")
right.set(xlabel="Predicted median (g)", ylabel="Body Mass (g)")
left.legend(frameon=False, loc="lower left")
right.legend(frameon=False, loc="upper left")
plt.show()
