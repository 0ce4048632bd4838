"""Decodes one image. A source is bytes, a FileSlice or any binary stream; errors use its `name`."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from pixelpipe.image import full_depth, mask_ids
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import name_of, raise_first
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import Readable, read_all


def decode_tensor(source: Readable, options: DecodeOptions) -> torch.Tensor:
    """The image as uint8 C×H×W, with the same values as `decode_pil`. With `bits=None`, of the file's own type."""
    if options.bits is None:
        return torch.from_numpy(full_depth.decode(read_all(source), name_of(source), options))
    return torch.from_numpy(_whole(ImageBatch([source], options)))


def decode_pil(source: Readable, options: DecodeOptions) -> Image.Image:
    """The image loaded, converted and upright."""
    opened = PillowImage(read_all(source), name_of(source), options.color, options.exif, options.warned, options.clip)
    return opened.upright(opened.converted(opened.mode))


def decode_mask(source: Readable) -> torch.Tensor:
    """The H×W integers that the file stores (a palette's indices, never its colours): uint8, or int32 if deeper."""
    return torch.from_numpy(mask_ids.joined(_whole(ImageBatch([source], DecodeOptions(exif=False), masks=True))))


def image_size(source: Readable, exif: bool) -> tuple[int, int]:
    """(height, width), from the header alone."""
    batch = ImageBatch([source], DecodeOptions(exif=exif))
    raise_first(batch.errors)
    return int(batch.heights[0]), int(batch.widths[0])


def _whole(batch: ImageBatch) -> NDArray[np.uint8]:
    raise_first(batch.errors)
    pixels = np.empty((batch.channels[0], batch.heights[0], batch.widths[0]), np.uint8)
    batch.run([(Program(batch.heights, batch.widths, len(pixels)), [pixels])])
    raise_first(batch.errors)
    return pixels
