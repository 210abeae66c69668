"""What `plot` draws, read back from the axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from scipy import stats

import densest as ds

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 10, 100], columns=["a", "b", "c"])
LABELS = np.where(FRAME["a"] > 0, "right", "left")
DENSITIES = [
    ds.KDE(),
    ds.KDE(kernel="tophat"),
    ds.ParzenWindow(),
    ds.KNNDensity(scale="std"),
    ds.Histogram(),
    ds.Gaussian(),
    ds.GaussianMixture(2, random_state=0),
]


@pytest.fixture(autouse=True)
def _without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def outlines(ax):
    """The path of each contour line, outermost first."""
    sets = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    return [each.get_paths()[0] for each in sets]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("model", DENSITIES, ids=repr)
def test_a_curve_is_the_density(model):
    ax = ds.plot(model.fit(FRAME[["b"]]))
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.pdf(x))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "density")
    assert -60 < ax.get_xlim()[0] < -20
    assert 20 < ax.get_xlim()[1] < 60


def test_contours_hold_their_share_of_new_data():
    shape = np.array([[1, 5], [0, 10]])
    ax = ds.plot(ds.KDE().fit(rng.normal(size=(2000, 2)) @ shape))
    fresh = rng.normal(size=(10_000, 2)) @ shape
    shares = [path.contains_points(fresh).mean() for path in outlines(ax)]
    assert_allclose(shares, [0.9, 0.5], atol=0.03)
    assert legend(ax) == ["90%", "50%"]


def test_shading_under_a_curve_is_the_densest_interval():
    model = ds.Gaussian().fit([-1, 1])
    band = ds.plot(model, coverage=0.9).collections[0].get_paths()[0].get_extents()
    assert_allclose(band.intervalx, stats.norm.ppf([0.05, 0.95]), atol=0.02)


@pytest.mark.parametrize("model", DENSITIES[1:6], ids=repr)
def test_a_corner_plot_shows_each_marginal(model):
    axes = ds.plot(model.fit(FRAME))
    axes[0, 0].figure.canvas.draw()
    assert [ax.get_xlabel() for ax in axes[-1]] == ["a", "b", "c"]
    assert [ax.get_ylabel() for ax in axes[:, 0]] == ["", "b", "c"]
    for column, spread in enumerate([1, 10, 100]):
        x, y = axes[column, column].lines[0].get_data()
        assert y[np.abs(x) < spread].mean() * spread == pytest.approx(0.34, abs=0.09)
        assert len({ax.get_xlim() for ax in axes[column:, column]}) == 1
    assert axes[2, 0].get_ylim() == axes[2, 2].get_xlim()


def test_models_share_axes_in_their_own_colours():
    ax = ds.plot(ds.Gaussian().fit(FRAME["a"]), label="near")
    assert ds.plot(ds.Gaussian().fit(FRAME["a"] * 3 + 50), ax, label="far") is ax
    assert legend(ax) == ["near", "far"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert ax.get_xlim()[0] < -2
    assert ax.get_xlim()[1] > 55
    assert ax.get_ylim()[1] > 0.39


def test_columns_and_limits():
    ax = ds.plot(ds.KDE().fit(FRAME), columns=["c", 0], limits=[(-50, 70), (None, 1)])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    assert (ax.get_xlim(), ax.get_ylim()[1]) == ((-50, 70), 1)


def test_the_range_keeps_to_the_bounds_and_ignores_an_outlier():
    assert ds.plot(ds.KDE(bounds=(0, 1)).fit(rng.random(500))).get_xlim() == (0, 1)
    for d in (1, 2):
        ax = ds.plot(ds.KDE().fit(np.vstack([rng.normal(size=(100, d)), np.full(d, 1e9)])))
        assert ax.get_xlim()[1] < 10


def test_narrow_peaks_far_apart_are_not_stepped_over():
    x, y = ds.plot(ds.KDE(1.0).fit([0, 1e6])).lines[0].get_data()
    assert_allclose([y[x < 10].max(), y[x > 10].max()], stats.norm.pdf(0) / 2, rtol=0.01)


def test_a_level_of_zero_outlines_the_support():
    model = ds.ParzenWindow(1.0).fit([[0, 0], [5, 5]])
    assert_allclose(outlines(ds.plot(model))[0].get_extents().min, -0.5, atol=0.03)


def test_a_region_across_the_date_line_stays_in_one_piece():
    ax = ds.plot(ds.SphericalKDE().fit(rng.normal([-20, 180], [2, 3], (500, 2))))
    low, high = ax.get_xlim()
    assert high - low < 40
    assert outlines(ax)[1].contains_point((round(low / 180) * 180, -20))
    assert ax.xaxis.get_major_formatter()(185, 0) == "175°W"


@pytest.mark.parametrize(
    ("latitudes", "kind"), [((-60, 60), "mollweide"), ((75, 90), "polar"), ((-90, -75), "polar")]
)
def test_wide_data_gets_a_projection(latitudes, kind):
    places = np.column_stack([rng.uniform(*latitudes, 200), rng.uniform(-180, 180, 200)])
    model = ds.SphericalKDE(rtol=1e-2).fit(places)
    ax = ds.plot(model)
    ax.figure.canvas.draw()
    longitude, latitude = outlines(ax)[1].vertices.T
    latitude = np.degrees(latitude) if kind == "mollweide" else latitude
    on_contour = model.pdf(np.column_stack([latitude, np.degrees(longitude)]))
    assert ax.name == kind
    assert np.median(on_contour) == pytest.approx(model.levels(0.5), rel=0.01)


@pytest.mark.parametrize(
    "model", [ds.BayesClassifier(ds.Gaussian()), ds.KNNClassifier(scale="std")]
)
def test_regions_meet_at_the_decision_boundary(model):
    ax = ds.plot(model.fit(FRAME, LABELS))
    x, y = outlines(ax)[0].vertices.T
    assert np.abs(x[np.abs(y) < 10]).max() < 0.5
    assert legend(ax) == ["left", "right"]
    assert "medians" in ax.get_title("right")
    curves = ds.plot(model.fit(FRAME[["a"]], LABELS)).lines
    assert_allclose(curves[1].get_ydata(), model.predict_proba(curves[1].get_xdata())[:, 1])


def test_regions_skip_the_constant_columns_that_the_classifier_left_out():
    model = ds.KNNClassifier(scale="std")
    padded = FRAME.assign(flat=7.0)[["flat", "a", "b", "c"]]
    expected, ax = (ds.plot(model.fit(frame, LABELS)) for frame in (FRAME, padded))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    assert_allclose(outlines(ax)[0].vertices, outlines(expected)[0].vertices)
    with pytest.raises(ValueError, match="column 'flat' is constant"):
        ds.plot(model, columns=["flat", "a"])
    assert ds.plot(model.fit(padded[["flat", "a"]], LABELS)).get_ylabel() == "probability"


def test_a_constant_column_of_a_knn_density_is_named():
    with pytest.raises(ValueError, match="column 'b' is constant"):
        ds.plot(ds.KNNDensity().fit(FRAME.assign(b=7.0)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"coverage": 90}, ValueError, "between 0 and 1"),
        ({"columns": "z"}, ValueError, "Unknown column 'z'"),
        ({"columns": "a", "limits": (99, None)}, ValueError, "give both ends"),
        ({"columns": "a", "ax": "left"}, TypeError, "matplotlib Axes"),
        ({"ax": np.empty((2, 2), object)}, ValueError, r"\(3, 3\)"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        ds.plot(ds.Gaussian().fit(FRAME), **options)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="not fitted"):
        ds.plot(ds.KDE())
    with pytest.raises(TypeError, match="not DataFrame"):
        ds.plot(FRAME)
    with pytest.raises(ValueError, match="columns="):
        ds.plot(ds.Gaussian().fit(rng.normal(size=(50, 20))))


def shown_texts(figure):
    """What is drawn for each text, which must not be read as mathematics."""
    figure.canvas.draw()
    drawn = [text._preprocess_math(text.get_text()) for text in figure.findobj(plt.Text)]
    assert not any(is_math for _, is_math in drawn)
    return {text.strip() for text, _ in drawn}


@pytest.mark.parametrize("d", [1, 2, 3])
def test_names_stay_text(d):
    names = ["spend_$_per_$", r"$\nonsense$", r"50% \$ {a}"][:d]
    frame = FRAME.iloc[:, :d].set_axis(names, axis=1)
    for label in ("$$", "_hidden", 0):
        axes = ds.plot(ds.Gaussian().fit(frame), label=label)
        shown = shown_texts(np.ravel(axes)[0].figure)
        assert {*names, str(label) if d == 1 else f"{label}, 90%"} <= shown
        plt.close("all")


@pytest.mark.parametrize("d", [1, 2])
def test_classes_stay_text_also_in_a_legend_that_is_drawn_again(d):
    classes = np.array(["$", "$$", "_$1 to $2"])
    model = ds.KNNClassifier(3).fit(FRAME.iloc[:30, :d], np.tile(classes, 10))
    ax = ds.plot(model, label="$ or $$$")
    assert {*classes, "$ or $$$"} <= shown_texts(ax.figure)
    ax.legend(loc="lower left")
    assert set(classes) <= shown_texts(ax.figure)


def test_a_series_name_labels_its_axis():
    assert ds.plot(ds.Gaussian().fit(FRAME["a"])).get_xlabel() == "a"
    assert ds.plot(ds.Histogram().fit(FRAME["a"].rename(None))).get_xlabel() == "x"
    years = FRAME[["a", "b"]].set_axis([2019, 2020], axis=1)
    assert ds.plot(ds.Gaussian().fit(years), columns=2020).get_xlabel() == "2020"


def test_limits_and_colours_are_matched_by_label():
    model = ds.KNNClassifier(3).fit(FRAME[:30], ["r", "g"] * 15)
    limits, color = {"a": (-1, 1), "c": (2, 3)}, {"r": "black", "g": "orange"}
    ax = ds.plot(model, columns="c", limits=limits, color=color)
    assert ax.get_xbound() == (2, 3)
    assert {line.get_label(): line.get_color() for line in ax.lines} == color
