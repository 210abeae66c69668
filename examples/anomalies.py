"""Entry errors in a table of mixed units with duplicate rows, found by leave-one-out density."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import densest as ds

# Carats, dollars and millimetres, from ggplot2's diamonds; see data/README.md.
diamonds = pd.read_csv(Path(__file__).parent / "data/diamonds.csv")

# Duplicates would raise each other's leave-one-out density, so merge them into one weighted row.
rows = diamonds.value_counts(sort=False).reset_index(name="copies")
model = ds.KDE().fit(rows[diamonds.columns], sample_weight=rows["copies"], weight_kind="counts")
rows["log_density"] = model.loo_logpdf()
suspects = rows.nsmallest(5, "log_density")
print(suspects.round(2).to_string(index=False))

ax = ds.plot(model, columns=["length", "depth"], coverage=0.99)
ax.scatter("length", "depth", data=suspects, s=70, fc="none", ec="C3", label="least likely")
ax.set(xlim=(-0.5, 10), ylim=(-0.4, 6.5), xlabel="length (mm)", ylabel="depth (mm)")
ax.legend(frameon=False, loc="upper left")
plt.show()
