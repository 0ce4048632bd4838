"""Replacements for the functions of torchvision that would take an image out of Pillow, or pass over it many times.

Each is given the function that it stands for. It calls that for whatever it does not cover, and compares itself with it
once, on a small image. Checked on torchvision 0.29.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from pixelpipe.deferred import steps
from pixelpipe.deferred.checks import as_image, probe_image
from pixelpipe.deferred.conversions import KEPT_CONVERSIONS, Conversion, conversion_of, starts_conversion
from pixelpipe.deferred.images import DeferredImage, node_of, note_finish
from pixelpipe.deferred.nodes import Node, contiguous, fits, planes_of
from pixelpipe.deferred.pillow_core import DeferredCore
from pixelpipe.deferred.session import Session
from pixelpipe.deferred.tensors import parts_of, settle, tensor_of
from pixelpipe.image import _core
from pixelpipe.image.program import PAD_MODES
from pixelpipe.types import Array

Function = Callable[..., Any]

_EDGES = {mode: number for number, mode in enumerate(PAD_MODES) if mode != "constant"}
_RAMP = list(range(256))
_ZEROS, _ONES, _FULL_SCALE = [0.0] * 3, [1.0] * 3, [255.0] * 3
_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def compose(session: Session, original: Function, self: Any, *arguments: object, **options: object) -> object:
    """Runs the transforms in turn, but takes those that make a tensor of an image as one step."""
    transforms = self.transforms
    if len(arguments) != 1 or options or type(transforms) not in (list, tuple) or not transforms:
        return original(self, *arguments, **options)
    value, place = arguments[0], 0
    while place < len(transforms):
        if starts_conversion(transforms[place]) and (node := _final_node(value)):
            conversion, count = conversion_of(transforms[place:], node.mode)
            if conversion is not None:
                note_finish(node, "a tensor")
                session.is_used = True
                value, place = tensor_of(node, conversion, session), place + count
                continue
        value, place = transforms[place](value), place + 1
    return value


def _final_node(image: object) -> Node | None:
    """The pixels of an image as they are now, whether it is deferred or not."""
    if (
        not isinstance(image, Image.Image)
        or image.mode not in ("RGB", "L")
        or min(image.size) < 2
        or not fits(image.size)
    ):
        return None
    return node_of(image) or Node.of_planes(image.mode, contiguous(planes_of(image)))


def to_tensor(session: Session, original: Function, pic: object) -> object:
    usable = isinstance(pic, Image.Image) and pic.mode == "RGB" and torch.get_default_dtype() is torch.float32
    if not usable or not _matches_to_tensor(original) or (node := _final_node(pic)) is None:
        return original(pic)
    session.is_used = True
    note_finish(node, "a tensor")
    return tensor_of(node, _scaling(), session)


@cache
def _scaling() -> Conversion:
    example = _rescaled(np.tile(np.arange(256, dtype=np.uint8), (3, 2, 1)), 1, _ZEROS, _FULL_SCALE)
    return Conversion(example.numpy()[:, 0].copy(), False, example)


def to_dtype(
    session: Session, original: Function, image: object, dtype: object = torch.float, scale: bool = False
) -> object:
    levels = _array_of(image, torch.uint8)
    if levels is None or dtype is not torch.float32 or not scale or not _matches_to_dtype(original):
        return original(image, dtype=dtype, scale=scale)
    session.is_used = True
    return _like(image, _rescaled(levels, 1 / 255, _ZEROS, _ONES))


def normalize(
    session: Session, original: Function, image: object, mean: object, std: object, inplace: bool = False
) -> object:
    means, deviations = _per_channel(mean), _per_channel(std)
    if means and deviations and min(map(abs, deviations)) > 1e-30 and not inplace and _matches_normalize(original):
        if (parts := parts_of(image)) and parts[1].tables is not None and len(parts[1].tables) == 3:
            return tensor_of(parts[0], _normalized(parts[1], tuple(means), tuple(deviations)), session)
        if (values := _array_of(image, torch.float32)) is not None:
            session.is_used = True
            return _like(image, _rescaled(values, 1, means, deviations))
    return original(image, mean=mean, std=std, inplace=inplace)


@lru_cache(KEPT_CONVERSIONS)
def _normalized(conversion: Conversion, means: tuple[float, ...], deviations: tuple[float, ...]) -> Conversion:
    assert conversion.tables is not None
    tables = _rescaled(conversion.tables.reshape(3, 1, 256), 1, list(means), list(deviations))
    return replace(conversion, tables=tables.numpy().reshape(3, 256))


def _rescaled(values: Array, scale: float, means: list[float], deviations: list[float]) -> torch.Tensor:
    """(values × scale − means) / deviations, laid out as `values` are."""
    out = np.empty_like(values, np.float32)
    _core.rescale(values, out, scale, means, deviations)
    return torch.from_numpy(out)


def _array_of(image: object, dtype: torch.dtype) -> Array | None:
    """The values of an RGB image, if its planes or else its pixels are contiguous."""
    if not isinstance(image, torch.Tensor):
        return None
    settle(image)
    if type(image) is not torch.Tensor:
        if type(image) is not _image_class():
            return None
        image = image.as_subclass(torch.Tensor)
    if image.dtype is not dtype or not image.is_cpu or image.requires_grad or image.layout is not torch.strided:
        return None
    if image.is_nested or image.ndim != 3 or image.is_neg():
        return None
    channels, height, width = image.shape
    if channels != 3 or min(height, width) < 2 or image.stride() not in ((height * width, width, 1), (1, 3 * width, 3)):
        return None
    return image.numpy()


def _image_class() -> type | None:
    return getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None)


def _like(image: Any, tensor: torch.Tensor) -> torch.Tensor:
    return tensor if type(image) is torch.Tensor else tensor.as_subclass(type(image))


def _per_channel(values: object) -> list[float] | None:
    if (type(values) is torch.Tensor and values.ndim == 1 and not values.requires_grad) or type(values) is np.ndarray:
        values = values.tolist()
    if not isinstance(values, list | tuple) or len(values) not in (1, 3):
        return None
    if not all(isinstance(value, int | float) and abs(value) < 1 << 24 for value in values):
        return None
    return [float(value) for value in values] * (3 // len(values))


def _same(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    return ours.stride() == theirs.stride() and torch.equal(ours, theirs.as_subclass(torch.Tensor))


def _both_layouts(dtype: type) -> list[Array]:
    planes: Array = probe_image("RGB")[0].render().astype(dtype)
    return [planes, np.ascontiguousarray(planes.transpose(1, 2, 0)).transpose(2, 0, 1)]


@cache
def _matches_to_tensor(original: Function) -> bool:
    node, core = probe_image("RGB")
    return _same(_rescaled(node.render(), 1, _ZEROS, _FULL_SCALE), original(as_image(core)))


@cache
def _matches_to_dtype(original: Function) -> bool:
    return all(
        _same(
            _rescaled(levels, 1 / 255, _ZEROS, _ONES),
            getattr(original, "__wrapped__", original)(torch.from_numpy(levels), dtype=torch.float32, scale=True),
        )
        for levels in _both_layouts(np.uint8)
    )


@cache
def _matches_normalize(original: Function) -> bool:
    return all(
        _same(
            _rescaled(values, 1, _MEAN, _STD),
            getattr(original, "__wrapped__", original)(torch.from_numpy(values), mean=_MEAN, std=_STD),
        )
        for values in (levels / 255 for levels in _both_layouts(np.float32))
    )


def adjust_hue(session: Session, original: Function, img: Image.Image, hue_factor: float) -> object:
    is_valid = isinstance(hue_factor, float) and -0.5 <= hue_factor <= 0.5
    if not is_valid or _rgb_node(img) is None or not _matches_adjust_hue(original):
        return original(img, hue_factor)
    return _hue_shifted(img, hue_factor)


def _hue_shifted(image: Image.Image, hue_factor: float) -> Image.Image:
    shift = int(hue_factor * 255) % 256
    table = _RAMP[shift:] + _RAMP[:shift] + _RAMP + _RAMP
    hsv = image.convert("HSV")
    hsv.info = {}
    if isinstance(hsv, DeferredImage) and (node := node_of(hsv)):
        return hsv._new(DeferredCore(steps.look_up(node, bytes(table), "HSV"))).convert("RGB")
    return hsv.point(table).convert("RGB")


@cache
def _matches_adjust_hue(original: Function) -> bool:
    image = as_image(probe_image("RGB")[1])
    return all(_hue_shifted(image, factor) == original(image, factor) for factor in (-0.41, -0.003, 0.0, 0.127))


def to_grayscale(session: Session, original: Function, img: Image.Image, num_output_channels: int) -> object:
    if num_output_channels != 3 or _rgb_node(img) is None or not _matches_to_grayscale(original):
        return original(img, num_output_channels)
    return _grey(img)


def _grey(image: Image.Image) -> Image.Image:
    grey = image.convert("L")
    grey.info = {}
    return grey.convert("RGB")


@cache
def _matches_to_grayscale(original: Function) -> bool:
    image = as_image(probe_image("RGB")[1])
    return bool(_grey(image) == original(image, 3))


def pad(
    session: Session,
    original: Function,
    img: Image.Image,
    padding: object,
    fill: object = 0,
    padding_mode: str = "constant",
) -> object:
    """Covers the edges that NumPy would continue. A constant one is pasted, and so stays in Pillow."""
    node = _rgb_node(img) if padding_mode in _EDGES and (fill is None or isinstance(fill, int | float)) else None
    padded = node and _padded(node, padding, padding_mode)
    if padded is None or not isinstance(img, DeferredImage) or not _matches_pad(original, padding_mode):
        return original(img, padding, fill=fill, padding_mode=padding_mode)
    image = img._new(DeferredCore(padded))
    image.info = {}
    return image


def _padded(node: Node, padding: object, mode: str) -> Node | None:
    sides = (padding,) if isinstance(padding, int) else padding
    if not isinstance(sides, Sequence) or len(sides) not in (1, 2, 4) or not all(type(side) is int for side in sides):
        return None
    margins = steps.integers(tuple(sides) * (4 // len(sides)), 4)
    # NumPy's versions differ on margins that are wider than the image.
    if margins is None or min(margins) < 0 or max(margins) >= min(node.size):
        return None
    return steps.pad(node, margins, _EDGES[mode], (0, 0, 0))


@cache
def _matches_pad(original: Function, mode: str) -> bool:
    node, core = probe_image("RGB")
    padded = _padded(node, (3, 9, 0, 20), mode)
    theirs = original(as_image(core), (3, 9, 0, 20), padding_mode=mode)
    return padded is not None and np.array_equal(padded.render(), planes_of(theirs))


def _rgb_node(image: object) -> Node | None:
    return node_of(image) if isinstance(image, DeferredImage) and image.mode == "RGB" else None
