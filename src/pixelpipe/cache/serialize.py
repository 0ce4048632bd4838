"""Values as bytes, for the decoded cache: a tree in JSON, whose arrays follow it. Unpacking runs no code."""

from __future__ import annotations

import json
import math
import numbers
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
from numpy.typing import NDArray

from pixelpipe.errors import SampleTypeError
from pixelpipe.storage.paths import DataPath
from pixelpipe.types import Array

_SCALARS = frozenset({type(None), bool, int, float, str})
_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 16
_TV_TENSORS = "torchvision.tv_tensors"


class UnpackableError(SampleTypeError):
    """A value is of a type that only pickle could store."""


def _refuse(value: object) -> object:
    raise UnpackableError(f"it holds a {type(value).__name__}")


def flatten(value: object, other: Callable[[object], object] = _refuse) -> tuple[bytes, list[Array]]:
    """The tree and its contiguous arrays. `other` gives a stand-in for any value of a type that is not known here."""
    arrays: list[Array] = []

    def array_node(array: Array) -> list[object]:
        arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        return [array.dtype.str, array.shape]

    def node(value: Any) -> object:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is DataPath:
            return ["data path", str.__str__(value), node(vars(value))]
        if kind is list or kind is tuple:
            return [kind.__name__, *map(node, value)]
        if kind is dict:
            return ["dict", *(node(part) for pair in value.items() for part in pair)]
        if kind is torch.Tensor and value.is_cpu and value.layout == torch.strided:
            if value.dtype == torch.bfloat16:
                return ["bfloat16", *array_node(value.detach().view(torch.int16).numpy())]
            return ["tensor", *array_node(value.numpy(force=True))]
        if kind is bytes:
            return ["bytes", *array_node(np.frombuffer(value, np.uint8))]
        is_numpy = kind in (np.ndarray, np.memmap) or isinstance(value, np.generic)  # and not, say, a masked array
        if is_numpy and value.dtype.kind in "biufcSU" and value.dtype.itemsize:
            return ["array" if isinstance(value, np.ndarray) else "number", *array_node(np.asarray(value))]
        if isinstance(value, PIL.Image.Image) and not _has_frames(value):
            parts = value.mode, value.size, value.tobytes(), value.getpalette(None), _attributes(value)
            return ["pil", *map(node, parts), value.palette and value.palette.mode]
        if isinstance(value, Path):
            return ["path", str(value)]
        if isinstance(value, torch.Tensor) and kind.__module__.startswith(_TV_TENSORS):
            settings = {name: getattr(item, "name", item) for name, item in vars(value).items()}
            return ["tv", kind.__name__, node(value.as_subclass(torch.Tensor)), node(settings)]
        return ["other", node(other(value))]

    return json.dumps(node(value), separators=(",", ":")).encode(), arrays


def _has_frames(image: PIL.Image.Image) -> bool:
    """Whether later code may seek to another. A camera's MPO file is a photo with its previews."""
    return bool(getattr(image, "is_animated", False)) and image.format != "MPO"


def _attributes(image: PIL.Image.Image) -> dict[str, object]:
    """What a loaded image has beside its pixels, such as its EXIF data and its colour profile."""

    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        if isinstance(value, numbers.Rational) and not isinstance(value, int):  # a TIFF's resolution
            return float(value)
        return str.__str__(value) if isinstance(value, str) else value

    info = {name: plain(value) for name, value in image.info.items()}
    return {"info": info, "format": image.format} | ({"filename": image.filename} if hasattr(image, "filename") else {})


def pack(value: object) -> NDArray[np.uint8]:
    tree, arrays = flatten(value)
    parts: list[Any] = [_LENGTH.pack(len(tree)), tree, bytes(-(_LENGTH.size + len(tree)) % _ALIGNMENT)]
    for array in arrays:
        parts += [array.data, bytes(-array.size % _ALIGNMENT)]
    return np.frombuffer(b"".join(parts), np.uint8)


def unpack(packed: NDArray[np.uint8], lend: Callable[[Any, Array], object] | None = None) -> Any:
    """The value, with arrays of its own. If it is a dict, `lend(name, view)` makes each entry that is a tensor."""
    end = _LENGTH.size + _LENGTH.unpack_from(packed.data)[0]
    tree = json.loads(packed[_LENGTH.size : end].tobytes())

    def view(dtype: str, shape: list[int]) -> Array:
        nonlocal end
        array = np.frombuffer(packed.data, dtype, math.prod(shape), start := end + -end % _ALIGNMENT)
        end = start + array.nbytes
        return array.reshape(shape)

    def value(node: Any, lender: Callable[[Any, Array], object] | None = None) -> Any:
        if type(node) is not list:
            return node
        kind, *parts = node
        if kind == "dict":
            result = {}
            for name, part in zip(parts[::2], parts[1::2], strict=True):
                name = value(name)
                is_tensor = type(part) is list and part[0] == "tensor"
                result[name] = lender(name, view(*part[1:])) if lender and is_tensor else value(part)
            return result
        if kind in _FROM_ARRAY:
            return _FROM_ARRAY[kind](view(*parts))
        return _FROM_PARTS[kind](*map(value, parts))

    return value(tree, lend)


def _pil(
    mode: str,
    size: tuple[int, int],
    data: bytes,
    palette: list[int] | None,
    attributes: dict[str, object],
    palette_mode: str,
) -> PIL.Image.Image:
    image = PIL.Image.frombytes(mode, size, data)
    if palette:
        image.putpalette(palette, palette_mode)
    for name, value in attributes.items():
        setattr(image, name, value)
    return image


def _data_path(text: str, attributes: dict[str, object]) -> DataPath:
    path = DataPath(text)
    vars(path).update(attributes)
    return path


def _tv_tensor(name: str, tensor: torch.Tensor, settings: dict[str, object]) -> object:
    """The code that made it is part of this pipe, so torchvision has been imported."""
    return getattr(sys.modules[_TV_TENSORS], name)(tensor, **settings)


_FROM_ARRAY: dict[str, Callable[[Array], object]] = {
    "tensor": lambda array: torch.from_numpy(array.copy()),
    "bfloat16": lambda array: torch.from_numpy(array.copy()).view(torch.bfloat16),
    "bytes": np.ndarray.tobytes,
    "array": np.ndarray.copy,
    "number": lambda array: array[()],
}
_FROM_PARTS: dict[str, Callable[..., object]] = {
    "list": lambda *parts: list(parts),
    "tuple": lambda *parts: parts,
    "path": Path,
    "data path": _data_path,
    "pil": _pil,
    "tv": _tv_tensor,
}
