"""The theory of density estimation, shown by running the library's own estimators.

    python examples/convergence.py [folder for the pictures]

Each experiment is a function that returns numbers; the `draw_` function after it plots and prints
them. All are seeded.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import special, stats

import densest as ds

PEAK = stats.norm.pdf(0)


def window_mean(width):
    """The standard normal density, averaged over a window around 0."""
    return (2 * special.ndtr(width / 2) - 1) / width


def window_counts(rng, n=11, width=1.0, trials=20_000, levels=(0.5, 0.8, 0.95)):
    """How often the window at 0 holds 0 to n samples, and how often each interval covers."""
    frequencies, covered = np.zeros(n + 1), np.zeros(len(levels))
    intervals = {}  # an interval depends on the sample through its count alone
    for samples in rng.normal(size=(trials, n)):
        model = ds.ParzenWindow(width).fit(samples)
        count = int(model.count(0.0))
        if count not in intervals:
            intervals[count] = np.array([model.interval(0.0, level) for level in levels]).T
        low, high = intervals[count]
        frequencies[count] += 1
        covered += (low <= window_mean(width)) & (window_mean(width) <= high)
    return frequencies / trials, dict(zip(levels, covered / trials, strict=True))


def draw_counts(rng):
    frequencies, coverage = window_counts(rng, levels=(0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99))
    n, inside = len(frequencies) - 1, window_mean(1.0)
    left, right = panels(2)
    left.bar(range(n + 1), frequencies, color="lightsteelblue", label="observed")
    left.plot(stats.binom.pmf(range(n + 1), n, inside), "ko", ms=4, label="binomial")
    left.axvline(int((n + 1) * inside), color="C3", lw=1, label="⌊(N + 1) P⌋")
    left.set(xlabel="samples in the window", ylabel="fraction of trials")
    right.plot(list(coverage), list(coverage.values()), "o-", label="interval")
    right.plot([0.5, 1], [0.5, 1], "k:", label="its level")
    right.set(xlabel="level", ylabel="fraction of trials covered")
    print(f"P = {inside:.3f}, commonest count {frequencies.argmax()}; coverage", table(coverage))


def two_peaks(rng, n):
    """Draws from 0.4 N(-1.5, 0.5²) + 0.6 N(1, 0.8²)."""
    return np.where(rng.random(n) < 0.4, rng.normal(-1.5, 0.5, n), rng.normal(1, 0.8, n))


def three_windows(rng, n=500, widths=(0.05, 0.7, 4.0)):
    """A grid, the true density on it, and the Parzen estimate at each width."""
    samples, x = two_peaks(rng, n), np.linspace(-4, 4, 801)
    truth = 0.4 * stats.norm.pdf(x, -1.5, 0.5) + 0.6 * stats.norm.pdf(x, 1, 0.8)
    return x, truth, {width: ds.ParzenWindow(width).fit(samples).pdf(x) for width in widths}


def draw_windows(rng):
    x, truth, estimates = three_windows(rng)
    titles = ("too narrow", "right", "too wide")
    for ax, title, (width, estimate) in zip(panels(3), titles, estimates.items(), strict=True):
        ax.plot(x, estimate, lw=1, label="estimate")
        ax.plot(x, truth, "k--", lw=1, label="truth")
        ax.set(title=f"{title}: h = {width}", xlabel="x", ylabel="density", ylim=(0, 0.78))


PARZEN_SCHEDULES = {
    "h = 3 N^(−1/5)": lambda n: ds.ParzenWindow(3 * n**-0.2),
    "h = 3": lambda n: ds.ParzenWindow(3.0),
    "h = 30 / N": lambda n: ds.ParzenWindow(30 / n),
}
KNN_SCHEDULES = {
    "k = √N": lambda n: ds.KNNDensity(round(n**0.5)),
    "k = 0.8 N": lambda n: ds.KNNDensity(round(0.8 * n)),
    "k = 10": lambda n: ds.KNNDensity(10),
}


def estimates_at_zero(rng, schedule, sizes, trials, d=1):
    """`(sizes, trials)` estimates at the peak of the standard normal, by the model for each N."""
    return np.array(
        [
            [
                schedule(n).fit(rng.normal(size=(n, d))).pdf(np.zeros((1, d)))[0]
                for _ in range(trials)
            ]
            for n in sizes
        ]
    )


def draw_convergence(rng, sizes=(100, 300, 1000, 3000, 10_000, 30_000, 100_000)):
    families = {"Parzen window": PARZEN_SCHEDULES, "k nearest neighbours": KNN_SCHEDULES}
    for ax, (title, schedules) in zip(panels(2), families.items(), strict=True):
        for name, schedule in schedules.items():
            low, middle, high = np.quantile(
                estimates_at_zero(rng, schedule, sizes, 200), [0.1, 0.5, 0.9], axis=1
            )
            ax.semilogx(sizes, middle, label=name)
            ax.fill_between(sizes, low, high, alpha=0.2, lw=0)
        ax.axhline(PEAK, color="k", ls="--", lw=1, label="p(0)")
        if schedules is PARZEN_SCHEDULES:
            ax.axhline(window_mean(3.0), color="k", ls=":", lw=1, label="mean over h = 3")
        ax.set(title=title, xlabel="N", ylabel="estimate of p(0)", ylim=(0.2, 0.85))


def best_bandwidth(n, d):
    """Minimises the asymptotic squared error of a Gaussian kernel at the standard normal's peak."""
    return (2 ** (d / 2) * d * n) ** (-1 / (d + 4))


