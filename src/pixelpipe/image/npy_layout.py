"""The `Layout` of an image in a `.npy` file."""

from __future__ import annotations

import numpy as np

from pixelpipe.formats.npy import read_header
from pixelpipe.image import _core, full_depth
from pixelpipe.image.layout import Layout, OpenFile
from pixelpipe.image.options import check_sides

_TRANSPOSED = 5  # as an orientation


def parse(file: OpenFile) -> Layout:
    """Reads the header. Raises a ValueError unless the array is an image."""
    stream = file.stream()
    sides, by_columns, dtype = read_header(stream, file.length)
    full_depth.check_type(dtype)
    bands_first = full_depth.has_bands_first(sides)
    bands, height, width = sides if bands_first else (*sides[2:], 1)[:1] + sides[:2]
    check_sides(height, width)
    if by_columns:  # which is the same array with its axes reversed
        bands_first, height, width = not bands_first, width, height
    shape, segment = (bands, height, width), (1 if bands_first else bands, height, width)
    sizes = np.full(bands // segment[0], segment[0] * height * width * dtype.itemsize)
    offsets, own = stream.tell() + np.cumsum(sizes) - sizes, dtype.newbyteorder("=")
    native = _core.Segments(own.char, dtype.str[0] == ">", shape, segment, False, False, 1, offsets, sizes, b"")
    orientation = _TRANSPOSED if by_columns else 1
    return Layout(shape, own, orientation, segment, offsets, sizes, file.length, native=native, axes=len(sides))
