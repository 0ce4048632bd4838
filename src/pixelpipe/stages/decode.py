"""The `.decode` stage. It only marks what is to be decoded, so that later stages can drop it or fuse with it."""

from __future__ import annotations

import gzip
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import torch

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, ArrayColumn, Column
from pixelpipe.chunks.values import AsTensor, Computed, EncodedImage, FileBytes, resolve
from pixelpipe.formats.webdataset import DECODED, decode_field
from pixelpipe.image.decode import DecodeOptions, decode_mask, decode_pil, decode_tensor
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.stages.base import Stage
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all

Decoder = str | Callable[[Any], Any] | None

_IMAGES = IMAGE_EXTENSIONS | {"img"}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_MAX_UNPACKED = 1 << 31  # bytes in one gzipped field


class Decode(Stage):
    """`color="auto"` is RGB for files, and leaves images that are arrays already as they are."""

    def __init__(
        self, decoder: Decoder = "tensor", *, color: str | None = "auto", exif: bool = True, draft: bool = False
    ) -> None:
        if not (decoder is None or callable(decoder) or decoder in ("tensor", "pil")):
            raise ValueError(f'decoder must be "tensor", "pil", a function of an open file, or None, not {decoder!r}')
        self.decoder = decoder
        self.options = DecodeOptions("RGB" if color == "auto" else color, exif, draft)
        self.fuses = decoder == "tensor" and self.options.color in ("RGB", "L")
        self.array_color = None if color == "auto" else color
        shown = [] if decoder == "tensor" else [getattr(decoder, "__name__", repr(decoder))]
        given = {"color": (color, ("auto", "RGB")), "exif": (exif, (True,)), "draft": (draft, (False,))}
        shown += [f"{name}={value!r}" for name, (value, usual) in given.items() if value not in usual]
        super().__init__(f".decode({', '.join(shown)})")

    def __call__(self, source: Any) -> Any:
        """One image file, decoded now."""
        if self.decoder is None:
            return read_all(source)
        if self.decoder == "tensor":
            return decode_tensor(source, self.options)
        if callable(self.decoder):
            return self.decoder(MemoryStream(read_all(source), getattr(source, "name", "bytes")))
        return decode_pil(source, self.options)

    def run(self, chunk: Chunk, destination: Destination) -> None:
        for field, column in chunk.columns.items():
            if field is WHOLE:
                chunk.columns[field] = [Computed(self._pair, item) if _is_pair(item) else item for item in column]
            elif not str(field).startswith("__"):
                chunk.columns[field] = self._column(str(field), column, chunk)

    def _column(self, field: str, column: Column, chunk: Chunk) -> Column:
        if isinstance(column, ArrayColumn):
            if field == "image" and self._converts(column.array.shape[1:]):
                return [Computed(self._from_array, image) for image in column]
            return column
        kinds = set(map(type, column))
        if field == "image" and kinds == {FileSlice} and self.decoder is not None:
            return [EncodedImage(stream, self) for stream in column]
        if kinds <= {int, float, str, AsTensor} or (kinds == {torch.Tensor} and field != "image"):
            return column
        return [self._value(field, value, chunk, row) for row, value in enumerate(column)]

    def _value(self, field: str, value: Any, chunk: Chunk, row: int) -> Any:
        extension = field
        if isinstance(value, FileBytes):
            value, extension = value.stream, value.extension
        elif isinstance(value, EncodedImage):  # decoded twice: the later options count
            value, extension = value.source, "img"
        elif isinstance(value, bytes | bytearray | memoryview):
            value = MemoryStream(bytes(value), f"the {field} of sample {chunk.name(row)}")
        elif field == "image" and isinstance(value, torch.Tensor):
            return Computed(self._from_array, value) if self._converts(value.shape) else value
        elif field == "image" and isinstance(value, PIL.Image.Image) and self.decoder in ("tensor", "pil"):
            return Computed(self._from_pil, value, self.options.color)
        elif not hasattr(value, "read"):
            return value
        elif "." not in field and field not in DECODED and field not in _IMAGES:
            extension = str(getattr(value, "name", field))
        return self._file(field, extension.lower(), value)

    def _file(self, field: str, extension: str, stream: Any) -> Any:
        rest, _, kind = extension.rpartition(".")
        if self.decoder is None:
            return FileBytes(stream, extension)
        if kind == "gz":
            return Computed(self._unpack, stream, field, rest)
        if field == "segmentation" and kind not in DECODED:
            return Computed(decode_mask, stream)
        if kind in _IMAGES or (field == "image" and kind not in DECODED):
            return EncodedImage(stream, self)
        return Computed(_decode_other, stream, kind) if kind in DECODED else FileBytes(stream, extension)

    def _pair(self, pair: tuple[str, Any]) -> tuple[str, Any]:
        return pair[0], resolve(self._file("", pair[0].lower(), pair[1]))

    def _unpack(self, stream: Any, field: str, extension: str) -> Any:
        name, packed = getattr(stream, "name", field), read_all(stream)
        unpacked = MemoryStream(b"", name)
        try:
            with gzip.open(io.BytesIO(packed)) as file:
                while part := file.read(1 << 20):
                    unpacked.write(part)
                    if unpacked.tell() > _MAX_UNPACKED:
                        raise ValueError(f"it unpacks to more than {_MAX_UNPACKED} bytes")
        except Exception as error:
            raise DecodeError(f"cannot unpack {name}: {error}") from error
        return resolve(self._file(field, extension, unpacked))

    def _converts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 3 and (self.decoder == "pil" or self.array_color not in (None, _MODES.get(shape[0])))

    def _from_array(self, pixels: torch.Tensor) -> Any:
        return self._from_pil(PIL.Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()), self.array_color)

    def _from_pil(self, image: PIL.Image.Image, color: str | None) -> Any:
        image = image.convert(color) if color else image
        if self.decoder == "pil":
            return image
        return torch.from_numpy(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy())


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and hasattr(item[1], "read")


def _decode_other(stream: Any, kind: str) -> Any:
    data = read_all(stream)
    try:
        return decode_field(kind, data)
    except Exception as error:
        raise DecodeError(f"cannot decode {getattr(stream, 'name', 'a field')} as {kind}: {error}") from error