def squared_errors(rng, d, sizes, trials):
    """The measured and the exact mean squared error of the estimate of p(0), over p(0)²."""
    estimates = estimates_at_zero(rng, lambda n: ds.KDE(best_bandwidth(n, d)), sizes, trials, d)
    # One kernel's first two moments, over p(0) and p(0)², are Gaussian integrals.
    variance = best_bandwidth(np.array(sizes), d) ** 2
    mean, square = (1 + variance) ** (-d / 2), (variance * (2 + variance)) ** (-d / 2)
    exact = (mean - 1) ** 2 + (square - mean**2) / sizes
    return np.mean((estimates / PEAK**d - 1) ** 2, axis=1), exact


def slope(sizes, errors):
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def samples_needed(d, rate=0.1):
    """The N at which N^(-4 / (d + 4)) falls to `rate`."""
    return rate ** (-(d + 4) / 4)


def draw_rates(rng, sizes=(100, 300, 1000, 3000, 10_000, 30_000)):
    left, right = panels(2)
    for colour, d in enumerate((1, 2, 5)):
        measured, exact = squared_errors(rng, d, sizes, trials=1000)
        left.loglog(sizes, measured, "o", color=f"C{colour}", ms=4, label=f"d = {d}")
        left.loglog(sizes, exact, color=f"C{colour}", lw=1)
        slopes = {"fitted": slope(sizes, measured), "exact": slope(sizes, exact)}
        print(f"d = {d}: slope", table(slopes | {"limit": -4 / (d + 4)}))
    left.set(xlabel="N", ylabel="relative mean squared error")
    dimensions = np.array([1, 2, 5, 10, 50])
    right.semilogy(dimensions, samples_needed(dimensions), "o-", ms=4)
    right.set(xlabel="d", ylabel="N at which the rate is 0.1")
    print("rate 0.1 at N =", ", ".join(f"{n:.4g}" for n in samples_needed(dimensions)))


def mean_variances(rng, n, trials):
    """The mean of the ML and of the unbiased variance of n standard normal samples."""
    draws = rng.normal(size=(trials, n))
    return [
        np.mean([ds.Gaussian(ddof=ddof).fit(x).covariance_[0, 0] for x in draws]) for ddof in (0, 1)
    ]


def errors_of_the_mean(rng, n, prior_variances, trials):
    """The mean squared error of ML, then of MAP at each prior. True means are N(0, 1/4)."""
    truths = rng.normal(0, 0.5, trials)
    draws = truths[:, None] + rng.normal(size=(trials, n))
    priors = [None, *(ds.NormalPrior(0.0, variance, 1.0) for variance in prior_variances)]
    means = [[ds.Gaussian(prior=prior).fit(x).mean_[0] for x in draws] for prior in priors]
    return np.mean((means - truths) ** 2, axis=1)


def draw_gaussians(rng):
    left, right = panels(2)
    sizes = np.array([2, 3, 4, 6, 8, 12, 16, 24])
    biased, unbiased = np.transpose([mean_variances(rng, n, 10_000) for n in sizes])
    left.plot(sizes, biased, "o", ms=4, label="maximum likelihood")
    left.plot(sizes, unbiased, "s", ms=4, label="ddof=1")
    left.plot(range(2, 25), 1 - 1 / np.arange(2, 25), "k--", lw=1, label="(n − 1) / n")
    left.set(xlabel="n", ylabel="mean estimate of a variance of 1")
    sizes, variances = [2, 4, 8, 16, 32, 64, 128], (0.25, 1, 10)
    errors = np.transpose([errors_of_the_mean(rng, n, variances, 3000) for n in sizes])
    for variance, error in zip(variances, errors[1:], strict=True):
        right.semilogx(sizes, error / errors[0], "o-", ms=4, label=f"prior variance {variance}")
    right.axhline(1, color="k", ls="--", lw=1)
    right.set(xlabel="n", ylabel="squared error of the mean, MAP / ML")


