"""How the fields that hold pixels move: images, maps, segmentations and instance masks.

Arguments are in the first image's pixels. A further image or a map may be a whole `scale` times as large.
"""

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.fields import kind_of, of_kind
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.aliases import Column, Picture, Value
from pixelpipe.transforms.functional import convert, geometry, inputs, resizing, warp
from pixelpipe.transforms.functional.tensor import geometry as tensor_geometry
from pixelpipe.transforms.functional.tensor import resizing as tensor_resizing
from pixelpipe.transforms.functional.tensor import warp as tensor_warp
from pixelpipe.transforms.functional.tensor.convert import value_bits, white


def size_fault(name: str, kind: str, shape: list[int], size: list[int]) -> str:
    if kind in ["image", "map"]:
        return (
            f"{name} has shape {shape}, but must end in the first image's height and width, {size}, or a whole "
            "multiple of both: make the smallest image the first, or transform them apart"
        )
    return f"{name} has shape {shape}, but must end in the image's height and width, {size}"


def fill_fault(name: str, fill: list[float] | None, dtype: torch.dtype) -> str:
    """Why a field of this type cannot be filled so, or nothing if it can."""
    if fill is None or value_bits(dtype) < 2:
        return ""
    highest = white(dtype)
    lowest = 0.0 if dtype in [torch.uint8, torch.uint16] else -highest - 1
    if min(fill) >= lowest and max(fill) <= highest:
        return ""
    return f"fill is {fill}, but {name} holds {lowest} to {highest}: use a fill in that range, or a wider type"


def mode_for(kind: str, mode: str, dtype: torch.dtype) -> str:
    """How a field is interpolated when the image is by `mode`."""
    if mode == "centred":  # masks are sampled at their pixels' centres, which keeps them nearest their boxes
        return "bilinear" if kind in ["image", "map"] and dtype != torch.bool else "nearest-exact"
    if kind == "image" or mode in ["nearest-exact", "pillow-nearest"]:
        return mode
    if kind != "map" or dtype == torch.bool:
        return "nearest"
    return "bilinear" if mode in ["box", "hamming"] else mode.replace("pillow-", "")


def _dtype(value: Picture) -> torch.dtype:
    if isinstance(value, Tensor):
        return value.dtype
    return torch.float32 if value.mode == "F" else torch.int32 if value.mode.startswith("I") else torch.uint8


def _reflect_blocks(image: Tensor, axis: int, before: int, after: int, scale: int) -> Tensor:
    """Reflects about the outermost pixel of the first image, which here is `scale` pixels wide."""
    count = image.shape[axis] // scale
    period = max(2 * count - 2, 1)
    place = torch.arange(-before, image.shape[axis] + after, device=image.device) % (period * scale)
    return image.index_select(axis, torch.where(place < count * scale, place, (period + 1) * scale - 1 - place))


