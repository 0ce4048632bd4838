"""The `.transform` stage: one native call from files to finished images, as far as the transform allows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import ArrayColumn, Column
from pixelpipe.chunks.values import AsTensor, EncodedImage, resolve
from pixelpipe.fields import is_object_field
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decode import DecodeOptions
from pixelpipe.image.program import Program
from pixelpipe.order.keys import Ints
from pixelpipe.stages.base import Fields, Stage, fail_without, require
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms import Compose, Views, draws
from pixelpipe.transforms.fused import fusion

_NATIVE_CHANNELS = (1, 3)


@lru_cache(maxsize=1024)
def is_annotation(field: Any) -> bool:
    return isinstance(field, str) and (field == "segmentation" or is_object_field(field))


class Transform(Stage):
    """Consecutive `.transform` calls, as one chain. Its key is child `place` of each sample's."""

    def __init__(self, transforms: Sequence[Any], place: int, number: int = 0) -> None:
        self.number = number
        self.transforms = tuple(transforms)
        self.place = place
        self.chain = Compose(list(transforms))
        self.fusion = fusion.Fusion(self.chain)
        self.has_views = any(isinstance(module, Views) for module in self.chain.modules())
        super().__init__(".transform")

    @property
    def reads_image(self) -> bool:
        return True

    def fields_after(self, fields: Fields) -> Fields:
        require(fields, ["image"], self.text)
        return None if self.has_views else fields

    def leaves_alone(self, field: str) -> bool:
        return field in ("label", "__key__") or not (field == "image" or is_annotation(field) or self.has_views)

    def run(self, chunk: Chunk, destination: Destination) -> None:
        fail_without(chunk, "image", self.text)
        as_arrays = set(map(type, chunk.columns.get("boxes", ()))) == {AsTensor}
        chunk.resolve(
            [field for field in chunk.columns if is_annotation(field) and not (as_arrays and field == "boxes")]
        )
        if not len(chunk):
            return
        groups = self._sort(chunk)
        if len(groups) > 1:
            self._in_groups(chunk, groups.values(), destination)
        elif None in groups:
            chunk.rebuild(self._apply, chunk.samples(), self._keys(chunk).tolist())
        elif groups:
            self._fused(chunk, next(iter(groups)), destination)

    def _keys(self, chunk: Chunk) -> Ints:
        keys: Ints = draws.child(chunk.keys, self.place)
        return keys

    def _apply(self, sample: dict[str, Any], key: int) -> dict[str, Any]:
        return fusion.apply(
            self.chain, sample | {field: resolve(sample[field]) for field in sample.keys() & {"image", "boxes"}}, key
        )

    def _sort(self, chunk: Chunk) -> dict[Hashable, Sequence[int]]:
        """Rows by how the core can take them: with decode options, as pixels of so many channels, or (None) not."""
        images, rows = chunk.columns["image"], range(len(chunk))
        if not self.fusion.head:
            return {None: rows}
        if isinstance(images, ArrayColumn):
            array = images.array
            native = array.dtype == np.uint8 and array.ndim == 4 and array.shape[1] in _NATIVE_CHANNELS
            return {array.shape[1] if native else None: rows}
        first = images[0]
        if _is_native_file(first) and all(
            type(image) is EncodedImage and image.decoding is first.decoding and type(image.source) is FileSlice
            for image in images
        ):
            return {first.decoding.options: rows}
        images = chunk.each(_prepare, images)
        chunk.columns["image"] = images
        groups: dict[Hashable, list[int]] = {}
        for row, image in enumerate(images):
            groups.setdefault(_kind(image), []).append(row)
        return dict(groups)

    def _in_groups(self, chunk: Chunk, groups: Iterable[Sequence[int]], destination: Destination) -> None:
        slots, chunk.slots = chunk.slots, np.arange(len(chunk))
        parts = [chunk.take(np.array(rows)) for rows in groups]
        for part in parts:
            part.stage = chunk.stage
            self.run(part, destination.apart())
        merged = Chunk.merge(parts).renumber(slots)
        chunk.columns, chunk.keys, chunk.slots = merged.columns, merged.keys, merged.slots
        chunk.failures += merged.failures

    def _fused(self, chunk: Chunk, kind: Hashable, destination: Destination) -> None:
        images = _open(chunk.columns["image"], kind, destination)
        if images.errors:  # the rest are opened again, so that no parameters are drawn for a file without a size
            chunk.fail(images.errors)
            return self.run(chunk, destination)
        moved = {field: column for field, column in chunk.columns.items() if is_annotation(field)}
        if "boxes" in moved:
            moved["boxes"] = [boxes.array if type(boxes) is AsTensor else boxes for boxes in moved["boxes"]]
        annotations = cols.to_samples(moved, len(chunk)) if moved else None
        try:
            programs = self.fusion.lower(
                self._keys(chunk), images.heights, images.widths, int(images.channels[0]), annotations
            )
        except Exception as error:
            if len(chunk) == 1:
                return chunk.fail({0: error})
            return self._in_groups(chunk, ([row] for row in range(len(chunk))), destination)

        destination = destination.apart() if self.fusion.tail else destination
        outputs = {field: _allocate(field, program, chunk.slots, destination) for field, program in programs.items()}
        images.run([(programs[field], output) for field, output in outputs.items()])
        if "image" not in outputs:
            del chunk.columns["image"]
        for field, output in outputs.items():
            own = (
                ArrayColumn(output[0], output[1], True)
                if isinstance(output, tuple)
                else list(map(torch.from_numpy, output))
            )
            chunk.columns[field] = own
        if annotations is not None:
            chunk.columns |= cols.from_samples(annotations)
        chunk.fail(images.errors)
        if self.fusion.tail:
            chunk.rebuild(self.fusion.finish, chunk.samples(), self._keys(chunk).tolist())


def _is_native_file(image: Any) -> bool:
    return isinstance(image, EncodedImage) and image.decoding.fuses


def _prepare(image: Any) -> Any:
    """Read what the core cannot read itself, and decode what it cannot decode."""
    if not _is_native_file(image):
        return resolve(image)
    if isinstance(image.source, FileSlice | MemoryStream):
        return image
    return EncodedImage(MemoryStream(read_all(image.source), getattr(image.source, "name", "a stream")), image.decoding)


def _kind(image: Any) -> Hashable:
    if isinstance(image, EncodedImage):
        return image.decoding.options
    pixels = isinstance(image, torch.Tensor) and image.dtype == torch.uint8 and image.is_cpu and image.ndim == 3
    return image.shape[0] if pixels and image.shape[0] in _NATIVE_CHANNELS and image.numel() else None


def _open(column: Column, kind: Hashable, destination: Destination) -> ImageBatch:
    if isinstance(column, ArrayColumn):
        return ImageBatch.from_array(column.array, column.rows, destination.cancel)
    if isinstance(kind, DecodeOptions):
        return ImageBatch([image.source for image in column], kind, destination.cancel)
    return ImageBatch([image.numpy() for image in column], DecodeOptions(color=None), destination.cancel)


def _allocate(field: str, program: Program, slots: Ints, destination: Destination) -> Any:
    dtype = np.float32 if program.is_float else np.uint8
    heights, widths = program.heights.tolist(), program.widths.tolist()
    if len(set(heights)) == len(set(widths)) == 1:
        batch = destination.batch(field, (program.channels, heights[0], widths[0]), dtype)
        if batch is not None:
            return batch, slots
    return [destination.empty((program.channels, *size), dtype) for size in zip(heights, widths, strict=True)]
