"""One image at a time. A source is bytes, a FileSlice or any binary stream; errors use its `name`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from pixelpipe.image import depth_loss, full_depth, mask_ids
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import name_of
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import read_all

__all__ = ["DecodeOptions", "decode_mask", "decode_pil", "decode_tensor", "image_size", "loss_in"]


def decode_tensor(source: Any, options: DecodeOptions) -> torch.Tensor:
    """The image as uint8 C×H×W, with the same values as `decode_pil`. With `bits=None`, of the file's own type."""
    if options.bits is None:
        return torch.from_numpy(full_depth.decode(read_all(source), name_of(source), options))
    return torch.from_numpy(_whole(ImageBatch([source], options)))


def decode_pil(source: Any, options: DecodeOptions) -> Image.Image:
    """The image loaded, converted and upright."""
    opened = PillowImage(read_all(source), name_of(source), options.color, options.exif, options.warned, options.clip)
    return opened.upright(opened.converted(opened.mode))


def decode_mask(source: Any) -> torch.Tensor:
    """The H×W integers that the file stores (a palette's indices, never its colours): uint8, or int32 if deeper."""
    return torch.from_numpy(mask_ids.joined(_whole(ImageBatch([source], DecodeOptions(exif=False), masks=True))))


def image_size(source: Any, exif: bool) -> tuple[int, int]:
    """(height, width), from the header alone."""
    batch = _sound(ImageBatch([source], DecodeOptions(exif=exif)))
    return int(batch.heights[0]), int(batch.widths[0])


def loss_in(source: Any, options: DecodeOptions) -> str | None:
    """What decoding to 8 bits loses of this file, such as its depth or some bands, and what to do about it.

    Only a file that may lose something is decoded for this. Nothing is warned of.
    """
    data = read_all(source)
    if options.bits is None or data.startswith(b"\xff\xd8"):
        return None
    opened = PillowImage(data, name_of(source), options.color, False)
    lost = opened.loss() if depth_loss.is_possible(data, opened.image) else None
    return lost and str(lost)


def _whole(batch: ImageBatch) -> NDArray[np.uint8]:
    pixels = np.empty((_sound(batch).channels[0], batch.heights[0], batch.widths[0]), np.uint8)
    batch.run([(Program(batch.heights, batch.widths, len(pixels)), [pixels])])
    _sound(batch)
    return pixels


def _sound(batch: ImageBatch) -> ImageBatch:
    if batch.errors:
        raise batch.errors[0]
    return batch
