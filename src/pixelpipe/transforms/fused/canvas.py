"""`Canvas`'s operations for a batch that is not decoded yet: pixels go to a `Program`, annotations move at once."""

from typing import Any

import numpy as np
import torch

from pixelpipe.image.program import Program
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.inputs import per_channel
from pixelpipe.transforms.fused.annotations import BatchAnnotations

_AS_IN_PROGRAM = frozenset(
    ["brightness", "contrast", "saturation", "hue", "sharpness", "posterize", "invert", "autocontrast", "equalize"]
)


class NotFusable(Exception):
    """Says why the native core cannot do what a transform asks."""


class BatchCanvas:
    """With no rows it takes every branch, which is how a plan finds out what can be fused."""

    def __init__(self, program: Program, annotations: BatchAnnotations | None = None) -> None:
        self.program = program
        self._annotations = annotations
        self._mask: Any = None
        self._outer: list[tuple[Any, Any]] = []

    def __getattr__(self, name: str) -> Any:
        if name in _AS_IN_PROGRAM:
            return getattr(self._on_bytes(), name)
        raise NotFusable("has no native kernel")

    def _on_bytes(self) -> Program:
        if self.program.is_float:
            raise NotFusable("follows the conversion to float, and its native kernel takes uint8: move it earlier")
        return self.program

    def _for_all(self) -> Program:
        if self._outer:
            raise NotFusable("changes the type or the channels of only some images")
        return self.program

    def check(self) -> None:
        pass

    def size(self) -> tuple[Any, Any]:
        return self.program.heights, self.program.widths

    def channels(self) -> int:
        return self.program.channels

    def white(self) -> float:
        return 255.0

    def begin(self, mask: Any) -> bool:
        mask = mask if self._mask is None else mask & self._mask
        if len(mask) and not np.count_nonzero(mask):
            return False
        context = self.program.where(mask)
        context.__enter__()
        self._outer.append((self._mask, context))
        self._mask = mask
        return True

    def end(self) -> None:
        self._mask, context = self._outer.pop()
        context.__exit__(None, None, None)

    def first(self, mask: Any, values: list[Any]) -> list[int]:
        mask = mask if self._mask is None else mask & self._mask
        return [int(value[mask][0]) for value in values] if np.count_nonzero(mask) else []

    def crop(self, top: Any, left: Any, height: Any, width: Any) -> None:
        if self._annotations is not None:
            for other, values in self._annotations.each(self._mask, *self.size(), top, left, height, width):
                other.crop(values[:2], *map(int, values[2:]))
            self._annotations.move(self._mask, [1, 0, -left, 0, 1, -top])
            self._annotations.clamp(self._mask, height, width)
        self._on_bytes().crop(top, left, height, width)

    def resize(self, height: Any, width: Any, mode: str, antialias: bool) -> None:
        if mode not in ("nearest", "nearest-exact", "bilinear", "bicubic"):
            raise NotFusable(f"has no native kernel for {mode} interpolation")
        if self._annotations is not None:
            rows, columns = self.size()
            for other, values in self._annotations.each(self._mask, rows, columns, height, width):
                other.resize(values[:2], int(values[2]), int(values[3]), mode)
            self._annotations.move(self._mask, [width / columns, 0, 0, 0, height / rows, 0])
        self._on_bytes().resize(height, width, mode, antialias)

    def flip(self, horizontal: bool) -> None:
        if self._annotations is not None:
            rows, columns = self.size()
            for other, size in self._annotations.each(self._mask, rows, columns):
                other.flip(size, horizontal)
            self._annotations.move(self._mask, [-1, 0, columns, 0, 1, 0] if horizontal else [1, 0, 0, 0, -1, rows])
        if horizontal:
            self.program.hflip()
        else:
            self.program.vflip()

    def pad(self, margins: list[Any], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        left, top, right, bottom = margins
        before = self.size()
        self._on_bytes().pad(left, top, right, bottom, mode, fill if fill and mode == "constant" else [0.0])
        if self._annotations is not None:
            for other, values in self._annotations.each(self._mask, *before, *margins):
                other.pad(values[:2], [int(value) for value in values[2:]], mode, mask_fill)
            self._annotations.move(self._mask, [1, 0, left, 0, 1, top])
            self.clamp_boxes()

    def affine(
        self, matrix: list[Any], height: Any, width: Any, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        if mode == "bicubic":
            raise NotFusable("has no native kernel for bicubic interpolation")
        if self._annotations is not None:
            for other, values in self._annotations.each(self._mask, *self.size(), height, width, *matrix):
                other.affine(values[:2], values[4:], int(values[2]), int(values[3]), mask_fill)
            self._annotations.move(self._mask, layout.inverse(matrix))
            self._annotations.clamp(self._mask, height, width)
        rows = np.empty((6, len(self.program)))
        for index, value in enumerate(matrix):
            rows[index] = value
        self._on_bytes().affine(rows.T, height, width, mode, fill)

    def solarize(self, threshold: Any) -> None:
        if np.count_nonzero(threshold > 255):
            raise NotFusable("has a threshold above white")
        self._on_bytes().solarize(threshold)

    def grayscale(self, channels: int) -> None:
        if channels != self.channels():
            self._for_all()
        self._on_bytes().grayscale(channels)

    def to_rgb(self) -> None:
        self._on_bytes()
        self._for_all().to_rgb()

    def permute(self, order: list[Any]) -> None:
        self._on_bytes().permute(np.array(order).T)

    def blur(self, size: list[int], sigma: Any) -> None:
        self._on_bytes().blur(size[0], size[1], sigma, sigma)

    def erase(self, top: Any, left: Any, height: Any, width: Any, value: list[float] | None, keys: Any) -> None:
        self.program.erase(top, left, height, width, value, keys)

    def to_image(self) -> None:
        pass

    def to_tensor(self) -> None:
        self.to_dtype(torch.float32, True)

    def to_dtype(self, dtype: torch.dtype, scale: bool) -> None:
        if dtype == (torch.float32 if self.program.is_float else torch.uint8):
            return
        if dtype != torch.float32:
            raise NotFusable(f"converts to {dtype}, and the native core only from uint8 to float32")
        self._for_all().to_float(1 / 255 if scale else 1.0)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        if not self.program.is_float:
            raise NotFusable("needs T.ToDtype(torch.float32, scale=True) before it")
        channels = self.channels()
        self._for_all().normalize(per_channel("mean", mean, channels), per_channel("std", std, channels))

    def cast_maps(self, dtype: torch.dtype) -> None:
        if self._annotations is not None:
            for other, size in self._annotations.each(self._mask, *self.size()):
                other.cast_maps(size, dtype)

    def clamps(self) -> bool:
        return True

    def set_clamping(self, clamps: bool) -> None:
        if not clamps:
            raise NotFusable("turns clamping off, and the fused path always clamps boxes")

    def clamp_boxes(self) -> None:
        if self._annotations is not None:
            self._annotations.clamp(self._mask, *self.size())

    def sanitize_boxes(self, min_size: float, min_area: float) -> None:
        if self._annotations is not None:
            self._annotations.sanitize(self._mask, *self.size(), min_size, min_area)

    def boxes(self) -> list[Any]:
        return [np.zeros((4, 0))] * len(self.program) if self._annotations is None else self._annotations.boxes()

    def keep(self, masks: list[Any]) -> None:
        if self._annotations is not None:
            self._annotations.keep(self._mask, masks)
