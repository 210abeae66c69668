"""Three density estimates of the Old Faithful eruptions, then a million queries.

Data: Härdle (1991), Smoothing Techniques, as distributed with R.
"""

import time
from pathlib import Path

import numpy as np

import densest as ds

eruptions = np.loadtxt(Path(__file__).parent / "data/faithful.csv", delimiter=",", skiprows=1)
points = np.array([[2.0, 54.0], [3.2, 68.0], [4.4, 80.0], [6.0, 40.0]])

kde = ds.KDE().fit(eruptions)
window = ds.ParzenWindow(width=[1.0, 12.0]).fit(eruptions)
neighbours = ds.KNNDensity(scale="std").fit(eruptions)

print(f"{len(eruptions)} eruptions. The KDE chose bandwidths of {kde.bandwidth_.round(2)} minutes.")
print("duration  waiting        KDE   hypercube (count)       k-NN")
for point in points:
    print(
        f"{point[0]:8.1f} {point[1]:8.0f} {kde.pdf(point):10.2e} "
        f"{window.pdf(point):11.2e} {window.count(point):7d} {neighbours.pdf(point):10.2e}"
    )
print("Modes:", kde.modes()[:2].round(1).tolist())
print("The most unusual eruption:", eruptions[kde.loo_logpdf().argmin()].tolist())

samples, queries = kde.sample(1_000_000, random_state=0), kde.sample(1_000_000, random_state=1)
start = time.perf_counter()
ds.KDE("scott").fit(samples).pdf(queries)
seconds = time.perf_counter() - start
print(
    f"\nA million samples at a million queries, each within 1e-6 of the exact sum: "
    f"{seconds * 1000:.0f} ms, or {1 / seconds:.0f} million queries a second."
)
ds.show_config()
