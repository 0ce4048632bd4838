"""`Canvas` for a batch that is not decoded yet: pixels go to programs, and boxes and keypoints move at once."""

import numpy as np
import torch

from pixelpipe.errors import TransformError
from pixelpipe.fields import RASTER_KINDS
from pixelpipe.image.half_floats import HALVES
from pixelpipe.image.program import Program
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.functional.dtypes import value_bits, white
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.rasters import BatchRasters, FieldProgram, FieldSpec
from pixelpipe.transforms.scripting import Column, Value
from pixelpipe.types import Ints, Mask


class BatchCanvas(Canvas):
    """Columns have a value for each row. With no rows it takes every branch, which is how a dry run sees all steps.

    A sample that a transform rejects is put in `errors`, and what is worked out for it afterwards means nothing.
    """

    rasters: BatchRasters
    annotations: BatchAnnotations

    def __init__(self, rasters: BatchRasters, annotations: BatchAnnotations, errors: dict[int, Exception]) -> None:
        self.rasters = rasters
        self.annotations = annotations
        self.errors = errors
        self.program = rasters.tracks[0].program
        self.skips_first_image = False
        self._all_images = [track for track in rasters.tracks if track.spec.kind == "image"]
        self._outer_masks: list[Mask | None] = []  # for each `begin` that has not ended

    @staticmethod
    def blank(specs: tuple[FieldSpec, ...], heights: Ints, widths: Ints) -> "BatchCanvas":
        """A canvas with no annotations, on which all of `specs` have these sizes."""
        tracks = [FieldProgram(one, one.program(heights, widths)) for one in specs if one.kind in RASTER_KINDS]
        errors: dict[int, Exception] = {}
        return BatchCanvas(BatchRasters(tracks), BatchAnnotations({}, {}, len(heights), errors), errors)

    def copy(self) -> "BatchCanvas":
        return BatchCanvas(self.rasters.copy(), self.annotations.copy(), self.errors)

    def _images(self) -> list[FieldProgram]:
        return self._all_images[1:] if self.skips_first_image else self._all_images

    def check(self) -> None:
        pass

    def size(self) -> list[Column]:
        return [self.program.heights, self.program.widths]

    def channels(self) -> int:
        return self.program.channels

    def is_batch(self) -> bool:
        return False

    def white(self) -> float:
        return 255.0

    def begin(self, mask: Mask) -> bool:
        outer = self.program.mask
        mask = mask if outer is None else mask & outer
        count = np.count_nonzero(mask)
        if len(mask) and not count:
            return False
        self._outer_masks.append(outer)
        self._select(None if 0 < count == len(mask) else mask)
        return True

    def end(self) -> None:
        self._select(self._outer_masks.pop())

    def _select(self, mask: Mask | None) -> None:
        self.annotations.mask = mask
        for track in self.rasters.tracks:
            track.program.mask = mask

    def reject(self, mask: Mask, message: str) -> None:
        mask = mask if self.program.mask is None else mask & self.program.mask
        for row in np.flatnonzero(mask).tolist() if np.count_nonzero(mask) else ():
            height, width = self.program.heights[row], self.program.widths[row]
            self.errors.setdefault(row, TransformError(message.format(height, width)))

    def adjust(self, operation: str, values: list[Column]) -> None:
        if operation == "solarize" and np.count_nonzero(values[0] > 255):
            self.program.refuse("has a threshold above white")
        for track in self._images():
            if operation != "permute":
                track.program.add(operation, *values)
            elif track.program.channels > 1:
                track.program.permute(np.array(values).T)

    def adjust_where(self, mask: Mask, operation: str, amount: Column) -> None:
        outer = self.program.mask
        for track in self._images():
            track.program.mask = mask if outer is None else mask & outer
            track.program.add(operation, amount)
            track.program.mask = outer

    def grayscale(self, channels: int) -> None:
        for track in self._images():
            track.program.grayscale(channels or track.program.channels)

    def to_rgb(self) -> None:
        for track in self._images():
            track.program.to_rgb()

    def erase(
        self, top: Value, left: Value, height: Value, width: Value, value: list[float] | None, keys: Ints, flat: bool
    ) -> None:
        self.rasters.moved |= len(self._all_images) > 1  # so that their sizes are checked against the first's
        for track in self._images():
            y, x, rows, columns = track.scaled(top, left, height, width)
            track.program.erase(y, x, rows, columns, value, keys, flat)

    def to_image(self) -> None:
        pass

    def to_tensor(self) -> None:
        for track in self._images():
            if value_bits(track.program.result_type) in (1, 8):
                _convert(track.program, torch.float32, True)

    def to_dtype(self, dtype: torch.dtype, scale: bool, tensors_only: bool = False) -> None:
        for track in self._images():
            _convert(track.program, dtype, scale)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        for track in self._images():
            track.program.normalize(mean, std)

    def set_clamping(self, clamps: bool) -> None:
        if not clamps:
            self.program.refuse("turns clamping off, and the fused path always clamps boxes")


def _convert(program: Program, dtype: torch.dtype, scale: bool) -> None:
    if dtype == program.result_type:
        return
    if program.half or not (dtype == torch.float32 or dtype in HALVES):
        program.refuse(f"converts to {dtype}, and the native core only to float32, and from that to 16-bit floats")
    if not program.is_float:
        program.to_float(1 / white(program.dtype) if scale else 1.0)
    if dtype in HALVES:
        program.to_half(dtype)
