"""A density that is given to another estimator, and may be another library's."""

from inspect import signature
from typing import Any


def check_density(density: Any, is_weighted: bool) -> None:
    if isinstance(density, type):
        raise TypeError(f"density must be an instance, such as {density.__name__}(), not a class.")
    if not hasattr(density, "fit") or not hasattr(density, "score_samples"):
        raise TypeError(
            f"density must have the methods fit and score_samples, as KDE() has; not {density!r}."
        )
    if is_weighted and not any(
        parameter.name == "sample_weight" or parameter.kind == parameter.VAR_KEYWORD
        for parameter in signature(density.fit).parameters.values()
    ):
        raise TypeError(
            f"sample_weight was given, but {type(density).__name__}.fit takes none. Use a density "
            "that does, or leave the weights out."
        )


def taken_keywords(density: Any, keywords: dict[str, str]) -> dict[str, Any]:
    """Those that its `fit` names."""
    taken = signature(density.fit).parameters if keywords else ()
    return {name: value for name, value in keywords.items() if name in taken}
