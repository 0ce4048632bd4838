"""The `.decode` stage. It only marks what is to be decoded, so that later stages can drop it or fuse with it."""

from __future__ import annotations

import gzip
import io
from collections.abc import Callable
from typing import Any

import numpy as np
import PIL.Image
import torch

from pixelpipe.chunks import outlined
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Arrays, Column, Objects
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.mapped import Kept
from pixelpipe.chunks.values import Computed, Deferred, EncodedImage, FileBytes, NoImage, Pending, resolve, settle
from pixelpipe.fields import Schema
from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.webdataset import DECODED, decode_field
from pixelpipe.image import stored
from pixelpipe.image.decode import DecodeOptions, decode_mask, decode_pil, decode_tensor
from pixelpipe.image.errors import DecodeError, raise_if_environmental
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.image.loss import Loss, warn_once
from pixelpipe.image.reading import read_together
from pixelpipe.stages.base import Stage
from pixelpipe.stages.locating import file_for, located, stands_for_file
from pixelpipe.storage.streams import MemoryStream, read_all

Decoder = str | Callable[[Any], Any] | None

_IMAGES = IMAGE_EXTENSIONS | {"img"}
_PICTURED = ("image", "segmentation", "map")  # the kinds of field whose files are images, whatever they are called
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class ImageDecoder:
    """The arguments of `.decode()`. `color="auto"` is RGB for 8-bit files, and leaves the rest as it is."""

    def __init__(
        self,
        decoder: Decoder = "tensor",
        *,
        color: str | None = "auto",
        exif: bool = True,
        draft: bool = False,
        bits: int | None = 8,
    ) -> None:
        if not (decoder is None or callable(decoder) or decoder in ("tensor", "pil")):
            raise ValueError(f'decoder must be "tensor", "pil", a function of an open file, or None, not {decoder!r}')
        if decoder == "pil" and bits is None:
            raise ValueError('bits=None gives tensors, since a PIL image cannot hold every type: leave out "pil"')
        self.decoder = decoder
        self.options = DecodeOptions(color if color != "auto" else "RGB" if bits else None, exif, draft, bits)
        self.fuses = decoder == "tensor" and bits == 8 and self.options.color in ("RGB", "L")
        self.array_color = None if color == "auto" else color
        shown = [] if decoder == "tensor" else [getattr(decoder, "__name__", repr(decoder))]
        given: dict[str, Any] = {"color": (color, ("auto", "RGB")), "exif": (exif, (True,)), "draft": (draft, (False,))}
        given["bits"] = bits, (8,)
        shown += [f"{name}={value!r}" for name, (value, usual) in given.items() if value not in usual]
        self.text = f".decode({', '.join(shown)})"


