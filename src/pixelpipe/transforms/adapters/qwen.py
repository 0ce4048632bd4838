"""The steps of Qwen2-VL's image processor: a resize under a budget of pixels, and patches with their grid."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.image import _core
from pixelpipe.transforms import arguments
from pixelpipe.transforms import columns as C
from pixelpipe.transforms.base import Transform, cannot_script
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional import convert
from pixelpipe.transforms.interpolation import Mode
from pixelpipe.transforms.resizing import Resizing
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Array


class ResizeToBudget(Resizing):
    """Resizes each side to its nearest `multiple`, after scaling the image to have from `least` to `most` pixels."""

    def __init__(self, multiple: int, least: int, most: int, interpolation: Mode) -> None:
        super().__init__(interpolation, True)
        self.multiple = arguments.integer("patch_size × merge_size", multiple, 1)
        self.least = arguments.integer("min_pixels", least, 1)
        self.most = arguments.integer("max_pixels", most, 1)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        rows, columns = canvas.size()
        is_thin = C.maximum(rows, columns) > C.minimum(rows, columns) * 200
        canvas.reject(is_thin, "the image is {}×{}, but Qwen's processor takes none whose sides differ over 200 times")
        step = self.multiple
        area = C.rounded(rows / step) * C.rounded(columns / step) * (step * step)
        shrink, growth = C.sqrt(rows * columns / self.most), C.sqrt(C.column(self.least) / (rows * columns))
        sides = []
        for side in [rows, columns]:
            fewer, more = C.maximum(C.floor(side / shrink / step), 1), -C.floor(-(side * growth / step))
            sides.append(
                C.where(area > self.most, fewer, C.where(area < self.least, more, C.rounded(side / step))) * step
            )
        canvas.resize(sides[0], sides[1], self.interpolation, self.antialias)


class MergedPatches(Transform):
    """Replaces the image with a dict of its normalised `pixel_values` and their `image_grid_thw`.

    A patch is a row, with `frames` copies of each channel. Patches are listed in squares of `merge` by `merge`.
    """

    _unfused = "is native only as the last step, on uint8"

    def __init__(self, side: int, merge: int, frames: int, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.side = arguments.integer("patch_size", side, 1, 4096)
        self.merge = arguments.integer("merge_size", merge, 1, 4096)
        self.frames = arguments.integer("temporal_patch_size", frames, 1, 4096)
        self.mean, self.std = list(mean), list(std)

    def _run(self, canvas: Canvas, keys: Column) -> None:
        canvas.image = self.patchify(convert.to_image(canvas.image))

    def patchify(self, image: Tensor) -> dict[str, Tensor]:
        rows, columns = self.grid(image.shape)
        values = convert.normalize(image.float(), self.mean, self.std)
        squares = values.reshape(
            -1, rows // self.merge, self.merge, self.side, columns // self.merge, self.merge, self.side
        )
        patches = squares.permute(1, 4, 2, 5, 0, 3, 6).reshape(rows * columns, len(image), 1, -1)
        return _result(patches.repeat(1, 1, self.frames, 1).flatten(1), rows, columns)

    def patchify_natively(
        self, images: list[NDArray[np.uint8]], empty: Callable[[tuple[int, ...], DTypeLike], Array]
    ) -> list[dict[str, Tensor]]:
        """`patchify` for contiguous uint8 images of one number of channels, into memory from `empty`."""
        grids, channels = [self.grid(image.shape) for image in images], len(images[0])
        outputs = [
            empty((rows * columns, channels * self.frames * self.side**2), np.float32) for rows, columns in grids
        ]
        mean, std = (np.resize(values, channels).astype(np.float64) for values in (self.mean, self.std))
        _core.write_patches(images, outputs, self.side, self.merge, self.frames, mean, std)
        return [_result(torch.from_numpy(values), *grid) for values, grid in zip(outputs, grids, strict=True)]

    def grid(self, shape: Sequence[int]) -> tuple[int, int]:
        """How many rows and columns of patches an image has."""
        square = self.side * self.merge
        if len(shape) != 3 or shape[1] % square or shape[2] % square:
            raise TransformError(f"patches need a C×H×W image whose sides are multiples of {square}, not {list(shape)}")
        if not {len(self.mean), len(self.std)} <= {1, shape[0]}:
            raise TransformError(f"image_mean and image_std do not fit an image of {shape[0]} channels")
        return shape[1] // self.side, shape[2] // self.side

    def __prepare_scriptable__(self) -> "MergedPatches":
        raise cannot_script("Qwen's processor", "produces a dict")


def _result(patches: Tensor, rows: int, columns: int) -> dict[str, Tensor]:
    return {"pixel_values": patches, "image_grid_thw": torch.from_numpy(np.array([[1, rows, columns]], np.int64))}
