"""Names for the array types in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Generator: TypeAlias = "np.random.Generator"  # a string, since numpy.random is slow to import
# What users pass as data: nested lists, arrays, and pandas, Polars or Dask objects.
Data: TypeAlias = Any
