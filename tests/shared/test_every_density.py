"""The rules that every estimator keeps, each tried on all of them."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import densest as ds

MODELS = {
    "KDE": lambda: ds.KDE(),
    "KDE adaptive": lambda: ds.KDE("scott", "epanechnikov", adaptive=True),
    "ParzenWindow": lambda: ds.ParzenWindow(),
    "KNNDensity": lambda: ds.KNNDensity(scale="std"),
    "SphericalKDE": lambda: ds.SphericalKDE(),
    "Histogram": lambda: ds.Histogram(),
    "Gaussian": lambda: ds.Gaussian(),
    "Gaussian weak": lambda: ds.Gaussian(prior="weak", predictive=True),
    "GaussianMixture": lambda: ds.GaussianMixture(random_state=0),
    "BayesClassifier": lambda: ds.BayesClassifier(),
    "KNNClassifier": lambda: ds.KNNClassifier(scale="std"),
}
FLAT = [name for name in MODELS if name != "SphericalKDE"]
DENSITIES = [name for name in MODELS if "Classifier" not in name]


def only(names):
    return pytest.mark.parametrize("name", names)


every = only(list(MODELS))

RNG = np.random.default_rng(0)
LABELS = np.arange(120) % 2
# Whole numbers from 0 to 90, which every type holds exactly, and which are places on the globe.
WHOLE = (RNG.normal(30, 7, (120, 2)) + np.outer(LABELS, [25, 15])).round()
X = WHOLE + RNG.uniform(-0.5, 0.5, WHOLE.shape)
QUERIES = X[:24] + RNG.normal(size=(24, 2))
WEIGHTS = RNG.uniform(0.2, 2, 120)
for array in (LABELS, WHOLE, X, QUERIES, WEIGHTS):
    array.setflags(write=False)  # so any test in which an input is written to fails


def fit(name, samples=X, weights=None, labels=LABELS):
    return MODELS[name]().fit(samples, labels, weights)


def answer(model, queries=QUERIES):
    """One number for each query."""
    if hasattr(model, "classes_"):
        return model.predict_proba(queries)[..., 0]
    return model.logpdf(queries)


def frame(values, columns=("lat", "lon")):
    return pd.DataFrame(values, columns=list(columns))


def unaligned(values):
    return np.frombuffer(b"0" + values.tobytes(), offset=1).reshape(values.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "tuples": lambda a: tuple(map(tuple, a)),
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
    "unaligned": unaligned,
    "unmasked": lambda a: np.ma.array(a, mask=False),
    "decimals": np.frompyfunc(Decimal, 1, 1),
    "pandas": frame,
    "pandas unnamed": pd.DataFrame,
    "pandas integers": lambda a: frame(a).astype({"lat": "int32", "lon": "uint8"}),
    "pandas nullable": lambda a: frame(a).astype({"lat": "Int64", "lon": "Float32"}),
    "polars": lambda a: pl.DataFrame(a, ["lat", "lon"]),
    "polars integers": lambda a: pl.DataFrame(a, ["lat", "lon"]).cast({"lat": pl.Int16}),
    **{
        kind: lambda a, kind=kind: a.astype(kind)
        for kind in ("int8", "uint64", "float16", "float32", "longdouble", ">f8", ">i4", "object")
    },
}


@every
def test_forms_of_input(name, tmp_path):
    np.save(tmp_path / "rows.npy", WHOLE)
    tables = {form: convert(WHOLE) for form, convert in FORMS.items()}
    tables["memory map"] = np.load(tmp_path / "rows.npy", mmap_mode="r")
    expected = answer(fit(name, WHOLE), WHOLE)
    for form, table in tables.items():
        assert_array_equal(answer(fit(name, table), table), expected, form, strict=True)


@only(FLAT)
def test_one_column(name):
    column, queries = X[:, 0], QUERIES[:, 0]
    expected = answer(fit(name, column[:, None]), queries[:, None])
    assert expected.shape == (24,)
    for form in (np.asarray, list, pd.Series, pl.Series, lambda a: frame(a, ["x"])):
        assert_array_equal(answer(fit(name, form(column)), form(queries)), expected)
    model = fit(name, column)
    for shape in [(), (1,), (0,), (4, 6), (1, 24), (2, 12, 1)]:
        size = int(np.prod(shape))
        values = answer(model, queries[:size].reshape(shape))
        assert np.shape(values) == shape
        assert_allclose(np.ravel(values), expected[:size], atol=2e-6)


@only(FLAT)
def test_many_columns(name):
    samples = np.random.default_rng(0).normal(size=(500, 200))
    values = answer(fit(name, samples, labels=np.arange(500) % 2), samples[:5])
    assert np.isfinite(values).all()


@every
def test_query_shapes(name):
    model = fit(name)
    expected = answer(model)
    for shape in [(), (1,), (0,), (3, 0), (2, 3, 4)]:
        size = int(np.prod(shape))
        values = answer(model, QUERIES[:size].reshape(*shape, 2))
        assert (np.shape(values), values.dtype) == (shape, np.float64)
        assert_allclose(np.ravel(values), expected[:size], atol=2e-6)


@only(DENSITIES)
def test_pdf_logpdf_and_the_scores_agree(name):
    model = MODELS[name]()
    assert model.fit(X) is model
    values = model.logpdf(X)
    assert_allclose(model.pdf(X), np.exp(values), rtol=2e-6)
    assert_array_equal(model.score_samples(X), values)
    if name == "KNNDensity":
        assert not hasattr(model, "score")
    else:
        assert model.score(X) == pytest.approx(values.mean())
        assert model.score(X, None, WEIGHTS) == pytest.approx(np.average(values, weights=WEIGHTS))


@only([name for name in FLAT if name in DENSITIES])
def test_far_queries_are_never_nan(name):
    far = [[1e9, 0], [1e200, -1e200], [-1.7e308, 1.7e308]]
    model = fit(name)
    assert np.all(model.logpdf(far) < -30)
    assert np.all(model.pdf(far) >= 0)


@every
@pytest.mark.parametrize("library", [frame, lambda a, names: pl.DataFrame(a, list(names))])
def test_column_names(name, library):
    model = fit(name, library(X, ("a", "b")))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.n_features_in_ == 2
    assert_array_equal(answer(model), answer(model, library(QUERIES, ("a", "b"))))
    for names in (("b", "a"), ("a", "c")):
        with pytest.raises(ValueError, match=rf"'{names[0]}', '{names[1]}'.*'a', 'b'"):
            answer(model, library(QUERIES, names))


@every
def test_editing_inputs_or_results_does_not_change_the_model(name):
    samples, weights, labels = X.copy(), WEIGHTS.copy(), LABELS.copy()
    model = fit(name, samples, weights, labels)
    samples[:], weights[:], labels[:] = 0, 1, 0
    answer(model)[:] = 0
    assert_array_equal(answer(model), answer(fit(name, X, WEIGHTS)))


@every
def test_nothing_of_an_earlier_fit_remains(name):
    model = fit(name, frame(X[::-1] / 2), WEIGHTS)
    answer(model)
    assert_array_equal(answer(model.fit(X, LABELS)), answer(fit(name)))
    assert vars(model).keys() == vars(fit(name)).keys()


@every
def test_parameters_take_effect_at_the_next_fit(name):
    model = fit(name)
    model.set_params(**{key: object() for key in model.get_params(False) if key != "n_threads"})
    assert_array_equal(answer(model), answer(fit(name)))


@every
def test_many_threads_share_a_new_model(name):
    model = fit(name)
    batches = [X[start:] + start / 7 for start in range(0, 96, 3)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda batch: answer(model, batch), batches))
    alone = fit(name)
    for batch, result in zip(batches[::-1], results[::-1], strict=True):
        assert_array_equal(result, answer(alone, batch))


@only([name for name in MODELS if not name.startswith(("Bayes", "Gaussian")) or "Mix" in name])
def test_the_thread_count_changes_only_rounding(name):
    queries = np.random.default_rng(1).uniform(20, 60, (20_000, 2))
    one, two = (MODELS[name]().set_params(n_threads=n).fit(X, LABELS) for n in (1, 2))
    assert_allclose(answer(one, queries), answer(two, queries), rtol=1e-11, atol=1e-11)
    for count, error in ((0, ValueError), (-1, ValueError), (1.5, TypeError)):
        with pytest.raises(error, match="n_threads"):
            one.set_params(n_threads=count).fit(X, LABELS)


@every
def test_weights_are_relative(name):
    expected = answer(fit(name, X, WEIGHTS))
    assert not np.allclose(expected, answer(fit(name)))
    for weights in (WEIGHTS * 1e-300, WEIGHTS * 1e307, list(WEIGHTS), pl.Series(WEIGHTS)):
        assert_allclose(answer(fit(name, X, weights)), expected, atol=1e-5)
    for weights in (np.full(120, 100, np.int8), np.ones(120, bool), pd.array([3] * 120)):
        assert_allclose(answer(fit(name, X, weights)), answer(fit(name)), rtol=1e-14)


@every
def test_a_zero_weight_is_a_dropped_row(name):
    kept = np.arange(120) % 5 > 0
    model = fit(name, np.where(kept[:, None], X, X - 80), WEIGHTS * kept)
    without = fit(name, X[kept], WEIGHTS[kept], LABELS[kept])
    assert_array_equal(answer(model), answer(without))
    if hasattr(model, "loo_logpdf"):
        assert_array_equal(model.loo_logpdf()[kept], without.loo_logpdf())
        assert_allclose(model.loo_logpdf()[~kept], without.logpdf(X[~kept] - 80), atol=2e-6)


@only(FLAT)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    ("factors", "offsets"), [([1e-6, 1e6], [0, 0]), ([1e9, 1], [-1e9, 5]), ([1, 1], [1.7e9, 0])]
)
def test_units_change_a_density_by_the_jacobian_only(name, d, factors, offsets):
    samples, queries = ((points * factors + offsets)[:, :d] for points in (X, QUERIES))
    log_jacobian = np.log(factors[:d]).sum() * (name in DENSITIES)
    expected = answer(fit(name, X[:, :d]), QUERIES[:, :d])
    # The offset itself rounds the data by 1e-7.
    assert_allclose(answer(fit(name, samples), queries) + log_jacobian, expected, atol=1e-4)


def spoilt(value, kind=float):
    table = X.astype(kind)
    table[7, 1] = value
    return table


BAD_TABLES = [
    (spoilt(np.nan), ValueError, "X .*NaN.* row 7, column 1"),
    (spoilt(-np.inf), ValueError, "X .*infinity.* row 7, column 1"),
    (spoilt(None, object), ValueError, "NaN.* row 7, column 1"),
    (spoilt("high", object), ValueError, "'high' in row 7"),
    (spoilt(10**400, object), ValueError, "row 7"),
    (spoilt(1j, complex), ValueError, "Complex"),
    (spoilt(np.complex64(1j), object), ValueError, "row 7"),
    (spoilt(np.datetime64("2020", "ns"), object), ValueError, "row 7"),
    (np.ma.masked_invalid(spoilt(np.nan)), ValueError, "masked entry in row 7"),
    (frame(spoilt(np.nan)).astype("Float64"), ValueError, "NaN.* row 7, column 'lon'"),
    (frame(spoilt(np.nan).round()).astype("Int64"), ValueError, "NaN.* row 7, column 'lon'"),
    (
        pl.DataFrame(spoilt(np.nan), ["lat", "lon"]).fill_nan(None),
        ValueError,
        "row 7, column 'lon'",
    ),
    (frame(X).astype({"lon": str}), ValueError, "column 'lon'"),
    (frame(X).assign(lon=pd.Timestamp(2020, 1, 1)), ValueError, "column 'lon' .*dates"),
    (frame(X).assign(lon=pd.Timestamp(2020, 1, 1, tz="UTC")), ValueError, "column 'lon' .*dates"),
    (pl.DataFrame({"lat": X[:, 0], "lon": ["1"] * 120}), ValueError, "column 'lon'"),
    (pl.DataFrame({"lat": X[:, 0], "lon": np.zeros(120, "M8[D]")}), ValueError, "'lon' .*dates"),
    (pl.DataFrame({"lat": X[:, 0], "lon": X}), ValueError, "column 'lon'"),
    (pl.DataFrame(X, ["lat", "lon"]).lazy(), TypeError, "LazyFrame"),
    (X.astype(str), ValueError, "text"),
    ([[1, 2], [3]], ValueError, "equal length"),
    (sparse.csr_array(X), TypeError, "sparse"),
    (None, TypeError, "X must be an array"),
    (iter(X), TypeError, "X must be an array"),
]
BAD_SAMPLES = [
    (X[:0], ValueError, "no rows"),
    (X[:, :0], ValueError, "0 feature"),
    (X[None], ValueError, "must be .n, d."),
    (3.0, ValueError, "must be .n, d."),
    ({"lat": X[:, 0]}, TypeError, "X must be an array"),
]
BAD_WEIGHTS = [
    (WEIGHTS[1:], "one weight for each row"),
    (X, "one weight for each row"),
    (0 * WEIGHTS, "zero in every row"),
    *((spoilt(value)[:, 1], "sample_weight .* row 7") for value in (-1, np.nan, np.inf)),
]


@every
@pytest.mark.filterwarnings("ignore:Determining the column names of a LazyFrame")
def test_bad_data_is_refused_and_leaves_the_model_as_it_was(name):
    model = fit(name)
    for table, error, message in BAD_TABLES + BAD_SAMPLES:
        with pytest.raises(error, match=message):
            model.fit(table, LABELS)
    for weights, message in BAD_WEIGHTS:
        with pytest.raises(ValueError, match=message):
            model.fit(X / 2, LABELS, weights)
    for table, error, message in [*BAD_TABLES, (np.ones((4, 3)), ValueError, "expecting 2")]:
        with pytest.raises(error, match=message):
            answer(model, table)
    assert pickle.dumps(model) == pickle.dumps(fit(name))


@every
def test_every_parameter_is_checked_and_a_refusal_leaves_the_model_as_it_was(name):
    model = fit(name)
    for key, value in model.get_params(deep=False).items():
        for nonsense in ("nonsense", object()):
            with pytest.raises((ValueError, TypeError), match=key):
                model.set_params(**{key: nonsense}).fit(X / 2, LABELS)
        assert_array_equal(answer(model.set_params(**{key: value})), answer(fit(name)))
    with pytest.raises(ValueError, match="Unknown parameter 'colour'"):
        model.set_params(colour=1)


@every
def test_an_unfitted_model_says_so(name):
    model = MODELS[name]()
    with pytest.raises(ValueError, match="not fitted"):
        (model.logpdf if name in DENSITIES else model.predict)(QUERIES)


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "densest" or module.partition(".")[0] in ("numpy", "builtins")
        return super().find_class(module, name)


@every
def test_a_pickle_holds_public_names_and_plain_arrays_and_no_index(name):
    model = fit(name, frame(X), WEIGHTS)
    pickled = pickle.dumps(model)
    expected = answer(model)
    assert pickle.dumps(model) == pickled
    for twin in (PlainUnpickler(io.BytesIO(pickled)).load(), copy.deepcopy(model)):
        assert_array_equal(answer(twin), expected)
        assert repr(twin) == repr(model)
        assert twin.feature_names_in_.tolist() == ["lat", "lon"]


@every
def test_a_newer_pickle_format_is_refused_by_name(name):
    state = fit(name).__getstate__() | {"format": 999}
    with pytest.raises(ValueError, match=f"{name.split()[0]} .* format 999"):
        MODELS[name]().__setstate__(state)


@every
def test_a_clone_has_the_parameters_and_no_fit(name):
    model = fit(name)
    twin = clone(model)
    assert vars(twin) == vars(MODELS[name]())
    assert_array_equal(answer(twin.fit(X, LABELS)), answer(model))
