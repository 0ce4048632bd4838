"""Opens N images together, and then decodes and transforms them together, without the GIL wherever it can."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.errors import SampleError, TransformError
from pixelpipe.image import _core, inflater, mask_ids, read_ahead
from pixelpipe.image.errors import name_of, undecodable
from pixelpipe.image.options import CHANNELS, DecodeOptions, max_pixels
from pixelpipe.image.pillow import PillowImage
from pixelpipe.image.program import Program
from pixelpipe.storage.cancel import Cancellation
from pixelpipe.storage.errors import FetchError, is_machine_fault
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, Readable, read_all
from pixelpipe.types import Array, Ints

# A C-contiguous M×C×H×W array with a slot for each image, or a C×H×W array for each. -1 or None leaves an image out.
Out: TypeAlias = tuple[Array, Ints] | Sequence[Array | None]

_NATIVE_TYPES = frozenset({FileSlice, bytes, np.ndarray})
# Pillow's small images wait for each other, up to this many bytes, to share a native call.
_WAITING_BYTES = 1 << 20
# Reading a small image's header twice would be a good part of its cost, so it stays open between the two phases.
_SMALL = 1 << 16
_FOR_ARRAYS = DecodeOptions()


class ImageBatch:
    """Sources are encoded (Ranges, file slices, bytes, streams) or uint8 C×H×W arrays, which are taken as they are.

    `heights`, `widths` and `channels` are those of the full-size, upright images. A row that cannot be read, decoded
    or transformed is in `errors` and is never written; if that was found on opening, its sizes are 1. What is no
    image's fault (a lack of memory, a failing disk, an archive that has changed) is raised. `through_pillow` says, for
    each row that `run` had Pillow decode, what kind of file it is.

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
    ) -> None:
        self._start(sources, options, cancel, max_pixels(), masks)
        if isinstance(sources, Ranges):
            foreign = self._native.open_ranges(sources)
        else:
            items = [item if type(item) in _NATIVE_TYPES else self._prepared(row) for row, item in enumerate(sources)]
            if len(items) == 1 and getattr(items[0], "ahead", None):  # it is read with the rest of its column
                items = [self._prepared(0)]
            foreign = self._native.open(tuple(items), FileSlice)
        for row in foreign:
            try:
                opened, size = self._open(row, is_last=False)
            except (SampleError, OSError) as error:
                self._fail(row, error)
                continue
            self._native.describe(row, opened.image.height, opened.image.width, opened.channels, opened.orientation)
            if max(size, opened.height * opened.width) <= _SMALL:
                self._opened[row] = opened
        self._read_shapes()
        self._check_recorded_sizes()

    @classmethod
    def from_array(cls, array: NDArray[np.uint8], rows: Ints, cancel: Cancellation | None = None) -> ImageBatch:
        """The given rows of a uint8 M×C×H×W array of any strides."""
        batch = cls.__new__(cls)
        batch._start((), _FOR_ARRAYS, cancel, 0)
        batch._native.open_array(array, rows)
        batch._read_shapes()
        return batch

    def __len__(self) -> int:
        return len(self.heights)

    def run(self, jobs: Sequence[tuple[Program, Out]]) -> None:
        """Writes what each program makes of each image to its output. A file is decoded once for all the jobs.

        An image that a job does not fit gets a TransformError in `errors`. Cancelling raises CancelledError.
        """
        read_ahead.take_turn()
        native_jobs = [(program.source_channels, program.steps, out) for program, out in jobs]
        waiting: list[tuple[int, NDArray[np.uint8], int]] = []
        size = 0
        for row, shrink in self._native.run(native_jobs):
            try:
                waiting.append(self._decode(row, shrink))
            except (SampleError, OSError) as error:
                self._fail(row, error)
                continue
            size += waiting[-1][1].size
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
        self._opened: dict[int, PillowImage] = {}
        self._masks = masks
        channels = -1 if masks else CHANNELS[options.color]
        flag = None if cancel is None else cancel.flag(_core.CancelFlag)
        self._native = _core.Batch(
            channels, bool(options.exif), bool(options.draft) and not masks, limit, flag, options.clip
        )

    def _read_shapes(self) -> None:
        shapes = np.frombuffer(self._native.shapes(), np.int64).reshape(3, -1)
        self.heights: Ints = shapes[0]
        self.widths: Ints = shapes[1]
        self.channels: Ints = shapes[2]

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

    def _open(self, row: int, is_last: bool) -> tuple[PillowImage, int]:
        if self._cancel is not None and self._cancel.cancelled:
            raise CancelledError
        source = self._sources[row]
        data = source if type(source) is bytes else self._native.content(row, is_last)
        if data is None:
            data = read_all(source)
        options = self._options
        if self._masks:
            return mask_ids.OpenedMask(data, name_of(source), options.exif), len(data)
        return PillowImage(data, name_of(source), options.color, options.exif, options.keeps, options.clip), len(data)

    def _decode(self, row: int, shrink: int) -> tuple[int, NDArray[np.uint8], int]:
        opened = self._opened.pop(row, None) or self._open(row, is_last=True)[0]
        if (opened.height, opened.width, opened.channels) != (self.heights[row], self.widths[row], self.channels[row]):
            raise undecodable(opened.name, "the file changed while it was being read")
        kind = "JPEG" if opened.image.format == "MPO" else str(opened.image.format)
        pixels, shrink = opened.planes(shrink)
        self.through_pillow[row] = f"unusual {kind}" if kind in ("JPEG", "PNG") else kind
        return row, pixels, shrink

    def _fail(self, row: int, error: Exception) -> None:
        self._record(row, error)
        self._native.skip(row)

    def _record(self, row: int, error: Exception) -> None:
        if is_machine_fault(error) or isinstance(error, FetchError):
            raise error
        self.errors[row] = error


inflater.choose()
