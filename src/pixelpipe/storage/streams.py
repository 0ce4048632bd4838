"""Binary streams that open nothing until they are read."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any, TypeAlias

from pixelpipe.storage.errors import ChangedError

BinaryStream: TypeAlias = IO[bytes] | io.BufferedIOBase
Readable: TypeAlias = BinaryStream | bytes | bytearray | memoryview  # what `read_all` takes


class StampedPath(str):
    """The path of a file that has been indexed, with its (size, modification time in ns) from before that.

    An index holds offsets, so in a file that was written again it would find other samples' bytes. Every read through
    a FileSlice or Ranges with such a path checks the stamp, and raises ChangedError if it differs.
    """

    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: str, status: os.stat_result | None = None) -> StampedPath:
        """Stamps a file as it is now, or as `status` found it."""
        stamped, status = cls(path), status or os.stat(path)
        stamped.stamp = status.st_size, status.st_mtime_ns
        return stamped

    def check(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if (status.st_size, status.st_mtime_ns) != self.stamp:
            raise self.changed("has changed")

    def open(self) -> int:
        """A descriptor for reading."""
        try:
            return os.open(self, os.O_RDONLY)
        except FileNotFoundError:
            raise self.changed("has been removed") from None

    def changed(self, how: str) -> ChangedError:
        return ChangedError(
            f"{self} {how} since this pipe indexed it, so its samples are no longer where they were; "
            "make the pipe again, and write new shards under new names while old ones are in use"
        )


class FileSlice(io.BufferedIOBase):
    """A range of a local file, as a seekable stream that holds no descriptor of its own.

    The native core reads `file`, `offset` and `size` itself, without the GIL. `file` is a path, or an open file that
    the slice keeps alive (and with it any lock). A `size` of -1 means the rest of the file. `ahead`, if it is
    set, is asked once for the whole content, which it may have read already.
    """

    __slots__ = ("_position", "ahead", "file", "name", "offset", "size")

    def __init__(self, file: str | IO[bytes], offset: int = 0, size: int = -1, name: str | None = None) -> None:
        self.file = file
        self.offset = offset
        self.size = size
        self.name = str(file) if name is None else name
        self.ahead: Callable[[], bytes | None] | None = None
        self._position = 0

    # There is nothing to close, and the inherited finaliser costs as much as making the slice. This does nothing, and
    # is not Python code, which would swallow a Ctrl-C.
    __del__ = object.__init__

    def __repr__(self) -> str:
        return f"<stream {self.name!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        if isinstance(self.file, str):
            return FileSlice, (self.file, self.offset, self.size, self.name)
        return MemoryStream, (self.getvalue(), self.name)  # a descriptor means nothing in another process

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def rewound(self) -> FileSlice:
        """The same bytes, as a new stream with a position of its own."""
        return FileSlice(self.file, self.offset, self.size, self.name)

    def length(self) -> int:
        """The number of bytes in the slice."""
        if self.size >= 0:
            return self.size
        return os.stat(self.file if isinstance(self.file, str) else self.file.fileno()).st_size - self.offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = self.length() if whence == os.SEEK_END else self._position if whence == os.SEEK_CUR else 0
        if origin + offset < 0:
            raise OSError(f"cannot seek before the start of {self.name}")
        self._position = origin + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size >= 0:
            data = self._read_at(self._position, min(size, max(self.length() - self._position, 0)))
        elif self._position:
            data = self._read_at(self._position, max(self.length() - self._position, 0))
        else:
            data = self.getvalue()
        self._position += len(data)
        return data

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def readline(self, size: int | None = -1) -> bytes:
        limit = self.length() if size is None or size < 0 else size
        line = bytearray()
        while len(line) < limit and not line.endswith(b"\n") and (block := self.read(min(limit - len(line), 4096))):
            end = block.find(b"\n") + 1 or len(block)
            line += block[:end]
            self._position -= len(block) - end
        return bytes(line)

    def getvalue(self) -> bytes:
        """All of the slice, wherever the position is."""
        ahead, self.ahead = self.ahead, None
        return (ahead and ahead()) or self._read_at(0, self.length())

    def _read_at(self, start: int, count: int) -> bytes:
        file = self.file
        if isinstance(file, str):
            descriptor = file.open() if isinstance(file, StampedPath) else os.open(file, os.O_RDONLY)
        else:
            descriptor = file.fileno()
        try:
            parts = []
            while count and (part := os.pread(descriptor, count, self.offset + start)):
                parts.append(part)
                start, count = start + len(part), count - len(part)
            if isinstance(file, StampedPath):
                file.check(descriptor)  # after the read, so that a change during it is seen too
            if count:
                raise OSError(f"{self.name} ends {count} bytes early: the file was cut short or has changed")
            return b"".join(parts)
        except IsADirectoryError as error:  # which pread raises without a name
            raise IsADirectoryError(error.errno, error.strerror, self.name) from None
        finally:
            if isinstance(file, str):
                os.close(descriptor)


class MemoryStream(io.BytesIO):
    """Bytes in memory, with the name that errors give."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data)
        self.name = name

    def rewound(self) -> MemoryStream:
        return MemoryStream(self.getvalue(), self.name)


