"""The stage behind `pixelpipe pack --resize`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import UnreadFile, resolve
from pixelpipe.fields import IMAGE, Schema
from pixelpipe.image import png
from pixelpipe.image.batch import ImageBatch
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.encoders import JPEG, encode_like
from pixelpipe.image.errors import name_of
from pixelpipe.image.options import DecodeOptions
from pixelpipe.packing.files import NewFile, in_memory
from pixelpipe.stages.base import Stage, fail_without
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.streams import MemoryStream, read_all
from pixelpipe.transforms import Resize
from pixelpipe.transforms.functional import get_size


class Shrink(Stage):
    """`T.Resize(size)` for the samples whose image's shorter side is longer than that. Others are left as they are.

    A file is decoded with all that it stores, whatever its pipe would keep of that, and becomes a file again.
    """

    def __init__(self, schema: Schema, size: int, quality: int | None) -> None:
        super().__init__(schema, "--resize")
        self.size, self.quality = size, quality
        self.resize = TransformStage(schema, [Resize(size)], 0)

    @property
    def reads_image(self) -> bool:
        return True

    def run(self, chunk: Chunk, context: Context) -> None:
        fail_without(chunk, IMAGE, self.text)
        if not len(chunk):
            return
        for name in self._images(chunk):
            files = chunk.each(in_memory, chunk.columns[name])
            chunk.columns[name] = Objects(files)
        # Any other file has to be decoded to tell its size, and may be large, so it goes by itself.
        are_usual = [not isinstance(image, UnreadFile) or _is_usual(image) for image in chunk.columns[IMAGE]]
        usual = [row for row, is_usual in enumerate(are_usual) if is_usual]
        groups = [*([usual] if usual else []), *([row] for row, is_usual in enumerate(are_usual) if not is_usual)]
        if groups:
            chunk.in_parts(groups, lambda _, part: self._shrink_large(part, context))

    def _images(self, chunk: Chunk) -> list[str]:
        return [name for name in chunk.columns if self.schema.kind(name) == "image"]

    def _shrink_large(self, chunk: Chunk, context: Context) -> None:
        opened = dict(zip(chunk.slots.tolist(), map(_as_stored, chunk.columns[IMAGE]), strict=True))

        def is_large(slot: int) -> bool:
            if isinstance(image := opened[slot], UnreadFile) and _is_usual(image):
                assert image.decoder is not None
                header = ImageBatch([image.source], image.decoder.options)  # one that it cannot open has the size 1
                return bool(min(header.heights[0], header.widths[0]) > self.size)
            opened[slot] = resolve(image)
            return min(get_size(opened[slot])) > self.size

        def shrink(number: int, part: Chunk) -> None:
            if groups[number] is large:
                self._shrink(part, [opened[slots[row]] for row in large], context)

        verdicts = chunk.each(is_large, chunk.slots.tolist())
        slots = chunk.slots.tolist()
        large, small = ([row for row, one in enumerate(verdicts) if one == wanted] for wanted in (True, False))
        if large:
            groups = [large, small] if small else [large]
            chunk.in_parts(groups, shrink)

    def _shrink(self, chunk: Chunk, images: list[object], context: Context) -> None:
        slots = chunk.slots.tolist()
        originals = {name: dict(zip(slots, chunk.columns[name], strict=True)) for name in self._images(chunk)}
        for name, values in originals.items():
            chunk.columns[name] = Objects(images if name == IMAGE else list(map(_as_stored, values.values())))
        self.resize.run(chunk, context)
        for name, values in originals.items() if len(chunk) else ():
            files = chunk.each(self._encoded, chunk.columns[name], map(values.get, chunk.slots.tolist()))
            chunk.columns[name] = Objects(files)

    def _encoded(self, image: torch.Tensor, original: object) -> object:
        if image is MISSING or not isinstance(original, UnreadFile):
            return image
        data = encode_like(np.asarray(image), read_all(original.source), self.quality)
        return NewFile(MemoryStream(data, name_of(original.source)), "img", original.decoder)


def _is_usual(file: UnreadFile) -> bool:
    """Whether it is a JPEG or an 8-bit PNG, which the core decodes straight into the resize."""
    data = read_all(file.source)
    return data.startswith(JPEG) or (data.startswith(png.SIGNATURE) and not png.is_deep(data))


def _as_stored(image: object) -> object:
    if not isinstance(image, UnreadFile) or image.decoder is None:
        return image
    options, data = DecodeOptions(None, image.decoder.options.exif), read_all(image.source)
    if data.startswith(png.SIGNATURE) and b"tRNS" in data[: data.find(b"IDAT")]:
        options = replace(options, color="RGBA")  # a transparent colour does not survive a resize
    decoder = ImageDecoder.native(options if _is_usual(image) else replace(options, bits=None))
    return UnreadFile(image.source, image.extension, decoder)
