"""Names for the types that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]  # whose element type depends on the data
Json: TypeAlias = Any  # parsed from JSON, YAML or a table's cell, and not checked yet
