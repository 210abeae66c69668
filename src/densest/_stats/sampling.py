"""What only the user can say of how rows were sampled: `weight_kind` and `dependence`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densest._types import Floats
from densest._validation import parameters

_MOST_VALUES = 1 << 18  # a longer chain is averaged in blocks before its autocorrelation is found


@dataclass(frozen=True)
class Sampling:
    """None means that the user did not say, and acts as "relative" and "none"."""

    weight_kind: str | None = None
    dependence: str | None = None
    largest_weight: float = 1.0  # as given; samples hold their weights divided by it

    @property
    def has_counts(self) -> bool:
        return self.weight_kind == "counts"

    @property
    def is_serial(self) -> bool:
        return self.dependence == "serial"

    def keywords(self) -> dict[str, str]:
        """The arguments of `fit` that the user gave."""
        given = {"weight_kind": self.weight_kind, "dependence": self.dependence}
        return {name: value for name, value in given.items() if value is not None}


UNSTATED = Sampling()


def read_sampling(weight_kind: Any, dependence: Any) -> Sampling:
    if weight_kind is None and dependence is None:
        return UNSTATED
    if weight_kind is not None:
        parameters.choice(weight_kind, "weight_kind", ("relative", "counts"))
    if dependence is not None:
        parameters.choice(dependence, "dependence", ("none", "serial"))
    return Sampling(weight_kind, dependence)


def autocorrelation_time(points: Floats) -> float:
    """How many consecutive rows are worth one independent row, in the slowest column.

    It sums autocorrelations while consecutive pairs of them are positive (Geyer, 1992). Values are
    replaced by their ranks, so that neither outliers nor transforms matter.
    """
    block, longest = 1 + len(points) // _MOST_VALUES, 1.0
    for column in points.T:
        quantiles = np.sort(column[::block])
        ranks = np.searchsorted(quantiles, column[: len(column) // block * block]).astype(float)
        ranks -= ranks.mean()
        if not ranks.any():
            continue
        means = ranks.reshape(-1, block).mean(axis=1)
        power = np.abs(np.fft.rfft(means, 2 * len(means))) ** 2
        covariances = np.fft.irfft(power)[: len(means) // 2 * 2] / len(means)
        pairs = np.minimum.accumulate(covariances.reshape(-1, 2).sum(axis=1))
        variance_of_mean = 2 * pairs[pairs > 0].sum() - covariances[0]
        longest = max(longest, block * variance_of_mean / np.square(ranks).mean())
    return longest
