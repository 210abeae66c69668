"""Which rows are held out together."""

import math
from typing import NamedTuple

import numpy as np

from densest._stats.recording import Recording
from densest._types import Ints

FOLDS = 20


class Fold(NamedTuple):
    held_out: Ints
    training: Ints


def held_out_folds(
    recording: Recording, always: bool = False, count: int = FOLDS
) -> list[Fold] | None:
    """Folds that keep dependent rows together; None if each row can be left out on its own.

    `always` asks for folds even then.
    """
    samples = recording.samples
    if samples.sampling.is_serial:
        return serial_folds(samples.n, samples.correlated_rows)
    labels = recording.repeat_labels()
    if labels is None and not always:
        return None
    if labels is None:  # numbered by value, so that the order of the rows does not matter
        labels = np.argsort(np.lexsort(samples.points.T))
    folds = np.random.default_rng(0).permutation(labels.max() + 1)[labels] % count
    return [
        Fold(np.flatnonzero(folds == fold), np.flatnonzero(folds != fold))
        for fold in range(folds.max() + 1)
    ]


def serial_folds(n: int, correlated_rows: float, count: int = FOLDS) -> list[Fold]:
    """Stretches of a chain, each held out with a margin over which the chain forgets it."""
    rows, margin = np.arange(n), min(math.floor(correlated_rows / 2), n // 4)
    return [
        Fold(block, rows[(rows < block[0] - margin) | (rows > block[-1] + margin)])
        for block in np.array_split(rows, min(count, n))
    ]
