"""Densities with bounds, periods and logarithms, as direct sums over a block of images."""

import itertools

import numpy as np
from reference import kde_logpdf

import densest as ds

# Each kind of column: its bounds, period and log, and the images of y within so many turns.
COLUMNS = {
    "plain": (None, None, False, lambda y, turns: [y]),
    "above": ((1, None), None, False, lambda y, turns: [y, 2 - y]),
    "below": ((None, 3), None, False, lambda y, turns: [y, 6 - y]),
    "between": (
        (1, 3),
        None,
        False,
        lambda y, turns: [z + 4 * k for k in turns for z in (y, 2 - y)],
    ),
    "periodic": (None, 2.0, False, lambda y, turns: [y + 2 * k for k in turns]),
    "logged": (None, None, True, lambda y, turns: [y]),
    "logged above": ((1, None), None, True, lambda y, turns: [y, -y]),
}


def model_of(kinds, *arguments, **settings):
    bounds, period, log, _ = zip(*(COLUMNS[kind] for kind in kinds), strict=True)
    return ds.KDE(*arguments, bounds=bounds, period=period, log=log, **settings)


def direct(model, kinds, X, queries, weights=None, turns=6):
    """The log-density; with `queries=None`, at each sample with that sample left out."""
    logged, factors = [COLUMNS[kind][2] for kind in kinds], getattr(model, "local_factors_", None)
    if queries is None:
        weights = np.ones(len(X)) if weights is None else weights
        rest = weights * (1 - np.eye(len(X)))
        return np.concatenate(
            [direct(model, kinds, X, X[[i]], rest[i], turns) for i in range(len(X))]
        )
    X, queries = X.copy(), queries.copy()
    X[:, logged], queries[:, logged] = np.log(X[:, logged]), np.log(queries[:, logged])
    result = []
    for query in queries:
        each = (
            COLUMNS[kind][3](y, range(-turns, turns + 1))
            for kind, y in zip(kinds, query, strict=True)
        )
        images = list(itertools.product(*each))
        terms = kde_logpdf(X, images, model.covariance_, model.kernel, weights, factors)
        result.append(np.logaddexp.reduce(terms) - query[logged].sum())
    return np.array(result)
