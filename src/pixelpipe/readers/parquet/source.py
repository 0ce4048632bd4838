"""The rows of Parquet files, local or remote."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.fields import KEY, Schema
from pixelpipe.formats.parquet import Footer, TableError
from pixelpipe.readers.parquet.file import ParquetFile
from pixelpipe.readers.parquet.listing import ListedFile, shared_folder
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.sources.tables.column_readers import ColumnReader, FileReader, Rows
from pixelpipe.sources.tables.layout import TableLayout
from pixelpipe.storage.errors import ChangedError, FetchError
from pixelpipe.storage.file_cache import CachedStream, FileCache
from pixelpipe.storage.local import Held, with_local
from pixelpipe.storage.names import redact
from pixelpipe.storage.openers import Opener, local_path
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import FileSlice, StampedPath
from pixelpipe.types import Ints

_IN_MEMORY = 16 << 20  # bytes of one parsed column, over all files
_KEPT_OPEN = 128  # cached files that a pipe may hold, and so keep from being evicted
_READ_UNRESERVED = 1  # files that may be read before it matters whether all will fit on the disk
_FOOTER = 16 << 10  # bytes, for a file's footer and records in the cache


class ParquetSource(Source):
    """A file is fetched whole when one of its rows is first wanted.

    If all the files can stay on a local disk, each is `kept` from then on. If not, they are shards, which come and go.
    That depends on the arguments, and never on what the cache holds at the time, so neither does the order.
    """

    def __init__(
        self, name: str, listed: list[ListedFile], layout: TableLayout, opener: Opener, cache: FileCache | None
    ) -> None:
        self._name, self._listed, self._layout, self._opener, self._cache = name, listed, layout, opener, cache
        self._edges = np.cumsum([0, *(file.rows for file in listed)])
        remote = [file for file in listed if local_path(file.name) is None]
        needed = sum(file.size + file.unpacked + 32 * file.rows for file in remote)
        self._remote = bool(remote)
        self._keeps = not remote or (cache is not None and needed <= (cache.max_size or needed))
        self._needed = needed
        self.class_names = layout.class_names
        self._folder = len(shared_folder([_plain(file.name) for file in listed]))
        self._kept: dict[int, ParquetFile] = {}  # of shards, outside an iteration: those of the last read
        self._fetcher: Fetcher[ParquetFile] | None = None
        self._readers: Sequence[ColumnReader] | None = None  # what the last read wanted
        self._coming: list[int] = []  # what to prefetch, once a read has told which columns to parse
        self._preparing = threading.Lock()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_fetcher": None, "_kept": {}, "_preparing": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _preparing=threading.Lock())

    def __len__(self) -> int:
        return int(self._edges[-1])

    @property
    def images(self) -> list[str]:
        """The columns that hold images, with masks and maps last."""
        found = [reader.column for reader in self._layout.readers if isinstance(reader, FileReader) and reader.images]
        return sorted(found, key=self._layout.kinds.__contains__)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        owners = self._edges.searchsorted(indices, side="right") - 1
        numbers, places = owners.tolist(), (indices - self._edges[owners]).tolist()
        readers = self._readers = self._layout.wanted(context)
        files = self._files(list(dict.fromkeys(numbers)), readers)
        parts = [files[number] for number in numbers]
        columns: Columns = {KEY: Objects([f"{part.key}/{row}" for part, row in zip(parts, places, strict=True)])}
        return self._layout.read(Rows(parts, places), columns, keys, context)

    def _files(self, numbers: list[int], readers: Sequence[ColumnReader]) -> dict[int, ParquetFile]:
        if self._fetcher is not None:
            if coming := self._coming:
                self._coming = []
                self._fetcher.want(coming)
            return dict(zip(numbers, self._fetcher.get(numbers), strict=True))
        kept = self._kept
        if all(number in kept and kept[number].has(readers) for number in numbers):
            return kept
        with self._preparing, closing(Fetcher(self._fetch)) as fetcher:
            kept = dict(self._kept)
            if not self._remote and len(numbers) > max(2, len(self._listed) // 2):
                numbers = list(range(len(self._listed)))  # a shuffle: the rest now, not beside the next batches' memory
            missing = [number for number in numbers if not (number in kept and kept[number].has(readers))]
            if self._remote and self._keeps and self._cache is not None and len(kept) + len(missing) > _READ_UNRESERVED:
                self._cache.reserve(self._needed + _FOOTER * len(self._listed), self._name)
            fetcher.want(missing if self._remote else ())  # parsing is serial, so only downloads gain from threads
            with progress("Preparing Parquet files", len(missing)) as advance:
                for number in missing:
                    kept[number] = fetcher.get([number])[0] if self._remote else self._fetch(number)
                    advance(1)
            self._kept = kept if self._keeps else {number: kept[number] for number in numbers[-2:]}
        return kept

    def _fetch(self, number: int) -> ParquetFile:
        listed = self._listed[number]
        if (file := self._kept.get(number)) is not None:
            return file.parsed(self._readers or ())
        if isinstance(stream := self._opener.open(listed.name), FileSlice):
            return self._opened(number, FileSlice(StampedPath.of(listed.name), name=listed.name))
        remote = stream if self._cache is None else CachedStream(self._cache, stream.origin)
        try:
            file = with_local(remote, lambda local: self._opened(number, local))
        except TableError as error:  # no copy of it is left in the cache
            raise FetchError(str(error)) from None
        if self._keeps and len(self._listed) > _KEPT_OPEN and file.entry is not None and file.entry.exists():
            return self._opened(number, FileSlice(StampedPath.of(str(file.entry)), name=file.name), file.entry)
        return file

    def _opened(self, number: int, local: FileSlice, entry: Path | None = None) -> ParquetFile:
        listed = self._listed[number]
        if Footer.of(local).digest != listed.digest:
            # As a ValueError, it has the cache drop its copy and try a new one.
            error = TableError if isinstance(local.file, Held) else ChangedError
            raise error(f"{local.name} has changed since this pipe read its footer: make the pipe again")
        entry = local.file.path if isinstance(local.file, Held) else entry
        key = _plain(listed.name)[self._folder :].removesuffix(".parquet")
        room = _IN_MEMORY // (len(self._listed) if self._keeps else 1)
        return ParquetFile(local, listed.name, key, listed.rows, room, entry).parsed(self._readers or ())

    @contextmanager
    def open(self) -> Iterator[Source]:
        if self._keeps:
            yield self
            return
        opened = copy(self)
        opened._readers = None
        with closing(Fetcher(opened._fetch)) as opened._fetcher:
            yield opened

    def prefetch(self, indices: Ints) -> None:
        if self._fetcher is not None:
            numbers = (self._edges.searchsorted(indices, side="right") - 1).tolist()
            if self._readers is None:
                self._coming = numbers
            else:
                self._fetcher.want(numbers)

    def _info(self) -> Info:
        return Info(
            self._name,
            Schema(frozenset([KEY, *self._layout.fields]), self._layout.kinds),
            self._layout.categories,
            shard_sizes=None if self._keeps else np.diff(self._edges),
            remote=self._remote,
        )

    def fingerprint(self) -> str:
        return digest(*(file.digest for file in self._listed))


def _plain(name: str) -> str:
    return redact(name).partition("?")[0] if "://" in name else name
