"""What a transform acts on. `Canvas` is one sample, changed at once; `BatchCanvas` records the same calls for many."""

import torch
from torch import Tensor

from pixelpipe.transforms import columns as C
from pixelpipe.transforms import draws, layout
from pixelpipe.transforms.aliases import Column, Picture, Value, is_scripting
from pixelpipe.transforms.eager.annotations import Annotations
from pixelpipe.transforms.functional import color, convert, filters, geometry, inputs, resizing, warp
from pixelpipe.transforms.functional.tensor.convert import channel_values, white


class Canvas:
    """An image and its sample's other fields. Arguments are columns of one value.

    A transform that touches `image` or `annotations` itself works like any other, but is not fused.
    """

    def __init__(self, image: Picture, fields: dict[str, Tensor]) -> None:
        self.image = image
        self.annotations = Annotations(fields)
        self.views: dict[str, Tensor] = {}

    def sample(self) -> dict[str, Tensor]:
        fields = self.annotations.fields
        if len(self.views) == 0:
            fields["image"] = self.image
        elif "image" in fields:
            del fields["image"]
        fields.update(self.views)
        return fields

    def check(self) -> None:
        inputs.check_image(self.image)

    def size(self) -> tuple[Column, Column]:
        height, width = self._size()
        return C.column(height), C.column(width)

    def _size(self) -> list[int]:
        return inputs.get_size(self.image)

    def channels(self) -> int:
        return inputs.get_num_channels(self.image)

    def white(self) -> float:
        image = self.image
        return white(image.dtype) if isinstance(image, Tensor) else 255.0

    def begin(self, mask: Column) -> bool:
        """Whether `mask` picks any sample. If so, operations reach only those until `end`, which must be called."""
        return C.any_of(mask)

    def end(self) -> None:
        pass

    def first(self, mask: Column, values: list[Column]) -> list[int]:
        """For an error's message: `values` at the first sample that `mask` picks, or nothing."""
        found: list[int] = []
        return [C.whole(value) for value in values] if C.any_of(mask) else found

    def crop(self, top: Value, left: Value, height: Value, width: Value) -> None:
        y, x, rows, columns = C.whole(top), C.whole(left), C.whole(height), C.whole(width)
        if self.annotations.any_spatial():
            self.annotations.crop(self._size(), y, x, rows, columns)
        self.image = geometry.crop(self.image, y, x, rows, columns)

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        if self.annotations.any_spatial():
            self.annotations.resize(self._size(), C.whole(height), C.whole(width), mode)
        self.image = resizing.resize_to(self.image, C.whole(height), C.whole(width), mode, antialias)

    def flip(self, horizontal: bool) -> None:
        if self.annotations.any_spatial():
            self.annotations.flip(self._size(), horizontal)
        self.image = geometry.horizontal_flip(self.image) if horizontal else geometry.vertical_flip(self.image)

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        """`margins` are left, top, right and bottom, and none is negative."""
        sides = [C.whole(margin) for margin in margins]
        if self.annotations.any_spatial():
            self.annotations.pad(self._size(), sides, mode, mask_fill)
        self.image = geometry.pad(self.image, sides, fill, mode)

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        if self.annotations.any_spatial():
            self.annotations.affine(self._size(), warp.reals(matrix), C.whole(height), C.whole(width), mask_fill)
        self.image = warp.warp(self.image, warp.reals(matrix), C.whole(height), C.whole(width), mode, fill)

    def brightness(self, factor: Value) -> None:
        self.image = color.adjust_brightness(self.image, C.real(factor))

    def contrast(self, factor: Value) -> None:
        self.image = color.adjust_contrast(self.image, C.real(factor))

    def saturation(self, factor: Value) -> None:
        self.image = color.adjust_saturation(self.image, C.real(factor))

    def hue(self, turn: Value) -> None:
        self.image = color.adjust_hue(self.image, C.real(turn))

    def sharpness(self, factor: Value) -> None:
        self.image = filters.adjust_sharpness(self.image, C.real(factor))

    def posterize(self, bits: Value) -> None:
        self.image = color.posterize(self.image, C.whole(bits))

    def solarize(self, threshold: Value) -> None:
        self.image = color.solarize(self.image, C.real(threshold))

    def invert(self) -> None:
        self.image = color.invert(self.image)

    def autocontrast(self) -> None:
        self.image = color.autocontrast(self.image)

    def equalize(self) -> None:
        self.image = color.equalize(self.image)

    def grayscale(self, channels: int) -> None:
        self.image = color.rgb_to_grayscale(self.image, channels)

    def to_rgb(self) -> None:
        self.image = color.grayscale_to_rgb(self.image)

    def permute(self, order: list[Column]) -> None:
        self.image = color.permute_channels(self.image, [C.whole(index) for index in order])

    def blur(self, size: list[int], sigma: Column) -> None:
        self.image = filters.gaussian_blur(self.image, size, [C.real(sigma)])

    def erase(
        self, top: Value, left: Value, height: Value, width: Value, value: list[float] | None, keys: Column
    ) -> None:
        """A `value` of None is normal noise."""
        image, rows, columns = convert.to_image(self.image), C.whole(height), C.whole(width)
        if value is None:
            patch = draws.normal_field(keys, [self.channels(), rows, columns], image.device)
            patch = patch if image.is_floating_point() else patch.long()
        else:
            patch = channel_values("value", value, image)
        self.image = geometry.erase(self.image, C.whole(top), C.whole(left), rows, columns, patch)

    def to_image(self) -> None:
        self.image = convert.to_image(self.image)

    def to_tensor(self) -> None:
        self.image = convert.to_tensor(self.image)

    def to_dtype(self, dtype: torch.dtype, scale: bool) -> None:
        self.image = convert.to_dtype(self.image, dtype, scale)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        self.image = convert.normalize(self.image, mean, std)

    def cast_maps(self, dtype: torch.dtype) -> None:
        self.annotations.cast_maps(self._size(), dtype)

    def clamps(self) -> bool:
        return self.annotations.clamps

    def set_clamping(self, clamps: bool) -> None:
        self.annotations.clamps = clamps

    def clamp_boxes(self) -> None:
        height, width = self._size()
        self.annotations.clamp_boxes(height, width)

    def sanitize_boxes(self, min_size: float, min_area: float) -> None:
        if "boxes" in self.annotations.fields:
            height, width = self._size()
            self.annotations.keep(layout.sound_boxes(self.annotations.edges(), height, width, min_size, min_area))

    def boxes(self) -> list[Column]:
        """Each sample's boxes, as float64 of shape 4×M."""
        edges = torch.zeros(4, 0)
        if "boxes" in self.annotations.fields:
            edges = torch.stack(self.annotations.edges()).detach().cpu()
        return [edges.double() if is_scripting() else edges.double().numpy()]

    def keep(self, masks: list[Column]) -> None:
        """Drops objects: `masks` are for the entries of `boxes()`."""
        if "boxes" in self.annotations.fields:
            self.annotations.keep(torch.as_tensor(masks[0]))
