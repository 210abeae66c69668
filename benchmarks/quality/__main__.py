"""Score the default densities on real and known data, beside their peers."""

import argparse
import warnings
from itertools import islice

import densest as ds

from . import auto, known, peers, real, recipes
from .scores import print_errors, print_gains, print_histogram_gains

RULES = ("sj", "isj", "lscv", "mlcv")


def columns(options):
    print_gains("Real columns", real.columns(options.buckets), _kernels(options, "scott"))


def pairs(options):
    print_gains("Real pairs", real.pairs(options.buckets), _kernels(options, "scott"))


def marron_wand(options):
    for n, step in (100, None), (1000, None), (20_000, 0.1):
        title = f"Marron-Wand, n = {n:,}" + (f" rounded to {step}" if step else "")
        print_errors(title, known.marron_wand(n, step, seed=options.seed), _kernels(options))


def wand_jones(options):
    print_errors("Wand-Jones, n = 2,000", known.wand_jones(seed=options.seed), _kernels(options))


def tails(options):
    cases = known.tails(seed=options.seed)
    print_errors("Tails, n = 2,000", cases, _kernels(options), ("ise_ratio", "kl", "peak"))


def awkward(options):
    recipes.print_figures("KDE() on awkward inputs", recipes.KDE)


def mixture(options):
    fits = {
        "mixture": peers.mixture,
        "full": lambda X: ds.GaussianMixture(covariance="full").fit(X),
    }
    fits |= {label: fit for label, fit in options.peers.items() if label == "mclust"}
    print_errors("Marron-Wand, n = 200", known.marron_wand(200, seed=options.seed), fits)
    print_errors("Wand-Jones, n = 200", known.wand_jones(200, repeats=11, seed=options.seed), fits)
    tables = islice(real.tables(options.buckets, most=4), 60)
    print_gains("Real tables, both halves jittered", tables, fits, jittered=True)
    print_gains("Real columns", islice(real.columns(options.buckets), 100), fits)
    recipes.print_figures("GaussianMixture() on awkward inputs", recipes.MIXTURE)


def histogram(options):
    fits = {
        rule: lambda X, rule=rule: ds.Histogram(rule).fit(X) for rule in ("auto", "fd", "scott")
    }
    for n, step in (1000, None), (20_000, 0.1):
        title = f"Histograms of Marron-Wand, n = {n:,}" + (f" rounded to {step}" if step else "")
        print_errors(title, known.marron_wand(n, step, repeats=5, seed=options.seed), fits)
    print_histogram_gains("Real columns", real.columns(options.buckets))
    recipes.print_figures("Histogram() on awkward inputs", recipes.HISTOGRAM)


def auto_density(options):
    auto.print_likelihood(options.buckets, options.peers)
    auto.print_bounded(options.seed, options.peers)
    auto.print_draws(options.buckets, options.peers)
    auto.print_predictions(options.buckets)
    auto.print_untouched(options.buckets)


def _kernels(options, without=None):
    fits = {"default": peers.default, "scott": peers.scott, "scipy": peers.scipy}
    fits |= {rule: lambda X, rule=rule: ds.KDE(rule).fit(X) for rule in options.rules}
    fits |= options.peers
    return {label: fit for label, fit in fits.items() if label not in (without, "mclust")}


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        columns, pairs, marron_wand, wand_jones, tails, awkward, mixture, histogram, auto_density
    )
}  # fmt: skip


def main():
    parser = argparse.ArgumentParser(prog="python dev.py quality", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add("--buckets", nargs="+", type=int, choices=range(3), default=real.REPORTING,
        help="of the real tables: tune on 0 and 1, report on 2 (the default)")  # fmt: skip
    add("--seed", type=int, default=known.SEED, help="of the known densities' samples, and plots")
    add("--rules", nargs="+", choices=RULES, default=(), help="also score these bandwidth rules")
    add("--peers", action="store_true", help="also score the peers that are installed")
    add("--plots", action="store_true", help="draw 50 real columns and 20 pairs in build/quality")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    wanted, options.peers = options.peers, peers.installed() if options.peers else {}
    if wanted and len(options.peers) < 3:
        print(f"Peers found: {', '.join(options.peers) or 'none'}.", peers.__doc__.split("\n\n")[1])
    warnings.simplefilter("ignore")  # Hundreds of fits: the tables say how each one did.
    for name in options.sections or ([] if options.plots else SECTIONS):
        SECTIONS[name](options)
    if options.plots:
        from .plots import draw

        print(*draw(options.buckets, options.seed), sep="\n")


if __name__ == "__main__":
    main()
