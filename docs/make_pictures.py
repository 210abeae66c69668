"""Draw the pictures of docs/examples.md and docs/plots.md: `python docs/make_pictures.py`."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

import densest as ds

DOCS = Path(__file__).parent
EXAMPLES = DOCS.parent / "examples"
WORKED = ["scatter", "anomalies", "drift", "posterior", "classifier", "hot_spots", "messy_table"]


def save(name: str) -> None:
    """Write the current figure with a palette, which makes the file a third of the size."""
    buffer = io.BytesIO()
    plt.savefig(buffer, dpi=130)
    plt.close("all")
    picture = Image.open(buffer).convert("RGB").quantize(dither=Image.Dither.NONE)
    picture.save(DOCS / "images" / f"{name}.png", optimize=True)


def curves(geyser: pd.DataFrame) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
    eruptions = geyser[["eruptions"]]
    ds.plot(ds.Histogram(20).fit(eruptions), left, label="histogram", color="0.6")
    ds.plot(ds.KDE().fit(eruptions), left, label="KDE", fill=False)
    ds.plot(ds.GaussianMixture(2).fit(eruptions), left, label="mixture", fill=False)
    ds.plot(ds.KDE().fit(geyser), right)
    save("plot_densities")


def corner(penguins: pd.DataFrame) -> None:
    axes = None
    for species, rows in penguins.groupby("species"):
        axes = ds.plot(ds.KDE().fit(rows.drop(columns="species")), axes, label=species)
    save("plot_corner")


def regions(penguins: pd.DataFrame) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    y = penguins["species"]
    ds.plot(ds.BayesClassifier().fit(penguins[["bill_length_mm"]], y), left)
    ds.plot(
        ds.KNNClassifier(scale="std").fit(penguins[["bill_length_mm", "body_mass_g"]], y), right
    )
    save("plot_regions")


def region_map(quakes: pd.DataFrame) -> None:
    pacific = quakes.query("-30 < latitude < 0 and abs(longitude) > 145")
    ds.plot(ds.SphericalKDE().fit(pacific[["latitude", "longitude"]]))
    save("plot_map")


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.show = lambda: None
    for example in WORKED:
        runpy.run_path(str(EXAMPLES / f"{example}.py"))
        save(f"example_{example}")
    curves(pd.read_csv(EXAMPLES / "data/faithful.csv"))
    corner(pd.read_csv(EXAMPLES / "data/penguins.csv"))
    regions(pd.read_csv(EXAMPLES / "data/penguins.csv"))
    region_map(pd.read_csv(EXAMPLES / "data/earthquakes.csv"))
