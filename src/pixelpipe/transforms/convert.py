"""Changes of type and scale. They touch only images, unless a dict asks for more."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import SampleTypeError, TransformError
from pixelpipe.transforms import arguments
from pixelpipe.transforms.base import NO_KERNEL, Transform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert, inputs
from pixelpipe.transforms.functional.dtypes import check_range
from pixelpipe.transforms.scripting import Column, Floats, Picture


def _dtype(value: object) -> torch.dtype:
    if not isinstance(value, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype such as torch.float32, but is {value!r}")
    return value


class ToDtype(Transform):
    """Converts the image. With `scale`, white stays white: 255 in uint8 is 1.0 in floats.

    A dict such as `{"image": torch.float32, "segmentation": torch.int64}` converts masks too, without scaling.
    """

    _added: ClassVar[dict[str, object]] = {"tensors_only": False}

    def __init__(self, dtype: torch.dtype | Mapping[Any, torch.dtype | None], scale: bool = False) -> None:
        super().__init__()
        image, mask = arguments.by_kind("dtype", dtype) if isinstance(dtype, Mapping) else (_dtype(dtype), None)
        self.dtype = None if image is None else _dtype(image)
        self.mask_dtype = None if mask is None else _dtype(mask)
        self.scale = bool(scale)
        self.tensors_only = False  # whether it passes PIL images and arrays on, as torchvision's does

    def _run(self, canvas: Canvas, keys: Column) -> None:
        if self.dtype is not None:
            canvas.to_dtype(self.dtype, self.scale, self.tensors_only)
        if self.mask_dtype is not None:
            canvas.rasters.cast_masks(self.mask_dtype)

    def extra_repr(self) -> str:
        if self.mask_dtype is None:
            return super().extra_repr()
        return f"dtype={dict(image=self.dtype, segmentation=self.mask_dtype)}, scale={self.scale}"  # noqa: C408


class ConvertImageDtype(ToDtype):
    """`ToDtype` with `scale=True`."""

    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(dtype, scale=True)


class ToTensor(Transform):
    """An 8-bit PIL image, array or tensor to a float32 tensor from 0 to 1."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.to_tensor()


class ToImage(Transform):
    """A PIL image or an H×W×C array to a C×H×W tensor with the same values. A tensor stays as it is."""

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.to_image()


class PILToTensor(ToImage):
    """The same as `ToImage`."""


class ToPureTensor(Transform):
    """Makes a call return plain tensors for the `tv_tensors` that it was given."""

    _unwraps = True

    def _run(self, canvas: Canvas, keys: Column) -> None:
        pass


class ToPILImage(Transform):
    """A tensor or an array to a PIL image. Floats run from 0 to 1."""

    _unfused = NO_KERNEL

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = arguments.choice("mode", mode, [None, *Image.MODES])

    def _run(self, canvas: Canvas, keys: Column) -> None:
        for name in canvas.images():
            if self.mode != "F":
                check_range("ToPILImage", canvas.fields[name])
            picture: Picture = convert.to_pil_image(canvas.fields[name], self.mode)
            canvas.fields[name] = picture

    def __prepare_scriptable__(self) -> "ToPILImage":
        raise cannot_script("T.ToPILImage", "produces a PIL image")


class Normalize(Transform):
    """(image - mean) / std, for each channel of a float image. The input is never changed."""

    def __init__(self, mean: Floats, std: Floats, inplace: bool = False) -> None:
        super().__init__()
        self.mean = arguments.floats("mean", mean)
        self.std = arguments.floats("std", std, None if len(self.mean) == 1 else (1, len(self.mean)))
        if 0 in self.std:
            raise ValueError(f"std is {std}, but dividing by zero is not possible")
        self.inplace = bool(inplace)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.normalize(self.mean, self.std)


class LinearTransformation(Transform):
    """Flattens a float image, subtracts `mean_vector` and multiplies by a square matrix, as whitening does."""

    _unfused = NO_KERNEL

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor) -> None:
        super().__init__()
        matrix, mean = torch.as_tensor(transformation_matrix), torch.as_tensor(mean_vector)
        if mean.dim() != 1 or matrix.shape != (len(mean), len(mean)):
            raise ValueError(
                "transformation_matrix must be D×D and mean_vector D, "
                f"but their shapes are {list(matrix.shape)} and {list(mean.shape)}"
            )
        self.transformation_matrix = torch.nn.Buffer(matrix)
        self.mean_vector = torch.nn.Buffer(mean)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        for name in canvas.images():
            canvas.fields[name] = self._multiplied(convert.to_image(canvas.fields[name]))

    def _multiplied(self, image: Tensor) -> Tensor:
        channels, height, width = inputs.get_dimensions(image)
        if not image.is_floating_point():
            raise SampleTypeError("LinearTransformation needs a float image: put T.ToDtype(torch.float32) before it")
        if channels * height * width != len(self.mean_vector):
            raise TransformError(
                f"the matrix is for {len(self.mean_vector)} values, but the image is {channels}×{height}×{width}"
            )
        flat = image.flatten(-3) - self.mean_vector.to(image)
        return (flat @ self.transformation_matrix.to(image)).reshape(image.shape)

    def extra_repr(self) -> str:
        count = len(self.mean_vector)
        return f"transformation_matrix=<{count}×{count}>, mean_vector=<{count}>"
