"""The stage of `.cache()` that keeps what other stages make."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelpipe.cache.keys import Keys
from pixelpipe.cache.serialize import pack, unpack
from pixelpipe.cache.signature import Signature
from pixelpipe.cache.stage import CacheStage, is_pixels
from pixelpipe.cache.store import DecodedStore, Entry
from pixelpipe.cache.values import Lookup, MappedTensor
from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.lazy import Call
from pixelpipe.fields import IMAGE, KEY, Schema
from pixelpipe.order.keys import fold
from pixelpipe.stages.base import Stage
from pixelpipe.stages.runner import StageRunner
from pixelpipe.types import Ints

_MADE_TOGETHER = 16  # samples whose whole images are in memory at once
_WORTH_MAPPING = 1 << 12  # bytes


class ResultCache(CacheStage):
    """Runs `stages` only on the samples whose results are not in the cache. Fields that they leave alone pass by."""

    def __init__(self, stages: Sequence[Stage], store: DecodedStore, keys: Keys) -> None:
        super().__init__(stages[0].schema, "".join(stage.text for stage in stages), store, keys)
        self.stages = tuple(stages)
        self.number = max(stage.number for stage in stages)
        self.has_foreign_code = bool(Signature(self.stages).foreign)
        self._run = StageRunner(stages)

    @property
    def after(self) -> Schema:
        return self.stages[-1].after

    @property
    def reads_image(self) -> bool:
        return self._run.reads_image

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return StageRunner(self.stages, wanted).needed

    def writes(self, field: str) -> bool:
        return any(stage.writes(field) for stage in self.stages)

    def run(self, chunk: Chunk, context: Context) -> None:
        if (needed := StageRunner(self.stages, context.wanted).needed) is not None:
            used = {field for field in chunk.columns if field in needed or field == KEY or not self.writes(field)}
            chunk.columns = {
                field: column for field, column in chunk.columns.items() if field in used or field is cols.WHOLE
            }
        written = frozenset(filter(self.writes, chunk.columns))
        read = StageRunner(self.stages, written).needed  # which lacks a field that only becomes another, by `.rename`
        read = None if read is None else read | written
        keys, keyless = self.keys.of_results(self.stages, chunk, read)
        lookup = Lookup(keys)
        results, missing = self._find(lookup, keyless)
        errors: dict[int, Exception] = {}
        added: dict[int, object] = {}
        for start in range(0, len(missing), _MADE_TOGETHER):
            made = self._make(chunk, np.array(missing[start : start + _MADE_TOGETHER]), context, errors)
            added |= self._add({row: result for row, result in made.items() if row not in keyless}, lookup, chunk)
            for row, result in made.items():
                results[row] = added.get(row, result)
        if self.has_foreign_code and (rows := self._to_check(len(chunk), missing, list(added))):
            again = Chunk(chunk.columns, fold(chunk.keys, 0))  # worker processes seed the global generators from these
            for row in rows:
                if row not in added or self._is_untouched(chunk.take(np.array([row])), read, keys[row]):
                    for result in self._make(again, np.array([row]), context, {}).values():
                        self._check(results[row], result, self.text)
        chunk.fail(errors)
        columns = cols.from_samples([result for result in results if result is not MISSING])
        if written != chunk.columns.keys():
            columns = {f: column for f, column in chunk.columns.items() if f not in written or f in columns} | columns
        chunk.columns = columns

    def _is_untouched(self, row: Chunk, read: Wanted, key: Ints) -> bool:
        """Whether the stages left a row's input as it was. They may change it in place, or read a stream to its end."""
        if _holds_stream(row.samples()):
            return False
        return np.array_equal(self.keys.of_results(self.stages, row, read).keys[0], key)

    def _make(self, chunk: Chunk, rows: Ints, context: Context, errors: dict[int, Exception]) -> dict[int, object]:
        """What the stages write for each of these rows, unless it fails."""
        part = chunk.take(rows)
        part.slots = rows
        with self.keys.user_state.running():
            self._run(part, Context(context.destination.apart(), context.cancel))
            part.resolve([field for field in part.columns if self.writes(field)])
        errors |= {failure.slot: failure.error for failure in part.failures}
        for reason, images in part.costs.slow.items():
            chunk.costs.slowed(reason, images)
        written = {field: column for field, column in part.columns.items() if self.writes(field)}
        return dict(zip(part.slots.tolist(), cols.to_samples(written, len(part)), strict=True))

    def _entry(self, value: object) -> Entry:
        if type(value) is dict and value.keys() == {IMAGE} and is_pixels(image := value[IMAGE]):
            return np.ascontiguousarray(image.numpy())
        return pack(value)

    def _value(self, entry: Entry, lookup: Lookup, row: int) -> object:
        if entry.ndim > 1:
            return {IMAGE: MappedTensor(entry, lookup, row)}
        return unpack(entry, lambda field, array: _mapped_if_large(MappedTensor(array, lookup, row, field)))


def _holds_stream(value: object) -> bool:
    if isinstance(value, Call):
        return _holds_stream(value.value)
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_stream, value.values() if isinstance(value, dict) else value))
    return hasattr(value, "read")


def _mapped_if_large(mapped: MappedTensor) -> object:
    """Small tensors, such as boxes, are copied at once."""
    return mapped if mapped.value.ndim > 1 and mapped.value.nbytes >= _WORTH_MAPPING else mapped.resolve()
