"""Instance masks, segmentations and maps, which the native core moves by the geometric steps of a program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.errors import SampleError, TransformError
from pixelpipe.formats.outlines import Outlines
from pixelpipe.image import _core
from pixelpipe.image.errors import blaming, raise_first, raise_unless_sample_fault
from pixelpipe.image.layout import Region
from pixelpipe.image.options import check_samples
from pixelpipe.image.program import Program
from pixelpipe.types import Array, Ints

DTYPES = frozenset(map(np.dtype, ["?", "u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"]))


class Undrawn(NamedTuple):
    """Instance masks that are still outlines: those of `objects`, for an image of this size."""

    outlines: Outlines
    objects: range
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.objects), self.height, self.width

    def draw(self) -> NDArray[np.uint8]:
        """N×H×W of 0 and 1, with the pixels that pycocotools gives. An object with no outline gets an empty mask."""
        if self.height <= 0 or self.width <= 0:
            raise SampleError("masks need the image's height and width; add them to its entry in the annotation file")
        with blaming("the masks"):
            check_samples(self.height, self.width, math.prod(self.shape))
        batch, masks = PlaneBatch([self]), np.empty(self.shape, np.uint8)
        batch.run([(Program(batch.heights, batch.widths, 1), [masks], None)])
        raise_first(batch.errors)
        return masks


class Unread(NamedTuple):
    """One large plane, of which `read` gives any region."""

    shape: tuple[int, int]
    dtype: np.dtype[np.generic]
    read: Callable[[Region], Array]


Planes: TypeAlias = Undrawn | Unread | Array  # which ends in height and width
# A program, an output for each row, and optionally for each row which of its planes are kept.
PlaneJob: TypeAlias = tuple[Program, Sequence[Array], Sequence[list[int] | None] | None]


class PlaneBatch:
    """One field of N samples: `Undrawn` masks, or else arrays and `Unread` planes of one type.

    Only what a program keeps is read or drawn. A row that cannot be is in `errors`.
    """

    def __init__(self, values: Sequence[Planes]) -> None:
        self.values = values
        self.errors: dict[int, Exception] = {}
        self.dtype: np.dtype[np.generic] = getattr(values[0], "dtype", np.dtype(np.uint8))
        sizes = np.array([(0, 0, *value.shape)[-2:] for value in values], np.int64)
        self.heights: Ints = sizes[:, 0]
        self.widths: Ints = sizes[:, 1]

    def run(self, jobs: Sequence[PlaneJob]) -> None:
        for program, outputs, picks in jobs:
            fields = [self._field(row, out, picks[row] if picks else None) for row, out in enumerate(outputs)]
            self._move(program, fields)
            if unread := [(row, value) for row, value in enumerate(self.values) if type(value) is Unread]:
                self._move_unread(program, outputs, unread)

    def _move(self, program: Program, fields: list[tuple[object, ...] | None]) -> None:
        for row, reason in _core.move_planes(program.steps, fields):
            self.errors.setdefault(row, TransformError(reason))

    def _move_unread(self, program: Program, outputs: Sequence[Array], unread: list[tuple[int, Unread]]) -> None:
        """Reads and moves one plane's region at a time, since it may be much larger than its output."""
        sizes = np.array([self.heights, self.widths]).T.tolist()
        regions = _core.regions(program.steps, sizes, [out.shape[-2:] for out in outputs])
        for row, plane in unread:
            fields: list[tuple[object, ...] | None] = [None] * len(outputs)
            try:
                part = np.ascontiguousarray(plane.read(Region(*regions[row])))
            except (SampleError, OSError) as error:
                raise_unless_sample_fault(error)
                self.errors.setdefault(row, error)
                continue
            fields[row] = outputs[row][None], part[None], [0], (*regions[row][:2], *plane.shape)
            self._move(program, fields)

    def _field(self, row: int, out: Array, picks: list[int] | None) -> tuple[object, ...] | None:
        value = self.values[row]
        if out.size == 0 or isinstance(value, Unread):
            return None
        out = out.reshape(-1, *out.shape[-2:])
        if isinstance(value, Undrawn):
            objects = value.objects if picks is None else [value.objects[pick] for pick in picks]
            try:
                shapes = [value.outlines.shape(place, value.height, value.width) for place in objects]
            except ValueError as error:
                self.errors[row] = SampleError(str(error))
                return None
            return out, shapes, value.height, value.width
        planes = np.require(value if picks is None or value.ndim == 3 else value[picks], requirements=["C", "A"])
        places = list(range(len(out))) if picks is None or value.ndim != 3 else picks
        return out, planes.reshape(-1, *planes.shape[-2:]), places