def read_all(source: Any) -> bytes:
    """The content of a stream or a bytes-like value. A seekable stream is read from its start, so it can be reused."""
    if hasattr(source, "getvalue"):
        return bytes(source.getvalue())
    if not hasattr(source, "read"):
        return bytes(source)
    if hasattr(source, "seekable") and source.seekable():
        source.seek(0)
    return bytes(source.read())


class LazyStream(io.BufferedIOBase):
    """A stream that stands for another, which `_open` makes when it is first read."""

    name: str
    _opened: io.BufferedIOBase | None = None

    def _open(self) -> io.BufferedIOBase:
        raise NotImplementedError

    @property
    def _inner(self) -> io.BufferedIOBase:
        if self._opened is None:
            if self.closed:
                raise ValueError(f"{self.name} was closed")
            self._opened = self._open()
        return self._opened

    def __repr__(self) -> str:
        return f"<stream {self.name!r}>"

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._inner.seek(offset, whence)

    def tell(self) -> int:
        return 0 if self._opened is None else self._opened.tell()

    def read(self, size: int | None = -1) -> bytes:
        return self._inner.read(size)

    def read1(self, size: int = -1) -> bytes:
        return self._inner.read1(size)

    def readline(self, size: int | None = -1) -> bytes:
        return self._inner.readline(size)

    def getvalue(self) -> bytes:
        """All of the stream, wherever the position is. It leaves nothing open."""
        with self._open() as stream:
            return stream.read()

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            opened.close()
        super().close()


class BlockReader(io.RawIOBase):
    """Reads the blocks of a generator, `size` bytes in all. To seek backwards, it has `start` make a new generator."""

    def __init__(self, start: Callable[[], Generator[bytes, None, None]], size: int = 0) -> None:
        self._start, self._size = start, size
        self._rewind()

    def _rewind(self) -> None:
        self._blocks, self._left, self._position = self._start(), memoryview(b""), 0
        self._error: BaseException | None = None

    def _take(self, most: int = sys.maxsize) -> memoryview:
        if self._error is not None:  # a failure must not look like the end to whoever reads again
            raise self._error
        try:
            left = self._left or memoryview(next(filter(None, self._blocks), b""))
        except BaseException as error:
            self._error = error
            raise
        taken, self._left = left[:most], left[most:]
        self._position += len(taken)
        return taken

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if target < self._position:
            self._rewind()
        while self._position < target and self._take(target - self._position):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return concatenated(iter(self._take, b""))

    def close(self) -> None:
        self._blocks.close()
        super().close()


def concatenated(blocks: Iterator[bytes | memoryview]) -> bytes:
    """Like `b"".join`, in half the memory."""
    whole = io.BytesIO(next(filter(None, blocks), b""))  # which copies no `bytes` unless another block follows
    whole.seek(0, os.SEEK_END)
    whole.writelines(blocks)
    return whole.getvalue()


def as_slice(stream: object) -> FileSlice | None:
    """A stream as a range of a local file, if that is all it is."""
    if isinstance(stream, FileSlice):
        return stream
    if type(stream) is not io.BufferedReader and type(stream) is not io.FileIO:
        return None
    path = getattr(stream, "name", None)
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return None
    if stream.closed or os.path.samestat(os.stat(path), os.fstat(stream.fileno())):
        return FileSlice(os.path.abspath(path), name=os.fspath(path))
    return None
