"""What an array's wrapper says about it, such as a unit, a mask or labels, is not dropped."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import densest as ds
from densest.distributed import Sharded

X = np.random.default_rng(0).normal(size=(60, 2)) * [1, 10]
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.filterwarnings("ignore::pint.UnitStrippedWarning")
def test_queries_are_converted_to_the_fitted_unit():
    units, plain = pint.UnitRegistry(), ds.KDE().fit(X)
    model = pickle.loads(pickle.dumps(ds.KDE().fit(X * units.km)))
    assert_allclose(model.pdf(1000 * X * units.m), plain.pdf(X))
    assert_allclose(model.pdf(X), plain.pdf(X))
    assert_allclose(model.marginal(0).cdf(500 * units.m), plain.marginal(0).cdf(0.5))
    with pytest.raises(TypeError, match=r"second.*kilometer"):
        model.pdf(X * units.s)


def test_a_grid_of_queries_in_xarray_is_matched_by_name():
    model, grid = ds.KDE().fit(FRAME), X.reshape(6, 10, 2)
    swapped = xr.DataArray(grid[..., ::-1], dims=("i", "j", "c"), coords={"c": ["b", "a"]})
    assert_allclose(model.pdf(swapped), model.pdf(grid))
    assert_allclose(ds.KDE().fit(X).pdf(swapped[..., ::-1]), model.pdf(grid))
    with pytest.raises(ValueError, match=r"labels \['b', 'z'\]"):
        model.pdf(swapped.assign_coords(c=["b", "z"]))


def test_a_list_of_masked_rows_keeps_its_masks():
    rows, model = np.ma.array(X), ds.KDE().fit(X)
    assert_allclose(model.pdf(list(rows)), model.pdf(X))
    rows[7, 1] = np.ma.masked
    for call in (model.pdf, model.fit):
        with pytest.raises(ValueError, match="masked entry in row 7"):
            call(list(rows))


def test_weights_in_another_order_than_a_dask_frame_are_refused():
    lazy, weights = dd.from_pandas(FRAME, 3), pd.Series(np.arange(60.0))
    model = ds.KDE(1).fit(FRAME, None, weights)
    assert_allclose(Sharded(model).fit(lazy, None, weights).pdf(X), model.pdf(X), rtol=3e-6)
    for call in (Sharded(model).fit, model.score):
        with pytest.raises(ValueError, match="row labels of X in another order"):
            call(lazy, None, weights[::-1])
