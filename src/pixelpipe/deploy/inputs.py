"""What `pp.read` takes as files: one, a list, or a column of Arrow, NumPy or pandas, whose bytes are not copied."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from pixelpipe.formats.parquet import ArrowArray
from pixelpipe.image import png
from pixelpipe.image.encoders import JPEG
from pixelpipe.order.indices import span
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms.decode import bytes_in
from pixelpipe.types import Array

ImageFile: TypeAlias = FileSlice | MemoryStream
FileList: TypeAlias = Sequence[ImageFile] | Ranges


class NoFile(str):
    """The name of a row that holds no file, for this `cause`. It is read as an empty file, which fails in its turn."""

    cause: str


def files_in(source: Any) -> FileList | None:
    """The files of a list or a column. None for anything else."""
    if isinstance(source, list | tuple):
        return streams_of(source)
    pyarrow, pandas = sys.modules.get("pyarrow"), sys.modules.get("pandas")
    if pandas is not None and type(source) is pandas.Series:
        is_arrow = pyarrow is not None and type(source.dtype) is pandas.ArrowDtype
        source = source.array.__arrow_array__() if is_arrow else source.to_numpy(object)
    if pyarrow is not None and isinstance(source, pyarrow.Array | pyarrow.ChunkedArray):
        return _as_ranges([value for chunk in getattr(source, "chunks", [source]) for value in _arrow_values(chunk)])
    if isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "OSUT":
        return _as_ranges(list(_numpy_values(source)))
    return None


def streams_of(files: Sequence[object]) -> list[ImageFile]:
    """A stream for each file. Errors call it by its path, or else by its place in the list."""
    return [stream_of(file, f"files[{row}]") for row, file in enumerate(files)]


def stream_of(source: object, place: str) -> ImageFile:
    source = _unwrapped(source)
    if _is_null(source):
        return _no_file(place, "it is null")
    if isinstance(source, (str, os.PathLike)):
        path = os.fsdecode(source)
        return _no_file(place, "its path holds a zero byte") if "\0" in path else FileSlice(os.path.expanduser(path))
    if isinstance(source, np.ndarray):
        source = torch.tensor(source)
    if isinstance(source, Tensor):
        return MemoryStream(bytes_in(source, place), place)
    if isinstance(source, (bytes, bytearray, memoryview)) or hasattr(source, "read"):
        return MemoryStream(read_all(source), place)
    raise TypeError(
        f"{place} must be a path, bytes or an open file, but is a {type(source).__name__}: "
        "for an image that is decoded already, call the transform itself"
    )


def _no_file(place: str, cause: str) -> MemoryStream:
    name = NoFile(place)
    name.cause = cause
    return MemoryStream(b"", name)


def _unwrapped(value: object) -> object:
    """The bytes, or else the path, of a record in which Hugging Face keeps an image. Any other value as it is."""
    if type(value) is dict and value.keys() & {"bytes", "path"}:
        return value.get("path") if _is_null(value.get("bytes")) else value["bytes"]
    return value


def _is_null(value: object) -> bool:
    """Whether it is None, or pandas' NaN or NA."""
    return value is None or (isinstance(value, float) and value != value) or type(value).__name__ == "NAType"


def _as_ranges(values: Sequence[object]) -> Ranges:
    containers: list[Container] = []
    names: list[str] = []
    for row, value in enumerate(map(_unwrapped, values)):
        name = f"files[{row}]"
        if isinstance(value, bytearray | memoryview) and memoryview(value).contiguous:
            value = memoryview(value).cast("B") if len(value) else b""
        elif not isinstance(value, bytes):
            file = stream_of(value, name)
            value, name = file.file if isinstance(file, FileSlice) else file.getvalue(), file.name
        containers.append(value)
        names.append(name)
    rows = span(0, len(names))
    return Ranges(containers, rows, None, None, names.__getitem__, rows)


def _arrow_values(array: ArrowArray) -> list[object]:
    """Paths as text, nulls as None, and bytes as views of the array's own."""
    types, kind = sys.modules["pyarrow"].types, array.type
    if hasattr(array, "storage"):  # of an extension type
        return _arrow_values(array.storage)
    if types.is_dictionary(kind):
        values = _arrow_values(array.dictionary)
        return [None if place is None else values[place] for place in array.indices.to_pylist()]
    if types.is_struct(kind) and (names := [name for name in ("bytes", "path") if kind.get_field_index(name) >= 0]):
        fields = [_arrow_values(array.flatten()[kind.get_field_index(name)]) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    if "binary" in str(kind) and not types.is_nested(kind):
        return [memoryview(value.as_buffer()) if value.is_valid else None for value in array]
    if types.is_null(kind) or ("string" in str(kind) and not types.is_nested(kind)):
        return list(array.to_pylist())
    raise TypeError(f"a column of files must hold bytes, paths, or a struct of bytes and path, but it holds {kind}")


def _numpy_values(array: Array) -> Iterator[object]:
    nulls, values = np.ma.getmaskarray(array).tolist(), np.ma.getdata(array)
    if values.dtype.kind != "S":
        yield from (None if is_null else value for is_null, value in zip(nulls, values.tolist(), strict=True))
        return
    # NumPy pads these with zeros. They would complete a JPEG that is cut off, but may be another format's last pixels.
    for row, length in enumerate(np.char.str_len(values).tolist()):
        data = values[row : row + 1].view(np.uint8).data
        is_padded = not length or bytes(data[:8]).startswith((JPEG, png.SIGNATURE))
        yield None if nulls[row] else data[:length] if is_padded else data
