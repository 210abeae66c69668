"""Parameters, fitted state and pickling, as every estimator has them."""

import re
from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, Generic, Self, TypeVar

import numpy as np

from densest._base import scikit_learn
from densest._base.calls import call_watcher, default_threads, watched
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.arrays import Names, Samples, read_queries

PICKLE_FORMAT = 1
# The methods that can take long, beside those that go through `Estimator._answer`.
WATCHED = ("fit", "loo_logpdf", "kneighbors", "cdf", "sf", "ppf", "grid", "levels", "modes")

Class = TypeVar("Class", bound=type)
Value = TypeVar("Value")


def public(cls: Class) -> Class:
    """Name a class `densest.<name>` in pickles and messages, and let `progress` see its calls."""
    cls.__module__ = "densest"
    for name in WATCHED:
        if hasattr(cls, name):
            setattr(cls, name, watched(getattr(cls, name)))
    return cls


class derived(Generic[Value]):
    """A property that is computed from the fitted state on first use, and never pickled."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, model: "Estimator | None", owner: type | None = None) -> Value:
        if model is None:
            return self  # type: ignore[return-value]
        try:
            return model._cache[self]
        except KeyError:
            pass
        # Threads that race here all get the value that was stored first.
        return model._cache.setdefault(self, self.compute(model))


class Estimator(scikit_learn.Protocol):
    """`__init__` only stores the parameters; `fit` checks them and ends with `_set_fitted`.

    A fitted model answers from its fitted state alone, so that changing a parameter (other than
    `n_threads`) has no effect until the next `fit`.
    """

    n_features_in_: int
    feature_names_in_: Names
    _fitted: tuple[str, ...] = ()
    _cache: dict[object, Any]

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also a nested estimator's, as `outer__inner`."""
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters, nested ones included. They take effect at the next `fit`."""
        nested: dict[str, dict[str, Any]] = {}
        for key in params:
            parameters.choice(key.partition("__")[0], "parameter", self._defaults())
        for key, value in params.items():
            name, _, inner = key.partition("__")
            if inner:
                nested.setdefault(name, {})[inner] = value
            else:
                setattr(self, name, value)
        for name, inner_params in nested.items():
            self._nested_estimator(name).set_params(**inner_params)
        return self

    def _nested_estimator(self, name: str) -> Any:
        """The estimator that `name__...` parameters are set on."""
        if not hasattr(getattr(self, name), "set_params"):
            raise ValueError(f"{name} is {getattr(self, name)!r}, which has no parameters to set.")
        return getattr(self, name)

    def __repr__(self) -> str:
        with np.printoptions(threshold=16, precision=6):
            shown = {name: _brief(getattr(self, name)) for name in self._defaults()}
        changed = (
            f"{name}={shown[name]}"
            for name, default in self._defaults().items()
            if shown[name] != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def _set_fitted(self, d: int, names: Names | None, state: dict[str, Any]) -> Self:
        """Replace all that an earlier fit left. `state` holds only what a pickle may hold:
        arrays, numbers, text, containers of those, `Samples`, and other estimators.
        """
        state["n_features_in_"] = d
        if names is not None:
            state["feature_names_in_"] = names
        kept = {name: value for name, value in vars(self).items() if name not in self._fitted}
        self.__dict__ = {**kept, **state, "_fitted": tuple(state), "_cache": {}}
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._fitted)

    def _require_fitted(self) -> None:
        if not self._fitted:
            raise scikit_learn.not_fitted_error(self)

    @property
    def _names(self) -> Names | None:
        return self.__dict__.get("feature_names_in_")

    @property
    def _threads(self) -> int | None:
        value = self.__dict__.get("n_threads")
        return default_threads.get() if value is None else parameters.thread_count(value)

    def _answer(self, X: Data, method: Callable[..., Any], *arguments: Any) -> Any:
        """Check the queries, and give `method(queries, *arguments)` their shape.

        `method` is a method of this model that returns one array, with a row for each query.
        Dask queries give a lazy Dask array.
        """
        if not self._fitted:
            raise scikit_learn.not_fitted_error(self)
        if type(X) is not np.ndarray and hasattr(X, "__dask_graph__"):
            return self._answer_lazily(X, method, arguments)
        queries, shape = read_queries(
            X, self.n_features_in_, self._names, type(self).__name__, self._threads
        )
        watch = call_watcher.get()
        if watch is None:
            return shaped(method(queries, *arguments), shape)
        with watch(f"{type(self).__name__} at {len(queries):,} points"):
            return shaped(method(queries, *arguments), shape)

    def _answer_lazily(self, X: Data, method: Callable[..., Any], arguments: Any) -> Any:
        from densest._base.lazy import answer_lazily

        return answer_lazily(self, X, method, arguments)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_cache"}
        samples = {
            name: {field: getattr(state[name], field) for field in Samples.__slots__}
            for name in self._fitted
            if isinstance(state[name], Samples)
        }
        attributes = {name: value for name, value in state.items() if name not in samples}
        return {"format": PICKLE_FORMAT, "attributes": attributes, "samples": samples}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {state['format']}, but this "
                f"densest reads formats up to {PICKLE_FORMAT}. Upgrade densest to open it."
            )
        vars(self).update(state["attributes"])
        vars(self).update({name: Samples(**fields) for name, fields in state["samples"].items()})
        if self._fitted:
            self._cache = {}


def shaped(rows: Floats, shape: tuple[int, ...]) -> Any:
    """One result for each query, in the queries' shape; a scalar for a single point."""
    if len(shape) == 1:
        return rows
    return rows.reshape(shape + rows.shape[1:])[()]


def _brief(value: Any) -> str:
    """A parameter on one line, with the middle of a long list left out."""
    if type(value) not in (list, tuple):
        return re.sub(r"\n\s*", " ", repr(value))
    is_long = len(value) > 16
    items = (
        [*map(_brief, value[:3]), "...", *map(_brief, value[-3:])]
        if is_long
        else map(_brief, value)
    )
    if type(value) is list:
        return f"[{', '.join(items)}]"
    return f"({', '.join(items)}{',' * (len(value) == 1)})"
