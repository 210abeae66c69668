"""With one seed, `mutual_info_*` give scikit-learn's results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import feature_selection

from densest import compat

NAMES = ["mutual_info_regression", "mutual_info_classif"]


def task(name, n=1500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    y = X.sum(axis=1) + rng.normal(size=n)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 1].round(1), X[:, 2].round(), 1e6 + X[:, 3]
    return X, y if name == NAMES[0] else np.array(["a", "b", "c"])[np.digitize(y, [-1, 1])]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "options", [{}, {"n_neighbors": 7, "n_jobs": 1}, {"discrete_features": [2]}], ids=str
)
def test_the_results_are_scikit_learns(name, options):
    X, y = task(name)
    expected = getattr(feature_selection, name)(X, y, random_state=1, **options)
    given = X.copy()
    assert_allclose(getattr(compat, name)(given, y, random_state=1, **options), expected, atol=1e-9)
    assert (given == X).all()


def test_it_selects_features_of_a_frame():
    X, y = task(NAMES[0])
    frame = pd.DataFrame({"noise": X[::-1, 0], "signal": X[:, 0]})
    selector = feature_selection.SelectKBest(compat.mutual_info_regression, k=1).fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["signal"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{"n_neighbors": 0}, {"discrete_features": "all"}], ids=str)
def test_bad_parameters_are_refused(name, options):
    with pytest.raises(ValueError, match=f"'{next(iter(options))}' parameter of {name}"):
        getattr(compat, name)(*task(name), **options)
