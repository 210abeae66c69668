"""Single inputs, each of a kind that can mislead an automatic choice. Each returns its figures."""

import numpy as np
from scipy import signal, stats

import densest as ds

from . import known, real
from .common import is_smoke_run


def size(n):
    return min(n, 1000) if is_smoke_run() else n


def peaks(model, x):
    """The maxima that stand 1% of the highest above their surroundings."""
    y = model.pdf(np.linspace(*np.quantile(x, [0.001, 0.999]), 20_000))
    return len(signal.find_peaks(np.r_[0, y, 0], prominence=0.01 * y.max())[0])


def smoothness(x):
    model = ds.KDE().fit(x)
    return {"h": model.bandwidth_[0], "scott": ds.KDE("scott").fit(x).bandwidth_[0]} | {
        "peaks": peaks(model, x)
    }


def covered(model, coverage, X):
    return np.mean(model.pdf(X) >= model.levels(coverage))


def walk(rng, n, time_constant=200):
    """A stationary AR(1) chain of two standard normal columns."""
    r = np.exp(-1 / time_constant)
    noise = rng.standard_normal((n, 2)) * np.sqrt(1 - r * r)
    noise[0] = rng.standard_normal(2)
    return signal.lfilter([1], [1, -r], noise, axis=0)


def metropolis(rng, n, step=0.3):
    """The distinct states of a chain on the standard normal plane, and their waiting times."""
    states, weights = [rng.standard_normal(2)], [1]
    for move, threshold in zip(rng.normal(0, step, (n, 2)), rng.exponential(size=n), strict=True):
        proposal = states[-1] + move
        if proposal @ proposal - states[-1] @ states[-1] < 2 * threshold:
            states.append(proposal)
            weights.append(0)
        weights[-1] += 1
    return np.array(states), np.array(weights)


def two_normals_rounded(rng):
    truth = known.NormalMixture([1, 1], [-1.5, 1.5], [1, 0.25])
    x = truth.draw(size(100_000), rng).round(1)
    return known.KnownCase("two normals", truth, x), *np.unique(x, return_counts=True)


def lognormal(rng):
    """lognormal(0, 2, 1000)"""
    x, new = rng.lognormal(0, 2, (2, 1000))
    model, grid = ds.KDE().fit(x), np.linspace(0, 1, 1001)
    top = stats.lognorm(2).pdf(np.exp(-4))
    return {"held-out": model.logpdf(new).mean(), "peak / true": model.pdf(grid).max() / top}


def normal_beside_lognormal(rng):
    """a normal column beside a lognormal(0, 2)"""
    X = np.c_[rng.standard_normal(2000), rng.lognormal(0, 2, 2000)]
    draws = ds.KDE().fit(X).sample(size(200_000), random_state=0)[:, 0]
    return {"std of its marginal / data's": draws.std() / X[:, 0].std()}


def near_ties(rng):
    """1,000 normal rows, 50 of them times 1e-3"""
    x = rng.standard_normal(1000)
    without = ds.KDE().fit(x[50:]).bandwidth_[0]
    x[:50] *= 1e-3
    return smoothness(x) | {"h without them": without}


def converted_units(rng):
    """whole inches in metres, to 0.01"""
    return smoothness(np.round(rng.normal(67, 4, size(20_000)).round() * 0.0254, 2))


def heaped(rng):
    """normal(75, 12) rounded to 1, a tenth to 5, a tenth to 10"""
    x, step = rng.normal(75, 12, 5000), rng.choice([1, 5, 10], 5000, p=[0.8, 0.1, 0.1])
    return smoothness(np.round(x / step) * step)


def salaries(rng):
    """openintro/blizzard_salary: current_salary"""
    return smoothness(real.whole_column("openintro/blizzard_salary", "current_salary"))


def temperatures(rng):
    """nycflights13/weather: temp"""
    x = real.whole_column("nycflights13/weather", "temp")
    return smoothness(x) | {"h of whole degrees": ds.KDE().fit(x.round()).bandwidth_[0]}


def tally(rng):
    """two normals rounded to 0.1, as a tally"""
    case, values, counts = two_normals_rounded(rng)
    model = ds.KDE().fit(values, sample_weight=counts, weight_kind="counts")
    return {"ISE / that from the rows": case.ise(model) / case.ise(ds.KDE().fit(case.sample))}


