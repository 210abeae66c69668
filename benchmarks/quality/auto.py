"""`AutoDensity` beside its peers. A peer's result is cached, since it takes far longer."""

import zlib
from importlib.util import find_spec
from itertools import islice

import numpy as np
from scipy import stats

import densest as ds

from . import peers, real
from .common import cached, is_smoke_run, log_density

MOST_ROWS = 1000
BOUNDED = {
    "exponential": (stats.expon(), (0, None)),
    "beta(1/2, 1/2)": (stats.beta(0.5, 0.5), (0, 1)),
    "Pareto(1.5)": (stats.pareto(1.5), (1, None)),
}
SHARES = np.array([0.05, 0.5, 0.95])


def fit(X, **parameters):
    return ds.AutoDensity(**parameters).fit(X, dependence="none")


def print_likelihood(buckets, installed, count=40):
    fits = {"KDE()": peers.default, "GaussianMixture()": peers.mixture}
    fits |= {"mclust": peers.quick_mclust} if "mclust" in installed else {}
    if installed and find_spec("pyvinecopulib"):
        from .table_peers import vine

        fits["vine copula"] = vine
    gains = {label: [] for label in fits}
    for case in _first(real.tables(buckets), count):
        train = case.jittered_train[:MOST_ROWS]
        ours = case.score(fit(train))
        for label, peer in fits.items():
            gains[label].append(ours - _peer(label, case.name, _score, case, peer, train))
    print(f"\nHeld-out nats a row over each peer, {len(gains['KDE()'])} continuous tables")
    print(f"{'':18} {'mean':>8} {'within ±3':>10} {'median':>8} {'worst':>8} {'ahead':>6}")
    for label, values in gains.items():
        x = np.array(values)[~np.isnan(values)]
        print(
            f"{label:18} {x.mean():+8.2f} {x.clip(-3, 3).mean():+10.2f} {np.median(x):+8.2f} "
            f"{x.min():+8.2f} {np.mean(x > 0):6.0%}"
        )
    if {"mclust", "vine copula"} <= set(gains):
        print(f"Ahead of both: {np.mean(np.fmin(gains['mclust'], gains['vine copula']) > 0):.0%}")


def print_bounded(seed, installed, repeats=10):
    fits = {"AutoDensity": lambda x, *ends: fit(x, bounds=ends)}
    fits |= {"kde1d (R)": peers.kde1d} if "mclust" in installed else {}  # both are R's
    if installed and find_spec("pyvinecopulib"):
        from .table_peers import kde1d

        fits["kde1d (port)"] = kde1d
    print(f"\nKL at n = 2,000 with bounds\n{'':16}", *(f"{label:>12}" for label in fits))
    rng = np.random.default_rng(seed)
    for name, (truth, ends) in BOUNDED.items():
        samples = truth.rvs((1 if is_smoke_run() else repeats, 2000), random_state=rng)
        errors = [np.median([_kl(truth, own(x, *ends)) for x in samples]) for own in fits.values()]
        print(f"{name:16}", *(f"{error:12.4f}" for error in errors))


def print_draws(buckets, installed, count=16):
    from . import table_peers

    drawers = {"Gaussian copula": table_peers.gaussian_copula_draws}
    if installed and table_peers.ARF_PYTHON.exists():
        drawers["arfpy"] = table_peers.arf_draws
    rows, tables = [], list(_first(_mixed_tables(buckets), count))
    for name, train, test in tables:
        ours = table_peers.as_numbers(fit(train).sample(len(train), 0))
        test, known = (
            table_peers.as_numbers(test),
            set(map(tuple, table_peers.as_numbers(train).values)),
        )
        copies = [np.mean([tuple(row) in known for row in each.values]) for each in (ours, test)]
        theirs = [
            _peer(label, name, lambda draw=draw, a=train, b=test: _auc(draw(a), b))
            for label, draw in drawers.items()
        ]
        rows.append([_auc(ours, test), *theirs, copies[0] - copies[1]])
    aucs, copies = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    print(f"\nAUC of boosting at telling draws from new rows, {len(rows)} mixed tables")
    for label, own in zip(["AutoDensity", *drawers], aucs.T, strict=True):
        print(f"{label:16} mean {np.nanmean(own):.3f}, median {np.nanmedian(own):.3f}", end="")
        print(f", above ours on {np.mean(own > aucs[:, 0]):.0%}" * (label in drawers))
    print(f"Copies of training rows, beyond new rows' share: median {np.median(copies):+.1%}")
    for (name, *_), excess in zip(tables, copies, strict=True):
        print(f"  {name}: {excess:+.0%}\n" * bool(excess > 0.05), end="")


