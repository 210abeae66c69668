"""The histogram, in any number of columns."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densest._base import methods
from densest._base.density import Density
from densest._base.estimator import fitted
from densest._fits.histogram import HistogramFit
from densest._selection.bins import counting
from densest._selection.bins.dependence import with_dependent_rows
from densest._selection.bins.edges import choose_edges, read_bins
from densest._selection.bins.ties import Ties
from densest._stats.ambiguity import warn_if_ambiguous
from densest._stats.samples import Samples
from densest._stats.sampling import Sampling
from densest._types import Data, Floats
from densest._validation.arrays import check_weighted_rows, read_table
from densest._validation.weights import read_given_weights


class Histogram(Density[HistogramFit]):
    """A histogram as a density: it has mass 1 inside its edges, and is 0 outside.

    A value on an edge lands where `numpy.histogramdd` puts it.

    Parameters
    ----------
    bins : int, str, array of edges, or a list with one of those for each column
        The rules are NumPy's: "auto", "fd", "doane", "scott", "stone", "rice", "sturges" and
        "sqrt". Above one column, "auto" gives widths of 3.5 σ n^(-1/(d+2)). Its bins hold whole
        rounding steps, and outliers do not widen them.
    range : None, (low, high), or one such pair for each column
        The outer edges; None takes an end from the data. Samples outside are dropped.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    edges_ : list of d arrays
    counts_ : array with one axis for each column
        The rows in each cell, or with `sample_weight` the sum of their weights. Each read
        makes a new array, and is refused above 2²⁷ cells.
    n_outside_ : int
        The rows of positive weight that lay outside the edges.
    """

    edges_ = fitted[list[Floats]]("edges")
    counts_ = fitted[NDArray[Any]]("dense_counts")
    n_outside_ = fitted[int]("n_outside")

    def __init__(
        self, bins: Any = "auto", *, range: Any = None, n_threads: int | None = None
    ) -> None:
        self.bins = bins
        self.range = range
        self.n_threads = n_threads

    score = methods.score
    grid = methods.grid
    levels = methods.levels
    coverage = methods.coverage
    sample = methods.sample
    cdf = methods.cdf
    sf = methods.sf
    ppf = methods.ppf
    hdi = methods.hdi
    marginal = methods.marginal

    def _make_fit(self, X: Data, sample_weight: Data, sampling: Sampling) -> HistogramFit:
        # The samples are not kept, so they need no copy.
        table, columns = read_table(X)
        weights, power = None, 0
        if sample_weight is not None:
            weights, least, most = read_given_weights(sample_weight, len(table))
            if power := counting.weight_power(most):
                weights, least = np.ldexp(weights, -power), math.ldexp(least, -power)
                sampling = replace(sampling, largest_weight=math.ldexp(1, min(power, 1023)))
            if least == 0:
                check_weighted_rows(table, columns, weights)
                table, weights = table[weights > 0], weights[weights > 0]
        request = read_bins(self.bins, self.range, columns)
        summarise = cache(lambda: Samples.of(table, weights, columns, sampling))
        ties = Ties(table, sampling.has_counts, summarise)
        edges, size = choose_edges(request, summarise, ties)
        if request.has_rule:
            warn_if_ambiguous(summarise())
        fit = counting.count_rows(table, columns, edges, weights, power, sampling.has_counts)
        counting.check_not_empty(fit)
        fit = with_dependent_rows(fit, ties, sampling)
        return counting.with_size(fit, size or fit.n_effective)

    def _parameters_of(self, fit: HistogramFit) -> dict[str, Any]:
        return {"bins": [axis.copy() for axis in fit.edges], "range": None}
