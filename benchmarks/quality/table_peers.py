"""The peers of `AutoDensity`.

pyvinecopulib gives the vine copula, and a port of kde1d. arfpy needs older libraries, so it runs
in an environment of its own, if that exists:

    python -m venv build/arf
    build/arf/bin/pip install arfpy "numpy<2" "pandas<2.2" "scikit-learn<1.5"
"""

import io
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from .common import FOLDER

ARF_PYTHON = FOLDER.parent / "arf" / "bin" / "python"
# Reads a table, with the names of its categories as arguments, and writes as many draws.
ARF_SCRIPT = """
import sys, numpy, pandas
from arfpy.arf import arf
numpy.random.seed(0)
table = pandas.read_csv(sys.stdin).astype(float).astype(dict.fromkeys(sys.argv[1:], "category"))
forest = arf(table, verbose=False)
forest.forde()
forest.forge(len(table)).to_csv(sys.stdout, index=False)
"""


def kde1d(X, low=None, high=None):
    from pyvinecopulib.core import Kde1d

    margin = Kde1d(xmin=low, xmax=high)
    margin.fit(np.ravel(X))
    return SimpleNamespace(pdf=lambda Q: margin.pdf(np.ravel(Q)), cdf=margin.cdf)


def vine(X):
    """Every family of pair copula, on kde1d margins. Each is at least 1e-6 over its range."""
    from pyvinecopulib import Vinecop

    margins, floors = [kde1d(x) for x in X.T], 1e-6 / np.ptp(X, axis=0)

    def uniforms(Q):
        shares = [margin.cdf(q.copy()) for margin, q in zip(margins, Q.T, strict=True)]
        return np.asfortranarray(np.clip(shares, 0.5 / len(X), 1 - 0.5 / len(X)).T)

    def logpdf(Q):
        densities = np.transpose([margin.pdf(q) for margin, q in zip(margins, Q.T, strict=True)])
        copula_logs = np.log(np.maximum(copula.pdf(uniforms(Q)), 1e-300))
        return copula_logs + np.log(np.maximum(densities, floors)).sum(axis=1)

    copula = Vinecop.from_data(uniforms(X))
    return SimpleNamespace(logpdf=logpdf)


def gaussian_copula_draws(table):
    """Normal scores, with ties in a random order, and each column's own values as its margin."""
    rng, (n, d) = np.random.default_rng(0), table.shape
    values = as_numbers(table).to_numpy()
    ranks = np.transpose([np.lexsort([rng.random(n), x]).argsort() for x in values.T])
    normal = rng.multivariate_normal(np.zeros(d), np.corrcoef(ndtri((ranks + 0.5) / n).T), n)
    places = np.minimum(ndtr(normal) * n, n - 1).astype(int)
    return pd.DataFrame(np.take_along_axis(np.sort(values, 0), places, 0), columns=table.columns)


def arf_draws(table):
    """Rounded to the decimals of each column, as a user would."""
    numbers, categories = as_numbers(table), table.select_dtypes("category").columns
    command = [ARF_PYTHON, "-W", "ignore", "-c", ARF_SCRIPT, *categories]
    text = numbers.to_csv(index=False)
    output = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    decimals = {
        name: next((k for k in range(9) if (x.round(k) == x).all()), 15)
        for name, x in numbers.items()
    }
    return pd.read_csv(io.StringIO(output)).round(decimals)


def as_numbers(table):
    """With each category as its code."""
    return table.apply(lambda x: x.cat.codes if x.dtype == "category" else x).astype(float)
