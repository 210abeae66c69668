"""`AutoDensity` is one true density: every call agrees with `logpdf`, and that with the truth."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from auto_tables import KINDS, known_logpdf, known_model, known_table, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import densest as ds

# How to draw a column, its parameters, and the range to integrate over.
COLUMNS = {
    "two peaks": (lambda rng: rng.normal(rng.choice([0, 6], 400)), {}, (-25, 30)),
    "skewed": (lambda rng: rng.gamma(4, size=400), {"bounds": (0, None)}, (0, 200)),
    "below": (lambda rng: 5 - rng.gamma(4, size=400), {"bounds": (None, 5)}, (-200, 5)),
    "between": (lambda rng: 2 + 3 * rng.beta(3, 4, 400), {"bounds": (2, 5)}, (2, 5)),
    "circular": (lambda rng: rng.vonmises(0, 3, 400) * 12 / np.pi, {"period": 24}, (0, 24)),
    "rounded": (lambda rng: rng.poisson(9, 400), {}, (-60, 120)),
    "atoms": (lambda rng: rng.normal(size=400).clip(-0.5, 1), {}, (-10, 10)),
}


@cache
def one_column(name):
    """A model, the upper edges of a fine grid's cells, and the integral of `pdf` up to each."""
    draw, parameters, ends = COLUMNS[name]
    model = ds.AutoDensity(**parameters).fit(draw(np.random.default_rng(0)))
    edges = np.linspace(*ends, 40_001)
    masses = model.pdf(edges[1:] / 2 + edges[:-1] / 2) * np.diff(edges)
    for atom in model.atoms_.get(0, []):
        masses[edges[1:].searchsorted(atom)] += model.pdf(atom)
    return model, edges[1:], masses.cumsum()


@pytest.mark.parametrize("name", COLUMNS)
def test_mass_is_one_and_cdf_is_its_integral(name):
    model, x, integral = one_column(name)
    assert integral[-1] == pytest.approx(1, abs=1e-3)
    assert_allclose(model.cdf(x[:-1:97]), integral[:-1:97], atol=1e-3)
    assert_allclose(model.cdf(x[::97]) + model.sf(x[::97]), 1, atol=1e-12)


@pytest.mark.parametrize("name", COLUMNS)
def test_ppf_inverts_cdf(name):
    model, shares = one_column(name)[0], np.array([1e-3, 0.1, 0.35, 0.5, 0.7, 0.9, 0.999])
    x = model.ppf(shares)
    jumps = np.where(np.isin(x, model.atoms_.get(0, [])), model.pdf(x), 0)
    assert (model.cdf(x) >= shares - 1e-8).all()
    assert (model.cdf(x) - jumps <= shares + 1e-8).all()
    assert jumps.any() == (name == "atoms")


@pytest.mark.parametrize("name", COLUMNS)
def test_draws_follow_cdf(name):
    model = one_column(name)[0]
    draws = np.sort(model.sample(20_000, 0)[:, 0])
    x = draws[200::400] + 0.5 * (name == "rounded")
    assert_allclose(draws.searchsorted(x, "right") / 20_000, model.cdf(x), atol=0.012)


@pytest.mark.parametrize("name", ["two peaks", "skewed", "between", "circular"])
def test_hdi_is_where_the_density_reaches_its_level(name):
    model, x, _ = one_column(name)
    intervals = model.hdi(0.8)
    is_inside = ((x >= intervals[:, :1]) & (x <= intervals[:, 1:])).any(axis=0)
    assert np.mean(is_inside != (model.pdf(x) >= model.levels(0.8))) < 1e-4
    assert np.diff(model.cdf(intervals)).sum() == pytest.approx(0.8, abs=0.05)
    assert np.diff(intervals).min() > 0.01


def test_bounds_and_periods_hold():
    between, circular = one_column("between")[0], one_column("circular")[0]
    assert np.isneginf(between.logpdf([1.999, 5.001])).all()
    assert np.isfinite(between.logpdf([2, np.nextafter(2, 3), 5])).all()
    assert_array_equal(between.ppf([0, 1]), [2, 5])
    assert_allclose(circular.logpdf([-1, 47]), circular.logpdf([23, 23]))
    assert circular.pdf(1e-9) == pytest.approx(circular.pdf(24 - 1e-9), rel=1e-6)


def test_a_known_model_is_recovered_from_rows_with_gaps():
    model, new = known_model(), known_table(4000, seed=1)
    assert model.kinds_ == {"kind": "category"} | dict.fromkeys(["x", "y", "rain"], "continuous")
    assert {name: list(atoms) for name, atoms in model.atoms_.items()} == {"rain": [0]}
    assert 0 < np.mean(known_logpdf(new) - model.logpdf(new)) < 0.07


def test_pdf_is_the_weighted_sum_of_the_members():
    model, new = known_model(), with_gaps(known_table(20, seed=1), 0.2)
    assert model.weights_.sum() == pytest.approx(1)
    assert_allclose(model.weights_ @ [each.pdf(new) for each in model.members_], model.pdf(new))


@pytest.mark.parametrize("column", ["kind", "x", "y", "rain"])
def test_a_marginal_and_a_missing_cell_are_the_integral(column):
    model, rows = known_model(), known_table(4, seed=1)
    if column == "kind":
        values, widths = [*KINDS, "unseen"], np.ones(4)
    else:
        edges = np.sinh(np.linspace(0 if column == "rain" else -6, 6, 4001))
        values, widths = np.append(edges[1:] / 2 + edges[:-1] / 2, 0), np.diff(edges)
        widths = np.append(widths, column == "rain")
    varied = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, 4)})
    integrals = model.pdf(varied).reshape(4, -1) @ widths
    others = list(rows.columns.drop(column))[::-1]
    assert_allclose(model.marginal(others).pdf(rows[others]), integrals, rtol=1e-3)
    assert_allclose(model.pdf(rows.assign(**{column: None})), integrals, rtol=1e-3)


