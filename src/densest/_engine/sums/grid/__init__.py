"""Gaussian sums on grids in up to three columns, with an error bound at each query."""
