"""Step 3: run programs on opened images, and write the results into the batch. It knows nothing of transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.columns import Arrays, Column, Columns, Objects
from pixelpipe.image import mask_ids
from pixelpipe.image.batch import ImageBatch, Out
from pixelpipe.image.half_floats import HALVES, as_tensor
from pixelpipe.image.planes import PlaneBatch
from pixelpipe.image.program import Program
from pixelpipe.image.read_ahead import take_turn
from pixelpipe.types import Array, Ints

_FLOAT, _WIDE_ID = np.dtype(np.float32), np.dtype(np.int32)


class Output(NamedTuple):
    """The field `name` is what `program` makes of each row of `batch`."""

    name: str
    batch: ImageBatch | PlaneBatch
    program: Program
    kind: str = "image"
    cast: np.dtype[np.generic] | None = None  # a mask's final type, if it is not its own
    picks: Sequence[list[int] | None] | None = None  # for each row, the instance masks that are kept, if not all


def execute(outputs: Sequence[Output], destination: Destination, slots: Ints) -> Columns:
    """Makes each output for the rows that have these `slots` in the batch. A file is decoded once for all of its own.

    A row that fails is in its batch's `errors`, and its results mean nothing.
    """
    take_turn()  # first, so that a worker that has to wait holds no memory meanwhile
    targets = []
    by_batch: dict[ImageBatch | PlaneBatch, list[_Target]] = {}
    for output in outputs:
        targets.append(_Target(output, destination, slots))
        by_batch.setdefault(output.batch, []).append(targets[-1])
    for batch, own in by_batch.items():
        if isinstance(batch, ImageBatch):
            batch.run([(target.output.program, target.written) for target in own])
        else:
            batch.run([(target.output.program, _each(target.written), target.output.picks) for target in own])
    return {target.output.name: target.column() for target in targets}


def leading_shape(batch: ImageBatch | PlaneBatch, kind: str, program: Program, row: int) -> tuple[int, ...]:
    """A result's shape before its height and width."""
    if isinstance(batch, ImageBatch):
        return () if kind == "segmentation" else (program.channels,)
    shape = batch.values[row].shape
    return shape[:-2] if shape[0] else (0,)


class _Target:
    """The memory of one output. The core writes to `written`, which is a view of the final memory where it can be."""

    __slots__ = ("_converts", "_final", "_is_mask_file", "output", "written")

    def __init__(self, output: Output, destination: Destination, slots: Ints) -> None:
        self.output = output
        batch, program = output.batch, output.program
        # Such a file has a channel for each byte of its ids.
        self._is_mask_file = output.kind == "segmentation" and isinstance(batch, ImageBatch)
        is_wide = self._is_mask_file and program.channels > 1
        native = _FLOAT if program.is_float else batch.dtype
        final = HALVES[program.half] if program.half else _WIDE_ID if is_wide else native
        final = final if output.cast is None else output.cast
        shapes = _shapes(output)
        self._final = self.written = _allocate(output, shapes, final, destination, slots)
        self._converts = is_wide or output.cast is not None
        if self._converts:
            leading = (program.channels,) if self._is_mask_file else ()
            self.written = [destination.empty((*leading, *shape), native) for shape in shapes]
        elif program.half:
            self.written = _viewed(self._final, lambda array: array.view(np.uint16))
        elif self._is_mask_file:
            self.written = _viewed(self._final, lambda array: np.expand_dims(array, -3))

    def column(self) -> Column:
        """The finished field, once the core has run."""
        if self._converts:
            for place, values in zip(_each(self._final), _each(self.written), strict=True):
                np.copyto(place, mask_ids.joined(values) if self._is_mask_file else values, casting="unsafe")
        if isinstance(self._final, tuple):
            array, rows = self._final
            return Arrays(array, rows, owned=True)
        return Objects(list(map(as_tensor, _each(self._final))))


def _shapes(output: Output) -> list[tuple[int, ...]]:
    batch, kind, program = output.batch, output.kind, output.program
    if isinstance(batch, ImageBatch) and (size := program.common_size()):
        return [(*leading_shape(batch, kind, program, 0), *size)] * len(batch.heights)
    sizes = zip(program.heights.tolist(), program.widths.tolist(), strict=True)
    shapes = [(*leading_shape(batch, kind, program, row), *size) for row, size in enumerate(sizes)]
    for row, pick in enumerate(output.picks or ()):
        if pick is not None:
            shapes[row] = (len(pick), *shapes[row][1:])
    return shapes


def _allocate(
    output: Output, shapes: list[tuple[int, ...]], dtype: DTypeLike, destination: Destination, slots: Ints
) -> Out:
    """Corners of a padded batch, or else rows of the batch, or else an array for each row."""
    name, program, shape = output.name, output.program, shapes[0]
    found: Out | None = None
    if output.kind == "image" and destination.multiple:
        found = destination.padded(name, shape[0], program.heights, program.widths, dtype, slots)
    if not found and output.kind != "masks" and shapes.count(shape) == len(shapes) and 0 not in shape:
        found = destination.batch(name, shape, dtype, slots)
    return found or [destination.empty(shape, dtype) for shape in shapes]


def _viewed(out: Out, view: Callable[[Array], Array]) -> Out:
    return (view(out[0]), out[1]) if isinstance(out, tuple) else list(map(view, _each(out)))


def _each(out: Out) -> list[Array]:
    if isinstance(out, tuple):
        return [out[0][row] for row in out[1].tolist()]
    return [array for array in out if array is not None]
