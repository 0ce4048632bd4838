"""Turns a user's sample into a canvas's plain fields and back, and finds fields that a transform left behind."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import PipelineError, SampleTypeError
from pixelpipe.fields import Sample, is_spatial, kind_of, of_kind
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.functional.boxes import convert_bounding_box_format
from pixelpipe.transforms.scripting import Picture

_KIND_OF_TYPE = {
    "Image": "image",
    "Video": "image",
    "Mask": "segmentation",
    "BoundingBoxes": "boxes",
    "KeyPoints": "keypoints",
}
UPRIGHT_FORMATS = ("XYXY", "XYWH", "CXCYWH")


def kind_of_type(kind: type) -> str | None:
    """What one of torchvision's `tv_tensors` declares itself to be."""
    if kind is Tensor or not issubclass(kind, Tensor):
        return None
    names = (base.__name__ for base in kind.__mro__ if base.__module__.startswith("torchvision.tv_tensors"))
    return next((_KIND_OF_TYPE[name] for name in names if name in _KIND_OF_TYPE), None)


def kinds_by_type(sample: Mapping[Any, Any], declared: dict[str, str]) -> dict[str, str]:
    """The kinds of the `tv_tensors` that neither a declaration nor their names give one."""
    found = {}
    for name, value in sample.items():
        kind = kind_of_type(type(value))
        if kind and isinstance(name, str) and name not in declared and not is_spatial(kind_of(name, declared)):
            found[name] = kind
    boxes = of_kind("boxes", list(sample), {**declared, **found}) if found else []
    for name, kind in found.items():
        # torchvision has one type for both kinds of mask, and tells them apart in the same way.
        if kind == "segmentation" and boxes and sample[name].dim() == 3 and len(sample[name]) == len(sample[boxes[0]]):
            found[name] = "masks"
    return found


def box_format(value: Tensor) -> str:
    return str(getattr(getattr(value, "format", None), "name", "XYXY"))


def as_plain(value: Tensor) -> Tensor:
    """One of the `tv_tensors` as a plain tensor. Boxes become XYXY."""
    if not kind_of_type(type(value)):
        return value
    plain, form = value.as_subclass(Tensor), box_format(value)
    return plain if form == "XYXY" else convert_bounding_box_format(plain.float(), form, "XYXY")


def _as_tensor(name: str, kind: str, value: object) -> Tensor:
    if type(value) is Tensor:
        return value
    if isinstance(value, Tensor):
        if (form := box_format(value)) not in UPRIGHT_FORMATS:
            raise PipelineError(f"{name} are {form}, but transforms move only upright boxes: convert them to XYXY")
        return as_plain(value)
    if isinstance(value, (list, tuple)) and any(isinstance(item, Tensor) for item in value):
        raise SampleTypeError(
            f"{name} is a list of tensors, as in a batch: transform samples that have {name} one by one"
        )
    if not isinstance(value, (np.ndarray, Image.Image, list, tuple)):
        raise SampleTypeError(
            f"{name} must be a tensor, but is a {type(value).__name__}: decode it first, or rename it"
        )
    if kind == "map" and isinstance(value, Image.Image):
        return convert.to_image(value)
    return torch.tensor(np.array(value))


def as_tensors(sample: Mapping[str, object], declared: dict[str, str]) -> Sample:
    """A copy of the sample in which each field that moves, other than an image, is a plain tensor."""
    fields = dict(sample)
    for kind in ("boxes", "masks", "segmentation", "keypoints", "map"):
        for name in of_kind(kind, list(fields), declared):
            fields[name] = _as_tensor(name, kind, fields[name])
    return fields


def wrapped_like(original: Tensor, value: object, size: list[int]) -> object:
    """`value` as the kind of `tv_tensor` that `original` is, so that the next transform knows it too."""
    if not (isinstance(value, Tensor) and kind_of_type(type(original))):
        return value
    value = value.as_subclass(type(original))
    vars(value).update(vars(original))
    if hasattr(original, "canvas_size"):
        vars(value)["canvas_size"] = tuple(size)
    if box_format(original) != "XYXY":
        vars(value)["format"] = type(vars(original)["format"]).XYXY
    return value


def holds_typed(value: Any) -> bool:
    """Whether it is a dict, list or tuple with one of the `tv_tensors` somewhere inside."""
    if type(value) not in (dict, list, tuple):
        return False
    items = value.values() if type(value) is dict else value
    return any(kind_of_type(type(item)) or holds_typed(item) for item in items)


class UnpackedSample:
    """A sample on a `canvas`. Dicts and lists of `tv_tensors` in it become fields, named like "target.boxes"."""

    def __init__(self, sample: Mapping[str, object], declared: dict[str, str]) -> None:
        self._flat: Sample = dict(sample)
        self._declared = dict(declared)
        self._nested: list[tuple[str, type, list[object]]] = []
        for name, value in sample.items():
            if isinstance(name, str) and name not in declared and kind_of(name, declared) == "value":
                self._flatten(name, value)
        self.typed = kinds_by_type(self._flat, declared)
        self._declared.update(self.typed)
        self.canvas = Canvas(as_tensors(self._flat, self._declared), self._declared)

    def _flatten(self, name: str, value: Any) -> None:
        if not holds_typed(value):
            return
        del self._flat[name]
        items = dict(value if type(value) is dict else enumerate(value))
        for key, item in items.items():
            self._flat[f"{name}.{key}"] = item
            if (kind := kind_of(str(key), self._declared)) != "value":
                self._declared[f"{name}.{key}"] = kind
            else:
                self._flatten(f"{name}.{key}", item)
        self._nested.append((name, type(value), list(items)))

    def repack(self, wraps: bool) -> Sample:
        """The canvas's fields in the sample's own nesting and, if `wraps`, with its `tv_tensor` types."""
        fields: Sample = self.canvas.fields
        if VISIBLE in fields and VISIBLE not in self._flat:
            del fields[VISIBLE]
        if self.canvas.has_views:
            return fields
        for name in self.typed if wraps else ():
            if name in fields:
                fields[name] = wrapped_like(self._flat[name], fields[name], self.canvas.rasters.size())
        for name, kind, keys in self._nested:
            items = {key: fields.pop(f"{name}.{key}") for key in keys if f"{name}.{key}" in fields}
            fields[name] = items if kind is dict else kind(items.values())
        return fields


def has_size(value: Picture, size: list[int]) -> bool:
    """Whether a value holds something for each pixel of an image of this size."""
    if isinstance(value, Tensor):
        return list(value.shape[-2:]) == size or list(value.shape[-3:-1]) == size
    if isinstance(value, np.ndarray):
        return size in (list(value.shape[-2:]), list(value.shape[-3:-1]))
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value[:1]
        return any(has_size(item, size) for item in items)
    return isinstance(value, Image.Image) and [value.height, value.width] == size


def check_left_behind(canvas: Canvas) -> None:
    """Refuses a field of no declared kind that had the image's size, and was left behind when that moved."""
    if len(canvas.rasters.size_before) > 0 and not canvas.has_views:
        for name, value in canvas.fields.items():
            undeclared = isinstance(name, str) and name not in canvas.declared and name != "to_original"
            if undeclared and kind_of(name, canvas.declared) == "value" and has_size(value, canvas.rasters.size_before):
                raise PipelineError(left_behind_message(name))


def left_behind_message(name: str) -> str:
    return (
        f"'{name}' has the image's height and width, but no kind, so it would not move with the image. If it should, "
        "declare it as an image, a map or a segmentation: use pipe.declare(...), T.Compose([...], declare=...) or "
        "torchvision's tv_tensors. If it should not, declare it as a value"
    )
