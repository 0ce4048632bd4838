"""NumPy's `.npy` files."""

from __future__ import annotations

import io
import math

import numpy as np
from numpy.lib import format as npy

from pixelpipe.types import Array


def read_npy(data: bytes) -> Array:
    """The array, which may be a read-only view. The header is checked first, so a few bytes cannot claim gigabytes."""
    file = io.BytesIO(data)
    version = npy.read_magic(file)
    shape, by_columns, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save it with allow_pickle=False")
    if min(shape, default=0) < 0 or math.prod(shape) * max(dtype.itemsize, 1) > len(data) - file.tell():
        raise ValueError(f"it is cut off: {len(data):,} bytes cannot hold {dtype} of shape {shape}")
    if version > (2, 0):  # its header is UTF-8, which only this call decodes as such
        return npy.read_array(io.BytesIO(data), allow_pickle=False)
    return np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if by_columns else "C")
