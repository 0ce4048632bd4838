"""The `.transform` stage: one native call from files to finished images, as far as the transform allows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Objects, Ragged
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.values import EncodedImage, resolve, settle
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decode import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.order.keys import Ints
from pixelpipe.stages.base import Stage, fail_without
from pixelpipe.stages.decode import Decode
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms import Compose, Identity, Views, draws
from pixelpipe.transforms.fused import fusion

_NATIVE_CHANNELS = (1, 3)
_NEVER_DRAWN_FROM = ("masks", "segmentation", "map")  # kinds that a transform moves, and that decide nothing


class Transform(Stage):
    """Consecutive `.transform` calls, as one chain. Its key is child `place` of each sample's."""

    def __init__(self, schema: Schema, transforms: Sequence[Any], place: int, number: int = 0) -> None:
        super().__init__(schema, ".transform")
        schema.require([IMAGE], self.text)
        self.number = number
        self.transforms = tuple(transforms)
        self.place = place
        self.chain = Compose(list(transforms))
        self.fusion = fusion.Fusion(self.chain)
        self.has_views = any(isinstance(module, Views) for module in self.chain.modules())

    def joined(self, later: Transform) -> Transform:
        return Transform(self.schema, self.transforms + later.transforms, self.place, self.number)

    def continuing(self, earlier: Transform) -> Transform:
        """With the draws that it would make if it were joined to an earlier one."""
        gap = [Identity() for _ in earlier.transforms]
        return Transform(self.schema, [*gap, *self.transforms], earlier.place, self.number)

    def without_conversion(self) -> tuple[Transform, nn.Module | None]:
        """Itself up to a final conversion to floats, and that conversion."""
        head, conversion = (None, None) if self.has_views else fusion.split_conversion(self.chain)
        if head is None or conversion is None:
            return self, None
        return Transform(self.schema, list(head.transforms), self.place, self.number), conversion

    @property
    def reads_image(self) -> bool:
        return True

    @property
    def after(self) -> Schema:
        return self.schema.having(None) if self.has_views else self.schema

    def reads(self, wanted: frozenset[str]) -> Wanted:
        names = self.schema.names
        if names is None or self.schema.opaque:
            return None
        return wanted.union(name for name in names if self.schema.kind(name) in ("image", "boxes", "keypoints"))

    def writes(self, field: str) -> bool:
        return field not in (KEY, LABEL) and (self.has_views or not self.schema.is_inert(field))

    def explain(self, probe: Chunk | None, decodes: bool, blocker: Stage | None, wanted: Wanted) -> list[str]:
        """`probe` holds a few of the samples that it gets, unless they are remote. It `decodes` if they are files
        whatever is in them, and `blocker` is the stage that ended that."""
        head, tail, reason = self.fusion.head, self.fusion.tail, self.fusion.reason
        if isinstance(blocker, Decode) and blocker.decoder != "tensor":
            head, tail, reason = [], head + tail, f"{blocker.text} does not give uint8 tensors"
        elif probe is not None and head:
            fail_without(probe, IMAGE, self.text)
            groups = self._sort(probe) if len(probe) else {}
            decodes = any(isinstance(group, DecodeOptions) for group in groups)
            if None in groups:
                head, tail, reason = [], head + tail, "the images are not uint8 tensors of 1 or 3 channels"
        lines = []
        if head:
            lines.append(f"fused, in one native call: {', '.join(['decode'] * decodes + head)}")
        if head and blocker is not None and not decodes:
            lines.append(f"decoding is not fused: {blocker.text} takes the whole image first")
        if tail:
            lines.append(f"not fused: {', '.join(tail)} ({reason})")
        if not fusion.is_keyed(self.chain):
            lines.append(
                "not repeatable with threads: foreign code may use global generators, which processes=True seeds"
            )
        return lines

    def _is_annotation(self, field: Any) -> bool:
        return self.schema.kind(field) not in ("image", "map", "value")

    def run(self, chunk: Chunk, context: Context) -> None:
        fail_without(chunk, IMAGE, self.text)
        for field in [f for f in chunk.columns if not context.wants(f) and self.schema.kind(f) in _NEVER_DRAWN_FROM]:
            del chunk.columns[field]
        chunk.resolve(filter(self._is_annotation, chunk.columns))
        if not len(chunk):
            return
        groups = self._sort(chunk)
        if len(groups) > 1:
            self._in_groups(chunk, groups.values(), context)
        elif None in groups:
            chunk.costs.slowed(self.fusion.reason or "not a uint8 tensor of 1 or 3 channels", len(chunk))
            chunk.rebuild(self._apply, chunk.samples(), self._keys(chunk).tolist())
        elif groups:
            self._fused(chunk, next(iter(groups)), context)

    def _keys(self, chunk: Chunk) -> Ints:
        keys: Ints = draws.child(chunk.keys, self.place)
        return keys

    def _apply(self, sample: dict[str, Any], key: int) -> dict[str, Any]:
        return fusion.apply(self.chain, sample | {IMAGE: resolve(sample[IMAGE])}, key)

    def _sort(self, chunk: Chunk) -> dict[Hashable, Sequence[int]]:
        """Rows by how the core can take them: with decode options, as pixels of so many channels, or (None) not."""
        images, rows = chunk.columns[IMAGE], range(len(chunk))
        if not self.fusion.head:
            return {None: rows}
        if isinstance(images, Arrays):
            array = images.array
            native = array.dtype == np.uint8 and array.ndim == 4 and array.shape[1] in _NATIVE_CHANNELS
            return {array.shape[1] if native else None: rows}
        if isinstance(images, Files) and images.decoding is not None and images.decoding.fuses:
            return {images.decoding.options: rows}
        prepared = chunk.each(_prepare, images)
        chunk.columns[IMAGE] = Objects(prepared)
        groups: dict[Hashable, list[int]] = {}
        for row, image in enumerate(prepared):
            groups.setdefault(_kind(image), []).append(row)
        return dict(groups)

    def _in_groups(self, chunk: Chunk, groups: Iterable[Sequence[int]], context: Context) -> None:
        inner = context.within(chunk.slots)
        chunk.in_parts(groups, lambda _, part: self.run(part, inner))

    def _fused(self, chunk: Chunk, kind: Hashable, context: Context) -> None:
        images = _open(chunk.columns[IMAGE], kind, context)
        if images.errors:  # the rest are opened again, so that no parameters are drawn for a file without a size
            chunk.fail(images.errors)
            return self.run(chunk, context)
        moved = {field: column for field, column in chunk.columns.items() if self._is_annotation(field)}
        if isinstance(boxes := moved.get("boxes"), Ragged):
            moved["boxes"] = Objects(boxes.slices())
        annotations = cols.to_samples(moved, len(chunk)) if moved else None
        try:
            programs = self.fusion.lower(
                self._keys(chunk), images.heights, images.widths, int(images.channels[0]), annotations
            )
        except (TypeError, ValueError) as error:
            if len(chunk) == 1:
                return chunk.fail({0: error})
            return self._in_groups(chunk, ([row] for row in range(len(chunk))), context)

        context = context.apart() if self.fusion.tail else context
        outputs = {field: _allocate(field, program, chunk.slots, context) for field, program in programs.items()}
        images.run([(programs[field], output) for field, output in outputs.items()])
        for reason in images.through_pillow.values():
            chunk.costs.slowed(f"decoded by Pillow: {reason}")
        if IMAGE not in outputs:
            del chunk.columns[IMAGE]
        for field, output in outputs.items():
            if isinstance(output, tuple):
                chunk.columns[field] = Arrays(output[0], output[1], True)
            else:
                chunk.columns[field] = Objects(list(map(torch.from_numpy, output)))
        if annotations is not None:
            chunk.columns |= cols.from_samples(annotations)
        chunk.fail(images.errors)
        if self.fusion.tail:
            chunk.costs.slowed(str(self.fusion.reason), len(chunk))
            chunk.rebuild(self.fusion.finish, chunk.samples(), self._keys(chunk).tolist())


