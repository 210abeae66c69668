"""scikit-learn's protocol, spoken without importing scikit-learn until it asks."""

import sys
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """Stands in for scikit-learn's class of this name in programs that have not imported it."""


def not_fitted_error(model: object) -> Exception:
    error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error(f"This {type(model).__name__} is not fitted yet; call fit(X) first.")


class Protocol:
    """The hooks that scikit-learn looks for, beside `get_params` and `set_params`."""

    _estimator_type = "density_estimator"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        classifies = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=classifies),
            classifier_tags=ClassifierTags() if classifies else None,
        )
