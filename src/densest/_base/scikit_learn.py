"""scikit-learn's estimator protocol. scikit-learn is imported only when it calls a hook."""

from abc import ABC, abstractmethod
from typing import Any, Self

# The value of `sklearn.utils.metadata_routing.UNCHANGED`.
UNCHANGED = "$UNCHANGED$"


class SklearnHooks(ABC):
    """The hooks that scikit-learn looks for, beside `get_params` and `set_params`."""

    _estimator_type = "density_estimator"
    # (method, request) pairs. They are plain values, so a pickle opens without scikit-learn.
    _weight_requests: tuple[tuple[str, bool | str | None], ...] = ()

    @abstractmethod
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        classifies = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=classifies),
            classifier_tags=ClassifierTags() if classifies else None,
        )

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        params = self.get_params(deep=False)
        copy = type(self)(**{name: clone(value, safe=False) for name, value in params.items()})
        if self._weight_requests:
            copy._weight_requests = self._weight_requests
        return copy

    def get_metadata_routing(self) -> Any:
        """Which of `fit` and `score` ask scikit-learn's meta-estimators for `sample_weight`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "score"):
            if hasattr(self, method):
                request = dict(self._weight_requests).get(method)
                getattr(routing, method).add_request(param="sample_weight", alias=request)
        return routing

    @property
    def _metadata_request(self) -> Any:
        """The default scorer of scikit-learn 1.6 reads this, and otherwise drops the weights."""
        if not self._weight_requests:
            raise AttributeError("No metadata was requested.")
        return self.get_metadata_routing()

    def set_fit_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """Say whether scikit-learn's metadata routing passes `sample_weight` to `fit`.

        True passes it, False withholds it, None makes passing it an error, and a name passes the
        metadata of that name.
        """
        return self._request_weights("fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None = UNCHANGED) -> Self:
        """The same as `set_fit_request`, for `score`."""
        return self._request_weights("score", sample_weight)

    def _request_weights(self, method: str, request: bool | str | None) -> Self:
        from sklearn import get_config

        if not hasattr(self, method):
            raise AttributeError(f"{type(self).__name__} has no {method} to request weights for.")
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                f"set_{method}_request has no effect unless metadata routing is on; call "
                "sklearn.set_config(enable_metadata_routing=True) first."
            )
        if request != UNCHANGED:
            # scikit-learn checks the value.
            requests = getattr(self.get_metadata_routing(), method)
            requests.add_request(param="sample_weight", alias=request)
            self._weight_requests = tuple((dict(self._weight_requests) | {method: request}).items())
        return self
