"""The warning for a field that has the image's size, and that a transform leaves behind since it has no kind."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.lazy import Lazy, UnreadFile
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import DecodeOptions
from pixelpipe.storage.streams import FileSlice, MemoryStream
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.eager import samples


def warn_of_undeclared(owner: Transform, chunk: Chunk, image: str, names: list[str]) -> None:
    """Looks at these fields of the chunk's first sample. Of a file, it reads only the header."""
    values = {name: _shaped(chunk.columns[name][0]) for name in names}
    values = {name: value for name, value in values.items() if not samples.kind_of_type(type(value))}
    if any(isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1 for value in values.values()):
        first = _shaped(chunk.columns[image][0])
        size = first.size[::-1] if isinstance(first, Image.Image) else getattr(first, "shape", ())[-2:]
        for name, value in values.items():
            if len(size) == 2 and samples.has_size(value, list(size)):
                samples.warn_once(owner, name)


def _shaped(value: object) -> object:
    """Something with the shape that a value will have, where that is known without making it."""
    if type(value) is UnreadFile and value.image_decoder and isinstance(value.source, FileSlice | MemoryStream):
        file = ImageBatch([value.source], DecodeOptions(exif=value.image_decoder.options.exif))
        return None if file.errors else np.broadcast_to(0, (file.heights[0], file.widths[0]))
    value = value.planes() if isinstance(value, Lazy) else value
    return value if isinstance(value, torch.Tensor | np.ndarray | Image.Image) else None
