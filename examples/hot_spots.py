"""Hot spots from latitude and longitude."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import densest as ds

# Significant earthquakes of 1900 to 2016, from NOAA (NGDC/WDS); see data/README.md.
quakes = pd.read_csv(Path(__file__).parent / "data/earthquakes.csv")
model = ds.SphericalKDE(bandwidth=300).fit(quakes[["latitude", "longitude"]])  # km

# The peaks whose surroundings hold at least 4% of the earthquakes.
spots = pd.DataFrame(model.modes(min_share=0.04), columns=["latitude", "longitude"])
spots["per_million_km2"] = model.pdf(spots) * len(quakes) * 1e6
print(spots.round(1).to_string(index=False))

ax = ds.plot(model, color="C3")
plt.show()