class Rasters:
    """`images` are the fields of that kind, and `others` all the fields here but the first image."""

    def __init__(self, fields: dict[str, Tensor], declared: dict[str, str]) -> None:
        names = list(fields.keys())
        self.fields = fields
        self.declared = declared
        self.images = of_kind("image", names, declared)
        self.others = self.images[1:]
        for kind in ["map", "masks", "segmentation"]:
            self.others += of_kind(kind, names, declared)
        self.size_before: list[int] = []  # the image's, once it has been moved

    def size(self) -> list[int]:
        return inputs.get_size(self.fields[self.images[0]])

    def scale(self, name: str) -> int:
        """How many of a field's pixels lie along one of the first image's."""
        if name == self.images[0]:
            return 1
        value, kind, size = self.fields[name], kind_of(name, self.declared), self.size()
        shape = inputs.get_dimensions(value) if kind == "image" else list(value.shape)
        if kind != "image" and len(shape) > 0 and shape[0] == 0:
            self.fields[name] = value.reshape(0, size[0], size[1])
            return 1
        scale = max(shape[-1] // size[1], 1) if kind in ["image", "map"] and len(shape) > 1 else 1
        if shape[-2:] != [size[0] * scale, size[1] * scale]:
            raise TransformError(size_fault(name, kind, shape, size))
        return scale

    def crop(self, top: Value, left: Value, height: Value, width: Value) -> None:
        y, x, rows, columns = C.whole(top), C.whole(left), C.whole(height), C.whole(width)
        for name, kind, s in self._layers(rows, columns):
            if kind == "image":
                self.fields[name] = geometry.crop(self.fields[name], y * s, x * s, rows * s, columns * s)
            else:
                self._put(name, tensor_geometry.crop(self._get(name), y * s, x * s, rows * s, columns * s))

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        rows, columns = C.whole(height), C.whole(width)
        for name, kind, s in self._layers(rows, columns):
            own = mode_for(kind, mode, _dtype(self.fields[name]))
            if kind == "image":
                self.fields[name] = resizing.resize_to(self.fields[name], rows * s, columns * s, own, antialias)
            else:
                self._put(name, tensor_resizing.resize(self._get(name), rows * s, columns * s, own, antialias))

    def flip(self, horizontal: bool) -> None:
        for name, kind, _ in self._layers(0, 0):
            image = self.fields[name]
            if kind == "image":
                self.fields[name] = geometry.horizontal_flip(image) if horizontal else geometry.vertical_flip(image)
            else:
                self._put(name, self._get(name).flip(-1 if horizontal else -2))

    def transpose(self) -> None:
        for name, _, _scale in self._layers(0, 0):
            image = self.fields[name]
            if isinstance(image, Tensor):
                self.fields[name] = image.transpose(-2, -1).contiguous()
            else:
                self.fields[name] = image.transpose(Image.Transpose.TRANSPOSE)

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        left, top, right, bottom = [C.whole(margin) for margin in margins]
        height, width = self.size()
        for name, kind, s in self._layers(height + top + bottom, width + left + right):
            sides = [left * s, top * s, right * s, bottom * s]
            ink = self._ink(name, kind, fill, mask_fill) if mode == "constant" else None
            if mode == "reflect" and s > 1:
                planes = convert.to_image(self.fields[name]) if kind == "image" else self._get(name)
                planes = _reflect_blocks(_reflect_blocks(planes, -2, sides[1], sides[3], s), -1, sides[0], sides[2], s)
                if kind == "image":
                    self.fields[name] = convert.as_kind(planes, self.fields[name])
                else:
                    self._put(name, planes)
            elif kind == "image":
                self.fields[name] = geometry.pad(self.fields[name], sides, ink, mode)
            else:
                # A mirrored copy of an object has no box, so it gets no mask either.
                own = "constant" if kind == "masks" else mode
                self._put(name, tensor_geometry.pad(self._get(name), sides, [0.0] if ink is None else ink, own))

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        rows, columns = C.whole(height), C.whole(width)
        for name, kind, s in self._layers(rows, columns):
            terms, ink = warp.reals(layout.enlarged(matrix, C.column(s))), self._ink(name, kind, fill, mask_fill)
            if kind == "image":
                self.fields[name] = warp.warp(self.fields[name], terms, rows * s, columns * s, mode, ink)
            else:
                own = mode_for(kind, mode, self.fields[name].dtype)
                self._put(name, tensor_warp.warp(self._get(name), terms, rows * s, columns * s, own, ink))

    def elastic(self, displacement: Tensor, mode: str, fill: list[float] | None, mask_fill: float) -> None:
        height, width = self.size()
        for name, kind, s in self._layers(0, 0):
            shifts = tensor_resizing.resize(displacement.permute(0, 3, 1, 2), height * s, width * s, "bilinear", False)
            shifts, ink = shifts.permute(0, 2, 3, 1), self._ink(name, kind, fill, mask_fill)
            if kind == "image":
                self.fields[name] = warp.elastic(self.fields[name], shifts, mode, ink)
            else:
                own = mode_for(kind, mode, self.fields[name].dtype)
                self._put(name, tensor_warp.elastic(self._get(name), shifts, own, ink))

    def cast_masks(self, dtype: torch.dtype) -> None:
        for name in self.others:
            if kind_of(name, self.declared) in ["masks", "segmentation"]:
                self.fields[name] = self.fields[name].to(dtype)

    def _layers(self, height: int, width: int) -> list[tuple[str, str, int]]:
        """The name, kind and scale of each field, for a step that makes an image of this size."""
        size = self.size()
        if len(self.size_before) == 0:
            self.size_before = size
        if not torch.compiler.is_compiling():  # noqa: SIM102 (a symbolic size cannot be compared)
            if height * width > max(layout.most_pixels(), size[0] * size[1]):
                raise TransformError(layout.area_fault(height, width))
        return [(name, kind_of(name, self.declared), self.scale(name)) for name in self.images[:1] + self.others]

    def _ink(self, name: str, kind: str, fill: list[float] | None, mask_fill: float) -> list[float] | None:
        ink = fill
        if kind != "image":
            ink = [mask_fill] if kind == "segmentation" else None
        fault = fill_fault(name, ink, _dtype(self.fields[name]))
        if fault != "":
            raise TransformError(fault)
        return ink

    def _get(self, name: str) -> Tensor:
        """A field that is not an image, with an axis of channels and in a type that torch has kernels for."""
        value = self.fields[name]
        return (value.int() if value.dtype == torch.uint16 else value)[None]

    def _put(self, name: str, value: Tensor) -> None:
        dtype = self.fields[name].dtype
        self.fields[name] = value[0].clamp(0, 65535).to(dtype) if dtype == torch.uint16 else value[0]
