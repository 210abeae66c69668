"""What `AutoDensity` makes of awkward data, of weights and of chains, and inside a classifier."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from auto_tables import KINDS, known_logpdf, known_table, messy_table, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from scipy.special import softmax

import densest as ds
from densest._base.estimator import fit_of
from densest._compiled import progress_listener
from densest._selection.table import search, weights

NORMAL = np.random.default_rng(0).normal(size=(200, 3))
AWKWARD = {
    "one row": NORMAL[:1],
    "two rows": NORMAL[:2],
    "ten rows": NORMAL[:10],
    "more columns than rows": np.random.default_rng(0).normal(size=(10, 200)),
    "equal columns": NORMAL[:, [0, 0, 1]],
    "a sum of columns": np.column_stack([NORMAL, NORMAL.sum(axis=1)]),
    "two values": (NORMAL > 0) * 1.0,
    "many columns of two values": np.random.default_rng(0).integers(0, 2, (30, 40)),
    "one value but one": np.column_stack([NORMAL, np.arange(200) == 0]),
    "an outlier": np.vstack([NORMAL, [1e15, 0, 0]]),
    "huge": NORMAL * 1e200,
    "tiny": NORMAL * 1e-200,
    "far from zero": NORMAL + 1e12,
    "many magnitudes": np.exp(20 * NORMAL),
    "never together": np.where(NORMAL[:, :1] * [1, -1, 0] > 0, np.nan, NORMAL),
    "one cell": np.column_stack([NORMAL, np.where(np.arange(200), np.nan, 1)]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gets_a_density(name):
    X = AWKWARD[name]
    model = ds.AutoDensity().fit(X)
    draws, gappy = model.sample(50, 0), np.where(np.eye(*X.shape), np.nan, X)[:5]
    for result in draws, model.logpdf(X), model.logpdf(draws), model.impute(gappy):
        assert np.isfinite(result).all()
    assert (model.coverage(gappy) <= 1).all()


def test_an_outlier_costs_the_other_rows_little():
    new = np.random.default_rng(1).normal(size=(2000, 3))
    model = ds.AutoDensity().fit(AWKWARD["an outlier"])
    assert stats.norm.logpdf(new).sum(axis=1).mean() - model.score(new) < 0.15


def test_rounding_makes_no_atoms_and_no_spikes():
    x = np.random.default_rng(0).normal(20, 2, 3000).round()
    model, points = ds.AutoDensity().fit(x), np.linspace(16, 24, 33)
    assert model.atoms_ == {}
    assert_allclose(model.pdf(points), stats.norm.pdf(points, 20, 2.04), 0.15)


def test_heaps_are_not_atoms():
    x = np.random.default_rng(0).normal(40, 10, 3000)
    heaped = np.where(np.arange(3000) % 3, 5 * (x / 5).round(), x.round())
    assert ds.AutoDensity().fit(heaped).atoms_ == {}


def test_the_density_has_no_pole_at_a_bound():
    model = ds.AutoDensity(bounds=(0, 1)).fit(np.random.default_rng(0).random(1000))
    assert_allclose(model.pdf([1e-3, 0.999]), 1, atol=0.3)
    assert model.pdf([0, 1e-300, 1e-9, 1 - 1e-12, 1]).max() < 5


def test_repeated_rows_count_once():
    new = np.random.default_rng(1).normal(size=(2000, 3))
    model = ds.AutoDensity().fit(NORMAL.repeat(10, axis=0))
    assert model.n_effective_ == pytest.approx(200)
    assert stats.norm.logpdf(new).sum(axis=1).mean() - model.score(new) < 0.15


def test_relative_weights_tilt_the_density_and_zero_drops_a_row():
    x = np.random.default_rng(0).normal(size=2000)
    model = ds.AutoDensity().fit(x, sample_weight=np.exp(x / 2))
    assert_allclose(model.ppf([0.2, 0.5, 0.8]), stats.norm.ppf([0.2, 0.5, 0.8], 0.5), atol=0.1)
    table = known_table(80)
    padded = pd.concat([table, table[:1].assign(kind="other", x=np.inf)])
    dropped = ds.AutoDensity().fit(padded, sample_weight=np.arange(81) < 80)
    assert_array_equal(dropped.logpdf(padded[:80]), ds.AutoDensity().fit(table).logpdf(table))


def test_a_tally_fits_as_its_rows_do():
    rows = known_table(3000)[["kind", "x"]].round(1)
    tally = rows.value_counts().reset_index()
    X, counts = tally[["kind", "x"]], tally["count"]
    model = ds.AutoDensity().fit(X, sample_weight=counts, weight_kind="counts")
    assert model.n_effective_ == pytest.approx(3000)
    assert np.mean(abs(model.logpdf(rows) - ds.AutoDensity().fit(rows).logpdf(rows))) < 0.03
    with pytest.warns(UserWarning, match="weight_kind"):
        ds.AutoDensity().fit(X, sample_weight=counts)


def test_a_chain_is_held_out_in_stretches():
    noise = np.random.default_rng(0).normal(size=(2000, 2))
    chain = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], noise, axis=0)
    model = ds.AutoDensity().fit(chain, dependence="serial")
    new = np.random.default_rng(1).normal(size=(2000, 2))
    assert model.n_effective_ < 100
    assert 0.88 < np.mean(model.coverage(new) < 0.95) < 0.99


def test_a_long_table_is_subsampled_but_keeps_its_rare_levels(monkeypatch):
    monkeypatch.setattr(search, "MOST_ROWS", 500)
    table = known_table(20_000)
    table.loc[7, "kind"] = "rare"
    model, new = ds.AutoDensity().fit(table), known_table(2000, seed=1)
    assert np.mean(known_logpdf(new) - model.logpdf(new)) < 0.2
    rare, unseen = model.marginal("kind").pdf(["rare", "unseen"])
    assert unseen < rare < 0.01
    assert fit_of(model).blend.n_components <= weights.MOST_COMPONENTS + 3


def test_a_fit_shows_progress_and_an_interrupted_one_changes_nothing():
    screen, model = io.StringIO(), ds.AutoDensity()
    with ds.progress(delay=0, leave=True, file=screen):
        before = model.fit(NORMAL[:20]).logpdf(NORMAL)
    assert "AutoDensity.fit: 100%" in screen.getvalue()

    def interrupt(share):
        raise KeyboardInterrupt

    token = progress_listener.set(interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.random.default_rng(0).normal(size=(20_000, 30)) ** 3)
    progress_listener.reset(token)
    assert_array_equal(model.logpdf(NORMAL), before)


def test_a_classifier_comes_near_bayes_rule():
    table, new = known_table(900), known_table(1000, seed=1)
    model = ds.BayesClassifier(ds.AutoDensity())
    model.fit(with_gaps(table.drop(columns="kind"), 0.1), table["kind"])
    truth = softmax([known_logpdf(new.assign(kind=kind)) for kind in KINDS], axis=0).T
    X = new.drop(columns="kind")
    assert abs(model.predict_proba(X) - truth).mean() < 0.025
    assert_allclose(model.pdf(X), model.priors_ @ [each.pdf(X) for each in model.densities_])
    assert_allclose(model.predict_proba([None] * 3), model.priors_)


def test_the_classes_share_their_atoms_so_units_decide_nothing():
    table, y = messy_table(), np.arange(120) % 2
    table["fee"] = np.where(y, 0, np.random.default_rng(0).lognormal(size=120))
    y[0] = 2  # a class of one row
    model = ds.BayesClassifier(ds.AutoDensity()).fit(table, y)
    assert all(list(each.atoms_["fee"]) == [0] for each in model.densities_)
    assert model.score(table, y) > 0.97
    in_cents = table.assign(fee=table["fee"] * 100)
    other = pickle.loads(pickle.dumps(ds.BayesClassifier(ds.AutoDensity()).fit(in_cents, y)))
    assert_allclose(other.predict_proba(in_cents), model.predict_proba(table), atol=1e-6)
