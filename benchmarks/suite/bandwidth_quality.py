"""A quick part of `benchmarks.quality`: how good the default density is. Larger is worse."""

import sys
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np

# The sample size and the rounding step.
SETTINGS = {"100": (100, None), "1000": (1000, None), "20000 rounded": (20_000, 0.1)}


def _quality(module):
    # asv imports this folder alone, so its siblings are not on the path.
    if (root := str(Path(__file__).resolve().parents[2])) not in sys.path:
        sys.path.append(root)
    return import_module(f"benchmarks.quality.{module}")


def marron_wand_score(setting):
    return _quality("scores").mean_ise_ratio(_quality("known").marron_wand(*SETTINGS[setting]))


def two_columns_score(family):
    known = _quality("known")
    cases = {"wand-jones": known.wand_jones, "tails": partial(known.tails, dimensions=[2])}
    return _quality("scores").mean_ise_ratio(cases[family](repeats=1))


def real_score(kind):
    """The likelihood under Scott's rule over ours, a row; a case counts for at most one nat."""
    real = _quality("real")
    cases = islice(getattr(real, kind)(real.REPORTING), 150)
    gains = [
        gain for gain, _ in _quality("scores").gains(cases, _quality("peers").default).values()
    ]
    return float(np.exp(-np.clip(gains, -1, 1).mean()))


class MarronWand:
    params = (list(SETTINGS),)
    param_names = ("samples",)
    unit = "error over the best bandwidth's"
    timeout = 300

    def track_auto(self, setting):
        return marron_wand_score(setting)


class TwoColumns:
    params = (["wand-jones", "tails"],)
    param_names = ("densities",)
    unit = "error over the best bandwidth matrix's"
    timeout = 300

    def track_auto(self, family):
        return two_columns_score(family)


class RealData:
    params = (["columns", "pairs"],)
    param_names = ("cases",)
    unit = "Scott's likelihood over ours, a row"
    timeout = 300

    def track_auto(self, kind):
        return real_score(kind)
