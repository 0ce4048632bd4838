"""Copies any stream to a local file, so that it can be indexed and read in any order."""

from __future__ import annotations

import fcntl
import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from pixelpipe.storage.cancel import pause
from pixelpipe.storage.files import explaining_full_disk
from pixelpipe.storage.openers import RemoteStream
from pixelpipe.storage.origin import BLOCK, Origin, StreamOrigin
from pixelpipe.storage.streams import BinaryStream, FileSlice, LazyStream, as_slice
from pixelpipe.storage.transfer import copy

T = TypeVar("T")


class Held(io.FileIO):
    """An open file, which keeps its descriptor and any lock until the last slice of it is dropped."""

    path: Path | None = None  # where the cache keeps it
    md5: str | None = None  # of the whole file, once it has been worked out
    released: Callable[[], None] | None = None  # called once it is closed

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self._process = os.getpid()

    @classmethod
    def of(cls, file: IO[bytes]) -> Held:
        return cls(os.dup(file.fileno()))

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        if self.closed:
            return
        mine = self._process == os.getpid()
        with suppress(OSError):
            if mine:  # closing would not be enough while a forked child has the descriptor too
                fcntl.flock(self, fcntl.LOCK_UN)
        super().close()
        with suppress(OSError):
            if mine and self.released is not None:
                self.released()


class LocalCopy(LazyStream):
    """A stream with a place of its own for its local copy, such as the file cache."""

    def with_local(self, use: Callable[[FileSlice], T]) -> T:
        raise NotImplementedError


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """A temporary file with no name, so that even a killed process leaves nothing behind."""
    fix = "set TMPDIR to a larger disk, or use a smaller window"
    with explaining_full_disk(tempfile.gettempdir(), fix), tempfile.TemporaryFile() as file:
        yield file


def scratch_copy(name: str, write: Callable[[IO[bytes]], object]) -> FileSlice:
    """What `write` puts in a scratch file, which lasts as long as any slice of it."""
    with scratch_file() as file:
        write(file)
        return FileSlice(Held.of(file), 0, file.tell(), name)


def md5_of(local: FileSlice) -> str:
    """A file's MD5. The cache remembers it, so an entry is hashed only once."""
    held = local.file if isinstance(local.file, Held) and not local.offset else None
    if held is not None and held.md5:
        return held.md5
    hashed, reader = hashlib.md5(usedforsecurity=False), local.rewound()
    while block := reader.read(8 * BLOCK):
        pause()
        hashed.update(block)
    if held is not None:
        held.md5 = hashed.hexdigest()
    return hashed.hexdigest()


def origin_of(name: str, stream: BinaryStream) -> Origin:
    return stream.origin if isinstance(stream, RemoteStream) else StreamOrigin(name, stream)


def with_local(stream: BinaryStream, use: Callable[[FileSlice], T], name: str | None = None) -> T:
    """`use(all of the stream, in a local file)`. If `use` rejects it with a ValueError, it does not stay cached."""
    if isinstance(stream, LocalCopy):
        return stream.with_local(use)
    if (local := as_slice(stream)) is not None:
        return use(local)
    origin = origin_of(name or str(getattr(stream, "name", "the stream")), stream)
    return use(scratch_copy(origin.name, lambda file: copy(origin, file)))
