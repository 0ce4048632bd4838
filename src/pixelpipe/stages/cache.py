"""The stages that `.cache()` is made of: one for image files, and one for what other stages make of them.

An entry's key is a hash of what it was made from and of how, and never of a sample's position. So subsets, shuffles and
ranks share entries, and nothing that has changed can find an old one.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import PIL
import torch

import pixelpipe
from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Column, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.failures import blames_sample
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.identity import hashed, identities
from pixelpipe.chunks.mapped import Kept, Lookup, Mapped
from pixelpipe.chunks.packing import UnpackableError, pack, unpack
from pixelpipe.chunks.values import Decoding, EncodedImage
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.image.store import Entry, Store
from pixelpipe.order.keys import Ints
from pixelpipe.stages.base import Stage
from pixelpipe.stages.sequence import Run
from pixelpipe.stages.signature import Signature
from pixelpipe.storage.terminal import warn

_WRITTEN_TOGETHER = 2 << 20  # bytes: few enough to be still in the CPU's cache
_WORTH_MAPPING = 1 << 12  # bytes
_MADE_TOGETHER = 16  # samples whose whole images are in memory at once
_STORED, _LEFT_OUT = "decoded, and kept in the cache", "decoded, and not kept in the cache"


class _Keeping(Stage):
    def __init__(self, schema: Schema, text: str, store: Store, key: str) -> None:
        super().__init__(schema, text)
        self.store = store
        self._salt = ascii([pixelpipe.__version__, PIL.__version__, key])
        self._warned = False

    def _find(self, lookup: Lookup, unknown: dict[int, Exception]) -> tuple[list[Any], list[int]]:
        """Each row's value or `MISSING`, and the rows that are missing."""
        entries = self.store.find(lookup.keys)
        for row, error in unknown.items():
            entries[row] = None
            self._cannot_keep(error)
        values = [MISSING if entry is None else self._value(entry, lookup, row) for row, entry in enumerate(entries)]
        return values, [row for row, entry in enumerate(entries) if entry is None]

    def _keep(self, made: dict[int, Any], lookup: Lookup, chunk: Chunk) -> dict[int, Any]:
        """Stores these rows' values. Gives those that had room, as later epochs will find them."""
        entries = {}
        for row, value in () if self.store.is_full else made.items():
            try:
                entries[row] = self._entry(value)
            except UnpackableError as error:
                self._cannot_keep(error)
        found = self.store.add(lookup.keys[list(entries)], list(entries.values())) if entries else []
        pairs = zip(entries, found, strict=True)
        kept = {row: self._value(entry, lookup, row) for row, entry in pairs if entry is not None}
        for reason, count in ((_STORED, len(kept)), (_LEFT_OUT, len(made) - len(kept))):
            if count:
                chunk.costs.slowed(reason, count)
        return kept

    @abstractmethod
    def _entry(self, value: Any) -> Entry:
        """Pixels are stored as they are, and anything else is packed, with one axis."""

    @abstractmethod
    def _value(self, entry: Entry, lookup: Lookup, row: int) -> Any: ...

    def _cannot_keep(self, error: Exception) -> None:
        if isinstance(error, UnpackableError) and not self._warned:
            self._warned = True
            warn(
                f".cache() leaves a sample out, because {error}. It keeps tensors, arrays, PIL images, numbers, text, "
                "paths, and lists, tuples and dicts of those"
            )


def _is_pixels(value: Any) -> bool:
    return type(value) is torch.Tensor and value.dtype == torch.uint8 and value.is_cpu and value.ndim in (2, 3)


def _describe(decoding: Decoding) -> str:
    return Signature(decoding).text


class Cache(_Keeping):
    """Keeps each field that is still an image file, decoded. `replaced` are the stages that the pipe would have with no
    cache, from which a later transform takes its keys."""

    def __init__(self, schema: Schema, store: Store, key: str, replaced: Sequence[Stage]) -> None:
        super().__init__(schema, ".cache()", store, key)
        self.replaced = tuple(replaced)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted

    def writes(self, field: str) -> bool:
        return field not in (KEY, LABEL)

    def explain(self) -> list[str]:
        return [f"from the second epoch on, images come from {self.store.describe()}"]

    def run(self, chunk: Chunk, context: Context) -> None:
        for field, column in chunk.columns.items():
            if context.wants(field) and column.deferred:
                chunk.columns[field] = self._column(column, chunk)

    def _column(self, column: Column, chunk: Chunk) -> Column:
        if isinstance(column, Files):
            return column if column.decoding is None else Objects(self._images(column, chunk))
        values = list(column)
        if rows := [row for row, value in enumerate(values) if isinstance(value, EncodedImage)]:
            for row, value in zip(rows, self._images(column.take(np.array(rows)), chunk), strict=True):
                values[row] = value
        return Objects(values)

    def _images(self, files: Column, chunk: Chunk) -> list[Any]:
        keys, unknown = identities(files, self._salt, _describe)
        lookup = Lookup(keys, files)
        values, missing = self._find(lookup, unknown)
        if not missing:
            return values
        images = dict(zip(missing, files.take(np.array(missing)), strict=True))
        for made in self._decoded({row: image for row, image in images.items() if row not in unknown}, chunk):
            images |= {row: Kept(value, lookup, row) for row, value in made.items()} | self._keep(made, lookup, chunk)
        return [images.get(row, value) for row, value in enumerate(values)]

    def _decoded(self, images: dict[int, EncodedImage], chunk: Chunk) -> Iterator[dict[int, Any]]:
        """A few at a time. A bad file stays as it is, so that it fails where it would with no cache."""
        made, size = dict[int, Any](), 0
        for row, image in images.items():
            # Left as a file, it is decoded only where it is kept. With `draft`, that would give other pixels.
            if self.store.is_full and not image.decoding.options.draft:
                chunk.costs.slowed(_LEFT_OUT)
                continue
            try:
                made[row] = image.resolve()
            except Exception as error:
                if not blames_sample(error):
                    raise
                continue
            if (size := size + getattr(made[row], "nbytes", _WRITTEN_TOGETHER)) >= _WRITTEN_TOGETHER:
                yield made
                made, size = {}, 0
        yield made

    def _entry(self, value: Any) -> Entry:
        return np.ascontiguousarray(value.numpy()) if _is_pixels(value) else pack({IMAGE: value})

    def _value(self, entry: Entry, lookup: Lookup, row: int) -> Any:
        if entry.ndim > 1:
            return Mapped(entry, lookup, row)
        value = unpack(entry, lambda _, array: Mapped(array, lookup, row))[IMAGE]
        return value if isinstance(value, Mapped) else Kept(value, lookup, row)


