"""Geometry of the unit sphere. Places are rows of (latitude, longitude) in degrees."""

import math

import numpy as np

from densest._types import Floats


def wrap_longitudes(longitudes: Floats) -> Floats:
    """The same meridians in [-180, 180), without rounding."""
    if longitudes.size == 0 or (longitudes.min() >= -180 and longitudes.max() < 180):
        return longitudes
    wrapped = np.fmod(longitudes, 360)
    wrapped -= 360 * (wrapped >= 180)
    return wrapped + 360 * (wrapped < -180)


def to_vectors(places: Floats) -> Floats:
    longitudes = np.radians(wrap_longitudes(places[:, 1]))
    across = np.sin(np.radians(90 - np.abs(places[:, 0])))  # exactly 0 at the poles
    vectors = np.empty((len(places), 3))
    vectors[:, 0], vectors[:, 1] = across * np.cos(longitudes), across * np.sin(longitudes)
    vectors[:, 2] = np.sin(np.radians(places[:, 0]))
    return vectors


def to_degrees(vectors: Floats) -> Floats:
    x, y, z = vectors.T
    return _places(np.arctan2(z, np.hypot(x, y)), np.degrees(np.arctan2(y, x)))


def onto_surface(points: Floats) -> tuple[Floats, Floats]:
    """The directions of points in space, and their lengths."""
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return points / lengths[:, None], lengths


def destination(places: Floats, versines: Floats, bearings: Floats) -> Floats:
    """Where an arc θ with 1 - cos θ = `versines` leads, at `bearings` in radians from north."""
    latitudes, sines = np.radians(places[:, 0]), np.sqrt(versines * (2 - versines))
    up, across = np.sin(latitudes), np.cos(latitudes)
    north, east = sines * np.cos(bearings), sines * np.sin(bearings)
    x, z = (1 - versines) * across - north * up, (1 - versines) * up + north * across
    longitudes = places[:, 1] + np.degrees(np.arctan2(east, x))
    return _places(np.arctan2(z, np.sqrt(x * x + east * east)), longitudes)


def box_around(box: Floats, angle: float) -> Floats:
    """A box of places that holds all within `angle` radians of `box`."""
    (south, west), (north, east) = box.tolist()
    farthest, margin = math.radians(max(-south, north)), 360.0
    if farthest + angle < math.pi / 2:
        margin = math.degrees(math.asin(min(math.sin(angle) / math.cos(farthest), 1)))
    west, east = west - margin, east + margin
    if west < -180 or east >= 180:
        west, east = -180, math.nextafter(180, 0)
    south, north = max(south - math.degrees(angle), -90), min(north + math.degrees(angle), 90)
    return np.array([[south, west], [north, east]], np.float64)


def _places(latitudes_in_radians: Floats, longitudes: Floats) -> Floats:
    return np.stack([np.degrees(latitudes_in_radians), wrap_longitudes(longitudes)], axis=1)
