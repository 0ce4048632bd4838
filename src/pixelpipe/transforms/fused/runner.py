"""The one runner of fused transforms: from opened fields to finished ones. It knows nothing of pipes."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray

from pixelpipe.fields import ORIGINAL_SIZE, TO_ORIGINAL
from pixelpipe.image import ids
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.halves import HALVES, as_tensor
from pixelpipe.image.planes import PlaneBatch
from pixelpipe.image.program import Ints, Program
from pixelpipe.order.indices import common
from pixelpipe.transforms import layout
from pixelpipe.transforms.eager.annotations import count_fault, has_entries
from pixelpipe.transforms.eager.rasters import size_fault
from pixelpipe.transforms.fused.annotations import BatchAnnotations
from pixelpipe.transforms.fused.canvas import BatchCanvas
from pixelpipe.transforms.fused.fusion import RASTERS, Fusion
from pixelpipe.transforms.fused.rasters import DTYPES, BatchRasters, Layer, Track

# A field of all the rows: an array with the row that each has in it, or a value for each.
Made = tuple[NDArray[Any], Ints] | list[Any]
Picks = list[list[int] | None] | None

_TORCH_DTYPES = {dtype: kind for kind, dtype in DTYPES.items()}
_IDENTITY = np.eye(3, dtype=np.float32)


class Memory(Protocol):
    """Where results are written. Images of different sizes may go into the corners of one `padded` array."""

    def batch(self, field: str, shape: tuple[int, ...], dtype: DTypeLike, slots: Ints) -> tuple[Any, Ints] | None: ...
    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]: ...
    def padded(
        self, field: str, channels: int, heights: Ints, widths: Ints, dtype: DTypeLike, slots: Ints
    ) -> list[NDArray[Any]] | None: ...


class Run:
    """One transform on N samples. `fields` are those of `kinds`, as `forms.opened` gives them.

    Building it draws the parameters. If some rows have `errors` then, or if the rows have to be run as several
    `groups` since their files differ in channels, it is of no further use. Otherwise call `make`.
    """

    def __init__(self, fusion: Fusion, kinds: Mapping[str, str], fields: Mapping[str, Any], keys: Ints) -> None:
        self.errors: dict[int, Exception] = {}
        self.groups: list[list[int]] = []
        self._kinds, self._fields = kinds, fields
        self._rasters = {name: fields[name] for name, kind in kinds.items() if kind in RASTERS}
        for batch in self._rasters.values():
            self.errors |= batch.errors
        if self.errors or self._regroup():
            return
        first = fields[next(iter(kinds))]
        self.heights, self.widths = first.heights, first.widths
        arrays = {name: fields[name] for name, kind in kinds.items() if kind in ("boxes", "keypoints", "value")}
        self._records = fusion.record and TO_ORIGINAL not in kinds
        if self._records:
            self._kinds, arrays[TO_ORIGINAL] = {**kinds, TO_ORIGINAL: "value"}, [_IDENTITY] * len(keys)
        tracks = [self._track(name, batch, batch is first) for name, batch in self._rasters.items()]
        others = [Layer(name, kind) for name, kind in self._kinds.items() if kind not in RASTERS]
        self.split = fusion.split((*[track.layer for track in tracks], *others))
        for track in tracks[1:] if self.split.moves else ():
            self._check_size(track)
        if self.errors:
            return
        annotations = BatchAnnotations(arrays, self.split.declared, len(keys), self.errors)
        self._views = self.split.lower(BatchCanvas(BatchRasters(tracks), annotations, self.errors), keys)
        for canvas in self._views.values():
            self._check_results(canvas)

    def _regroup(self) -> bool:
        channels = [batch.channels for batch in self._rasters.values() if type(batch) is ImageBatch]
        if None in map(common, channels):
            groups: dict[Hashable, list[int]] = {}
            for row, key in enumerate(zip(*(column.tolist() for column in channels), strict=True)):
                groups.setdefault(key, []).append(row)
            self.groups = list(groups.values())
        return bool(self.groups)

    def _track(self, name: str, batch: ImageBatch | PlaneBatch, is_first: bool) -> Track:
        kind, heights, widths = self._kinds[name], batch.heights, batch.widths
        if isinstance(batch, ImageBatch):
            channels = int(batch.channels[0])
            dtype = torch.int32 if kind == "segmentation" and channels > 1 else torch.uint8
        else:
            channels, dtype = 1, _TORCH_DTYPES[batch.dtype]
            empty = np.array([value.shape[0] == 0 for value in batch.values])  # no masks fit any image
            heights, widths = np.where(empty, self.heights, heights), np.where(empty, self.widths, widths)
        scale = np.maximum(widths // self.widths, 1) if kind in ("image", "map") and not is_first else None
        scaled = scale is not None and bool(np.count_nonzero(scale - 1))
        layer = Layer(name, kind, channels, dtype, scaled)
        return Track(layer, Program(heights, widths, channels), scale if scaled else 1)

    def _check_size(self, track: Track) -> None:
        program, (name, kind, *_) = track.program, track.layer
        wrong = (program.heights != self.heights * track.scale) | (program.widths != self.widths * track.scale)
        for row in np.flatnonzero(wrong).tolist() if np.count_nonzero(wrong) else ():
            shape = [*self._leading(track, row), int(program.heights[row]), int(program.widths[row])]
            size = [int(self.heights[row]), int(self.widths[row])]
            self.errors[row] = ValueError(size_fault(name, kind, shape, size))

    def _check_results(self, canvas: BatchCanvas) -> None:
        heights, widths = canvas.program.heights, canvas.program.widths
        if (common(heights) or int(heights.max())) * (common(widths) or int(widths.max())) > layout.most_pixels():
            for row, (height, width) in enumerate(zip(heights.tolist(), widths.tolist(), strict=True)):
                if height * width > max(layout.most_pixels(), self.heights[row] * self.widths[row]):
                    self.errors.setdefault(row, ValueError(layout.area_fault(height, width)))
        annotations = canvas.annotations
        for name, kind in self._kinds.items() if annotations.judged is not None else ():
            if kind in ("masks", "object"):
                values = self._fields[name].values if kind == "masks" else self._fields[name]
                for row, (value, objects) in enumerate(zip(values, annotations.counts, strict=True)):
                    count = value.shape[0] if kind == "masks" else len(value) if has_entries(value) else objects
                    if count != objects and annotations.judged[row]:
                        self.errors.setdefault(row, ValueError(count_fault(name, count, objects)))

    def _leading(self, track: Track, row: int) -> tuple[int, ...]:
        """A result's shape before its height and width."""
        batch = self._fields[track.layer.name]
        if type(batch) is ImageBatch:
            return () if track.layer.kind == "segmentation" else (track.program.channels,)
        shape: tuple[int, ...] = batch.values[row].shape
        return shape[:-2] if shape[0] else (0,)

    def make(self, memory: Memory, slots: Ints, wants: Callable[[str], bool]) -> dict[str, Made | None]:
        """Runs the head, and gives the fields that change: None for one that is gone, or is not wanted.

        Rows that fail now are in `errors`, and their results mean nothing.
        """
        viewed = None not in self._views
        made: dict[str, Made | None] = dict.fromkeys(self.split.fields) if viewed else {}
        jobs: dict[str, list[Any]] = {name: [] for name in self._rasters}
        copies: list[tuple[Made, list[NDArray[Any]], bool]] = []
        for view, canvas in self._views.items():
            annotations = canvas.annotations
            picks = annotations.picks()
            for track in canvas.rasters.tracks:
                name = self.split.name(view, track.layer.name)
                out = self._plan(name, track, picks, memory, slots, jobs, copies) if wants(name) else None
                made[name] = list(map(as_tensor, out)) if isinstance(out, list) else out
            for name in annotations.fields:
                if name in self._kinds or self.split.tail:
                    made[self.split.name(view, name)] = annotations.results(name, picks)
            for name in self.split.fields if viewed or picks else ():
                if self._kinds[name] == "object":
                    pairs = zip(self._fields[name], picks or [None] * len(slots), strict=True)
                    made[self.split.name(view, name)] = [_picked(value, pick) for value, pick in pairs]
        for name, batch in self._rasters.items():
            if jobs[name]:
                batch.run(jobs[name])
                self.errors |= batch.errors
        for final, temporaries, in_bytes in copies:
            for place, values in zip(_each(final), temporaries, strict=True):
                np.copyto(place, ids.joined(values) if in_bytes else values, casting="unsafe")
        if self._records:
            made[ORIGINAL_SIZE] = np.array([self.heights, self.widths]).T.copy(), np.arange(len(slots))
        return made

    def _plan(
        self,
        name: str,
        track: Track,
        picks: Picks,
        memory: Memory,
        slots: Ints,
        jobs: dict[str, Any],
        copies: list[Any],
    ) -> Made:
        """Finds memory for a field that holds pixels, and adds the job that fills it."""
        program, (field, kind, channels, dtype, _) = track.program, track.layer
        from_bytes, picks = type(self._fields[field]) is ImageBatch, picks if kind == "masks" else None
        heights, widths = program.heights, program.widths
        if from_bytes and (height := common(heights)) and (width := common(widths)):
            shapes = [(*self._leading(track, 0), height, width)] * len(heights)
            alike = True
        else:
            sizes = zip(heights.tolist(), widths.tolist(), strict=True)
            shapes = [(*self._leading(track, row), *size) for row, size in enumerate(sizes)]
            for row, pick in enumerate(picks or ()):
                shapes[row] = shapes[row] if pick is None else (len(pick), *shapes[row][1:])
            alike = kind != "masks" and len(set(shapes)) == 1 and math.prod(shapes[0]) > 0
        final_type = np.dtype(np.float32) if program.is_float else DTYPES[track.cast]
        final_type = HALVES[program.half] if program.half else final_type
        pads = from_bytes and kind == "image"
        final: Made | None = memory.padded(name, shapes[0][0], heights, widths, final_type, slots) if pads else None
        final = final or (memory.batch(name, shapes[0], final_type, slots) if alike else None)
        final = final or [memory.empty(shape, final_type) for shape in shapes]

        out: Any = final
        in_bytes = from_bytes and kind == "segmentation"
        if track.cast != dtype or (in_bytes and channels > 1):
            leading, own = ((channels,), np.dtype(np.uint8)) if in_bytes else ((), DTYPES[dtype])
            out = [memory.empty((*leading, *shape), own) for shape in shapes]
            copies.append((final, out, in_bytes))
        elif program.half:
            out = (
                (final[0].view(np.uint16), final[1]) if isinstance(final, tuple) else [a.view(np.uint16) for a in final]
            )
        elif in_bytes:
            out = (final[0][:, None], final[1]) if isinstance(final, tuple) else [array[None] for array in final]
        jobs[field].append((program, out) if from_bytes else (program, _each(out), picks))
        return final

    def through_pillow(self) -> list[str]:
        """What kind of file each was that Pillow had to decode."""
        batches = [batch for batch in self._rasters.values() if type(batch) is ImageBatch]
        return [kind for batch in batches for kind in batch.through_pillow.values()]


def _each(made: Made) -> list[NDArray[Any]]:
    return [made[0][row] for row in made[1].tolist()] if isinstance(made, tuple) else made


def each_value(made: Made) -> list[Any]:
    """A result of `make` as a value for each row."""
    return list(map(as_tensor, _each(made))) if isinstance(made, tuple) else made


def _picked(values: Any, pick: list[int] | None) -> Any:
    if pick is None or not has_entries(values):
        return values
    if isinstance(values, (list, tuple)):
        return [values[place] for place in pick]
    if type(values) is torch.Tensor and values.is_cpu and not values.requires_grad and values.dtype in DTYPES:
        return torch.from_numpy(values.numpy()[pick])  # torch's indexing lets go of the GIL
    return values[pick]
