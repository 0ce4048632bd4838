"""One image at a time. A source is bytes, a FileSlice or any binary stream; errors use its `name`."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from PIL import Image

from pixelpipe.image import loss, stored
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.errors import name_of, undecodable
from pixelpipe.image.fallback import Opened
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.storage.streams import read_all

__all__ = ["DecodeOptions", "decode_mask", "decode_pil", "decode_tensor", "image_size", "loss_in"]


def decode_tensor(source: Any, options: DecodeOptions) -> torch.Tensor:
    """The image as uint8 C×H×W, with the same values as `decode_pil`. With `bits=None`, of the file's own type."""
    if options.bits is None:
        return torch.from_numpy(stored.decode(read_all(source), name_of(source), options))
    batch = _open(source, options)
    pixels = np.empty((batch.channels[0], batch.heights[0], batch.widths[0]), np.uint8)
    batch.run([(Program(batch.heights, batch.widths, len(pixels)), [pixels])])
    if batch.errors:
        raise batch.errors[0]
    return torch.from_numpy(pixels)


def decode_pil(source: Any, options: DecodeOptions) -> Image.Image:
    """The image loaded, converted and upright."""
    opened = Opened(read_all(source), name_of(source), options.color, options.exif, options.warned)
    return opened.upright(opened.converted(opened.mode))


def decode_mask(source: Any) -> torch.Tensor:
    """The H×W integers that the file stores (a palette's indices, never its colours): uint8, or int32 if deeper."""
    opened = Opened(read_all(source), name_of(source), None, False)
    image = opened.load()
    values = np.asarray(image)
    if image.mode in ("LA", "PA") or (values.ndim == 3 and (values[..., 1:3] == values[..., :1]).all()):
        values = values[..., 0]
    if values.ndim == 3 or image.mode == "F":
        raise undecodable(
            opened.name, f"a mask holds one integer per pixel, but its mode is {image.mode}; map its values to classes"
        )
    if image.mode == "1":
        values = values != 0  # Pillow's booleans hold 255
    return torch.from_numpy(values.astype(np.uint8 if values.itemsize == 1 else np.int32))


def image_size(source: Any, exif: bool) -> tuple[int, int]:
    """(height, width), from the header alone."""
    batch = _open(source, DecodeOptions(exif=exif))
    return int(batch.heights[0]), int(batch.widths[0])


def loss_in(source: Any, options: DecodeOptions) -> str | None:
    """What decoding to 8 bits loses of this file, such as its depth or some bands, and what to do about it.

    Only a file that may lose something is decoded for this. Nothing is warned of.
    """
    data = read_all(source)
    if options.bits is None or data.startswith(b"\xff\xd8"):
        return None
    opened = Opened(data, name_of(source), options.color, False)
    lost = opened.loss() if loss.is_possible(data, opened.image) else None
    return lost and str(lost)


def _open(source: Any, options: DecodeOptions) -> ImageBatch:
    batch = ImageBatch([source], options)
    if batch.errors:
        raise batch.errors[0]
    return batch
