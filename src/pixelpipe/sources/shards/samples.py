"""Indexed sources of WebDataset samples: local shards, and remote ones whose counts are known."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import accumulate
from typing import IO, Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Column, Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.fields import KEY, Schema
from pixelpipe.formats.archive import ArchiveError, ArchiveIndex
from pixelpipe.formats.shard_index import Shard
from pixelpipe.formats.shard_set import index_shards
from pixelpipe.formats.table import Table, unpack_names
from pixelpipe.formats.webdataset import group_samples
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.gather import Concatenated
from pixelpipe.sources.shards.archives import Archives, Pair, fetch_archive, joined
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.storage.local import Held
from pixelpipe.storage.names import redact
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream, StampedPath, as_slice


class Samples(Source):
    """The samples in a table of `index_shards`. Each shard has a name, a file with its bytes, and maybe a path."""

    def __init__(self, table: Table, urls: list[str], files: Sequence[str | IO[bytes]], paths: list[Any]) -> None:
        self._table = table
        self._urls = urls
        self._files = files
        self._paths = paths
        self._fields = unpack_names(table["fields"])
        self._ends = table["shard_bounds"][1:].tolist() if "shard_bounds" in table else [len(self)]
        # Memory views, since NumPy's calls on whole arrays may let go of the GIL, which is slow to get back.
        self._views = [table[name].data for name in ("keys", "key_bounds", "bounds", "offsets", "sizes", "kinds")]

    def __len__(self) -> int:
        return len(self._table["bounds"]) - 1

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return gather([(self, index) for index in indices.tolist()], keys, context)

    def locate(self, index: int) -> tuple[str, str, Any, str | IO[bytes], list[tuple[str, int, int]]]:
        """A sample's key; its shard's name, path and file; and the field, offset and size of each member."""
        keys, key_bounds, bounds, offsets, sizes, kinds = self._views
        shard, fields = bisect_right(self._ends, index), self._fields
        key = str(keys[key_bounds[index] : key_bounds[index + 1]], "utf-8", "surrogateescape")
        members = [(fields[kinds[i]], offsets[i], sizes[i]) for i in range(bounds[index], bounds[index + 1])]
        return key, self._urls[shard], self._paths[shard], self._files[shard], members

    def _info(self) -> Info:
        return Info(f"webdataset({self._urls[0]!r})")

    def fingerprint(self) -> str:
        return digest(self._table["keys"], self._table["sizes"])


def gather(samples: Sequence[tuple[Samples, int]], keys: Ints, context: Context) -> Chunk:
    """One chunk from any shards, without the cost of a chunk for each and a merge."""
    names, urls, paths, files, members = map(list, zip(*(shard.locate(index) for shard, index in samples), strict=True))
    columns: Columns = {KEY: Objects(names), "__url__": Objects(urls)}
    if any(paths):
        columns["__local_path__"] = Objects([path or MISSING for path in paths])
    found: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
    for row, own in enumerate(members):
        for field, offset, size in own:
            found[field].append((row, offset, size))
    for field, places in found.items():
        if context.wants(field):
            columns[field] = _members(field, places, files, partial(_member_name, urls, names, field))
    return Chunk(columns, keys)


def _member_name(urls: list[str], keys: list[str], field: str, row: int) -> str:
    return f"{urls[row]}/{keys[row]}.{field}"


def _members(field: str, places: list[tuple[int, int, int]], files: list[Any], name_of: Callable[[int], str]) -> Column:
    """A member with a negative size is that short, and its bytes are in the index, in place of its offset."""
    _, offsets, sizes = zip(*places, strict=True)
    if len(places) == len(files) and min(sizes) >= 0:
        rows = span(0, len(files))
        return Files(Ranges(files, rows, np.array(offsets), np.array(sizes), name_of, rows), field)
    values: list[Any] = [MISSING] * len(files)
    for row, offset, size in places:
        if size < 0:
            stream: Any = MemoryStream(offset.to_bytes(8, "little", signed=True)[:-size], name_of(row))
        else:
            stream = FileSlice(files[row], offset, size, name_of(row))
        values[row] = UnreadFile(stream, field)
    return Objects(values)


class _Window(Concatenated):
    def __init__(self, shards: list[Samples]) -> None:
        super().__init__(*shards)
        self._shards = shards
        self._starts = [0, *accumulate(map(len, shards))]

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        owned = [(bisect_right(self._starts, index) - 1, index) for index in indices.tolist()]
        return gather([(self._shards[owner], index - self._starts[owner]) for owner, index in owned], keys, context)


def join_shards(sources: list[Source]) -> Source:
    shards = [source for source in sources if isinstance(source, Samples)]
    return _Window(shards) if len(shards) == len(sources) else joined(sources)


def shard_samples(name: str, index: ArchiveIndex, count: int | None = None) -> Samples:
    """One shard. It keeps its file open, and so in the cache, for as long as it or one of its samples lives."""
    file = index.plain.file
    path = file.path if isinstance(file, Held) else file if isinstance(file, str) else None
    samples = Samples(group_samples(index), [redact(name)], [file], [path and str(path)])
    if count is not None:
        check_count(name, len(samples), count)
    return samples


def check_count(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise ArchiveError(
            f"{redact(name)} holds {found} samples, but its index or count says {expected}: "
            "correct the count, or write the index again with `pixelpipe index`"
        )


class LocalShards(Samples):
    def __init__(self, pairs: list[Pair], description: str, expected: str | None = None) -> None:
        paths = [str((as_slice(stream) or stream.packed).file) for _, stream in pairs]
        stamped = {path: StampedPath.of(path) for path in paths if os.path.exists(path)}  # before they are indexed
        table = index_shards([stream for _, stream in pairs])
        files = [stamped.get(file) or StampedPath.of(file) for file in unpack_names(table["files"])]
        super().__init__(table, [redact(name) for name, _ in pairs], files, paths)
        self._pairs = pairs
        self._description = description
        if expected not in (None, self.fingerprint()):
            raise ArchiveError(f"the shards of {description} have changed since this pipe was built: build it again")

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalShards, (self._pairs, self._description, self.fingerprint())

    @property
    def counts(self) -> Ints:
        return np.diff(self._table["shard_bounds"])

    def _info(self) -> Info:
        return Info(self._description, Schema(frozenset({KEY, "__url__", "__local_path__", *self._fields})))

    def fingerprint(self) -> str:
        return self._table["fingerprint"].tobytes().hex()


class RemoteShards(Source):
    """Shards that are fetched whole, when one of their samples is first wanted."""

    def __init__(self, archives: Archives, counts: Ints, listed: Sequence[Shard] = ()) -> None:
        self._archives = archives
        self._listed = listed
        self._counts = counts
        self._edges = np.concatenate([[0], np.cumsum(counts)])
        self._fetcher: Fetcher[Samples] | None = None
        self._recent: dict[int, Samples] = {}  # outside an iteration: the shards of the last read

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetcher": None, "_recent": {}}

    def __len__(self) -> int:
        return int(self._edges[-1])

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        owners = self._owners(indices)
        numbers = list(dict.fromkeys(owners.tolist()))
        if self._fetcher is not None:
            shards = self._fetcher.get(numbers)
        else:
            recent = self._recent
            shards = [recent[number] if number in recent else self._fetch(number) for number in numbers]
            self._recent = dict(zip(numbers[-2:], shards[-2:], strict=True))
        found, places = dict(zip(numbers, shards, strict=True)), (indices - self._edges[owners]).tolist()
        return gather(
            [(found[owner], place) for owner, place in zip(owners.tolist(), places, strict=True)], keys, context
        )

    def _owners(self, indices: Ints) -> Ints:
        return np.searchsorted(self._edges, indices, side="right") - 1

    def _fetch(self, number: int) -> Samples:
        read = partial(shard_samples, count=int(self._counts[number]))
        return fetch_archive(*self._archives.one(number), read, self._listed[number] if self._listed else None)

    @contextmanager
    def open(self) -> Iterator[Source]:
        opened = copy(self)
        with closing(Fetcher(self._fetch)) as opened._fetcher:
            yield opened

    def prefetch(self, indices: Ints) -> None:
        if self._fetcher is not None:
            self._fetcher.want(self._owners(np.asarray(indices, np.int64)).tolist())

    def _info(self) -> Info:
        return Info(self._archives.describe(), shard_sizes=self._counts, remote=True)

    def fingerprint(self) -> str:
        return digest(self._archives.fingerprint(), self._counts)