def mixture_scores(rng, counts, n=300):
    """The mean log-density on the training rows and on new ones, and BIC, for 3 true clusters."""
    centres = np.array([[0, 0], [4, 0], [2, 4]])
    training, new = (
        centres[rng.integers(3, size=m)] + rng.normal(size=(m, 2)) for m in (n, 10_000)
    )
    models = [ds.GaussianMixture(count, max_iter=5000, random_state=0) for count in counts]
    scores = [(m.fit(training).score(training), m.score(new), m.bic(training)) for m in models]
    chosen = ds.GaussianMixture(random_state=0).fit(training).n_components_
    return *np.transpose(scores), chosen


def draw_mixtures(rng, counts=range(1, 13)):
    training, new, bic, chosen = mixture_scores(rng, counts)
    left, right = panels(2)
    left.plot(counts, training, "o-", ms=4, label="training rows")
    left.plot(counts, new, "s-", ms=4, label="new rows")
    left.set(xlabel="components", ylabel="mean log-density")
    right.plot(counts, bic, "o-", ms=4)
    right.axvline(chosen, color="C3", lw=1, label='chosen by "auto"')
    right.set(xlabel="components", ylabel="BIC")


BAYES_RATE = special.ndtr(-1)
CLASSIFIERS = {
    "Bayes, Gaussian": ds.BayesClassifier(ds.Gaussian()),
    "Bayes, KDE": ds.BayesClassifier(),
    "k-NN, auto": ds.KNNClassifier(),
    "k-NN, k = 1": ds.KNNClassifier(1),
}


def two_classes(rng, n):
    """Two unit Gaussians of equal prior in the plane, at (-1, 0) and (1, 0)."""
    labels = np.arange(n) % 2
    return rng.normal(size=(n, 2)) + np.outer(2 * labels - 1, [1, 0]), labels


def error_rate(rng, model, n, trials):
    """The error on new rows: the Bayes rate, and what each departure from Bayes' rule costs."""
    excess = []
    for _ in range(trials):
        queries, _ = two_classes(rng, 4000)
        departs = model.fit(*two_classes(rng, n)).predict(queries) != (queries[:, 0] > 0)
        excess.append(np.mean(departs * np.abs(np.tanh(queries[:, 0]))))
    return BAYES_RATE + np.mean(excess)


def draw_classifiers(rng, sizes=(20, 60, 200, 600, 2000, 6000, 20_000)):
    (ax,) = panels(1)
    for name, model in CLASSIFIERS.items():
        errors = [error_rate(rng, model, n, trials=max(5, 4000 // n)) for n in sizes]
        ax.semilogx(sizes, errors, "o-", ms=4, label=name)
        print(f"{name}: error {errors[-1]:.4f} at N = {sizes[-1]} (Bayes rate {BAYES_RATE:.4f})")
    ax.axhline(BAYES_RATE, color="k", ls="--", lw=1, label="Bayes rate")
    ax.set(xlabel="N", ylabel="error on new rows", ylim=(0.15, 0.28))


def panels(count):
    size = (9 if count > 1 else 6, 3.2)
    return plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


def table(values):
    return ", ".join(f"{name}: {value:.3f}" for name, value in values.items())


def main(folder="."):
    pictures = {
        "counts": draw_counts,
        "windows": draw_windows,
        "convergence": draw_convergence,
        "rates": draw_rates,
        "gaussians": draw_gaussians,
        "mixtures": draw_mixtures,
        "classifiers": draw_classifiers,
    }
    for name, draw in pictures.items():
        draw(np.random.default_rng(0))
        for ax in plt.gcf().axes:
            ax.spines[["top", "right"]].set_visible(False)
            if labels := ax.get_legend_handles_labels()[1]:
                ax.legend(frameon=False, fontsize="small", ncols=1 + (len(labels) > 3))
        plt.savefig(Path(folder) / f"theory_{name}.png", dpi=100)
        plt.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
