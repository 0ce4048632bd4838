"""`pp.read`: from files to tensors, with no pipe."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.deploy.models import check_alike
from pixelpipe.deploy.recipe import Recipe, parse
from pixelpipe.deploy.steps import decodes, steps_of, without_first
from pixelpipe.deploy.threads import in_parts
from pixelpipe.deploy.tracing import trace
from pixelpipe.driver.driver import Driver
from pixelpipe.driver.group import FieldForm
from pixelpipe.errors import TransformError
from pixelpipe.fields import IMAGE
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.errors import raise_first
from pixelpipe.image.half_floats import as_tensor
from pixelpipe.image.options import Bits, DecodeOptions, decode_options
from pixelpipe.order.indices import span
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.storage.terminal import printable
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Identity, as_transform
from pixelpipe.transforms.decode import DecodeImage, bytes_in, shared_options, uncompiled
from pixelpipe.transforms.fused.fusion import FusedTransform

_CALLS_BEFORE_TRACING = 32
_options = functools.cache(decode_options)

ImageFile: TypeAlias = FileSlice | MemoryStream


@uncompiled
def read(
    source: object,
    transform: Callable[..., object] | None = None,
    *,
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
) -> Any:
    """Decodes and transforms an image file to a C×H×W tensor, or a list of files to an N×C×H×W batch.

    A file is a local path, bytes, a 1-D uint8 tensor or an open binary file. The pixels are those that a pipe gives,
    and only what `transform` keeps is decoded. A list is read on several cores. The other arguments are those of
    `Pipe.decode`. A random transform draws from torch's global generator.

        batch = pp.read(["cat.jpg", "dog.png"], T.Compose([T.Resize(256), T.CenterCrop(224)]))
    """
    options = _options(color, exif, draft, bits)
    reader = reader_for(transform, options)
    if not isinstance(source, (list, tuple)):
        return reader.each([_stream_of(source, "the image")])[0]
    if not source:
        raise ValueError("the list of files is empty, and a batch needs at least one")
    return reader.batch(streams_of(source))


def streams_of(files: Sequence[object]) -> list[ImageFile]:
    """Errors call a file by its path, or else by its place in the list."""
    return [_stream_of(file, f"files[{row}]") for row, file in enumerate(files)]


def _stream_of(source: object, place: str) -> ImageFile:
    if isinstance(source, (str, os.PathLike)):
        return FileSlice(os.path.expanduser(os.fsdecode(source)))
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


class Reader:
    """Decoding and a transform, split as a pipe splits them. Threads may share it.

    A `T.DecodeImage` at the start of `transform` takes the place of `options`.
    """

    def __init__(self, transform: Transform, options: DecodeOptions) -> None:
        first = steps_of(transform)[0]
        if type(first) is DecodeImage:
            options = shared_options(first.color, first.exif, first.draft or options.draft)
            transform = without_first(transform, 1)
        self.options = options
        self.fusion = FusedTransform(transform)
        self.takes_bytes = decodes(transform)
        self._driver = Driver(self.fusion)
        self._decoder = ImageDecoder.native(options)
        # Its files then all have one form, which need not be found out at each call.
        fuses = self._decoder.fuses and self.fusion.fused_names and not self.takes_bytes
        self._form = (FieldForm(IMAGE, "image", options),) if fuses and IMAGE not in self.fusion.declared else None
        self._is_random = transform._is_random()
        self._calls = 0
        self._traced: tuple[Recipe, list[tuple[dict[str, object], str, object]]] | None = None

    def _recipe(self) -> Recipe | None:
        """Planning one image with NumPy takes a fifth as long as decoding it. So a transform that is used again and
        again is traced, if it can be, and its recipe serves for as long as its attributes stay the same."""
        self._calls += 1
        if self._calls == _CALLS_BEFORE_TRACING and self.options.bits and not self.takes_bytes:
            traced = trace(self.fusion, self.options)
            if traced.tail is None:
                owners = map(vars, steps_of(self.fusion.transform))
                held = [(own, name, deepcopy(own[name])) for own in owners for name in own if name[0] != "_"]
                self._traced = parse(traced.recipe), held
        if (found := self._traced) is None:
            return None
        for own, name, value in found[1]:
            if own[name] != value:
                self._calls, self._traced = 0, None
                return None
        return found[0]

    def each(self, files: Sequence[ImageFile]) -> list[Any]:
        """What the transform makes of each file: an image or, from `T.Views`, a dict of them."""
        if len(files) == 1 and (recipe := self._recipe()) is not None:
            return [recipe.make(files[0], self.options)]
        return [sample.get(IMAGE, sample) for sample in self._read(files, Destination()).samples()]

    def batch(self, files: Sequence[ImageFile]) -> Any:
        if len(files) == 1 and (recipe := self._recipe()) is not None:
            return recipe.make(files[0], self.options)[None]
        columns = self._read(files, Destination(rows=len(files))).columns
        return (
            _stacked(columns[IMAGE]) if IMAGE in columns else {name: _stacked(views) for name, views in columns.items()}
        )

    def _read(self, files: Sequence[ImageFile], destination: Destination) -> Chunk:
        keys = np.array([draws.fresh_key() if self._is_random else 0 for _ in files], np.int64)
        context = Context(destination)

        def read_part(start: int, stop: int) -> Chunk:
            images = [self._value(file) for file in files[start:stop]]
            chunk = Chunk({IMAGE: Objects(images)}, keys[start:stop], span(start, stop))
            if self._form is None:
                self._driver.run(chunk, context)
            else:
                self._driver.run_group(chunk, self._form, context)
            if chunk.failures:
                raise_first({bad.slot: _naming(files[bad.slot], bad.error) for bad in chunk.take_failures()})
            return chunk

        return Chunk.merge(in_parts(len(files), read_part))

    def _value(self, file: ImageFile) -> object:
        if self.takes_bytes:
            return torch.tensor(np.frombuffer(read_all(file), np.uint8))
        return UnreadFile(file, "img", self._decoder)


def _naming(file: ImageFile, error: Exception) -> Exception:
    """An error that says which file it is about."""
    if isinstance(error, TransformError) and file.name not in str(error):
        error.args = (f"cannot transform {printable(file.name)}: {error}",)
    return error


def _stacked(column: Column) -> Tensor:
    if isinstance(column, Arrays):
        return as_tensor(column.stacked())
    images = column.values()
    if not isinstance(images[0], Tensor):
        raise TypeError(f"a batch needs tensors, but the transform gives a {type(images[0]).__name__}")
    check_alike(images)
    return images[0][None] if len(images) == 1 else torch.stack(images)


class _TransformKey:
    """A key for a transform, which differs once a container in it has been given other steps."""

    def __init__(self, transform: object) -> None:
        self.transform = transform
        self._parts = steps_of(transform) if isinstance(transform, Transform) else [transform]

    def __hash__(self) -> int:
        return id(self.transform)

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _TransformKey)
        return self.transform is other.transform and list(map(id, self._parts)) == list(map(id, other._parts))


@functools.lru_cache(16)
def _reader(key: _TransformKey, options: DecodeOptions) -> Reader:
    return Reader(Identity() if key.transform is None else as_transform(key.transform), options)


def reader_for(transform: object, options: DecodeOptions) -> Reader:
    """The last few are kept, since making one costs as much as reading an image."""
    return _reader(_TransformKey(transform), options)