def test_a_row_without_cells_has_mass_one():
    assert known_model().logpdf([None] * 4) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "given", [{"kind": "birch"}, {"x": 2.0, "rain": 0.0}, {"rain": 3.0, "kind": "ash", "y": 1.0}]
)
def test_a_conditional_is_the_joint_over_the_marginal(given):
    model, rows = known_model(), known_table(30, seed=1).assign(**given)
    expected = model.logpdf(rows) - model.marginal(list(given)).logpdf(given)
    assert_allclose(model.conditional(given).logpdf(rows.drop(columns=list(given))), expected, 1e-7)


@pytest.mark.parametrize("column", ["y", "rain"])
def test_quantile_and_impute_are_those_of_the_conditional(column):
    model, shares = known_model(), [0.05, 0.5, 0.95]
    rows = with_gaps(known_table(6, seed=1), 0.3)
    others = rows.drop(columns=column)
    expected = np.array([model.conditional(row).ppf(shares) for _, row in others.iterrows()])
    assert_allclose(model.quantile(others, column, shares), expected, 1e-6)
    assert_allclose(model.quantile(rows, column, shares), expected, 1e-6)
    assert_allclose(model.impute(rows.assign(**{column: np.nan}))[column], expected[:, 1], 1e-6)


def test_quantiles_are_near_the_true_ones():
    rows, shares = known_table(300, seed=1), np.array([0.05, 0.5, 0.95])
    truth = np.exp(rows[["x"]].to_numpy() / 4 + 0.3 * stats.norm.ppf(shares))
    assert np.median(abs(known_model().quantile(rows, "y", shares) / truth - 1)) < 0.04


def test_impute_fills_in_the_likeliest_category():
    model, rows = known_model(), known_table(200, seed=1)
    likeliest = KINDS[np.argmax([model.pdf(rows.assign(kind=kind)) for kind in KINDS], axis=0)]
    assert_array_equal(model.impute(rows.assign(kind=None))["kind"], likeliest)


def test_imputed_draws_follow_the_joint_conditional():
    model = known_model()
    gaps = pd.DataFrame({"kind": "birch", "x": np.nan, "y": np.nan, "rain": np.nan}, range(2000))
    drawn = model.impute(gaps, "draw", 0)
    direct = model.conditional({"kind": "birch"}).sample(2000, 1)
    for measure in (
        lambda t: t["x"],
        lambda t: t["rain"],
        lambda t: np.log(abs(t["y"])) - t["x"] / 4,
    ):
        assert stats.ks_2samp(measure(drawn), measure(direct)).pvalue > 1e-3


def test_draws_have_the_models_joint_distribution():
    model = known_model()
    draws = model.sample(20_000, 0)
    is_dry_ash = (draws["kind"] == "ash") & (draws["rain"] == 0)
    given = {"kind": "ash", "rain": 0.0}
    assert is_dry_ash.mean() == pytest.approx(model.marginal(list(given)).pdf(given), abs=0.01)
    x = model.conditional(given).marginal("x")
    assert stats.kstest(draws["x"][is_dry_ash], x.cdf).pvalue > 1e-3


@pytest.mark.parametrize("missing", [[], ["y"], ["kind", "rain"]])
def test_coverage_is_uniform_on_new_rows_whatever_they_lack(missing):
    new = known_table(3000, seed=1).assign(**dict.fromkeys(missing))
    shares = np.array([0.5, 0.9, 0.99])
    held = np.mean(known_model().coverage(new)[:, None] < shares, axis=0)
    assert (abs(held - shares) < [0.04, 0.025, 0.01]).all()


def test_coverage_is_uniform_beside_an_identifier():
    x = np.random.default_rng(0).standard_normal(3000)
    table = pd.DataFrame({"id": [f"row {i}" for i in range(3000)], "x": x})
    coverage = ds.AutoDensity().fit(table[:1000]).coverage(table[1000:])
    assert_allclose(np.mean(coverage[:, None] < [0.5, 0.9], axis=0), [0.5, 0.9], atol=0.05)


def test_coverage_inverts_levels():
    model, new = known_model().marginal(["kind", "x", "y"]), known_table(500, seed=1).iloc[:, :3]
    assert_array_equal(model.coverage(new) < 0.8, model.logpdf(new) >= model.levels(0.8, log=True))


def test_units_change_only_the_jacobian_and_no_rank():
    table, new = with_gaps(known_table(300), 0.1), with_gaps(known_table(100, seed=1), 0.2)

    def changed(rows):
        return rows.assign(x=rows["x"] * 1e-3 + 7, rain=rows["rain"] * 2540 - 1)

    model, other = ds.AutoDensity().fit(table), ds.AutoDensity().fit(changed(table))
    jacobians = new["x"].notna() * np.log(1e-3) + (new["rain"] > 0) * np.log(2540)
    assert_allclose(other.logpdf(changed(new)) + jacobians, model.logpdf(new), atol=1e-5)
    assert_allclose(other.coverage(changed(new)), model.coverage(new), atol=0.005)


def test_logpdf_is_finite_however_far_out():
    rows = known_table(3).assign(kind="unseen", x=[1e300, -1e300, 1e12], y=[-1e300, 0, 1e-300])
    assert np.isfinite(known_model().logpdf(rows)).all()
    assert np.isfinite(known_model().quantile(rows, "rain", [0.1, 0.9])).all()
