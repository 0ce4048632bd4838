"""The stage behind `pixelpipe pack --resize`."""

from __future__ import annotations

import functools
from typing import NamedTuple

import torch

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Objects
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
        for name in self._images(chunk):
            files = chunk.each(_stored, chunk.columns[name])
            chunk.columns[name] = Objects(files)
        if not len(chunk):
            return
        # An unusual file has to be decoded to tell its size, and may be large, so it goes by itself.
        sides = _shorter_sides(chunk.columns[IMAGE].values())
        large = [row for row, side in enumerate(sides) if side is not None and side > self.size]
        small = [row for row, side in enumerate(sides) if side is not None and side <= self.size]
        groups = [*filter(None, [large, small]), *([row] for row, side in enumerate(sides) if side is None)]

        def work(number: int, part: Chunk) -> None:
            originals = {}
            for name in self._images(part):
                values = part.columns[name].values()
                originals[name] = dict(zip(groups[number], values, strict=True))
                part.columns[name] = Objects([one.whole if isinstance(one, _Stored) else one for one in values])
            if groups[number] is large or (groups[number] is not small and self._is_large(part)):
                self.resize.run(part, context)
                finish = self._encoded
            else:
                finish = _unchanged
            for name, by_slot in originals.items() if len(part) else ():
                files = part.each(finish, part.columns[name], map(by_slot.get, part.slots.tolist()))
                part.columns[name] = Objects(files)

        chunk.in_parts(groups, work)

    def _images(self, chunk: Chunk) -> list[str]:
        return [name for name in chunk.columns if self.schema.kind(name) == "image"]

    def _is_large(self, row: Chunk) -> bool:
        row.resolve([IMAGE])
        return len(row) > 0 and min(get_size(row.columns[IMAGE][0])) > self.size

    def _encoded(self, image: torch.Tensor, original: object) -> object:
        if not isinstance(original, _Stored):
            return image
        data = encode_like(image.numpy(), original.data, self.quality)
        return NewFile(MemoryStream(data, name_of(original.file.source)), "img", original.file.decoder)


class _Stored(NamedTuple):
    """An image file as the pipe has it, its bytes, and the same file with a decoder that loses nothing."""

    file: UnreadFile
    data: bytes
    whole: UnreadFile
    is_usual: bool  # a JPEG or an 8-bit PNG, which the core decodes straight into the resize


def _stored(value: object) -> object:
    file = in_memory(value)
    if not isinstance(file, UnreadFile) or file.decoder is None:
        return resolve(file)
    data = read_all(file.source)
    is_png = data.startswith(png.SIGNATURE)
    is_usual = data.startswith(JPEG) or (is_png and not png.is_deep(data))
    has_clear_colour = is_png and b"tRNS" in data[: data.find(b"IDAT")]  # which a resize would blend with others
    decoder = _decoder("RGBA" if has_clear_colour else None, file.decoder.options.exif, 8 if is_usual else None)
    return _Stored(file, data, UnreadFile(file.source, file.extension, decoder), is_usual)


@functools.cache
def _decoder(color: str | None, exif: bool, bits: int | None) -> ImageDecoder:
    return ImageDecoder.native(DecodeOptions(color, exif, bits=bits))


def _shorter_sides(images: list[object]) -> list[int | None]:
    """Each image's shorter side, or None if only decoding tells. A file that cannot be opened counts as small."""
    usual = {row: one.data for row, one in enumerate(images) if isinstance(one, _Stored) and one.is_usual}
    headers = ImageBatch(list(usual.values()), DecodeOptions(exif=False))
    sides = dict(zip(usual, map(min, headers.heights.tolist(), headers.widths.tolist()), strict=True))
    return [min(get_size(one)) if isinstance(one, torch.Tensor) else sides.get(row) for row, one in enumerate(images)]


def _unchanged(image: object, original: object) -> object:
    return original.file if isinstance(original, _Stored) else image
