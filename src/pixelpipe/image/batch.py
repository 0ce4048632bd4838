"""Opens N images together, and then decodes and transforms them together, without the GIL wherever it can."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import TypeAlias

import numpy as np

from pixelpipe.errors import SampleError, TransformError
from pixelpipe.image import _core, full_depth, inflater, mask_ids, read_ahead
from pixelpipe.image.errors import name_of, raise_unless_sample_fault, undecodable
from pixelpipe.image.layout import CHANGED, Region
from pixelpipe.image.options import CHANNELS, DecodeOptions, max_pixels
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.program import Program
from pixelpipe.image.scenes import Scene
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, Readable, read_all
from pixelpipe.types import Array, Ints

# A C-contiguous M×C×H×W array with a slot for each image, or a C×H×W array for each. -1 or None leaves an image out.
Out: TypeAlias = tuple[Array, Ints] | Sequence[Array | None]
_Opened: TypeAlias = PillowImage | full_depth.StoredImage

_TYPES = {ord(letter): np.dtype(np.dtype(letter).str) for letter in "?BbHhIiLlQqefd"}
_NATIVE_TYPES = frozenset({FileSlice, bytes, np.ndarray})
# Pillow's small images wait for each other, up to this many bytes, to share a native call.
_WAITING_BYTES = 1 << 20
# Reading a small image's header twice would be a good part of its cost, so it stays open between the two phases.
_SMALL = 1 << 16
_FOR_ARRAYS = DecodeOptions()


class ImageBatch:
    """Sources are encoded (Ranges, file slices, bytes, streams) or C×H×W arrays, which are taken as they are.

    `heights`, `widths`, `channels` and `types` (the codes of NumPy's letters) are those of the full-size, upright
    images. A row that cannot be read, decoded or transformed is in `errors` and is never written; if that was found on
    opening, its sizes are 1. What is no image's fault (a lack of memory, a failing disk, an archive that has changed)
    is raised. `through_pillow` says, for each row that `run` had Pillow decode, what kind of file it is.

    With `masks`, a file gives the class ids that it stores, with a channel for each of their 1, 2 or 4 bytes.
    `mask_ids.joined` makes numbers of those. Of the options, only `exif` then counts.
    """

    def __init__(
        self,
        sources: Ranges | Sequence[Readable | Array],
        options: DecodeOptions,
        cancel: Cancellation | None = None,
        *,
        masks: bool = False,
        sizes_only: bool = False,
    ) -> None:
        self._start(sources, options, cancel, max_pixels(), masks)
        items: Ranges | list[object]
        if isinstance(sources, Ranges):
            items, foreign = sources, self._native.open_ranges(sources)
        else:
            items = [item if type(item) in _NATIVE_TYPES else self._prepared(row) for row, item in enumerate(sources)]
            if len(items) == 1 and isinstance(item := items[0], FileSlice) and item.ahead:
                items, item.ahead = [item.ahead() or item], None  # it is read with the rest of its column
            foreign = self._native.open(tuple(items), FileSlice)
        for row in foreign:
            try:
                if not self._describe_scene(row, items, None if sizes_only else options):
                    self._describe(row)
            except (SampleError, OSError) as error:
                self._fail(row, error)
        self._read_shapes()
        self._check_recorded_sizes()

    @classmethod
    def for_sizes(cls, sources: Ranges | Sequence[Readable], exif: bool) -> ImageBatch:
        """Opens files only for their sizes, even those that have no 8-bit form. The batch must not be run."""
        return cls(sources, DecodeOptions(exif=exif), sizes_only=True)

    @classmethod
    def from_array(cls, array: Array, rows: Ints, cancel: Cancellation | None = None) -> ImageBatch:
        """The given rows of an M×C×H×W array of any strides."""
        batch = cls.__new__(cls)
        batch._start((), _FOR_ARRAYS, cancel, 0)
        batch._native.open_array(array, rows)
        batch._read_shapes()
        return batch

    def __len__(self) -> int:
        return len(self.heights)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the first image's samples."""
        return _TYPES[self.types.item(0)]

    @property
    def has_scenes(self) -> bool:
        return any(scene.layout.is_scene for scene in self._scenes.values())

    def check_whole(self, row: int) -> None:
        """Raises a DecodeError for an image that can only be cropped, before memory is set aside for all of it."""
        if row in self._scenes:
            self._scenes[row].check_whole()

    def run(self, jobs: Sequence[tuple[Program, Out]]) -> None:
        """Writes what each program makes of each image to its output. A file is decoded once for all the jobs.

        An image that a job does not fit gets a TransformError in `errors`. Cancelling raises CancelledError.
        """
        read_ahead.take_turn()
        if len(jobs) > 1 and self.has_scenes:  # what lies between two crops may be far larger than both
            for job in jobs:
                self.run([job])
            return
        native_jobs = [(program.source_channels, program.steps, out) for program, out in jobs]
        waiting: list[tuple[int, Array, int]] = []
        size = 0
        for row, shrink, region in self._native.run(native_jobs):
            try:
                waiting.append(self._decode(row, shrink, Region(*region)))
            except (SampleError, OSError) as error:
                self._fail(row, error)
                continue
            size += waiting[-1][1].nbytes
            if size >= _WAITING_BYTES:
                self._native.run_decoded(native_jobs, waiting)
                waiting, size = [], 0
        if waiting:
            self._native.run_decoded(native_jobs, waiting)
        for row, reason in self._native.take_failures():
            name = name_of(self._sources[row] if self._sources else None)
            self.errors[row] = TransformError(f"cannot transform {name}: {reason}")

    def _start(
        self,
        sources: Ranges | Sequence[Readable | Array],
        options: DecodeOptions,
        cancel: Cancellation | None,
        limit: int,
        masks: bool = False,
    ) -> None:
        self.errors: dict[int, Exception] = {}
        self.through_pillow: dict[int, str] = {}
        self._sources, self._options, self._cancel = sources, options, cancel
        self._opened: dict[int, _Opened] = {}
        self._scenes: dict[int, Scene] = {}
        self._masks = masks
        channels = -1 if masks else CHANNELS[options.color]
        flag = None if cancel is None else cancel.flag(_core.CancelFlag)
        drafts = bool(options.draft and options.bits) and not masks
        self._native = _core.Batch(channels, bool(options.exif), drafts, limit, flag, options.clip, not options.bits)

    def _read_shapes(self) -> None:
        shapes = np.frombuffer(self._native.shapes(), np.int64).reshape(4, -1)
        self.heights: Ints = shapes[0]
        self.widths: Ints = shapes[1]
        self.channels: Ints = shapes[2]
        self.types: Ints = shapes[3]

    def _check_recorded_sizes(self) -> None:
        """Fails each image whose size is not the one that its annotations are for."""
        sources = self._sources
        if isinstance(sources, Ranges):
            recorded = [] if sources.recorded is None else sources.recorded.tolist()
        else:
            recorded = [getattr(source, "recorded", (0, 0)) for source in sources]
        for row, (height, width) in enumerate(recorded):
            real = self.heights[row], self.widths[row]
            if height and real != (height, width) and row not in self.errors:
                cause = f"{name_of(sources[row])} is {real[1]}×{real[0]}, but was labelled as {width}×{height}"
                self._fail(row, SampleError(f"{cause}; restore it, or resize or turn its annotations too"))

    def _prepared(self, row: int) -> bytes | Array | None:
        source = self._sources[row]
        try:
            return source if isinstance(source, np.ndarray) else read_all(source)
        except (SampleError, OSError) as error:
            self._record(row, error)
            return None

    def _describe_scene(self, row: int, items: Ranges | Sequence[object], options: DecodeOptions | None) -> bool:
        """Describes a file that can be read by region to the core. Returns False for any other."""
        if (version := self._native.version(row)) is None:
            return False
        self._check_cancelled()
        item = items[row]
        source = item if isinstance(item, FileSlice | bytes) else read_all(item)
        name = name_of(item if items is self._sources else self._sources[row])
        if (scene := Scene.open(source, name, tuple(version), options, self._masks)) is None:
            return False
        layout, self._scenes[row] = scene.layout, scene
        self._native.describe(row, *layout.shape[1:], scene.channels, layout.orientation, scene.dtype.char)
        self._native.read_in_parts(row, scene.segments)
        return True

    def _describe(self, row: int) -> None:
        opened, size = self._open(row, is_last=False)
        height, width = (opened.height, opened.width) if opened.orientation < 5 else (opened.width, opened.height)
        self._native.describe(row, height, width, opened.channels, opened.orientation, opened.dtype.char)
        if max(size, height * width) <= _SMALL:
            self._opened[row] = opened

    def _check_cancelled(self) -> None:
        if self._cancel is not None and self._cancel.cancelled:
            raise CancelledError

    def _open(self, row: int, is_last: bool) -> tuple[_Opened, int]:
        self._check_cancelled()
        source = self._sources[row]
        data = source if type(source) is bytes else self._native.content(row, is_last)
        if data is None:
            data = read_all(source)
        options = self._options
        if self._masks:
            return mask_ids.OpenedMask(data, name_of(source), options.exif), len(data)
        if options.bits is None:
            return full_depth.StoredImage(data, name_of(source), options), len(data)
        return PillowImage(data, name_of(source), options.color, options.exif, options.keeps, options.clip), len(data)

    def _decode(self, row: int, shrink: int, region: Region) -> tuple[int, Array, int]:
        if (scene := self._scenes.get(row)) is not None:
            self._check_cancelled()
            if scene.by_pillow:
                self.through_pillow[row] = "TIFF"
            return row, scene.planes(region), 1
        opened = self._opened.pop(row, None) or self._open(row, is_last=True)[0]
        expected = self.heights[row], self.widths[row], self.channels[row], _TYPES[self.types[row]]
        if (opened.height, opened.width, opened.channels, opened.dtype) != expected:
            raise undecodable(opened.name, CHANGED)
        (pixels, shrink), kind = opened.planes(shrink), opened.format
        self.through_pillow[row] = f"unusual {kind}" if kind in ("JPEG", "PNG") else kind
        return row, pixels, shrink

    def _fail(self, row: int, error: Exception) -> None:
        self._record(row, error)
        self._native.skip(row)

    def _record(self, row: int, error: Exception) -> None:
        raise_unless_sample_fault(error)
        self.errors[row] = error


inflater.choose()
