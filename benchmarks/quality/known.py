"""Samples of known densities, and the integrated squared error (ISE) and KL divergence of a fit.

A fit is only asked for its density at points, so it can be of any kind.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

import densest as ds

from . import marron_wand as marron_wand_table
from . import wand_jones as wand_jones_table
from .common import cached, density, is_smoke_run, log_density

SEED = 2718  # of the figures in the docs; tune on others


class NormalMixture:
    def __init__(self, weights, means, covariances):
        self.weights = np.divide(weights, np.sum(weights))
        self.normals = list(map(stats.multivariate_normal, means, covariances))

    def draw(self, n, rng):
        draws = np.array([normal.rvs(n, rng).reshape(n, -1) for normal in self.normals])
        return draws[rng.choice(len(draws), n, p=self.weights), np.arange(n)]

    def logpdf(self, X):
        terms = np.array([normal.logpdf(X) for normal in self.normals])
        return logsumexp(terms.T + np.log(self.weights), axis=-1)


class Independent:
    """Columns that are independent, each with the same SciPy distribution."""

    def __init__(self, column, mode, d):
        self.column, self.mode = column, np.full((1, d), mode)

    def draw(self, n, rng):
        return self.column.rvs((n, self.mode.size), rng)

    def logpdf(self, X):
        return self.column.logpdf(X).sum(axis=1)


class Banana:
    """Standard normal columns, but that the second is the square of the first plus N / 2."""

    def __init__(self, d):
        self.mode = np.zeros((1, d))

    def draw(self, n, rng):
        X = rng.standard_normal((n, self.mode.size))
        X[:, 1] = X[:, 0] ** 2 + X[:, 1] / 2
        return X

    def logpdf(self, X):
        Z = X.copy()
        Z[:, 1] = 2 * (X[:, 1] - X[:, 0] ** 2)
        return stats.norm.logpdf(Z).sum(axis=1) + np.log(2)


@dataclass(frozen=True)
class KnownCase:
    name: str
    truth: object
    sample: np.ndarray

    def ise(self, model):
        nodes, weights, true = self._quadrature
        return float(weights @ (density(model, nodes) - true) ** 2)

    def ise_ratio(self, model):
        """The ISE over that of the best fixed bandwidth matrix for this sample."""
        return self.ise(model) / self.least_ise

    def kl(self, model):
        X = self.truth.draw(4000, np.random.default_rng(1))
        return float(np.mean(self.truth.logpdf(X) - log_density(model, X)))

    def peak(self, model):
        """The density at the true mode, as a fraction of the true one."""
        return float(density(model, self.truth.mode)[0] / density(self.truth, self.truth.mode)[0])

    @cached_property
    def least_ise(self):
        return self._best[0]

    @property
    def best_covariance(self):
        return self._best[1]

    @cached_property
    def _best(self):
        if is_smoke_run():
            return self._search(evaluations=3)
        return cached(f"best-{zlib.crc32(self.sample.tobytes()):08x}", self._search)

    def _search(self, evaluations=300):
        d = self.sample.shape[1]

        def covariance(parameters):
            root = np.eye(d)
            root[np.tril_indices(d, -1)] = parameters[d:]
            root *= (self._pilot * np.exp(parameters[:d]))[:, None]
            return root @ root.T

        def loss(parameters):
            return np.log(self.ise(ds.KDE(covariance(parameters), rtol=1e-4).fit(self.sample)))

        start = np.r_[np.full(d, -0.4), np.zeros(d * (d - 1) // 2)]
        options = {"eps": 3e-3, "ftol": 2e-4, "maxfun": evaluations}
        limits = [(-4, 2)] * d + [(-4, 4)] * (len(start) - d)
        best = minimize(loss, start, method="L-BFGS-B", bounds=limits, options=options)
        return float(np.exp(best.fun)), covariance(best.x)

    @cached_property
    def _pilot(self):
        n, d = self.sample.shape
        return stats.iqr(self.sample, axis=0, scale="normal") * n ** (-1 / (d + 4))

    @cached_property
    def _quadrature(self):
        """Nodes, weights and the true density, by importance sampling.

        Half of the nodes are drawn from the truth. The rest surround the samples at several
        scales, so that narrow kernels in a far tail, and mass outside the support, are counted.
        """
        rng, m = np.random.default_rng(0), 50 if is_smoke_run() else 4000
        n, d = self.sample.shape
        widths = [self._pilot * scale for scale in (0.15, 0.4, 1, 3)]
        centres = self.sample[np.arange(m) % n]
        around = [centres + h * rng.standard_normal((m, d)) for h in widths]
        nodes = np.vstack([self.truth.draw(m * len(widths), rng), *around])
        true = density(self.truth, nodes)
        kernels = sum(ds.KDE(h, rtol=1e-3).fit(self.sample[:m]).pdf(nodes) for h in widths)
        return nodes, 1 / (m * (len(widths) * true + kernels)), true


class MarronWandCase(KnownCase):
    """In one column a fine grid is exact, and the best bandwidth's error has a closed form."""

    @cached_property
    def least_ise(self):
        return marron_wand_table.SquaredError(self.name, self.sample[:, 0]).least()

    @cached_property
    def _quadrature(self):
        x, spacing = np.linspace(-8, 8, 4001, retstep=True)
        return x[:, None], np.full(len(x), spacing), marron_wand_table.density(self.name, x)


def marron_wand(n, step=None, *, repeats=21, seed=SEED):
    """Samples of the 15 normal mixtures of Marron and Wand, rounded to `step` if it is given."""
    rng = np.random.default_rng(seed)
    for name, components in _some(marron_wand_table.DENSITIES.items()):
        weights, means, stds = np.transpose(components)
        truth = NormalMixture(weights, means, stds**2)
        for _ in _some(range(repeats)):
            x = marron_wand_table.draw(name, n, rng)
            yield MarronWandCase(name, truth, (np.round(x / step) * step if step else x)[:, None])


def wand_jones(n=2000, *, repeats=3, seed=SEED):
    """Samples of the 12 bivariate normal mixtures of Wand and Jones."""
    truths = {}
    for name, components in wand_jones_table.DENSITIES.items():
        covariances = [[[a * a, r * a * b], [r * a * b, b * b]] for *_, a, b, r in components]
        table = np.array(components)
        truths[name] = NormalMixture(table[:, 0], table[:, 1:3], covariances)
    return _cases(truths, n, repeats, seed)


def tails(n=2000, dimensions=(1, 2, 3), *, repeats=3, seed=SEED):
    """Samples of skewed, heavy-tailed and curved densities."""
    truths = {}
    for d in dimensions:
        truths[f"lognormal, {d}-D"] = Independent(stats.lognorm(1), np.exp(-1), d)
        truths[f"t3, {d}-D"] = Independent(stats.t(3), 0.0, d)
        truths[f"Cauchy, {d}-D"] = Independent(stats.cauchy(), 0.0, d)
        if d > 1:
            truths[f"banana, {d}-D"] = Banana(d)
    return _cases(truths, n, repeats, seed)


def _cases(truths, n, repeats, seed):
    for name, truth in _some(truths.items()):
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        for _ in _some(range(repeats)):
            yield KnownCase(name, truth, truth.draw(n, rng))


def _some(items):
    return list(items)[: 1 if is_smoke_run() else None]
