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

new = pd.DataFrame({"eruptions": [4.4, 2.0, 2.0], "waiting": [80, 62, 85]})
coverage = model.coverage(new)  # of the contour through each of these
print(new.assign(coverage=coverage.round(2)).to_string(index=False))
plt.show()
