"""NumPy's `.npy` files."""

from __future__ import annotations

import io
import math
from typing import IO

import numpy as np
from numpy.lib import format as npy

from pixelpipe.types import Array


def read_header(file: IO[bytes], length: int) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    """Reads the shape, `fortran_order` and dtype of the array in a file of this length.

    They are checked, so a few bytes cannot claim gigabytes.
    """
    version = npy.read_magic(file)
    shape, fortran_order, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code; save it with allow_pickle=False")
    if min(shape, default=0) < 0 or math.prod(shape) * max(dtype.itemsize, 1) > length - file.tell():
        raise ValueError(f"it is cut off: {length:,} bytes cannot hold {dtype} of shape {shape}")
    return shape, fortran_order, dtype


def read_npy(data: bytes) -> Array:
    """The array, which may be a read-only view."""
    file = io.BytesIO(data)
    shape, fortran_order, dtype = read_header(file, len(data))
    if npy.read_magic(io.BytesIO(data)) > (2, 0):  # its header is UTF-8, which only this call decodes as such
        return npy.read_array(io.BytesIO(data), allow_pickle=False)
    return np.frombuffer(data, dtype, math.prod(shape), file.tell()).reshape(shape, order="F" if fortran_order else "C")
