"""Step 2: draw the transform's parameters for one group. Boxes and keypoints move at once, and each field of pixels
gets a `Program`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pixelpipe.chunks.columns import Arrays, Columns, Objects
from pixelpipe.driver.execute import Output, leading_shape
from pixelpipe.driver.open import OpenFields
from pixelpipe.errors import SampleError, TransformError
from pixelpipe.fields import ORIGINAL_SIZE, RASTER_KINDS, TO_ORIGINAL
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.options import max_pixels
from pixelpipe.image.planes import PlaneBatch
from pixelpipe.image.program import Program
from pixelpipe.order.indices import span
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.annotations import count_message, has_entries
from pixelpipe.transforms.eager.rasters import size_message
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.transforms.fused.rasters import DTYPES, BatchRasters, FieldProgram, FieldSpec
from pixelpipe.types import Ints

_TORCH_DTYPES = {dtype: getattr(torch, dtype.name) for dtype in map(np.dtype, "?BbHhIiLlefd")}  # NumPy's letters
_IDENTITY = np.eye(3, dtype=np.float32)


class Draws:
    """What the fused part of a transform does to each row, given its key.

    Rows that do not fit the transform are in `errors`. If there are any, it is of no further use.
    """

    def __init__(self, fusion: FusedTransform, fields: OpenFields, keys: Ints) -> None:
        self.errors: dict[int, Exception] = {}
        self._fields = fields
        first = next(iter(fields.rasters.values()))
        self._heights, self._widths = first.heights, first.widths
        self._kinds, points = fields.kinds, fields.points
        self._records = fusion.record and TO_ORIGINAL not in points
        if self._records:
            self._kinds, points = self._kinds | {TO_ORIGINAL: "value"}, points | {TO_ORIGINAL: [_IDENTITY] * len(keys)}
        tracks, specs = [], []
        for name, batch in fields.rasters.items():
            tracks.append(self._track(name, batch, batch is first))
            specs.append(tracks[-1].spec)
        for name, kind in self._kinds.items():
            if kind not in RASTER_KINDS:
                specs.append(FieldSpec(name, kind))
        self.plan = fusion.plan_for(tuple(specs))
        for track in tracks[1:] if self.plan.moves else ():
            self._check_size(track)
        if self.errors:
            return
        annotations = BatchAnnotations(points, self.plan.declared, len(keys), self.errors)
        self._views = self.plan.draw(BatchCanvas(BatchRasters(tracks), annotations, self.errors), keys)
        for canvas in self._views.values():
            self._check_area(canvas.program)
            if canvas.annotations.filtered is not None:
                self._check_counts(canvas.annotations)

    def results(self, wants: Callable[[str], bool]) -> tuple[list[str], list[Output], Columns]:
        """The fields that are gone, the fields of pixels that are still to be made, and the finished other fields."""
        has_views = None not in self._views
        gone = list(self.plan.fields) if has_views else []
        outputs: list[Output] = []
        columns: Columns = {}
        for view, canvas in self._views.items():
            annotations = canvas.annotations
            picks = annotations.picks()
            for track in canvas.rasters.tracks:
                name = self.plan.name(view, track.spec.name)
                if wants(name):
                    outputs.append(self._output(name, track, picks))
                else:
                    gone.append(name)
            for name in annotations.fields:
                if name in self._kinds or self.plan.unfused_names:
                    columns[self.plan.name(view, name)] = Objects(annotations.results(name, picks))
            for name, column in self._fields.objects.items() if has_views or picks else ():
                if name in self.plan.fields:
                    kept = list(map(_picked, column, picks)) if picks else list(column)
                    columns[self.plan.name(view, name)] = Objects(kept)
        if self._records:
            sizes = np.array([self._heights, self._widths]).T.copy()
            columns[ORIGINAL_SIZE] = Arrays(sizes, span(0, len(sizes)), owned=True)
        return gone, outputs, columns

    def _output(self, name: str, track: FieldProgram, picks: Sequence[list[int] | None] | None) -> Output:
        spec = track.spec
        cast = None if track.cast == spec.dtype else DTYPES[track.cast]
        batch = self._fields.rasters[spec.name]
        return Output(name, batch, track.program, spec.kind, cast, picks if spec.kind == "masks" else None)

    def _track(self, name: str, batch: ImageBatch | PlaneBatch, is_first: bool) -> FieldProgram:
        kind, heights, widths = self._kinds[name], batch.heights, batch.widths
        if isinstance(batch, ImageBatch):
            channels = batch.channels.item(0)
            dtype = torch.int32 if kind == "segmentation" and channels > 1 else _TORCH_DTYPES[batch.dtype]
        else:
            channels, dtype = 1, _TORCH_DTYPES[batch.dtype]
            empty = np.array([value.shape[0] == 0 for value in batch.values])  # no masks fit any image
            heights, widths = np.where(empty, self._heights, heights), np.where(empty, self._widths, widths)
        scale = np.maximum(widths // self._widths, 1) if kind in ("image", "map") and not is_first else None
        scaled = scale is not None and bool(np.count_nonzero(scale - 1))
        spec = FieldSpec(name, kind, channels, dtype, scaled)
        return FieldProgram(spec, spec.program(heights, widths), scale if scaled else 1)

    def _check_size(self, track: FieldProgram) -> None:
        program, name, kind = track.program, track.spec.name, track.spec.kind
        wrong = (program.heights != self._heights * track.scale) | (program.widths != self._widths * track.scale)
        for row in np.flatnonzero(wrong).tolist() if np.count_nonzero(wrong) else ():
            leading = leading_shape(self._fields.rasters[name], kind, program, row)
            shape = [*leading, int(program.heights[row]), int(program.widths[row])]
            size = [int(self._heights[row]), int(self._widths[row])]
            self.errors[row] = TransformError(size_message(name, kind, shape, size))

    def _check_area(self, program: Program) -> None:
        largest = program.common_size() or (int(program.heights.max()), int(program.widths.max()))
        if largest[0] * largest[1] > layout.most_pixels():
            for row, (height, width) in enumerate(zip(program.heights.tolist(), program.widths.tolist(), strict=True)):
                if height * width > max(layout.most_pixels(), self._heights[row] * self._widths[row]):
                    self.errors.setdefault(row, TransformError(layout.area_message(height, width)))
                elif height * width > max_pixels():  # nearly all of a scene, for which there may be no memory
                    self._check_whole(row)

    def _check_whole(self, row: int) -> None:
        if isinstance(first := next(iter(self._fields.rasters.values())), ImageBatch):
            try:
                first.check_whole(row)
            except SampleError as error:
                self.errors.setdefault(row, error)

    def _check_counts(self, annotations: BatchAnnotations) -> None:
        """Where objects may be dropped, each per-object field must have an entry for each."""
        counts: dict[str, list[int | None]] = {
            name: [len(value) if has_entries(value) else None for value in column]
            for name, column in self._fields.objects.items()
        }
        for name, batch in self._fields.rasters.items():
            if self._kinds[name] == "masks" and isinstance(batch, PlaneBatch):
                counts[name] = [value.shape[0] for value in batch.values]
        for name, found in counts.items():
            for row, (count, objects) in enumerate(zip(found, annotations.counts, strict=True)):
                if count is not None and count != objects and annotations.filtered[row]:
                    self.errors.setdefault(row, TransformError(count_message(name, count, objects)))


def _picked(values: Any, pick: list[int] | None) -> object:
    if pick is None or not has_entries(values):
        return values
    if isinstance(values, (list, tuple)):
        return [values[place] for place in pick]
    if type(values) is torch.Tensor and values.is_cpu and not values.requires_grad and values.dtype in DTYPES:
        return torch.from_numpy(values.numpy()[pick])  # torch's indexing lets go of the GIL
    return values[pick]
