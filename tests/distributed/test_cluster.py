"""Sharded densities on worker processes."""

import gc
import os
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import densest as ds
from densest.distributed import Sharded, _kde

rng = np.random.default_rng(0)
X = np.sort(rng.normal(size=(20_000, 2)), axis=0).round(2) + [0, 1] * rng.integers(
    0, 3, (20_000, 1)
)
QUERIES = 2 * rng.normal(size=(60, 2))
CHUNKS = ((0, 1, 9000, 0, 2, 4997, 6000), 2)
MODELS = [ds.KDE(rtol=0), ds.ParzenWindow(0.5), ds.KNNDensity(20), ds.Histogram(12)]


def fatal_once(array, marker, block):
    """The same array, but the first worker to compute this block of it dies."""

    def read(chunk, block_id=None):
        if block_id[0] == block and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    return array.map_blocks(read, meta=array._meta)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_samples_stay_on_the_workers(client, model):
    sharded = Sharded(model).fit(da.from_array(X, CHUNKS))
    assert len(pickle.dumps(sharded)) < X.nbytes / 20
    expected = model.fit(X).logpdf(QUERIES)
    assert_allclose(sharded.logpdf(QUERIES), expected, rtol=1e-10)
    assert_allclose(sharded.logpdf(da.from_array(QUERIES, 25)).compute(), expected, rtol=1e-10)


def test_a_worker_that_dies_during_a_fit_changes_nothing(client, tmp_path):
    model = ds.KDE(0.3, adaptive=True, rtol=0)
    samples = fatal_once(da.from_array(X[::10], 500), tmp_path / "died", 2)
    sharded = Sharded(model).fit(samples)
    assert (tmp_path / "died").exists()
    assert_allclose(sharded.logpdf(QUERIES), model.fit(X[::10]).logpdf(QUERIES), rtol=1e-10)


def test_a_worker_that_dies_with_its_shards_during_a_query_changes_nothing(client, tmp_path):
    sharded = [Sharded(model).fit(da.from_array(X, 1000)) for model in MODELS[1:3]]
    assert all(client.has_what().values())  # each worker has something to lose
    queries = fatal_once(da.from_array(QUERIES, 20), tmp_path / "died", 2)
    answers = da.compute(*(model.logpdf(queries) for model in sharded))
    assert (tmp_path / "died").exists()
    for answer, model in zip(answers, MODELS[1:3], strict=True):
        assert_allclose(answer, model.fit(X).logpdf(QUERIES), rtol=1e-10)


def test_an_error_on_a_worker_names_its_row(client):
    samples = X.copy()
    samples[12_345, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 12345, column 1"):
        Sharded(ds.KDE()).fit(da.from_array(samples, CHUNKS))


def test_shards_that_were_spilled_to_disk_give_the_same_answer(client):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()
        return len(dask_worker.data.slow)

    sharded = Sharded(ds.KNNDensity(20)).fit(da.from_array(X, CHUNKS))
    before = sharded.logpdf(QUERIES)
    assert sum(client.run(spill).values()) >= sharded.n_shards_
    assert_array_equal(sharded.logpdf(QUERIES), before)


def test_an_adaptive_fit_keeps_its_intermediate_results(client, monkeypatch):
    def after_a_collection(*arguments, keep=_kde.keep_on_workers):
        gc.collect()
        client.submit(int, pure=False).result()  # the scheduler has now heard of any release
        return keep(*arguments)

    monkeypatch.setattr(_kde, "keep_on_workers", after_a_collection)
    model = ds.KDE(0.1, adaptive="tails", rtol=0)
    sharded = Sharded(model).fit(da.from_array(X[::50], 200))
    assert_allclose(sharded.logpdf(QUERIES), model.fit(X[::50]).logpdf(QUERIES), rtol=1e-10)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_shards_that_are_gone_are_named_as_the_cause(cluster, model):
    with Client(cluster):
        sharded = Sharded(model).fit(da.from_array(X[::50], 200))
    for queries in (QUERIES, da.from_array(QUERIES)):
        with pytest.raises(RuntimeError, match="client that fitted it has closed"):
            sharded.pdf(queries)
    with Client(cluster), pytest.raises(RuntimeError, match="Fit it again"):
        sharded.pdf(QUERIES)


def test_a_frame_with_weights_survives_the_loss_of_a_worker(client, tmp_path):
    frame = dd.from_pandas(pd.DataFrame(X[::10], columns=["a", "b"]).assign(w=2.0), 4)
    model = ds.KDE(0.3, rtol=0)
    sharded = [Sharded(model).fit(frame[["a", "b"]], None, w) for w in (None, frame["w"])]
    queries = fatal_once(da.from_array(QUERIES, 20), tmp_path / "died", 2)
    for answer in da.compute(*(each.logpdf(queries) for each in sharded)):
        assert_allclose(answer, model.fit(X[::10]).logpdf(QUERIES), rtol=1e-10)
