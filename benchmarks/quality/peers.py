"""The fits that are compared. Each maps rows to a fitted density, or to None if it does not apply.

R's `ks`, `mclust` and `kde1d` need an `Rscript` that has them on the PATH:
`micromamba create -p build/R -c conda-forge r-ks r-mclust r-kde1d`. That folder is searched too.
"""

import logging
import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from scipy.stats import gaussian_kde

import densest as ds

from .common import FOLDER
from .known import NormalMixture

# Reads "method d values..." a line at a time, and answers with a line of parameters.
R_SERVER = """
suppressMessages({library(ks); library(mclust)})
fits <- list(
  ks = function(x) if (ncol(x) == 1) hpi(x[, 1])^2 else Hpi(x),
  mclust = function(x, ...) with(Mclust(x, verbose = FALSE, ...)$parameters, c(
    pro, mean, if (ncol(x) == 1) rep_len(variance$sigmasq, length(pro)) else variance$sigma)),
  kde1d = function(x) kde1d::dkde1d(x[-(1:3)][-(1:x[3])], kde1d::kde1d(x[3 + 1:x[3]], x[1], x[2])),
  quick_mclust = function(x) fits$mclust(x, control = emControl(itmax = c(500, 50))))
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  words <- strsplit(line, " ")[[1]]
  x <- matrix(as.numeric(words[-(1:2)]), ncol = as.integer(words[2]), byrow = TRUE)
  set.seed(0)
  answer <- tryCatch(suppressWarnings(fits[[words[1]]](x)), error = function(e) NULL)
  cat(sprintf("%.17g", answer), "\\n")
  flush(stdout())
}
"""


def default(X):
    return ds.KDE().fit(X)


def scott(X):
    return ds.KDE("scott").fit(X)


def scipy(X):
    kde = gaussian_kde(X.T)
    # SciPy's kernel, summed by densest: the same density, and much sooner.
    return ds.KDE(kde.covariance).fit(X)


def mixture(X):
    return ds.GaussianMixture(random_state=0).fit(X)


def getdist(X):
    from getdist import MCSamples, chains

    if X.shape[1] > 2:
        return None
    chains.print_load_details = False
    logging.disable(logging.WARNING)
    samples = MCSamples(samples=X, names=["x", "y"][: X.shape[1]], sampler="uncorrelated")
    grid = samples.get1DDensity("x") if X.shape[1] == 1 else samples.get2DDensity("x", "y")
    grid.normalize("integral", in_place=True)

    def pdf(Q):
        ranges = np.reshape(grid.bounds(), (-1, 2))[::-1]
        inside = ((ranges[:, 0] <= Q) & (ranges[:, 1] >= Q)).all(axis=1)
        return np.where(inside, np.maximum(grid.Prob(*Q.T), 0), 0)

    return SimpleNamespace(pdf=pdf)


def ks(X):
    return ds.KDE(_ask_r("ks", X).reshape(X.shape[1], -1)).fit(X)


def kde1d(x, low, high):
    """R is asked for values, so each call fits again."""
    settings = [np.nan if end is None else end for end in (low, high)] + [len(x)]
    return SimpleNamespace(pdf=lambda Q: _ask_r("kde1d", np.r_[settings, x, Q][:, None]))


def quick_mclust(X):
    """With at most 500 EM steps of 50 inner ones. Without a limit, one wide table takes minutes."""
    return mclust(X, "quick_mclust")


def mclust(X, method="mclust"):
    d, parameters = X.shape[1], _ask_r(method, X)
    k = len(parameters) // (1 + d + d * d)
    weights, means, covariances = np.split(parameters, [k, k + k * d])
    return NormalMixture(weights, means.reshape(k, d), covariances.reshape(k, d, d))


def installed():
    """The optional peers that can run here, by name."""
    found = {"getdist": getdist} if find_spec("getdist") else {}
    return found | ({"ks": ks, "mclust": mclust} if _rscript() else {})


def _rscript():
    folders = [str(FOLDER.parent / "R" / "bin"), os.environ["PATH"]]
    return shutil.which("Rscript", path=os.pathsep.join(folders))


@cache
def _r():
    script = FOLDER / "server.R"
    FOLDER.mkdir(parents=True, exist_ok=True)
    script.write_text(R_SERVER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([_rscript(), script], text=True, **pipes)


def _ask_r(method, X):
    print(method, X.shape[1], *X.ravel().tolist(), file=_r().stdin, flush=True)
    answer = np.array(_r().stdout.readline().split(), float)
    if not answer.size:
        raise ValueError(f"R's {method} gave no fit.")
    return answer
