"""Parameters and the fit, as every estimator has them."""

import re
from collections.abc import Callable
from functools import cache
from inspect import signature
from operator import attrgetter
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from densest._base import pickling
from densest._base.calls import CallScope, needs_no_scope, thread_count
from densest._base.scikit_learn import SklearnHooks
from densest._types import Data, Floats
from densest._validation import parameters
from densest._validation.arrays import read_queries, with_query_shape
from densest._validation.columns import Columns, Names
from densest._validation.containers import is_dask
from densest._validation.errors import NotFittedError, own_or_sklearn


class HasColumns(Protocol):
    @property
    def columns(self) -> Columns: ...


FitType = TypeVar("FitType", bound=HasColumns, covariant=True)
Model = TypeVar("Model", bound="Estimator[Any]")
Value = TypeVar("Value")


class fitted(Generic[Value]):
    """A read-only attribute of a fitted model: the one at `path` in its fit, if not None."""

    def __init__(self, path: str) -> None:
        self._read = attrgetter(path)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: "Estimator[Any] | None", owner: type | None = None) -> Value:
        if model is None:
            return self  # type: ignore[return-value]
        value = self._read(fit_of(model))
        if value is None:
            raise AttributeError(f"This {type(model).__name__} has no attribute {self._name!r}.")
        return _read_only(value)

    def __set__(self, model: object, value: object) -> None:
        raise AttributeError(
            f"{self._name} is read-only, since the rest of the fit depends on it. Change the "
            "parameters or the data, and call fit again."
        )


class Estimator(SklearnHooks, pickling.PickledByName, Generic[FitType]):
    """`__init__` only stores the parameters. `fit` checks them, and stores one frozen fit.

    Every other call reads that fit once and answers from it alone. So a changed parameter has no
    effect until the next `fit`, and a refit on another thread cannot disturb a call.
    """

    _fit: FitType | None = None

    n_features_in_ = fitted[int]("columns.count")
    feature_names_in_ = fitted[Names]("columns.text_names")
    n_effective_ = fitted[float]("n_effective")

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

    def _parameters_of(self, fit: Any) -> dict[str, Any]:
        """The parameters that differ in the model of a marginal or conditional `fit`."""
        return {}

    def _answer(self, X: Data, method: Callable[..., Any], *arguments: Any) -> Any:
        """Check the queries, and give `method(queries, *arguments)` their shape.

        `method` is a bound method of a fit, and returns one array with a row for each query. Dask
        queries give a lazy Dask array.
        """
        fit, name = method.__self__, type(self).__name__  # type: ignore[attr-defined]
        if type(X) is not np.ndarray and is_dask(X):
            return self._answer_lazily(X, method, arguments)
        if needs_no_scope(self):
            queries, shape = _read_queries(X, fit, name)
            return with_query_shape(method(queries, *arguments), shape)
        with CallScope(self) as scope:
            queries, shape = _read_queries(X, fit, name)
            scope.show_progress(" at {:,} points", len(queries))
            return with_query_shape(method(queries, *arguments), shape)

    def _answer_lazily(self, X: Data, method: Any, arguments: tuple[Any, ...]) -> Any:
        from densest._base import lazy

        fit, name = method.__self__, type(self).__name__
        if encoding := getattr(fit, "encoding", None):
            queries = lazy.encoded_queries(X, encoding, name)
        else:
            queries = lazy.lazy_queries(X, fit.columns, name)
        return lazy.map_queries(queries, method, arguments, thread_count(self))

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __repr__(self) -> str:
        with np.printoptions(threshold=16, precision=6):
            shown = {name: _brief(getattr(self, name)) for name in self._defaults()}
        changed = (
            f"{name}={shown[name]}"
            for name, default in self._defaults().items()
            if shown[name] != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        return pickling.write_state(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that was added after the pickle was made takes its default.
        vars(self).update(self._defaults() | pickling.read_state(state, type(self)))


def fit_of(model: Estimator[FitType]) -> FitType:
    """The model's current fit. Read it once for each call."""
    fit = model._fit
    if fit is None:
        error = own_or_sklearn(NotFittedError)
        raise error(f"This {type(model).__name__} is not fitted yet; call fit first.")
    return fit


def with_fit(model: Model, fit: Any) -> Model:
    """A new model of the same class, for a fit that was derived from this model's."""
    derived = type(model)(**model.get_params(deep=False) | model._parameters_of(fit))
    derived._fit = fit
    return derived


def _read_queries(X: Data, fit: Any, name: str) -> tuple[Floats, tuple[int, ...]]:
    if encoding := getattr(fit, "encoding", None):  # a fit to a mixed table
        return encoding.read_queries(X, name)
    return read_queries(X, fit.columns, name)


def _read_only(value: Any) -> Any:
    """A view of an array, or a new list of such views, through which the fit cannot be changed."""
    if isinstance(value, list):
        return [_read_only(each) for each in value]
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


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
