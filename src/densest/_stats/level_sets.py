"""The intervals on which a density of one column is at or above a level."""

from collections.abc import Callable

import numpy as np

from densest._engine.sums.mixture import KernelMixture
from densest._stats.quantiles import last_inside
from densest._types import Floats

_NODES_PER_STD = 8
_REFINEMENTS = 4  # each divides the cells beside a peak or a dip by 8
_LARGEST = float(np.finfo(np.float64).max)


def level_set(
    log_density: Callable[[Floats], Floats],
    log_level: float,
    nodes: Floats,
    support: tuple[float, float],
) -> Floats:
    """`(k, 2)`: the first and last point of each interval. `nodes` resolve the density's shape."""
    if log_level == -np.inf:
        return np.array([support])
    low, high = max(support[0], -_LARGEST), min(support[1], _LARGEST)
    with np.errstate(over="ignore"):
        beyond = np.ptp(nodes) * 16.0 ** np.arange(-2, 16)
        nodes = np.concatenate([[low, high], nodes, nodes.min() - beyond, nodes.max() + beyond])
    nodes = np.unique(nodes.clip(low, high))
    logs = log_density(nodes)
    for _ in range(_REFINEMENTS):
        added = np.setdiff1d(_around_hidden_crossings(nodes, logs, log_level), nodes)
        places = np.searchsorted(nodes, added)
        nodes, logs = np.insert(nodes, places, added), np.insert(logs, places, log_density(added))
    changes = np.flatnonzero(np.diff(logs >= log_level, prepend=False, append=False))
    firsts, lasts = changes[::2], changes[1::2] - 1
    inside = np.column_stack([firsts, lasts]).ravel()
    outside = np.column_stack([firsts - 1, lasts + 1]).ravel().clip(0, len(nodes) - 1)
    ends = last_inside(lambda x: log_density(x) >= log_level, nodes[inside], nodes[outside])
    return ends.reshape(-1, 2)


def _around_hidden_crossings(nodes: Floats, logs: Floats, log_level: float) -> Floats:
    """More nodes where a peak below the level, or a dip above it, may cross it between nodes."""
    before, middle, after = logs[:-2], logs[1:-1], logs[2:]
    is_peak, is_dip = (middle > before) & (middle >= after), (middle < before) & (middle <= after)
    centres = 1 + np.flatnonzero(np.where(middle < log_level, is_peak, is_dip))
    cells, fractions = np.union1d(centres - 1, centres), np.arange(1, 8)[:, None] / 8
    return (nodes[cells] * (1 - fractions) + nodes[cells + 1] * fractions).ravel()


def nodes_around_kernels(mixture: KernelMixture, reach: float) -> Floats:
    """Nodes within `reach` standard deviations of each kernel of one column, on its own scale."""
    centres, std = mixture.centres[:, 0], mixture.bandwidth.stds[0]
    factors = np.ones(len(centres)) if mixture.factors is None else mixture.factors
    octaves = np.floor(np.log2(factors))
    # A kernel may be twice as wide as the cells of its octave.
    steps = np.arange(-np.ceil(2 * reach), np.ceil(2 * reach) + 1)
    parts = []
    for octave in np.unique(octaves):
        size = std * 2**octave
        occupied = np.unique(np.floor(centres[octaves == octave] / size))
        cells = np.unique(occupied[:, None] + steps)
        parts.append(size * (cells[:, None] + np.arange(_NODES_PER_STD) / _NODES_PER_STD).ravel())
    return np.concatenate(parts)
