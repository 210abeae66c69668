"""Checks of the parameters that have a value for each class."""

import numpy as np

from densest._types import Data, Floats
from densest._validation.arrays import as_floats
from densest._validation.labels import Labels


def read_priors(priors: Data, classes: Labels, class_weights: Floats) -> Floats:
    """The priors in the order of `classes`; for None, in proportion to `class_weights`."""
    if priors is None:
        return class_weights / class_weights.sum()
    labels = classes.tolist()
    if hasattr(priors, "keys"):  # a pandas Series too: `value_counts` is not in sorted order
        # A date in nanoseconds has no Python value but an integer.
        keys = [
            plain if plain in priors else own for plain, own in zip(labels, classes, strict=True)
        ]
        if len(priors) != len(keys) or not all(key in priors for key in keys):
            raise ValueError(
                f"priors has the keys {list(priors.keys())}, but the classes are {labels}. "
                "Give one prior for each class."
            )
        priors = [priors[key] for key in keys]
    values, _ = as_floats(priors, "priors")
    if values.shape != (len(labels),):
        raise ValueError(
            f"priors has shape {values.shape}; give one prior for each of the classes {labels}."
        )
    if not (values >= 0).all() or not abs(values.sum() - 1) <= 1e-5:
        raise ValueError(f"priors must not be negative and must sum to 1, not {values.tolist()}.")
    return values / values.sum()


def read_loss(loss: Data, classes: Labels) -> Floats | None:
    if loss is None:
        return None
    values, _ = as_floats(loss, "loss")
    if values.shape != (len(classes),) * 2:
        raise ValueError(
            f"loss has shape {values.shape}, but must be {(len(classes),) * 2}: a row for each "
            f"true class and a column for each decision, in the order {classes.tolist()}."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"loss[{row}][{column}] is {values[row, column]}; costs must be finite.")
    return values.copy()
