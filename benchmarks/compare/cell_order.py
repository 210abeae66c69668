"""An order of rows that keeps near ones together, which spares a tree most of its cache misses."""

import numpy as np

BITS = 16  # NumPy sorts keys of this size by radix


def cell_order(rows):
    """The order of the rows by their cell in a grid of at most 2**BITS cells."""
    columns = rows.T[:BITS]
    cells = 2 ** (BITS // len(columns))
    keys = np.zeros(len(rows), dtype=np.uint16)
    for column in columns:
        # Quantiles of a few rows, so that extreme values do not stretch the grid.
        low, high = np.quantile(column[:1000], [0.002, 0.998])
        places = (column - low) * (cells / (high - low or 1))
        keys *= cells % 2**BITS
        keys += places.clip(0, cells - 1, out=places).astype(np.uint16)
    return keys.argsort(kind="stable")
