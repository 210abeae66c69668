"""Rules that choose a kernel's covariance from the data. docs/algorithms.md has the formulas."""
