"""Tables drawn from a known model, for the tests of `AutoDensity`."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import densest as ds

KINDS, KIND_SHARES = np.array(["ash", "birch", "cedar"]), np.array([0.5, 0.3, 0.2])
DRY_SHARES = np.array([0.7, 0.4, 0.1])  # of each kind's rows, which have no rain


def known_table(n, seed=0):
    """A category, two numbers that depend on it and on each other, and one with an atom at 0."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n, p=KIND_SHARES)
    x = rng.normal(3.0 * kind, 1)
    rain = np.where(rng.random(n) < DRY_SHARES[kind], 0, rng.gamma(3, 2, n))
    return pd.DataFrame({"kind": KINDS[kind], "x": x, "y": rng.lognormal(x / 4, 0.3), "rain": rain})


def known_logpdf(table):
    kind = KINDS.searchsorted(table["kind"].to_numpy(str))
    wet = (1 - DRY_SHARES[kind]) * stats.gamma.pdf(table["rain"], 3, scale=2)
    return (
        np.log(KIND_SHARES[kind] * np.where(table["rain"] == 0, DRY_SHARES[kind], wet))
        + stats.norm.logpdf(table["x"], 3.0 * kind)
        + stats.lognorm.logpdf(table["y"], 0.3, scale=np.exp(table["x"] / 4))
    )


def with_gaps(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


@cache
def known_model():
    return ds.AutoDensity(bounds={"rain": (0, None)}).fit(with_gaps(known_table(1500), 0.1))


def messy_table(n=120, seed=0):
    """One column of each type that people hold, with missing cells where the type has them."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 900, n)
    table = pd.DataFrame(
        {
            "id": [f"row {seed}-{row}" for row in range(n)],
            "count": rng.poisson(20, n).astype(np.int32),
            "price": (rng.lognormal(3, 0.5, n) * 4).round() / 4,
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n), ["S", "M", "L"], ordered=True),
            "paid": rng.random(n) < 0.3,
            "day": (np.datetime64("2020-01-01") + days).astype("M8[us]"),
            "wait": rng.integers(1, 500, n).astype("m8[m]").astype("m8[us]"),
            "stars": pd.array(rng.integers(1, 6, n), "Int64"),
            "unit": "kg",
            "empty": np.nan,
        }
    )
    table["sent"] = table["day"].dt.tz_localize("Europe/Oslo") + table["wait"]
    gappy = ["price", "size", "day", "wait", "stars", "sent"]
    table[gappy] = with_gaps(table[gappy], 0.1, seed)
    return table
