"""Many threads share one model. On free-threaded Python they really run at once."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import densest as ds

THREADS = 8
MODELS = {
    "KDE": lambda: ds.KDE(),
    "KDE adaptive": lambda: ds.KDE("scott", "epanechnikov", adaptive=True),
    "KDE bounded": lambda: ds.KDE("scott", bounds=(0, 90)),
    "ParzenWindow": lambda: ds.ParzenWindow(),
    "KNNDensity": lambda: ds.KNNDensity(),
    "SphericalKDE": lambda: ds.SphericalKDE(300),
    "Histogram": lambda: ds.Histogram(),
    "Gaussian": lambda: ds.Gaussian(),
    "GaussianMixture": lambda: ds.GaussianMixture(2, random_state=0),
    "BayesClassifier": lambda: ds.BayesClassifier(ds.KDE("scott")),
    "KNNClassifier": lambda: ds.KNNClassifier(5),
}
RNG = np.random.default_rng(0)
TABLES = [(RNG.normal(45, 7, (n, 2)), np.arange(n) % 2) for n in (300, 1500)]
QUERIES = RNG.normal(45, 7, (200, 2))


def answer(model):
    method = model.predict_proba if hasattr(model, "classes_") else model.logpdf
    return method(QUERIES).tobytes()


def together(work):
    """The results of `work(0)`, `work(1)` and so on, which all start at once."""
    barrier = Barrier(THREADS)

    def start(thread):
        barrier.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


@pytest.mark.parametrize("name", MODELS)
def test_first_queries_race_to_fill_the_caches(name):
    expected = answer(MODELS[name]().fit(*TABLES[1]))
    for _ in range(3):
        model = MODELS[name]().fit(*TABLES[1])
        assert together(lambda _, model=model: answer(model)) == [expected] * THREADS


@pytest.mark.parametrize("name", MODELS)
def test_fits_queries_and_pickles_see_one_whole_fit(name):
    expected = {answer(MODELS[name]().fit(*table)) for table in TABLES}
    model = MODELS[name]().fit(*TABLES[0])

    def work(thread):
        answers = set()
        for turn in range(2):
            if thread % 2:
                model.fit(*TABLES[(thread // 2 + turn) % 2])
            answers |= {answer(model), answer(pickle.loads(pickle.dumps(model)))}
        return answers

    assert set().union(*together(work)) <= expected


def test_first_calls_race_to_import_the_modules():
    program = """
import numpy as np, densest as ds
from concurrent.futures import ThreadPoolExecutor
X = np.random.default_rng(0).normal(size=(300, 2))
names = ["KDE", "KNNDensity", "ParzenWindow", "Histogram", "Gaussian", "SphericalKDE"] * 2
def score(name):
    return getattr(ds, name)().fit(X).logpdf(X).sum()
with ThreadPoolExecutor(len(names)) as pool:
    assert list(pool.map(score, names)) == list(map(score, names))
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)
