"""A scatter plot coloured by density, with the contours that hold 50% and 90% of new data."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import densest as ds

# Old Faithful, from Härdle (1991); see data/README.md.
geyser = pd.read_csv(Path(__file__).parent / "data/faithful.csv")
model = ds.KDE().fit(geyser)
density = model.pdf(geyser)

ax = ds.plot(model, coverage=[0.5, 0.9], color="0.2", fill=False, show_samples=False)
order = density.argsort()  # the densest points go on top
dots = ax.scatter(*geyser.to_numpy()[order].T, c=density[order], s=16)
ax.figure.colorbar(dots, label="density (per min²)")
ax.set(xlabel="eruption (min)", ylabel="wait for the next (min)")

half, most = model.levels([0.5, 0.9])
print(f"Contours at densities of {half:.4f} (50%) and {most:.4f} (90%)")
plt.show()
