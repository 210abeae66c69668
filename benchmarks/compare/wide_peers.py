"""The peers for many columns, which are built on matrix products."""

import math
import os
from functools import cache
from importlib import import_module

import numpy as np
import torch
from threadpoolctl import threadpool_info

from ..suite.workloads.direct import log_ball_density
from .timing import Peer


@cache
def _faiss():
    """Its OpenBLAS is too old to know new CPUs, so it is given the kernel that NumPy's chose."""
    for pool in threadpool_info():
        if pool["internal_api"] == "openblas":
            os.environ.setdefault("OPENBLAS_CORETYPE", pool["architecture"])
    return import_module("faiss")


def _faiss_knn(p):
    index = _faiss().IndexFlatL2(p.d)
    index.add(p.X.astype(np.float32))
    return lambda Q: log_ball_density(
        p, np.sqrt(index.search(Q.astype(np.float32), p.k)[0][:, -1], dtype=float)
    )


def _torch_log_kde(p, tile_rows=256, tile_columns=1024):
    samples = torch.from_numpy(p.X) / p.h
    constants = -0.5 * (samples * samples).sum(dim=1)
    tiles = list(zip(samples.split(tile_columns), constants.split(tile_columns), strict=True))
    log_scale = -math.log(p.n) - p.d / 2 * math.log(math.tau * p.h**2)

    def block_logs(block):
        own = -0.5 * (block * block).sum(dim=1)
        if p.d > 64:  # the terms would underflow
            parts = [torch.addmm(base, block, tile.T).logsumexp(dim=1) for tile, base in tiles]
            return torch.stack(parts).logsumexp(dim=0) + own
        terms = (torch.addmm(base, block, tile.T).add_(own[:, None]) for tile, base in tiles)
        return sum(each.exp_().sum(dim=1) for each in terms).log()

    def answer(Q):
        blocks = (torch.from_numpy(Q) / p.h).split(tile_rows)
        return torch.cat([block_logs(block) for block in blocks]).numpy() + log_scale

    return answer


def _torch_kde(p):
    answer = _torch_log_kde(p)
    return lambda Q: np.exp(answer(Q))


def _bare_product(p, tile_rows=1024, tile_columns=2048):
    def answer(Q):
        out = np.empty((tile_rows, tile_columns))
        for block in np.split(Q, range(tile_rows, len(Q), tile_rows)):
            for tile in np.split(p.X, range(tile_columns, p.n, tile_columns)):
                np.matmul(block, tile.T, out=out[: len(block), : len(tile)])

    return answer


FAISS = Peer("Faiss, flat index in float32", _faiss_knn)
TILED_TORCH = Peer("tiled PyTorch", _torch_kde, by_query=True)
TILED_TORCH_LOGS = Peer("tiled PyTorch", _torch_log_kde)
BARE_PRODUCT = Peer("a bare float64 matrix product", _bare_product, is_checked=False)