def chain(rng):
    """an AR(1) walk, 5,000 steps, time constant 200"""
    X, new = walk(rng, size(5000)), rng.standard_normal((5000, 2))
    model = ds.KDE().fit(X, dependence="serial")
    gain = model.logpdf(new).mean() - ds.KDE("scott").fit(X).logpdf(new).mean()
    return {"levels(0.95) holds": covered(model, 0.95, new), "nats over scott": gain}


def few_rows(rng):
    """50 rows of 20 correlated columns, mean of 10 samples"""
    tables = rng.standard_normal((10, 1050, 20)) + 3 * rng.standard_normal((10, 1050, 1))
    held = [covered(ds.KDE().fit(X[:50]), 0.9, X[50:]) for X in tables]
    return {"levels(0.9) holds": np.mean(held)}


def cut_ridge(rng):
    """correlation 0.99, cut at the bound x > 0"""
    X = rng.multivariate_normal([0, 0], [[1, 0.99], [0.99, 1]], 4000)
    model = ds.KDE(bounds=[(0, None), (None, None)]).fit(X[X[:, 0] > 0])
    return {"pdf(0.2, -0.35), truly 0.001": model.pdf([[0.2, -0.35]])[0]}


def default_grid(rng):
    """grid() of 2,000 normal rows and 1e4; of Cauchy rows"""
    figures = {}
    samples = {
        "outlier": np.r_[rng.standard_normal(2000), 1e4],
        "Cauchy": rng.standard_cauchy(2000),
    }
    for name, x in samples.items():
        model = ds.KDE().fit(x)
        nodes, values = model.grid()
        figures[f"{name} mass"] = np.trapezoid(values, np.ravel(nodes))
        figures[f"{name} peak / pdf(0)"] = values.max() / model.pdf([0.0])[0]
    return figures


def repeated_rows(rng):
    """200 normal rows of 2 columns, each 10 times"""
    X, new = rng.standard_normal((200, 2)), rng.standard_normal((5000, 2))
    model = ds.GaussianMixture(random_state=0).fit(X.repeat(10, axis=0))
    return {"components": len(model.weights_), "levels(0.95) holds": covered(model, 0.95, new)}


def weighted_chain(rng):
    """a Metropolis chain, weighted by its waiting times"""
    (X, weights), new = metropolis(rng, size(5000)), rng.standard_normal((5000, 2))
    model = ds.GaussianMixture(random_state=0).fit(X, sample_weight=weights, dependence="serial")
    return {"components": len(model.weights_), "levels(0.95) holds": covered(model, 0.95, new)}


def mixture_of_a_tally(rng):
    """two normals rounded to 0.1, as a tally"""
    case, values, counts = two_normals_rounded(rng)
    rows = ds.GaussianMixture(random_state=0).fit(case.sample)
    model = ds.GaussianMixture(random_state=0).fit(
        values, sample_weight=counts, weight_kind="counts"
    )
    return {"components": len(model.weights_), "ISE / rows'": case.ise(model) / case.ise(rows)}


def whole_numbers(rng):
    """round(normal(128, 40, 100000))"""
    widths = np.diff(np.ravel(ds.Histogram().fit(rng.normal(128, 40, size(10**5)).round()).edges_))
    return {"least width": widths.min(), "greatest": widths.max()}


def counts_and_a_code(rng):
    """poisson(0.2, 5000) and one 9999"""
    x = np.r_[rng.poisson(0.2, 5000), 9999]
    edges = np.ravel(ds.Histogram().fit(x).edges_)
    used = np.unique(np.searchsorted(edges[:-1], x, "right"))
    return {"values": len(np.unique(x)), "bins that hold rows": len(used)}


def histogram_of_a_chain(rng):
    """an AR(1) walk, 5,000 steps, time constant 20"""
    model = ds.Histogram().fit(walk(rng, size(5000), 20), dependence="serial")
    return {"levels(0.9) holds": covered(model, 0.9, rng.standard_normal((5000, 2)))}


KDE = (
    *(lognormal, normal_beside_lognormal, near_ties, converted_units, heaped, salaries),
    *(temperatures, tally, chain, few_rows, cut_ridge, default_grid),
)
MIXTURE = repeated_rows, weighted_chain, mixture_of_a_tally
HISTOGRAM = whole_numbers, counts_and_a_code, histogram_of_a_chain


def print_figures(title, recipes):
    print(f"\n{title}")
    for recipe in recipes:
        try:
            figures = recipe(np.random.default_rng(0))
            text = "; ".join(f"{name} {value:.4g}" for name, value in figures.items())
        except (TypeError, ValueError) as error:  # An older release lacks some keywords.
            text = f"failed: {error}"
        print(f"  {recipe.__doc__}\n      {text}", flush=True)
