"""Inputs on which a saved file is compared with the module that it came from."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import nn

from pixelpipe.deploy.predictor import Predictor
from pixelpipe.deploy.steps import decodes
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.functional import to_image, to_tensor

# Wide, tall, square, and smaller than the usual crops.
_SIZES = [(403, 301), (290, 411), (256, 256), (37, 53)]


def _picture(size: tuple[int, int]) -> Image.Image:
    coarse = np.random.default_rng(size).integers(0, 256, (24, 24, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def _jpeg(picture: Image.Image) -> torch.Tensor:
    file = io.BytesIO()
    picture.save(file, "JPEG")
    return torch.frombuffer(bytearray(file.getvalue()), dtype=torch.uint8)


def candidates(module: nn.Module, decode: bool) -> Sequence[Sequence[object]]:
    """For each kind of input that the module might take, with or without its decoding, one at each size."""
    pictures = [_picture(size) for size in _SIZES]
    if not decodes(module):
        return [[convert(picture) for picture in pictures] for convert in (to_image, to_tensor)]
    files = [_jpeg(picture) for picture in pictures]
    if not decode:
        decoder = next(part for part in module.modules() if isinstance(part, DecodeImage))
        return [[decoder(file) for file in files]]
    listed = [[file] for file in files]
    if isinstance(module, Predictor):
        return [listed]
    return [listed, files] if any(isinstance(part, Predictor) for part in module.modules()) else [files]