def _prepare(image: Any) -> Any:
    """Read what the core cannot read itself, and decode what it cannot decode."""
    image = settle(image)
    if not (isinstance(image, EncodedImage) and image.decoding.fuses):
        return resolve(image)
    if isinstance(image.source, FileSlice | MemoryStream):
        return image
    return EncodedImage(MemoryStream(read_all(image.source), getattr(image.source, "name", "a stream")), image.decoding)


def _kind(image: Any) -> Hashable:
    if isinstance(image, EncodedImage):
        return image.decoding.options
    pixels = isinstance(image, torch.Tensor) and image.dtype == torch.uint8 and image.is_cpu and image.ndim == 3
    return image.shape[0] if pixels and image.shape[0] in _NATIVE_CHANNELS and image.numel() else None


def _open(column: Column, kind: Hashable, context: Context) -> ImageBatch:
    if isinstance(column, Arrays):
        return ImageBatch.from_array(column.array, column.rows, context.cancel)
    if isinstance(kind, DecodeOptions):
        files = column.ranges if isinstance(column, Files) else [image.source for image in column]
        return ImageBatch(files, kind, context.cancel)
    return ImageBatch([image.numpy() for image in column], DecodeOptions(color=None), context.cancel)


def _allocate(field: str, program: Program, slots: Ints, context: Context) -> Any:
    dtype = np.float32 if program.is_float else np.uint8
    heights, widths = program.heights.tolist(), program.widths.tolist()
    if len(set(heights)) == len(set(widths)) == 1:
        batch = context.destination.batch(field, (program.channels, heights[0], widths[0]), dtype, slots)
        if batch is not None:
            return batch
    return [context.destination.empty((program.channels, *size), dtype) for size in zip(heights, widths, strict=True)]
