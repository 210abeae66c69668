"""How good the bandwidths are that the rules choose. Larger is worse.

`python -m benchmarks.suite.bandwidth_quality` prints the figures of docs/bandwidth.md.
"""

import math

import numpy as np
from scipy.stats import gaussian_kde, gmean

import densest as ds

from . import marron_wand
from .real_tables import held_out_tables, tuning_tables
from .workloads.workload import is_smoke_run

# The sample size and the rounding step.
SETTINGS = {"100": (100, None), "1000": (1000, None), "20000 rounded": (20_000, 0.1)}
RULES = ("auto", "sj", "isj", "lscv", "scott")


def marron_wand_scores(setting, rules, seed=2718):
    """Each rule's integrated squared error over that of the best bandwidth for the same sample.

    It is the median of 21 samples, and then the geometric mean of the 15 densities.
    """
    (n, step), rng = SETTINGS[setting], np.random.default_rng(seed)
    ratios = np.empty((len(marron_wand.DENSITIES), 1 if is_smoke_run() else 21, len(rules)))
    for of_density, name in zip(ratios, marron_wand.DENSITIES, strict=True):
        for of_sample in of_density:
            sample = marron_wand.draw(name, n, rng)
            sample = np.round(sample / step) * step if step else sample
            error = marron_wand.SquaredError(name, sample)
            of_sample[:] = [error(ds.KDE(rule).fit(sample).bandwidth_[0]) for rule in rules]
            of_sample /= error.least()
    return gmean(np.median(ratios, axis=1))


def gain_over_scipy(table, seed=2718):
    """The mean held-out log-density of `auto` less that of SciPy's default, over 5 folds."""
    order = np.random.default_rng(seed).permutation(len(table))
    gains = []
    for fold in np.array_split(order, 5)[: 1 if is_smoke_run() else 5]:
        train, test = np.delete(table, fold, axis=0), table[fold]
        gains.append(ds.KDE().fit(train).logpdf(test) - gaussian_kde(train.T).logpdf(test.T))
    return np.concatenate(gains).mean()


def marron_wand_score(setting):
    return float(marron_wand_scores(setting, ["auto"])[0])


def real_tables_score(summary):
    """SciPy's likelihood over ours at a point, on the "mean" or the "worst" held-out table."""
    gains = [gain_over_scipy(table) for table in held_out_tables().values()]
    return math.exp(-{"mean": np.mean, "worst": min}[summary](gains))


class MarronWand:
    params = (list(SETTINGS),)
    param_names = ("samples",)
    unit = "error over the best bandwidth's"
    timeout = 300

    def track_auto(self, setting):
        return marron_wand_score(setting)


class RealTables:
    unit = "SciPy's likelihood over ours, a point"
    timeout = 300

    def track_mean(self):
        return real_tables_score("mean")

    def track_worst(self):
        return real_tables_score("worst")


def main():
    print("Marron-Wand", *(f"{rule:>6}" for rule in RULES), sep=" ")
    for setting in SETTINGS:
        scores = marron_wand_scores(setting, RULES)
        print(f"{setting:>14}", *(f"{score:6.3f}" for score in scores), flush=True)
    for title, tables in ("Held-out", held_out_tables()), ("Tuning", tuning_tables()):
        print(f"\n{title} tables: nats a point over scipy.stats.gaussian_kde")
        gains = [gain_over_scipy(table) for table in tables.values()]
        for (name, table), gain in zip(tables.items(), gains, strict=True):
            print(f"{name:>28} {len(table):5} x {table.shape[1]:<2} {gain:+.2f}")
        print(
            f"mean {np.mean(gains):+.2f}, median {np.median(gains):+.2f}, worst {min(gains):+.2f}"
        )


if __name__ == "__main__":
    main()
