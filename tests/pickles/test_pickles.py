"""Stored models must open in every later release. The files here are never made again.

Each holds a fitted model, queries, and the answers that it gave under AVX-512. `dev.py simd` opens
them under the other instruction sets.
"""

import copyreg
import pickle
import pickletools
import re
from pathlib import Path

import numpy as np
import pytest

import densest as ds

FILES = sorted(Path(__file__).parent.glob("format-*/*.pickle"))


def assert_answers(model, calls):
    for method, arguments, expected in calls:
        np.testing.assert_allclose(getattr(model, method)(*arguments), expected, 3e-6, 3e-6)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_gives_its_answers(path):
    model, parameters, calls = pickle.loads(path.read_bytes())
    # A stored model keeps its value of a default that has since changed, and so now shows it.
    assert re.sub("(, )?(covariance='full'|adaptive=False)", "", repr(model)) == parameters
    assert_answers(model, calls)


def test_every_estimator_is_stored():
    stored = {type(pickle.loads(path.read_bytes())[0]).__name__ for path in FILES}
    assert stored == {name for name in ds.__all__ if hasattr(getattr(ds, name), "fit")}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_pickle_names_no_private_module(path):
    fresh = pickle.dumps(pickle.loads(path.read_bytes()))
    texts = [argument for _, argument, _ in pickletools.genops(fresh) if isinstance(argument, str)]
    assert not [text for text in texts if text.startswith("densest.")]


def stored_state(name):
    """The state in a format 1 file of one model, with that model's calls."""

    class Keeper:
        def __setstate__(self, state):
            self.state = state

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            return Keeper if module == "densest" else super().find_class(module, name)

    with (Path(__file__).parent / "format-1" / f"{name}.pickle").open("rb") as file:
        keeper, _, calls = Reader(file).load()
    return keeper.state, calls


class LabelledKDE(ds.KDE):
    def __init__(self, bandwidth="auto", label="none"):
        super().__init__(bandwidth)
        self.label = label


class Stored:
    """Pickles to an empty instance of a user's class and its state, as format 1 did."""

    def __init__(self, cls, state):
        self.reduced = copyreg._reconstructor, (cls, object, None), state

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize(("stored", "label"), [({"label": "mine"}, "mine"), ({}, "none")])
def test_a_users_subclass_opens_also_if_it_has_gained_a_parameter(stored, label):
    state, calls = stored_state("kde")
    state["attributes"] |= stored | {"note": [1, 2]}
    opened = pickle.loads(pickle.dumps(Stored(LabelledKDE, state)))
    for model in opened, pickle.loads(pickle.dumps(opened)):
        assert type(model) is LabelledKDE
        assert (model.get_params()["label"], model.note) == (label, [1, 2])
        assert_answers(model, calls)


def test_a_parameter_that_a_pickle_lacks_takes_its_default():
    state, calls = stored_state("mixture")
    del state["attributes"]["n_init"]
    model = pickle.loads(pickle.dumps(Stored(ds.GaussianMixture, state)))
    assert model.get_params()["n_init"] == 1
    assert_answers(model, calls)
    assert np.isfinite(model.fit(model.sample(50, random_state=0)).means_).all()
