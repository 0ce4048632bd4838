"""`Canvas` for a batch that is not decoded yet: pixels go to programs, and boxes and keypoints move at once."""

from typing import Any

import numpy as np
import torch

from pixelpipe.errors import TransformError
from pixelpipe.image.half_floats import HALVES
from pixelpipe.transforms.eager.canvas import Canvas
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.rasters import BatchRasters, Track


class BatchCanvas(Canvas):
    """With no rows it takes every branch, and its programs' `refuse` hears of all that cannot be fused.

    A sample that a transform rejects is put in `errors`, and what is worked out for it afterwards means nothing.
    """

    rasters: Any
    annotations: BatchAnnotations

    def __init__(self, rasters: BatchRasters, annotations: BatchAnnotations, errors: dict[int, Exception]) -> None:
        self.rasters = rasters
        self.annotations = annotations
        self.errors = errors
        self.program = rasters.tracks[0].program
        self.spares_first = False
        self._all_images = [track for track in rasters.tracks if track.layer.kind == "image"]
        self._outer: list[Any] = []

    def copy(self) -> "BatchCanvas":
        return BatchCanvas(self.rasters.copy(), self.annotations.copy(), self.errors)

    def _images(self) -> list[Track]:
        return self._all_images[1:] if self.spares_first else self._all_images

    def check(self) -> None:
        pass

    def size(self) -> tuple[Any, Any]:
        return self.program.heights, self.program.widths

    def channels(self) -> int:
        return self.program.channels

    def is_batch(self) -> bool:
        return False

    def white(self) -> float:
        return 255.0

    def begin(self, mask: Any) -> bool:
        outer = self.program.mask
        mask = mask if outer is None else mask & outer
        count = np.count_nonzero(mask)
        if len(mask) and not count:
            return False
        self._outer.append(outer)
        self._select(None if 0 < count == len(mask) else mask)
        return True

    def end(self) -> None:
        self._select(self._outer.pop())

    def _select(self, mask: Any) -> None:
        self.annotations.mask = mask
        for track in self.rasters.tracks:
            track.program.mask = mask

    def reject(self, mask: Any, message: str) -> None:
        mask = mask if self.program.mask is None else mask & self.program.mask
        for row in np.flatnonzero(mask).tolist() if np.count_nonzero(mask) else ():
            self.errors.setdefault(
                row, TransformError(message.format(self.program.heights[row], self.program.widths[row]))
            )

    def adjust(self, operation: str, values: list[Any]) -> None:
        if operation == "solarize" and np.count_nonzero(values[0] > 255):
            self.program.refuse("has a threshold above white")
        for track in self._images():
            if operation != "permute":
                track.program.add(operation, *values)
            elif track.program.channels > 1:
                track.program.permute(np.array(values).T)

    def grayscale(self, channels: int) -> None:
        for track in self._images():
            track.program.grayscale(channels or track.program.channels)

    def to_rgb(self) -> None:
        for track in self._images():
            track.program.to_rgb()

    def erase(
        self, top: Any, left: Any, height: Any, width: Any, value: list[float] | None, keys: Any, flat: bool = False
    ) -> None:
        self.rasters.moved |= len(self._all_images) > 1  # so that their sizes are held to the first's
        for track in self._images():
            y, x, rows, columns = track.scaled(top, left, height, width)
            track.program.erase(y, x, rows, columns, value, keys, flat)

    def to_image(self) -> None:
        pass

    def to_tensor(self) -> None:
        self.to_dtype(torch.float32, True)

    def to_dtype(self, dtype: torch.dtype, scale: bool) -> None:
        for track in self._images():
            program = track.program
            if dtype == (program.half or (torch.float32 if program.is_float else torch.uint8)):
                continue
            if program.half or not (dtype == torch.float32 or dtype in HALVES):
                program.refuse(f"converts to {dtype}, and the native core only from uint8 to float32 to 16-bit floats")
            if not program.is_float:
                program.to_float(1 / 255 if scale else 1.0)
            if dtype in HALVES:
                program.to_half(dtype)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        for track in self._images():
            track.program.normalize(mean, std)

    def set_clamping(self, clamps: bool) -> None:
        if not clamps:
            self.program.refuse("turns clamping off, and the fused path always clamps boxes")
