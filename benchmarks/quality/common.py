"""The cache, and the one way in which a fitted density is asked."""

import os
import pickle
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parents[2] / "build" / "quality"


def is_smoke_run():
    return bool(os.environ.get("DENSEST_BENCH_SMOKE"))


def cached(name, compute):
    """The result of `compute()`, kept under build/quality for later runs."""
    path = FOLDER / "cache" / f"{name}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Two runs at once must not read each other's half-written file.
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(compute()))
        partial.replace(path)
    return pickle.loads(path.read_bytes())


def log_density(model, X):
    if hasattr(model, "logpdf"):
        return np.asarray(model.logpdf(X))
    with np.errstate(divide="ignore"):
        return np.log(model.pdf(X))


def density(model, X):
    return np.asarray(model.pdf(X)) if hasattr(model, "pdf") else np.exp(model.logpdf(X))
