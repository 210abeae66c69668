"""Checks that rows are (latitude, longitude) in degrees."""

import re

import numpy as np

from densest._types import Floats
from densest._validation.errors import DataError

ORDER = "SphericalKDE takes (latitude, longitude) in degrees, in that order"
_LONGITUDE_WORDS = {"lon", "long", "lng", "lons", "longs", "longitude", "longitudes"}


def check_first_name(name: object) -> None:
    """Refuse a first column whose name says that it is the longitude."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))
    lowered = str(name).lower()
    if "longitude" in lowered or (
        any(word.lower() in _LONGITUDE_WORDS for word in words) and "latitude" not in lowered
    ):
        raise ValueError(f"The first column of X is named {name!r}, but {ORDER}. Swap the columns.")


def check_latitudes(places: Floats) -> None:
    is_wrong = np.abs(places[:, 0]) > 90
    if is_wrong.any():
        row = int(is_wrong.argmax())
        after = f", column 0, which is beyond ±90. Are the columns swapped? {ORDER}."
        raise DataError(f"X holds the latitude {places[row, 0]} in", row, after, 0)
