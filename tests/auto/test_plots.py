"""What `plot` draws of a mixed table, read back from the axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from auto_tables import KINDS, known_model, known_table, messy_table
from numpy.testing import assert_allclose

import densest as ds


@pytest.fixture(autouse=True)
def _without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def tick_labels(ax):
    return [text for label in ax.get_xticklabels() if (text := label.get_text())]


def test_a_category_is_a_bar_for_each_level():
    ax = ds.plot(known_model(), columns="kind")
    heights = [bar.get_height() for bar in ax.patches]
    assert_allclose(heights, known_model().marginal("kind").pdf(KINDS))
    assert (tick_labels(ax), ax.get_ylabel()) == (list(KINDS), "probability")


def test_an_atom_is_a_stem_beside_the_curve():
    rain = known_model().marginal("rain")
    ax = ds.plot(rain)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.where(x == 0, np.nan, rain.pdf(x)))
    assert [text.get_text().strip() for text in ax.texts] == [f"{rain.pdf(0):.0%}"]


def test_a_corner_plot_leaves_out_constants_and_identifiers_and_shows_dates():
    table = messy_table()[["id", "unit", "empty", "size", "price", "day"]]
    axes = ds.plot(ds.AutoDensity().fit(table))
    assert [ax.get_xlabel() for ax in axes[-1]] == ["size", "price", "day"]
    assert "2022" in tick_labels(axes[-1, -1])


def test_a_classifier_shows_its_ordered_columns():
    table = known_table(100)
    model = ds.BayesClassifier(ds.AutoDensity()).fit(table.iloc[:, :3], table["rain"] > 0)
    assert ds.plot(model, columns="x").get_xlabel() == "x"
    with pytest.raises(ValueError, match="'kind' is a category"):
        ds.plot(model, columns="kind")