def print_predictions(buckets, count=30):
    impute, pinball, held = [], [], []
    cases = (case for case in real.tables(buckets, 3) if len(case.train) >= 100)
    for case in _first(cases, count):
        train, test = case.jittered_train[:MOST_ROWS], case.test[:MOST_ROWS]
        whole = np.vstack([train, test])
        gappy = np.where(np.random.default_rng(0).random(whole.shape) < 0.2, np.nan, whole)
        theirs = _peer("imputer", case.name, _iterative_imputer, gappy)
        errors = [
            np.mean(abs(x - whole) / whole.std(axis=0)) for x in (fit(gappy).impute(gappy), theirs)
        ]
        impute.append(errors[0] / errors[1])
        ours = fit(train).quantile(test[:, 1:], 0, SHARES)
        theirs, y = _peer("boosting", case.name, _boosted_quantiles, train, test), test[:, :1]
        losses = [np.mean((y - x) * (SHARES - (y < x))) for x in (ours, theirs)]
        pinball.append(losses[0] / losses[1])
        held.append(np.mean((ours[:, :1] <= y) & (y <= ours[:, 2:])))
    print(f"\nPredictions on {len(impute)} continuous tables")
    for label, ratios in (
        ("impute over IterativeImputer", impute),
        ("pinball over boosting", pinball),
    ):
        print(
            f"{label}: median {np.median(ratios):.2f}, lower on {np.mean(np.less(ratios, 1)):.0%}"
        )
    print(f"The 90% interval holds {np.median(held):.1%} on the median table")


def print_untouched(buckets, count=200):
    """Fit half of each table of up to 200 columns as it comes; score, draw and impute."""
    failures, alarms = [], []
    tables = (each for each in real.whole_tables(buckets) if each[1].shape[1] <= 200)
    for name, table in _first(tables, count):
        train, test = table.iloc[: len(table) // 2], table.iloc[len(table) // 2 :]
        try:
            model = fit(train)
            is_finite = np.isfinite(model.logpdf(test)).all()
            results = (
                model.sample(20, 0),
                model.impute(test.head(20)),
                model.impute(test.head(20), "draw"),
            )
            is_whole = all(each.dtypes.equals(table.dtypes) for each in results)
            failures += [] if is_finite and is_whole else [f"{name}: a score or a dtype is wrong"]
            if len(train) >= 200:
                shares = model.coverage(test.dropna(axis=0) if test.isna().any(axis=None) else test)
                alarms += (
                    [[np.mean(shares > 0.9), np.mean(shares > 0.99)]] if len(shares) > 99 else []
                )
        except ValueError as error:
            failures.append(f"{name}: {error}")
    print(f"\nTables as they come: {len(failures)} of {count} fail", *failures, sep="\n  ")
    if alarms:
        print(
            "New rows outside the 90% and 99% levels: {:.1%} and {:.1%}".format(*np.mean(alarms, 0))
        )


def _kl(truth, model):
    """A point costs at most 10 nats, since kde1d's density ends near the last sample."""
    points = truth.ppf((np.arange(5000) + 0.5) / 5000)
    return np.minimum(truth.logpdf(points) - log_density(model, points), 10).mean()


def _first(items, count):
    return islice(items, 1 if is_smoke_run() else count)


def _peer(label, name, compute, *arguments):
    if is_smoke_run() or label.endswith("()"):  # densest's own models change
        return compute(*arguments)
    return cached(f"auto/{label}-{zlib.crc32(name.encode())}", lambda: compute(*arguments))


def _score(case, peer, train):
    try:
        return case.score(peer(train))
    except (ValueError, RuntimeError):
        return np.nan


def _mixed_tables(buckets):
    """Complete tables of 4 to 15 columns, with numbers and with categories of up to 30 levels."""
    for name, table in real.whole_tables(buckets):
        table = table.drop(columns="rownames", errors="ignore").dropna()
        text = table.select_dtypes(exclude="number")
        table = table.drop(columns=text.columns[text.nunique() > 30])
        table = table.loc[:, table.nunique() > 1]
        text = table.select_dtypes(exclude="number").columns
        if len(table) >= 600 and 4 <= table.shape[1] <= 15 and 0 < len(text) < table.shape[1] - 1:
            table = table.astype(dict.fromkeys(text, "category"))
            yield name, table.iloc[: len(table) // 2], table.iloc[len(table) // 2 :]


def _auc(draws, real_rows):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import cross_val_score

    X, y = np.vstack([draws, real_rows]), np.repeat([0, 1], [len(draws), len(real_rows)])
    model = HistGradientBoostingClassifier(random_state=0)
    return cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean()


def _iterative_imputer(gappy):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    return IterativeImputer(random_state=0).fit_transform(gappy)


def _boosted_quantiles(train, test):
    from sklearn.ensemble import HistGradientBoostingRegressor

    models = [HistGradientBoostingRegressor(loss="quantile", quantile=share) for share in SHARES]
    return np.transpose(
        [each.fit(train[:, 1:], train[:, 0]).predict(test[:, 1:]) for each in models]
    )
