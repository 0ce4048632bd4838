"""The `.decode` stage. It only marks what is to be decoded, so that later stages can drop it or fuse with it."""

from __future__ import annotations

import gzip
import io
from typing import IO, Any

import numpy as np
import PIL.Image
import torch

from pixelpipe.chunks import outline_masks
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Arrays, Column, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Call, FileCall, Lazy, UnreadFile, resolve
from pixelpipe.chunks.outline_masks import OutlineMasks
from pixelpipe.chunks.scene_masks import is_mask_call
from pixelpipe.fields import PICTURE_KINDS, Schema
from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.webdataset import DECODED
from pixelpipe.image.decoder import ARRAY, ImageDecoder, decode_member
from pixelpipe.image.errors import DecodeError, raise_if_environmental
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.read_ahead import read_together
from pixelpipe.stages.file_checks import FileCheckingStage
from pixelpipe.stages.image_paths import file_for, located, stands_for_file
from pixelpipe.storage.streams import MemoryStream, Readable, read_all

_IMAGES = IMAGE_EXTENSIONS | {"img"}
_PIXELS = (PIL.Image.Image, torch.Tensor, np.ndarray)


class Decode(FileCheckingStage):
    def __init__(self, schema: Schema, decoder: ImageDecoder) -> None:
        super().__init__(schema, decoder.text)
        self.decoder = decoder

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted

    def run(self, chunk: Chunk, context: Context) -> None:
        for field, column in chunk.columns.items():
            if field is WHOLE:
                chunk.columns[field] = Objects([Call(self._pair, x) if _is_pair(x) else x for x in column])
            elif not str(field).startswith("__"):
                chunk.columns[field] = self._column(str(field), self.schema.kind(field), column, chunk)
        self.check_files(chunk, context, chunk.columns)

    def _column(self, field: str, kind: str, column: Column, chunk: Chunk) -> Column:
        decoder, pictured = self.decoder, kind in PICTURE_KINDS
        column = located(column) if pictured else column
        if not pictured and _is_final(column):
            return column
        if isinstance(column, Files):
            extension = (column.extension or field).lower().rpartition(".")[2]
            if decoder.output is not None and self._is_picture(kind, extension):
                return Files.images(column.ranges, decoder, kind if pictured else "image")
        elif kind == "segmentation" and decoder.palette is not None:
            pass  # it also applies to masks that are decoded already
        elif isinstance(column, Arrays):
            converts = kind == "image" and decoder.converts(column.array.shape[1:])
            return Objects([Call(decoder.from_array, image) for image in column]) if converts else column
        elif (
            not isinstance(column, Objects)
            or (column.types <= {int, float, str} and not pictured)
            or (column.types == {torch.Tensor} and kind != "image")
        ):
            return column
        values = column.values()
        read_together(value.source if type(value) is UnreadFile else value for value in values)
        return Objects([self._value(value, field, kind, chunk, row) for row, value in enumerate(values)])

    def _value(self, value: Any, field: str, kind: str, chunk: Chunk | str, row: int = 0) -> object:
        """`chunk` is only for the sample's name, and may be that name."""
        if stands_for_file(value, kind):
            value = file_for(value, f"the {field} of sample {_name(chunk, row)}")
        if isinstance(value, Lazy):
            if (file := value.file()) is not None:  # if it was decoded before, the later options count
                return self._file(file.source, kind, file.extension)
            if type(value) is OutlineMasks or (
                kind == "segmentation" and is_mask_call(value) and not self.decoder.palette
            ):
                return value
            return FileCall(self._value, value, field, kind, _name(chunk, row))
        if isinstance(value, bytes | bytearray | memoryview):
            return self._file(MemoryStream(bytes(value), f"the {field} of sample {_name(chunk, row)}"), kind, field)
        if hasattr(value, "read"):
            is_extension = "." in field or field in DECODED or field in _IMAGES
            return self._file(value, kind, field if is_extension else str(getattr(value, "name", field)))
        if kind == "segmentation" and self.decoder.palette and isinstance(value, _PIXELS):
            return Call(self.decoder.palette, value)
        return self._image(value) if kind == "image" else value

    def _image(self, image: object) -> object:
        """One that is decoded already."""
        if isinstance(image, torch.Tensor) and self.decoder.converts(image.shape):
            return Call(self.decoder.from_array, image)
        if isinstance(image, PIL.Image.Image) and self.decoder.output in ("tensor", "pil"):
            return Call(self.decoder.from_pil, image)
        return image

    def _file(self, source: Readable, kind: str, extension: str) -> Lazy:
        extension = extension.lower()
        rest, _, last = extension.rpartition(".")
        if self.decoder.output is None:
            return UnreadFile(source, extension)
        if last == "gz":
            return FileCall(self._gunzipped, source, kind, rest)
        if self._is_picture(kind, last):
            return UnreadFile(source, "img", self.decoder, kind if kind in PICTURE_KINDS else "image")
        if last == outline_masks.EXTENSION:
            return FileCall(OutlineMasks.parse, source)
        if last == "npy":
            return UnreadFile(source, last, self.decoder, ARRAY)
        return Call(decode_member, source, last) if last in DECODED else UnreadFile(source, extension)

    def _is_picture(self, kind: str, extension: str) -> bool:
        if extension == "npy":
            return self.decoder.takes_npy_as_image(kind)
        return extension in _IMAGES or (kind in PICTURE_KINDS and extension != "gz" and extension not in DECODED)

    def _pair(self, pair: tuple[str, IO[bytes]]) -> tuple[str, object]:
        return pair[0], resolve(self._file(pair[1], "value", pair[0]))

    def _gunzipped(self, source: Readable, kind: str, extension: str) -> Lazy:
        name, packed = getattr(source, "name", "a field"), read_all(source)
        unpacked = MemoryStream(b"", name)
        try:
            with gzip.open(io.BytesIO(packed)) as file:
                while part := file.read(1 << 20):
                    unpacked.write(part)
                    if unpacked.tell() > (limit := memory_limit(len(packed))):
                        raise ValueError(f"it unpacks to more than {limit:,} bytes")
        except Exception as error:
            raise_if_environmental(error)
            raise DecodeError(f"cannot unpack {name}: {error}") from error
        return self._file(unpacked, kind, extension)


def _name(chunk: Chunk | str, row: int) -> str:
    return chunk if isinstance(chunk, str) else chunk.name(row)


def _is_final(column: Column) -> bool:
    if not isinstance(column, Objects):
        return isinstance(column, Files) and column.decoder is not None and column.decoder.is_final
    return any(type(value) is UnreadFile and value.decoder and value.decoder.is_final for value in column.items)


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and hasattr(item[1], "read")
