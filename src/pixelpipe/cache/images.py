"""The stage of `.cache()` that keeps image files decoded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from pixelpipe.cache.keys import Keys
from pixelpipe.cache.serialize import pack, unpack
from pixelpipe.cache.stage import LEFT_OUT, CacheStage, is_pixels
from pixelpipe.cache.store import DecodedStore, Entry
from pixelpipe.cache.value_hash import is_from_file
from pixelpipe.cache.values import Cached, Lookup, MappedTensor
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Column, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.failures import blames_sample
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.fields import IMAGE, KEY, LABEL, PICTURE_KINDS, Schema
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.program import Program
from pixelpipe.stages.base import Stage

_WRITTEN_TOGETHER = 2 << 20  # bytes: few enough to be still in the CPU's cache


class ImageCache(CacheStage):
    """Keeps each field that is still an image file, decoded. `replaced` are the stages that the pipe would have with no
    cache, from which a later transform takes its keys."""

    def __init__(
        self, schema: Schema, store: DecodedStore, keys: Keys, replaced: Sequence[Stage], has_foreign_decoder: bool
    ) -> None:
        super().__init__(schema, ".cache()", store, keys)
        self.replaced = tuple(replaced)
        self.has_foreign_decoder = has_foreign_decoder

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted

    def writes(self, field: str) -> bool:
        return field not in (KEY, LABEL)

    def explain(self) -> list[str]:
        return [f"from the second epoch on, images come from {self.store.describe()}"]

    def run(self, chunk: Chunk, context: Context) -> None:
        for field, column in chunk.columns.items():
            if context.wants(field) and column.lazy:
                chunk.columns[field] = self._column(column, self.schema.kind(field) in PICTURE_KINDS, chunk, context)

    def _column(self, column: Column, is_pictured: bool, chunk: Chunk, context: Context) -> Column:
        if isinstance(column, Files):
            return column if column.decoder is None else Objects(self._images(column, chunk, context))
        values = list(column)
        rows = [
            row for row, value in enumerate(values) if _is_image_file(value) or (is_pictured and is_from_file(value))
        ]
        if rows:
            for row, value in zip(rows, self._images(column.take(np.array(rows)), chunk, context), strict=True):
                values[row] = value
        return Objects(values)

    def _images(self, files: Column, chunk: Chunk, context: Context) -> list[object]:
        """A file that is bad, or has no room, stays as it is. So it fails where it would with no cache, or is decoded
        only where it is kept."""
        keys, keyless = self.keys.of_files(files)
        lookup = Lookup(keys, files)
        values, missing = self._find(lookup, keyless)
        wanted = [row for row in missing if row not in keyless]
        must_be_whole = bool(wanted) and _uses_draft(files)
        new: list[int] = []
        if wanted and self.store.is_full and not must_be_whole:
            chunk.costs.slowed(LEFT_OUT, len(wanted))
        elif wanted:
            for made in self._decoded(files, wanted, context):
                added = self._add(made, lookup, chunk)
                new += added
                for row, value in made.items():
                    if row in added or must_be_whole or not self.store.is_full:
                        values[row] = added.get(row) or Cached(value, lookup, row)
        if self.has_foreign_decoder:
            for made in self._decoded(files, self._to_check(len(files), missing, new), context):
                for row, value in made.items():
                    self._check(values[row], value, "the decoder")
        if left := [row for row in missing if values[row] is MISSING]:
            for row, file in zip(left, files.take(np.array(left)), strict=True):
                values[row] = file
        return values

    def _decoded(self, files: Column, rows: list[int], context: Context) -> Iterator[dict[int, object]]:
        if rows:
            with self.keys.user_state.running():
                for some in _decoded(files.take(np.array(rows)), context):
                    yield {rows[number]: value for number, value in some.items()}

    def _entry(self, value: object) -> Entry:
        return np.ascontiguousarray(value.numpy()) if is_pixels(value) else pack({IMAGE: value})

    def _value(self, entry: Entry, lookup: Lookup, row: int) -> object:
        if entry.ndim > 1:
            return MappedTensor(entry, lookup, row)
        value = unpack(entry, lambda _, array: MappedTensor(array, lookup, row))[IMAGE]
        return value if isinstance(value, MappedTensor) else Cached(value, lookup, row)


def _is_image_file(value: object) -> bool:
    return type(value) is UnreadFile and value.image_decoder is not None


def _uses_draft(files: Column) -> bool:
    """Whether a transform would get other pixels from these files than from their whole images."""
    images = [files] if isinstance(files, Files) else [file for file in files if _is_image_file(file)]
    return any(image.decoder and image.decoder.options.draft for image in images)


def _decoded(files: Column, context: Context) -> Iterator[dict[int, object]]:
    """The rows that can be decoded, a few at a time."""
    if isinstance(files, Files) and files.kind == "image" and files.decoder and files.decoder.fuses:
        options = files.decoder.options
        if (
            options.bits
            and options.color
            and not (batch := ImageBatch(files.ranges, options, context.cancel)).has_scenes
        ):
            yield from _decoded_together(batch)
            return
    made, size = dict[int, object](), 0
    for row, file in enumerate(files):
        try:
            made[row] = file.resolve()
        except Exception as error:
            if not blames_sample(error):
                raise
            continue
        if (size := size + getattr(made[row], "nbytes", _WRITTEN_TOGETHER)) >= _WRITTEN_TOGETHER:
            yield made
            made, size = {}, 0
    yield made


def _decoded_together(batch: ImageBatch) -> Iterator[dict[int, object]]:
    channels, heights, widths = int(batch.channels.max()), batch.heights.tolist(), batch.widths.tolist()
    program, first, size = Program(batch.heights, batch.widths, channels), 0, 0
    for last in range(len(batch)):
        size += channels * heights[last] * widths[last]
        if size >= _WRITTEN_TOGETHER or last == len(batch) - 1:
            outputs = {row: np.empty((channels, heights[row], widths[row]), np.uint8) for row in range(first, last + 1)}
            batch.run([(program, [outputs.get(row) for row in range(len(batch))])])
            yield {row: torch.from_numpy(array) for row, array in outputs.items() if row not in batch.errors}
            first, size = last + 1, 0