class Decode(Stage):
    def __init__(self, schema: Schema, how: ImageDecoder) -> None:
        super().__init__(schema, how.text)
        self.decoder, self.options, self.fuses = how.decoder, how.options, how.fuses
        self._array_color = how.array_color

    def __call__(self, source: Any, kind: str = "image") -> Any:
        """One image file, decoded now."""
        if kind == "segmentation":
            return decode_mask(source)
        if kind == "map":
            return decode_tensor(source, DecodeOptions(None, self.options.exif, bits=None))
        if self.decoder == "tensor":
            return decode_tensor(source, self.options)
        if callable(self.decoder):
            return self.decoder(MemoryStream(read_all(source), getattr(source, "name", "bytes")))
        return decode_pil(source, self.options)

    def reads(self, wanted: frozenset[str]) -> Wanted:
        return wanted

    def run(self, chunk: Chunk, context: Context) -> None:
        for field, column in chunk.columns.items():
            if field is WHOLE:
                chunk.columns[field] = Objects([Computed(self._pair, x) if _is_pair(x) else x for x in column])
            elif not str(field).startswith("__"):
                chunk.columns[field] = self._column(str(field), self.schema.kind(field), column, chunk)

    def _column(self, field: str, kind: str, column: Column, chunk: Chunk) -> Column:
        pictured = kind in _PICTURED
        column = located(column) if pictured else column
        if not pictured and _stays(column):
            return column
        if isinstance(column, Files):
            extension = "img" if column.decoding is not None else column.extension or field
            if self.decoder is not None and self._is_picture(kind, extension.lower().rpartition(".")[2]):
                return Files(column.ranges, None, self, kind if kind in _PICTURED else "image")
        elif isinstance(column, Arrays):
            converts = kind == "image" and self._converts(column.array.shape[1:])
            return Objects([Computed(self._from_array, image) for image in column]) if converts else column
        elif (
            not isinstance(column, Objects)
            or (column.types <= {int, float, str} and not pictured)
            or (column.types == {torch.Tensor} and kind != "image")
        ):
            return column
        column = Objects(column.values())
        read_together(value.stream if type(value) is FileBytes else value for value in column)
        return Objects([self._value(value, field, kind, chunk, row) for row, value in enumerate(column)])

    def _value(self, value: Any, field: str, kind: str, chunk: Chunk | str, row: int = 0) -> Any:
        """`chunk` is only for the sample's name, and may be that name."""
        extension = field
        if (kind in _PICTURED and stands_for_file(value)) or isinstance(value, NoImage):
            value = file_for(value, f"the {field} of sample {chunk if isinstance(chunk, str) else chunk.name(row)}")
        elif isinstance(value, Kept):
            value = value.file() or value
        if isinstance(value, FileBytes):
            value, extension = value.stream, value.extension
        elif isinstance(value, EncodedImage):  # decoded twice: the later options count
            value, extension = value.source, "img"
        elif isinstance(value, _ArrayFile):
            value, extension = value.stream, "npy"
        elif isinstance(value, bytes | bytearray | memoryview | Computed | Kept):
            name = chunk if isinstance(chunk, str) else chunk.name(row)
            if isinstance(value, Deferred):
                return Pending(self._value, value, field, kind, name)
            value = MemoryStream(bytes(value), f"the {field} of sample {name}")
        elif kind == "image" and isinstance(value, torch.Tensor):
            return Computed(self._from_array, value) if self._converts(value.shape) else value
        elif kind == "image" and isinstance(value, PIL.Image.Image) and self.decoder in ("tensor", "pil"):
            return Computed(self._from_pil, value, self.options.color)
        elif not hasattr(value, "read"):
            return value
        elif "." not in field and field not in DECODED and field not in _IMAGES:
            extension = str(getattr(value, "name", field))
        return self._file(value, kind, extension.lower())

    def _file(self, stream: Any, kind: str, extension: str) -> Any:
        rest, _, last = extension.rpartition(".")
        if self.decoder is None:
            return FileBytes(stream, extension)
        if last == "gz":
            return Pending(self._unpack, stream, kind, rest)
        if self._is_picture(kind, last):
            return EncodedImage(stream, self, kind if kind in _PICTURED else "image")
        if last == outlined.EXTENSION:
            return Pending(outlined.Outlined.parse, stream)
        if last == "npy":
            return _ArrayFile(stream, self)
        return Computed(_decode_other, stream, last) if last in DECODED else FileBytes(stream, extension)

    def _is_picture(self, kind: str, extension: str) -> bool:
        if extension == "npy":
            return kind == "map" or (kind == "image" and self.options.bits is None)
        return extension in _IMAGES or (kind in _PICTURED and extension != "gz" and extension not in DECODED)

    def _pair(self, pair: tuple[str, Any]) -> tuple[str, Any]:
        return pair[0], resolve(self._file(pair[1], "value", pair[0].lower()))

    def _unpack(self, stream: Any, kind: str, extension: str) -> Any:
        name, packed = getattr(stream, "name", "a field"), read_all(stream)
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

    def _converts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 3 and (self.decoder == "pil" or self._array_color not in (None, _MODES.get(shape[0])))

    def _from_array(self, pixels: torch.Tensor) -> Any:
        if self.options.bits is None:
            return torch.from_numpy(stored.finished(pixels.numpy(), self._array_color))
        return self._from_pil(PIL.Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()), self._array_color)

    def _from_pil(self, image: PIL.Image.Image, color: str | None) -> Any:
        if self.options.bits is None:
            return torch.from_numpy(stored.from_pil(image, color))
        if color and image.mode[0] in "IF" and np.asarray(image).max() > 255:
            clipped = Loss("clipping", f"its {image.mode} values above 255 all become white")
            warn_once("a PIL image", clipped, self.options.warned)
        image = image.convert(color) if color else image
        if self.decoder == "pil":
            return image
        return torch.from_numpy(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy())


class _ArrayFile(Deferred):
    """A `.npy` file. It is an array as NumPy loads it, unless a later stage takes it for an image."""

    __slots__ = ("decoding", "stream")

    def __init__(self, stream: Any, decoding: Decode) -> None:
        self.stream = stream
        self.decoding = decoding

    def resolve(self) -> Any:
        return _decode_other(self.stream, "npy")


def as_kind(column: Column, kind: str) -> Column:
    """Image files that are marked for decoding, for a field that turns out to be of this kind: a PNG that was taken
    for a picture may hold class numbers."""
    if kind not in _PICTURED:
        return column
    if isinstance(column, Files):
        return column if column.decoding is None else Files(column.ranges, None, column.decoding, kind)
    return Objects([_as_kind(value, kind) for value in column]) if column.deferred else column


def _as_kind(value: Any, kind: str) -> Any:
    if isinstance(value, Pending):
        return Pending(_settled_as, [value], kind)  # in a list, or it would be decoded before it is passed
    if isinstance(value, _ArrayFile):
        return value.decoding._file(value.stream, kind, "npy")
    if isinstance(value, Kept) and (file := value.file()) and file.kind != kind:
        value = file
    return EncodedImage(value.source, value.decoding, kind) if isinstance(value, EncodedImage) else value


def _settled_as(held: list[Any], kind: str) -> Any:
    return _as_kind(settle(held[0]), kind)


def _stays(column: Column) -> bool:
    """Whether these are a Hugging Face dataset's images beside its `image`. They may be masks, which RGB would ruin."""
    values = [column] if isinstance(column, Files) else column.items if isinstance(column, Objects) else []
    return any(getattr(getattr(value, "decoding", None), "stays", False) for value in values)


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str) and hasattr(item[1], "read")


def _decode_other(stream: Any, kind: str) -> Any:
    data = read_all(stream)
    try:
        return decode_field(kind, data)
    except Exception as error:
        raise_if_environmental(error)
        raise DecodeError(f"cannot decode {getattr(stream, 'name', 'a field')} as {kind}: {error}") from error
