"""How the fields that hold pixels move: images, maps, segmentations and instance masks.

Arguments are in the first image's pixels. A further image or a map may be a whole `scale` times as large.
"""

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.fields import is_depth, kind_of, of_kind
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional import inputs
from pixelpipe.transforms.functional.convert import same_form_as, to_image
from pixelpipe.transforms.functional.dtypes import value_bits, white
from pixelpipe.transforms.functional.geometry import crop_kernel, flip_kernel, pad_kernel
from pixelpipe.transforms.functional.resizing import resize_kernel
from pixelpipe.transforms.functional.sampling import elastic_kernel, warp_kernel
from pixelpipe.transforms.scripting import Column, Picture, Value


def size_message(name: str, kind: str, shape: list[int], size: list[int]) -> str:
    if kind in ["image", "map"]:
        return (
            f"{name} has shape {shape}, but must end in the first image's height and width, {size}, or a whole "
            "multiple of both: make the smallest image the first, or transform them apart"
        )
    return f"{name} has shape {shape}, but must end in the image's height and width, {size}"


def fill_message(name: str, fill: list[float] | None, dtype: torch.dtype) -> str:
    """Why a field of this type cannot be filled so, or nothing if it can."""
    if fill is None or value_bits(dtype) < 2:
        return ""
    highest = white(dtype)
    lowest = 0.0 if dtype in [torch.uint8, torch.uint16] else -highest - 1
    if min(fill) >= lowest and max(fill) <= highest:
        return ""
    return f"fill is {fill}, but {name} holds {lowest} to {highest}: use a fill in that range, or a wider type"


def mode_for(name: str, kind: str, mode: str, dtype: torch.dtype, warp: bool) -> str:
    """How a field is interpolated when the image is resized, or in a `warp`, by `mode`."""
    if kind == "map" and is_depth(name) and "nearest" not in mode:
        return "nearest" if warp else "nearest-exact"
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
    """Moves the pixels among `fields`. `images` names those of that kind, and `others` all but the first image."""

    def __init__(self, fields: dict[str, Tensor], declared: dict[str, str]) -> None:
        names = list(fields.keys())
        self.fields = fields
        self.declared = declared
        self.images = of_kind("image", names, declared)
        self.others = self.images[1:]
        for kind in ["map", "masks", "segmentation"]:
            self.others += of_kind(kind, names, declared)
        self.size_before: list[int] = []  # the first image's size before it first moved; empty until then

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
            raise TransformError(size_message(name, kind, shape, size))
        return scale

    def crop(self, top: Value, left: Value, height: Value, width: Value) -> None:
        y, x, rows, columns = C.to_int(top), C.to_int(left), C.to_int(height), C.to_int(width)
        for name, s in self._scales(rows, columns):
            self._put(name, crop_kernel(self._get(name), y * s, x * s, rows * s, columns * s))

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        rows, columns = C.to_int(height), C.to_int(width)
        for name, s in self._scales(rows, columns):
            self._put(
                name, resize_kernel(self._get(name), rows * s, columns * s, self._mode(name, mode, False), antialias)
            )

    def flip(self, horizontal: bool) -> None:
        for name, _ in self._scales(0, 0):
            self._put(name, flip_kernel(self._get(name), horizontal))

    def transpose(self) -> None:
        for name, _ in self._scales(0, 0):
            image = self.fields[name]
            if isinstance(image, Tensor):
                self.fields[name] = image.transpose(-2, -1).contiguous()
            else:
                self.fields[name] = image.transpose(Image.Transpose.TRANSPOSE)

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        left, top, right, bottom = [C.to_int(margin) for margin in margins]
        height, width = self.size()
        for name, s in self._scales(height + top + bottom, width + left + right):
            image, sides = self._get(name), [left * s, top * s, right * s, bottom * s]
            if mode == "reflect" and s > 1:
                planes = _reflect_blocks(to_image(image), -2, sides[1], sides[3], s)
                self._put(name, same_form_as(_reflect_blocks(planes, -1, sides[0], sides[2], s), image))
            else:
                own_fill = self._fill(name, fill, mask_fill) if mode == "constant" else None
                # A mirrored copy of an object has no box, so it gets no mask either.
                own_mode = "constant" if kind_of(name, self.declared) == "masks" else mode
                self._put(name, pad_kernel(image, sides, own_fill, own_mode))

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        rows, columns = C.to_int(height), C.to_int(width)
        for name, s in self._scales(rows, columns):
            terms, own_fill = C.to_floats(layout.enlarged(matrix, C.column(s))), self._fill(name, fill, mask_fill)
            warped = warp_kernel(self._get(name), terms, rows * s, columns * s, self._mode(name, mode, True), own_fill)
            self._put(name, warped)

    def elastic(self, displacement: Tensor, mode: str, fill: list[float] | None, mask_fill: float) -> None:
        height, width = self.size()
        for name, s in self._scales(0, 0):
            shifts = resize_kernel(displacement.permute(0, 3, 1, 2), height * s, width * s, "bilinear", False)
            shifts, own_fill = shifts.permute(0, 2, 3, 1), self._fill(name, fill, mask_fill)
            self._put(name, elastic_kernel(self._get(name), shifts, self._mode(name, mode, True), own_fill))

    def cast_masks(self, dtype: torch.dtype) -> None:
        for name in self.others:
            if kind_of(name, self.declared) in ["masks", "segmentation"]:
                self.fields[name] = self.fields[name].to(dtype)

    def _scales(self, height: int, width: int) -> list[tuple[str, int]]:
        """Checks the fields for a step that makes an image of this size, and gives the name and scale of each."""
        size = self.size()
        if len(self.size_before) == 0:
            self.size_before = size
        if not torch.compiler.is_compiling():  # noqa: SIM102 (a symbolic size cannot be compared)
            if height * width > max(layout.most_pixels(), size[0] * size[1]):
                raise TransformError(layout.area_message(height, width))
        return [(name, self.scale(name)) for name in self.images[:1] + self.others]

    def _mode(self, name: str, mode: str, warp: bool) -> str:
        return mode_for(name, kind_of(name, self.declared), mode, _dtype(self.fields[name]), warp)

    def _fill(self, name: str, fill: list[float] | None, mask_fill: float) -> list[float] | None:
        if name not in self.images:
            fill = [mask_fill] if kind_of(name, self.declared) == "segmentation" else None
        fault = fill_message(name, fill, _dtype(self.fields[name]))
        if fault != "":
            raise TransformError(fault)
        return fill

    def _get(self, name: str) -> Picture:
        """A field as the kernels take it: with an axis of channels, and in a type that torch computes in."""
        value = self.fields[name]
        if name in self.images:
            return value
        return (value.int() if value.dtype == torch.uint16 else value)[None]

    def _put(self, name: str, value: Picture) -> None:
        if name not in self.images:
            dtype = self.fields[name].dtype
            value = value[0].clamp(0, 65535).to(dtype) if dtype == torch.uint16 else value[0]
        self.fields[name] = value
