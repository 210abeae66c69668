"""The folds of an outlier detector, in which a row's copies cannot vouch for it."""

from typing import NamedTuple

import numpy as np

from densest._stats.duplicates import group_equal_rows
from densest._stats.folds import Fold, serial_folds
from densest._stats.recording import Recording
from densest._stats.samples import Samples
from densest._types import Flags, Generator, Ints

# Copies are held out together. But a row is common, and new data will have it too, if its copies
# are more than this count and, where most rows have no copy, more than this share.
MOST_COPIES, MOST_SHARE = 5, 0.01


class Folds(NamedTuple):
    parts: list[Fold]
    labels: Ints  # the fold that judges each row; -1 for a common row, which the whole fit judges


def detector_folds(samples: Samples, count: int, has_numbers: bool, generator: Generator) -> Folds:
    """Rows of categories alone are equal by chance, so only those with numbers can be repeats."""
    if samples.n < 2:
        raise ValueError("X has 1 sample of positive weight; judging a row needs another one.")
    groups = group_equal_rows(samples.points).labels
    is_rare = _is_rare(samples, groups, has_numbers)
    if samples.sampling.is_serial:
        parts = [
            Fold(own, others[~np.isin(groups[others], groups[own[is_rare[own]]])])
            for own, others in serial_folds(samples.n, samples.correlated_rows, count)
        ]
    else:
        # Groups are dealt to the folds in turn: a rare one whole, and a common one row by row.
        places = generator.permutation(groups.max() + 1)[groups]
        order = np.argsort(places, kind="stable")
        takes_turn = ~is_rare[order] | (np.diff(places[order], prepend=-1) > 0)
        dealt = np.empty(samples.n, np.int64)
        dealt[order] = takes_turn.cumsum() % count
        parts = [Fold(np.flatnonzero(dealt == k), np.flatnonzero(dealt != k)) for k in range(count)]
    parts = [part for part in parts if len(part.held_out) and len(part.training)]
    labels = np.full(samples.n, -1)
    for label, (own, _) in enumerate(parts):
        labels[own[is_rare[own]]] = label
    return Folds(parts, labels)


def _is_rare(samples: Samples, groups: Ints, has_numbers: bool) -> Flags:
    if not groups.any():
        return np.zeros(samples.n, bool)
    counts = samples.given_weights().round(9) if samples.sampling.has_counts else np.ones(samples.n)
    copies, total = np.bincount(groups, counts)[groups], counts.sum()
    most_have_copies = counts[copies > 1].sum() > total / 2
    is_rare = copies <= max(MOST_COPIES, 0 if most_have_copies else MOST_SHARE * total)
    repeats = Recording(samples).repeat_labels() if has_numbers else None
    if repeats is not None:
        is_rare |= np.bincount(repeats)[repeats] > 1
    return is_rare
