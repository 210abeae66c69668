"""The peers for kernel sums, counts and neighbours, each on all cores with its best settings."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import finufft
import napf
import numpy as np
from KDEpy import FFTKDE
from pykdtree.kdtree import KDTree as PyKDTree
from scipy.ndimage import map_coordinates
from scipy.spatial import cKDTree
from scipy.stats import gaussian_kde
from sklearn.neighbors import KDTree, KernelDensity
from threadpoolctl import ThreadpoolController

from ..suite.workloads.direct import EARTH_RADIUS, ball_density
from ..suite.workloads.features import scipy_style
from .timing import CORES, Peer

POOL = ThreadPoolExecutor(CORES)
LIBRARIES = ThreadpoolController()


def threaded(answer, most_rows=2**15):
    """Share the queries among the cores, for an `answer` that releases the GIL."""

    def on_all_cores(Q):
        step = min(most_rows, math.ceil(len(Q) / CORES))
        blocks = (Q[start : start + step] for start in range(0, len(Q), step))
        return np.concatenate(list(POOL.map(answer, blocks)))

    return on_all_cores


def _tiled_sums(samples, tile_rows=64, tile_columns=1024):
    """A function that sums exp(query · sample) over the samples, in tiles that fit the cache."""
    tiles = [samples[i : i + tile_columns].T.copy() for i in range(0, len(samples), tile_columns)]
    ones = np.ones(tile_columns)

    def block_sums(block):
        sums = np.zeros(len(block))
        buffer = np.empty((len(block), tile_columns))
        for tile in tiles:
            terms = np.matmul(block, tile, out=buffer[:, : tile.shape[1]])
            sums += np.exp(terms, out=terms) @ ones[: tile.shape[1]]
        return sums

    def answer(queries):
        with LIBRARIES.limit(limits=1, user_api="blas"):
            return threaded(block_sums, tile_rows)(queries)

    return answer


def _tiled_gaussians(X, bandwidths, log_scales):
    # With two more columns, one matrix product gives the whole exponent.
    precisions = np.broadcast_to(bandwidths**-2.0, len(X))
    constants = log_scales - 0.5 * precisions * (X**2).sum(axis=1)
    sums = _tiled_sums(np.column_stack([X * precisions[:, None], constants, precisions]))
    return lambda Q: sums(np.column_stack([Q, np.ones(len(Q)), -0.5 * (Q**2).sum(axis=1)]))


def _tiled_kde(p, bandwidths):
    sums = _tiled_gaussians(p.X, bandwidths, -p.d * np.log(bandwidths / p.h))
    return lambda Q: sums(Q) / (p.n * (math.tau * p.h**2) ** (p.d / 2))


def _tiled_sphere(p):
    """The von Mises-Fisher kernel is a Gaussian in the chord."""

    def in_space(rows):
        latitudes, longitudes = np.radians(rows.T)
        across = np.cos(latitudes)
        x, y = across * np.cos(longitudes), across * np.sin(longitudes)
        return EARTH_RADIUS * np.column_stack([x, y, np.sin(latitudes)])

    sums = _tiled_gaussians(in_space(p.X), p.h, 0)
    mass = math.tau * p.h**2 * -math.expm1(-2 * (EARTH_RADIUS / p.h) ** 2)
    return lambda Q: sums(in_space(Q)) / (p.n * mass)


def given_default_bandwidth(peer):
    """The peer on data whitened by our default kernel. Choosing that kernel costs it nothing."""

    def method(p):
        whitening = np.linalg.inv(np.linalg.cholesky(p.default_covariance)).T
        answer = peer.method(replace(p, X=p.X @ whitening, Q=p.Q @ whitening, h=1.0))
        return lambda Q: answer(Q @ whitening) * np.linalg.det(whitening)

    return replace(peer, name=f"{peer.name}, given our bandwidth", method=method)


def kdepy_grid(cells, kernel="gaussian"):
    def method(p):
        # KDEpy's Epanechnikov kernel ends at √5 bandwidths in any dimension, and ours at √(d + 4).
        bandwidth = p.h * (1 if kernel == "gaussian" else math.sqrt((p.d + 4) / 5))
        size = min(cells, p.n // 8)
        nodes, density = FFTKDE(kernel, bandwidth).fit(p.X).evaluate(size)
        low, step = nodes[0], (nodes[-1] - nodes[0]) / (size - 1)
        density = density.reshape((size,) * p.d)
        if p.d > 1:
            return threaded(lambda Q: map_coordinates(density, ((Q - low) / step).T, order=1))
        slopes = np.diff(density, append=0)

        def interpolate(Q):  # np.interp would search for each cell
            place = np.clip((Q[:, 0] - low) / step, 0, size - 1)
            cell = place.astype(np.intp)
            return density.take(cell) + (place - cell) * slopes.take(cell)

        return threaded(interpolate)

    return Peer(f"KDEpy `FFTKDE`, {cells} cells a column", method)


def nufft(eps=1e-8):
    """Type 1, a product with the Gaussian's spectrum, then type 2."""
    cutoff = math.sqrt(-2 * math.log(eps))

    def method(p):
        spans = np.array(
            [
                max(x.max(), q.max()) - min(x.min(), q.min())
                for x, q in zip(p.X.T, p.Q.T, strict=True)
            ]
        )
        periods = spans + cutoff * p.h
        # Extreme values would ask for more modes than fit in memory; the error shows the cap.
        half_modes = np.minimum(np.ceil(cutoff / p.h * periods / math.tau), 2 ** (24 / p.d - 1))
        modes = tuple(2 * half_modes.astype(int))

        def angles(rows):
            return [
                column * (math.tau / size) for column, size in zip(rows.T, periods, strict=True)
            ]

        forward = finufft.Plan(1, modes, eps=eps, isign=-1, nthreads=CORES)
        forward.setpts(*angles(p.X))
        spectrum = forward.execute(np.full(p.n, 1 / (p.n * periods.prod()), dtype=complex))
        frequencies = np.ix_(*(np.arange(-count // 2, count // 2) for count in modes))
        for frequency, period in zip(frequencies, periods, strict=True):
            spectrum *= np.exp(-0.5 * (frequency * math.tau * p.h / period) ** 2)

        def answer(Q):
            backward = finufft.Plan(2, modes, eps=eps, isign=1, nthreads=CORES)
            backward.setpts(*angles(Q))
            return backward.execute(spectrum).real

        return answer

    return Peer(f"FINUFFT, tolerance {eps:.0e}", method)


def sklearn_kde(kernel="gaussian", rtol=1e-6, log=False):
    def method(p):
        bandwidth = p.h * (1 if kernel == "gaussian" else math.sqrt(p.d + 4))
        model = KernelDensity(bandwidth=bandwidth, kernel=kernel, rtol=rtol, breadth_first=False)
        model.fit(p.X)
        return model.score_samples if log else lambda Q: np.exp(model.score_samples(Q))

    return Peer("scikit-learn", method, by_query=True, one_core=True, is_tree=True)


def _haversine(p):
    model = KernelDensity(
        bandwidth=p.h / EARTH_RADIUS, metric="haversine", rtol=1e-6, breadth_first=False
    ).fit(np.radians(p.X))
    return lambda Q: np.exp(model.score_samples(np.radians(Q))) / EARTH_RADIUS**2


def _kdtree_counts(p):
    tree = KDTree(p.X, metric="chebyshev")
    return threaded(lambda Q: tree.query_radius(Q, p.edge / 2, count_only=True))


def _ckdtree(p):
    return cKDTree(p.X, balanced_tree=False, compact_nodes=False)


def _ckdtree_counts(p):
    tree = _ckdtree(p)
    return lambda Q: tree.query_ball_point(
        Q, p.edge / 2, p=np.inf, workers=CORES, return_length=True
    )


def _sorted_counts(p):
    line, half = np.sort(p.X[:, 0]), p.edge / 2
    return threaded(
        lambda Q: line.searchsorted(Q[:, 0] + half, "right") - line.searchsorted(Q[:, 0] - half)
    )


def _ckdtree_knn(p):
    tree = _ckdtree(p)
    return lambda Q: ball_density(p, tree.query(Q, [p.k], workers=CORES)[0][:, 0])


def _pykdtree_knn(p):
    tree = PyKDTree(p.X)
    return lambda Q: ball_density(p, np.sqrt(tree.query(Q, p.k, sqr_dists=True)[0][:, -1]))


def _napf_knn(p):
    tree = napf.KDT(p.X, leaf_size=16, nthread=CORES)
    return lambda Q: ball_density(p, np.sqrt(tree.knn_search(Q, p.k)[0][:, -1]))


def _tree(name, method, **options):
    return Peer(name, method, by_query=True, is_tree=True, **options)


TILED_NUMPY = Peer("tiled NumPy", lambda p: _tiled_kde(p, p.h), by_query=True)
TILED_ADAPTIVE = replace(TILED_NUMPY, method=lambda p: _tiled_kde(p, p.adaptive_bandwidths))
TILED_SPHERE = replace(TILED_NUMPY, method=_tiled_sphere)
SCIPY_KDE = Peer("SciPy", lambda p: scipy_style(gaussian_kde, p), by_query=True, one_core=True)
HAVERSINE = _tree("scikit-learn, Gaussian in the arc", _haversine, one_core=True)
COUNTERS = (
    _tree("scikit-learn `KDTree`", _kdtree_counts),
    _tree("SciPy `cKDTree`", _ckdtree_counts),
)
SORTED_COUNTS = Peer("sort and `searchsorted`", _sorted_counts)
CKDTREE = _tree("SciPy `cKDTree`", _ckdtree_knn)
TREES = (_tree("napf", _napf_knn), _tree("pykdtree", _pykdtree_knn), CKDTREE)
