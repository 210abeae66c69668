"""Entry errors in a table of mixed units with duplicate rows, and the cell at fault in each."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import densest as ds

# Carats, dollars and millimetres, from ggplot2's diamonds; see data/README.md.
diamonds = pd.read_csv(Path(__file__).parent / "data/diamonds.csv")

detector = ds.OutlierDetector().fit(diamonds)
p_values = pd.Series(detector.training_p_values_, diamonds.index).nsmallest(12)
suspects = diamonds.loc[p_values.index]
at_fault = detector.explain(suspects).idxmax(axis=1)
print(suspects.assign(p_value=p_values.round(4), at_fault=at_fault).to_string())

_, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
ax.scatter("length", "depth", data=diamonds, s=4, color="0.5", label=None)
for column, rows in suspects.groupby(at_fault):
    (rings,) = ax.plot("length", "depth", "o", data=rows, ms=10, mfc="none", mew=1.5)
    rings.set_label(column)
ax.set(xlabel="length (mm)", ylabel="depth (mm)")
ax.legend(title="most surprising cell", frameon=False, loc="upper left")
plt.show()
