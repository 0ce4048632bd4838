"""Refuses a field that has the image's size, and that a transform would leave behind since it has no kind."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from PIL import Image

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING
from pixelpipe.chunks.lazy import Lazy, UnreadFile, settle
from pixelpipe.errors import PipelineError, SampleError
from pixelpipe.image.batch import ImageBatch
from pixelpipe.transforms.eager import samples


def check_undeclared(chunk: Chunk, image: str, name: str) -> bool:
    """Refuses the field if it has the image's size. Returns False if no sample has both it and a sound image."""
    for row, stored in enumerate(chunk.columns[name]):
        if stored is MISSING or stored is None:
            continue
        with suppress(SampleError, OSError):  # that is for whoever needs the value to raise
            value = _shaped(stored)
            if samples.kind_of_type(type(value)) or samples.holds_typed(value) or isinstance(value, str | int | float):
                return True
            size = _size(chunk.columns[image][row])
            if len(size) == 2 and samples.has_size(value, size):
                raise PipelineError(samples.left_behind_message(name))
            return True
    return False


def _size(image: object) -> list[int]:
    if isinstance(image, np.ndarray):  # which is H×W×C
        return list(image.shape[:2])
    shaped = _shaped(image)
    return list(shaped.size[::-1] if isinstance(shaped, Image.Image) else getattr(shaped, "shape", ())[-2:])


def _shaped(value: object) -> object:
    """Something with the shape that a value will have. Of an image file, it reads only the header."""
    if type(value := settle(value)) is UnreadFile:
        if value.decoder is None or not getattr(value.source, "seekable", bool)():
            return None
        if value.image_decoder:
            file = ImageBatch.for_sizes([value.source], value.image_decoder.options.exif)
            if not file.errors:
                return np.broadcast_to(0, (file.heights[0], file.widths[0]))
        return value.resolve()
    return value.planes() if isinstance(value, Lazy) else value
