"""The canvas of converted transforms: it moves a chunk's images, masks and objects as Albumentations does."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pixelpipe.image import opencv
from pixelpipe.image.opencv import Border
from pixelpipe.image.program import Argument
from pixelpipe.transforms import layout
from pixelpipe.transforms.adapters.albumentations.objects import Rules, TrackedObjects
from pixelpipe.transforms.eager.rasters import fill_message
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.rasters import FieldProgram
from pixelpipe.transforms.scripting import Column
from pixelpipe.types import Ints

_LONGEST_SIDE = 1 << 24


class FieldCounts(NamedTuple):
    """Counts the fields that samples have beside their first image. They decide which transforms can be native."""

    images: int = 0
    masks: int = 0  # with segmentations and maps
    maps: int = 0
    boxes: int = 0
    keypoints: int = 0
    to_original: bool = False

    @staticmethod
    def of(kinds: Iterable[str], to_original: bool) -> "FieldCounts":
        count = list(kinds).count
        masks = count("segmentation") + count("masks") + count("map")
        return FieldCounts(
            max(count("image") - 1, 0), masks, count("map"), count("boxes"), count("keypoints"), to_original
        )


class Edges(NamedTuple):
    """The border mode and the fills for pixels outside the image. `fill` has a level for each of four channels."""

    border: Border
    fill: list[float]
    mask_fill: float


class Resampling(NamedTuple):
    """OpenCV's interpolations of images and of masks. `area_down` takes INTER_AREA for an image that shrinks."""

    of_images: int
    of_masks: int
    area_down: bool = False


class AlbumentationsCanvas:
    """Wraps a `BatchCanvas`, with OpenCV's arithmetic for pixels and Albumentations' rules for objects.

    A call reaches the rows that `batch.begin` has chosen. `to_tensor` says that the images are to become tensors.
    """

    def __init__(self, batch: BatchCanvas, rules: Rules, is_first: bool) -> None:
        self.batch = batch
        self.images = [track.program for track in batch.rasters.tracks if track.spec.kind == "image"]
        self.masks = [track for track in batch.rasters.tracks if track.spec.kind != "image"]
        self.objects = (
            TrackedObjects(batch.annotations, rules, self.size, is_first) if batch.annotations.any() else None
        )
        self.to_tensor = False

    @property
    def size(self) -> tuple[Ints, Ints]:
        return self.batch.program.heights, self.batch.program.widths

    def adjust(self, operation: str, *arguments: Argument) -> None:
        for program in self.images:
            program.add(operation, *arguments)

    def crop(self, top: Column, left: Column, height: Column, width: Column) -> None:
        self._check_size(height, width)
        if self.objects:
            self.objects.crop(self.size, top, left, (height, width))
        self.batch.rasters.crop(top, left, height, width)

    def resize(self, height: Column, width: Column, how: Resampling, factor: Column | None = None) -> None:
        """`factor` is the one that the new size was rounded from, if any."""
        self._check_size(height, width)
        rows, columns = self.size
        if self.objects:
            self.objects.resize(self.size, (height, width), factor)
        mode: Argument = opencv.resize_mode(how.of_images)
        if how.area_down:
            shrinks = (rows > height) | (columns > width) if factor is None else factor < 1
            mode = np.where(shrinks, opencv.resize_mode(opencv.AREA), mode)
        self.batch.rasters.moved = True
        for program in self.images:
            opencv.resize(program, height, width, mode)
        for track in self.masks:
            opencv.resize(track.program, height, width, opencv.resize_mode(how.of_masks))

    def flip(self, horizontal: bool) -> None:
        if self.objects:
            self.objects.flip(self.size, horizontal)
        self.batch.rasters.flip(horizontal)

    def transpose(self) -> None:
        if self.objects:
            self.objects.transpose()
        self.batch.rasters.transpose()

    def pad(self, top: Column, bottom: Column, left: Column, right: Column, edges: Edges) -> None:
        rows, columns = self.size
        new_size, shift = (rows + top + bottom, columns + left + right), layout.scale_and_shift(1, left, 1, top)
        if edges.border == Border.WRAP:
            return self.warp(shift, shift, new_size, Resampling(opencv.NEAREST, opencv.NEAREST), edges)
        if self.objects:
            self.objects.move(self.size, new_size, shift, shift)
        self.batch.rasters.moved = True
        mode = opencv.PAD_MODES[edges.border]
        for program in self.images:
            program.pad(left, top, right, bottom, mode, edges.fill[: program.channels])
        for track in self.masks:
            track.program.pad(left, top, right, bottom, mode, mask_fill(track, edges.mask_fill, round))

    def warp(
        self,
        pixels: list[Column],
        boxes: list[Column],
        size: tuple[Column, Column],
        how: Resampling,
        edges: Edges,
        as_ellipses: bool = False,
    ) -> None:
        """`pixels` is the forward matrix for pixels' indices and for keypoints, and `boxes` that for boxes' edges."""
        self._check_size(*size)
        if self.objects:
            self.objects.move(self.size, size, boxes, pixels, as_ellipses)
        self.batch.rasters.moved = True
        back = layout.inverse(pixels)
        for program in self.images:
            opencv.warp(program, back, *size, how.of_images, edges.border, edges.fill[: program.channels])
        for track in self.masks:
            fill = mask_fill(track, edges.mask_fill, round)
            opencv.warp(track.program, back, *size, opencv.NEAREST, edges.border, fill)

    def _check_size(self, height: Column, width: Column) -> None:
        if isinstance(height, np.ndarray):  # a fixed size was checked when it was read
            sound = (np.minimum(height, width) >= 1) & (np.maximum(height, width) <= _LONGEST_SIDE)
            self.batch.reject(~sound, "an image of {}×{} would become empty, or too large")


def mask_fill(track: FieldProgram, value: float, to_int: Callable[[float], int]) -> list[float]:
    """The fill for each channel of a field of masks. `to_int` rounds it, unless the field holds floats."""
    name, dtype = track.spec.name, track.spec.dtype
    if not math.isfinite(value) or abs(value) > 1 << 24:  # the core's constants are float32
        track.program.refuse(f"fills {name} with {value}")
        value = 0
    value = value if dtype.is_floating_point else to_int(value)
    if fault := fill_message(name, [value], dtype):
        track.program.refuse(f"fails: {fault}")
    return track.fill(None, value, to_int) or [value] * track.program.channels
