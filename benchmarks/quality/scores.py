"""Score fits on many cases, and print the tables."""

from collections import defaultdict

import numpy as np
from scipy.stats import gmean

import densest as ds

from . import peers

WORST_SHOWN = 8


def attempt(fit, X):
    """The fitted density, or None if the fit does not apply or refuses the rows."""
    try:
        return fit(X)
    except (ValueError, np.linalg.LinAlgError):
        return None


def gains(cases, fit, baseline=peers.scott, *, jittered=False):
    """By name of case: nats a held-out row over the baseline, and the ratio of the bandwidths.

    A refusal counts as a gain of -inf.
    """
    results = {}
    for case in cases:
        X = case.jittered_train if jittered else case.train
        model, base = attempt(fit, X), attempt(baseline, X)
        if base is None:
            continue
        gain = -np.inf if model is None else case.score(model) - case.score(base)
        widths = getattr(model, "bandwidth_", np.nan) / getattr(base, "bandwidth_", np.nan)
        results[case.name] = gain, float(np.exp(np.mean(np.log(widths))))
    return results


def medians(cases, fits, measures=("ise_ratio",)):
    """By density, fit and measure: the median over that density's samples."""
    values = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for label, fit in fits.items():
            model = attempt(fit, case.sample)
            row = [np.nan if model is None else getattr(case, m)(model) for m in measures]
            values[case.name][label].append(row)
    return {
        name: {label: np.median(rows, axis=0) for label, rows in by_fit.items()}
        for name, by_fit in values.items()
    }


def mean_ise_ratio(cases, fit=peers.default):
    """The median over each density's samples, and then the geometric mean over the densities."""
    return float(gmean([row["fit"][0] for row in medians(cases, {"fit": fit}).values()]))


def print_gains(title, cases, fits, baseline=peers.scott, *, jittered=False):
    cases = list(cases)
    print(f"\n{title}: held-out nats a row over {baseline.__name__}, {len(cases)} cases")
    heads = "median", "mean ±1", "< -1", "< -0.1", "> +0.1", "too wide"
    print(f"{'':12}", *(f"{head:>8}" for head in heads))
    results = {label: gains(cases, fit, baseline, jittered=jittered) for label, fit in fits.items()}
    for label, result in results.items():
        gain, width = np.transpose(list(result.values()))
        # Too wide is twice the baseline's bandwidth, for no gain.
        events = gain < -1, gain < -0.1, gain > 0.1, (width > 2) & (gain < 0.01)
        centres = np.median(gain), np.clip(gain, -1, 1).mean()
        print(
            f"{label:12}",
            *(f"{centre:+8.3f}" for centre in centres),
            *(f"{event.mean():8.1%}" for event in events),
        )
    label, result = next(iter(results.items()))
    print(f"Worst for {label}: gain, bandwidth over the baseline's")
    for name, (gain, width) in sorted(result.items(), key=lambda item: item[1])[:WORST_SHOWN]:
        print(f"  {gain:+10.4g} {width:8.3g}  {name}", flush=True)


def print_histogram_gains(title, cases):
    """A histogram can be 0 at a held-out row, so its score is 2 mean f(x) - ∫f², not likelihood."""

    def score(case, bins):
        model = ds.Histogram(bins).fit(case.train)
        return 2 * model.pdf(case.test).mean() - model.pdf(case.train).mean()

    def gain(case, bins, edges):
        ours, numpy = score(case, bins), score(case, edges)
        return (ours - numpy) / max(abs(ours), abs(numpy))

    results, by_chance = {}, []
    for case in cases:
        edges = np.histogram_bin_edges(case.train, "auto")
        results[case.name] = gain(case, "auto", edges)
        by_chance.append(gain(case, len(edges), edges))
    print(f"\n{title}: held-out quadratic score against NumPy's auto, {len(results)} cases")
    print(f"{'':24}     mean    > +5%    < -5%")
    # The second row shows how far the score moves when edges merely fall elsewhere.
    for label, values in ("auto", list(results.values())), ("NumPy's, one bin more", by_chance):
        better, worse = np.greater(values, 0.05).mean(), np.less(values, -0.05).mean()
        print(f"{label:24} {np.mean(values):+8.1%} {better:8.1%} {worse:8.1%}")
    for name in sorted(results, key=results.get)[:WORST_SHOWN]:
        print(f"  {results[name]:+8.0%}  {name}")


def print_errors(title, cases, fits, measures=("ise_ratio",)):
    table = medians(cases, fits, measures)
    for index, measure in enumerate(measures):
        print(f"\n{title}: {MEASURES[measure]}")
        print(f"{'':24}", *(f"{label:>9}" for label in fits))
        rows = {name: [by_fit[label][index] for label in fits] for name, by_fit in table.items()}
        if measure == "ise_ratio":
            rows["geometric mean"] = gmean(list(rows.values()))
        for name, row in rows.items():
            print(f"{name:24}", *(f"{value:9.3f}" for value in row), flush=True)


MEASURES = {
    "ise_ratio": "ISE over the best fixed bandwidth matrix's",
    "kl": "KL divergence, in nats",
    "peak": "density at the mode over the true one",
}