class Remembered(_Keeping):
    """Runs `stages` only on the samples whose results are not in the cache. Fields that they leave alone pass by."""

    def __init__(self, stages: Sequence[Stage], store: Store, key: str) -> None:
        super().__init__(stages[0].schema, "".join(stage.text for stage in stages), store, key)
        self.stages = tuple(stages)
        self.number = max(stage.number for stage in stages)
        self.has_foreign_code = bool(Signature(self.stages).foreign)
        self._run = Run(stages)

    @property
    def after(self) -> Schema:
        return self.stages[-1].after

    @property
    def reads_image(self) -> bool:
        return self._run.reads_image

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return Run(self.stages, wanted).needed

    def writes(self, field: str) -> bool:
        return any(stage.writes(field) for stage in self.stages)

    def run(self, chunk: Chunk, context: Context) -> None:
        if (needed := Run(self.stages, context.wanted).needed) is not None:
            used = {field for field in chunk.columns if field in needed or field == KEY or not self.writes(field)}
            chunk.columns = {
                field: column for field, column in chunk.columns.items() if field in used or field is cols.WHOLE
            }
        written = frozenset(filter(self.writes, chunk.columns))
        keys, unknown = self._keys(chunk, Run(self.stages, written).needed)
        lookup = Lookup(keys)
        results, missing = self._find(lookup, unknown)
        errors: dict[int, Exception] = {}
        for start in range(0, len(missing), _MADE_TOGETHER):
            made = self._make(chunk, np.array(missing[start : start + _MADE_TOGETHER]), context, errors)
            made |= self._keep({row: result for row, result in made.items() if row not in unknown}, lookup, chunk)
            for row, result in made.items():
                results[row] = result
        chunk.fail(errors)
        columns = cols.from_samples([result for result in results if result is not MISSING])
        if written != chunk.columns.keys():
            columns = {f: column for f, column in chunk.columns.items() if f not in written or f in columns} | columns
        chunk.columns = columns

    def _keys(self, chunk: Chunk, read: Wanted) -> tuple[Ints, dict[int, Exception]]:
        # Worked out each time, since a transform's attributes can be changed.
        kinds = [sorted(stage.schema.declared.items()) for stage in self.stages]
        recipe = hashed(ascii([self._salt, torch.__version__, Signature([self.stages, kinds]).text]).encode())
        keys, unknown = np.tile(recipe, (len(chunk), 1)), dict[int, Exception]()
        for field, column in chunk.columns.items():
            if read is None or field in read:
                found, errors = identities(column, ascii([recipe.tolist(), field]), _describe, self.has_foreign_code)
                keys += found
                unknown |= errors
        return keys, unknown

    def _make(self, chunk: Chunk, rows: Ints, context: Context, errors: dict[int, Exception]) -> dict[int, Any]:
        """What the stages write for each of these rows, unless it fails."""
        part = chunk.take(rows)
        part.slots = rows
        self._run(part, Context(context.destination.apart(), context.cancel))
        part.resolve(filter(self.writes, part.columns))
        errors |= {failure.slot: failure.error for failure in part.failures}
        for reason, images in part.costs.slow.items():
            chunk.costs.slowed(reason, images)
        written = {field: column for field, column in part.columns.items() if self.writes(field)}
        return dict(zip(part.slots.tolist(), cols.to_samples(written, len(part)), strict=True))

    def _entry(self, value: Any) -> Entry:
        is_plain = type(value) is dict and value.keys() == {IMAGE} and _is_pixels(value[IMAGE])
        return np.ascontiguousarray(value[IMAGE].numpy()) if is_plain else pack(value)

    def _value(self, entry: Entry, lookup: Lookup, row: int) -> Any:
        if entry.ndim > 1:
            return {IMAGE: Mapped(entry, lookup, row)}
        # Small tensors, such as boxes, are copied at once.
        return unpack(entry, lambda field, array: _lent(Mapped(array, lookup, row, field)))


def _lent(mapped: Mapped) -> Any:
    return mapped if mapped.array.ndim > 1 and mapped.array.nbytes >= _WORTH_MAPPING else mapped.resolve()
