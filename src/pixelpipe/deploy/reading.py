"""`pp.read`: from files to tensors, with no pipe."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelpipe.cache.signature import Signature
from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Call, UnreadFile
from pixelpipe.deploy.inputs import FileList, ImageFile, NoFile, files_in, stream_of
from pixelpipe.deploy.models import check_alike
from pixelpipe.deploy.recipe import Recipe, parse
from pixelpipe.deploy.steps import decodes, steps_of, without_first
from pixelpipe.deploy.threads import in_parts
from pixelpipe.deploy.tracing import trace
from pixelpipe.driver.driver import Driver
from pixelpipe.driver.group import FieldForm
from pixelpipe.errors import TransformError
from pixelpipe.fields import IMAGE
from pixelpipe.image import encoders
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.errors import DecodeError, raise_first, undecodable
from pixelpipe.image.half_floats import as_tensor
from pixelpipe.image.options import Bits, DecodeOptions, decode_options
from pixelpipe.loader.options import optional_number
from pixelpipe.order.indices import span
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import MemoryStream, read_all
from pixelpipe.storage.terminal import printable
from pixelpipe.transforms import draws
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Identity, as_transform
from pixelpipe.transforms.decode import DecodeImage, shared_options, uncompiled
from pixelpipe.transforms.fused.fusion import FusedTransform

_CALLS_BEFORE_TRACING = 32
_options = functools.cache(decode_options)


@uncompiled
def read(
    source: object,
    transform: Callable[..., object] | None = None,
    *,
    color: str | None = "auto",
    exif: bool = True,
    draft: bool = False,
    bits: Bits = "auto",
    num_workers: int | None = None,
    return_errors: bool = False,
) -> Any:
    """Decodes and transforms an image file to a C×H×W tensor, or a list or column of files to an N×C×H×W batch.

    A file is a local path, bytes, a 1-D uint8 tensor or an open binary file. A column is Arrow's, NumPy's or pandas',
    and its bytes are not copied. The pixels are those that a pipe gives, and only what `transform` keeps is decoded.
    A random transform draws from torch's global generator.

        batch = pp.read(["cat.jpg", "dog.png"], T.Compose([T.Resize(256), T.CenterCrop(224)]))

    Args:
        color, exif, draft, bits: as for `Pipe.decode`.
        num_workers: threads; by default one for each core. With 0 or 1, the calling thread reads.
        return_errors: return the batch of the good files, and a dict of a `DecodeError` for the position of each other.
    """
    options, workers = _options(color, exif, draft, bits), optional_number("num_workers", num_workers, 0)
    reader = reader_for(transform, options)
    files = files_in(source)
    if files is None:
        if return_errors:
            raise TypeError("return_errors=True is for a list or a column of files: pass [file], or catch the error")
        return reader.each([stream_of(source, "the image")])[0]
    if return_errors:
        return reader.batch_and_errors(files, workers)
    if not len(files):
        raise ValueError("the list of files is empty, and a batch needs at least one")
    return reader.batch(files, workers)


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

    def batch(self, files: FileList, workers: int | None = None) -> Any:
        if len(files) == 1 and not isinstance(files, Ranges) and (recipe := self._recipe()) is not None:
            return recipe.make(files[0], self.options)[None]
        return _as_batch(self._read(files, Destination(rows=len(files)), workers))

    def batch_and_errors(self, files: FileList, workers: int | None) -> tuple[Any, dict[int, DecodeError]]:
        if not len(files):
            return self._empty_batch(), {}
        chunk = self._read(files, Destination(rows=len(files)), workers, raises=False)
        failures = sorted(chunk.failures, key=lambda failure: failure.slot)
        errors = {bad.slot: _as_decode_error(_name(files, bad.slot), bad.error) for bad in failures}
        return _as_batch(chunk) if len(chunk) else self._empty_batch(), errors

    def _empty_batch(self) -> Any:
        """A batch of no rows. Its type and shape come from a blank image, unless that would run the user's code."""
        if not Signature(self.fusion.transform).foreign:
            chunk = Chunk({IMAGE: Objects([self._value(MemoryStream(_blank_file(), ""))])}, np.zeros(1, np.int64))
            self._driver.run(chunk, Context())
            if len(chunk):
                batch = _as_batch(chunk)
                return {name: one[:0] for name, one in batch.items()} if isinstance(batch, dict) else batch[:0]
        return torch.empty(0, 0, 0, 0)

    def _read(
        self, files: FileList, destination: Destination, workers: int | None = None, raises: bool = True
    ) -> Chunk:
        keys = np.array([draws.fresh_key() if self._is_random else 0 for _ in range(len(files))], np.int64)
        context = Context(destination)

        def read_part(start: int, stop: int) -> Chunk:
            chunk = Chunk({IMAGE: self._column(files, start, stop)}, keys[start:stop], span(start, stop))
            if self.takes_bytes:
                chunk.resolve([IMAGE])
            if self._form is None:
                self._driver.run(chunk, context)
            else:
                self._driver.run_group(chunk, self._form, context)
            if raises and chunk.failures:
                raise_first({bad.slot: _naming(_name(files, bad.slot), bad.error) for bad in chunk.take_failures()})
            return chunk

        return Chunk.merge(in_parts(len(files), read_part, workers))

    def _column(self, files: FileList, start: int, stop: int) -> Column:
        if isinstance(files, Ranges) and not self.takes_bytes:
            return Files.images(files.take(span(start, stop)), self._decoder)
        return Objects([self._value(files[row]) for row in range(start, stop)])

    def _value(self, file: ImageFile) -> object:
        return Call(_as_bytes, file) if self.takes_bytes else UnreadFile(file, "img", self._decoder)


def _as_bytes(file: ImageFile) -> Tensor:
    return torch.tensor(np.frombuffer(read_all(file), np.uint8))


@functools.cache
def _blank_file() -> bytes:
    return encoders.encode(np.zeros((3, 1024, 1024), np.uint8), 50)[1]


def _name(files: FileList, row: int) -> str:
    return files.name(row) if isinstance(files, Ranges) else files[row].name


def _naming(name: str, error: Exception) -> Exception:
    """An error that says which file it is about."""
    if isinstance(name, NoFile):
        return undecodable(name, name.cause)
    if isinstance(error, TransformError) and name not in str(error):
        error.args = (f"cannot transform {printable(name)}: {error}",)
    return error


def _as_decode_error(name: str, error: Exception) -> DecodeError:
    """The error as a new DecodeError with no traceback, which would keep the whole column in memory."""
    error = _naming(name, error)
    cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error) or repr(error)
    return DecodeError(str(error)) if isinstance(error, DecodeError | TransformError) else undecodable(name, cause)


def _as_batch(chunk: Chunk) -> Any:
    columns = chunk.columns
    return _stacked(columns[IMAGE]) if IMAGE in columns else {name: _stacked(views) for name, views in columns.items()}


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
