"""The normal reference rules."""


def scott_factor(size: float, d: int) -> float:
    """Scott's bandwidth over the standard deviation. Every rule shrinks at this rate."""
    return size ** (-1 / (d + 4))


def silverman_factor(size: float, d: int) -> float:
    return scott_factor(size * (d + 2) / 4, d)


REFERENCE_FACTORS = {"scott": scott_factor, "silverman": silverman_factor}
