"""Indexed sources of WebDataset samples: local shards, and remote ones whose counts are known."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import accumulate
from typing import IO

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Column, Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.fields import KEY, Schema
from pixelpipe.formats.archive import ArchiveIndex, local_part
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.shard_index import Shard
from pixelpipe.formats.shard_set import index_shards
from pixelpipe.formats.table import Table, unpack_names
from pixelpipe.formats.webdataset import group_samples
from pixelpipe.order.indices import span
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.gather import Concatenated
from pixelpipe.sources.shards.archives import Archives, Pair, fetch_archive, joined
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.storage.local import Held
from pixelpipe.storage.names import redact
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream, StampedPath
from pixelpipe.types import Ints


class ShardSamples(Source):
    """The samples in a table of `index_shards`. Each shard has a URL, a file with its bytes, and maybe a path."""

    def __init__(
        self, table: Table, urls: list[str], files: Sequence[str | IO[bytes]], paths: Sequence[str | None]
    ) -> None:
        self._table = table
        self.urls, self.files, self.paths = urls, files, paths
        self.fields = unpack_names(table["fields"])
        self.ends = table["shard_bounds"][1:].tolist() if "shard_bounds" in table else [len(self)]
        # Memory views, since NumPy's calls on whole arrays may let go of the GIL, which is slow to get back.
        self.views = [table[name].data for name in ("keys", "key_bounds", "bounds", "offsets", "sizes", "kinds")]

    def __len__(self) -> int:
        return len(self._table["bounds"]) - 1

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return _gather([self], [0], indices, keys, context)

    def _info(self) -> Info:
        return Info(f"webdataset({self.urls[0]!r})")

    def fingerprint(self) -> str:
        return digest(self._table["keys"], self._table["sizes"])


def _gather(
    parts: Sequence[ShardSamples] | Mapping[int, ShardSamples],
    starts: Sequence[int],
    indices: Ints,
    keys: Ints,
    context: Context,
) -> Chunk:
    """One chunk from parts that lie end to end, without the cost of a chunk for each and a merge."""
    names, urls, paths, files = [], [], [], []
    members: dict[str, list[tuple[int, int, int]]] = defaultdict(list)  # by field: each one's row, offset and size
    for row, position in enumerate(indices.tolist()):
        number = bisect_right(starts, position) - 1
        part, index = parts[number], position - starts[number]
        key_text, key_bounds, bounds, offsets, sizes, kinds = part.views
        shard = bisect_right(part.ends, index)
        names.append(str(key_text[key_bounds[index] : key_bounds[index + 1]], "utf-8", "surrogateescape"))
        urls.append(part.urls[shard])
        paths.append(part.paths[shard])
        files.append(part.files[shard])
        for member in range(bounds[index], bounds[index + 1]):
            members[part.fields[kinds[member]]].append((row, offsets[member], sizes[member]))
    columns: Columns = {KEY: Objects(names), "__url__": Objects(urls)}
    if any(paths):
        columns["__local_path__"] = Objects([path or MISSING for path in paths])
    for field, places in members.items():
        if context.wants(field):
            columns[field] = _column(field, places, files, partial(_member_name, urls, names, field))
    return Chunk(columns, keys)


def _member_name(urls: list[str], keys: list[str], field: str, row: int) -> str:
    return f"{urls[row]}/{keys[row]}.{field}"


def _column(
    field: str, places: list[tuple[int, int, int]], files: list[str | IO[bytes]], name_of: Callable[[int], str]
) -> Column:
    """A member with a negative size is that short, and its bytes are in the index, in place of its offset."""
    _, offsets, sizes = zip(*places, strict=True)
    if len(places) == len(files) and min(sizes) >= 0:
        rows = span(0, len(files))
        return Files(Ranges(files, rows, np.array(offsets), np.array(sizes), name_of, rows), field)
    values: list[object] = [MISSING] * len(files)
    for row, offset, size in places:
        if size < 0:
            content = offset.to_bytes(8, "little", signed=True)[:-size]
            values[row] = UnreadFile(MemoryStream(content, name_of(row)), field)
        else:
            values[row] = UnreadFile(FileSlice(files[row], offset, size, name_of(row)), field)
    return Objects(values)


class _Window(Concatenated):
    def __init__(self, shards: list[ShardSamples]) -> None:
        super().__init__(*shards)
        self._shards = shards
        self._starts = [0, *accumulate(map(len, shards))]

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return _gather(self._shards, self._starts, indices, keys, context)


def join_shards(sources: list[Source]) -> Source:
    shards = [source for source in sources if isinstance(source, ShardSamples)]
    return _Window(shards) if len(shards) == len(sources) else joined(sources)


def shard_samples(name: str, index: ArchiveIndex, count: int | None = None) -> ShardSamples:
    """One shard. It keeps its file open, and so in the cache, for as long as it or one of its samples lives."""
    file = index.plain.file
    path = file.path if isinstance(file, Held) else file if isinstance(file, str) else None
    samples = ShardSamples(group_samples(index), [redact(name)], [file], [str(path) if path else None])
    if count is not None:
        check_count(name, len(samples), count)
    return samples


def check_count(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise ArchiveError(
            f"{redact(name)} holds {found} samples, but its index or count says {expected}: "
            "correct the count, or write the index again with `pixelpipe index`"
        )


class LocalShards(ShardSamples):
    """Shards on disk, as one table. `expected` is the fingerprint that they had when they were pickled."""

    def __init__(self, pairs: list[Pair], description: str, expected: str | None = None) -> None:
        paths = [str(piece.file) for _, stream in pairs if (piece := local_part(stream))]
        stamped = {path: StampedPath.of(path) for path in paths}  # before they are indexed
        table = index_shards([stream for _, stream in pairs])
        files = [stamped.get(file) or StampedPath.of(file) for file in unpack_names(table["files"])]
        super().__init__(table, [redact(name) for name, _ in pairs], files, paths)
        self._pairs = pairs
        self._description = description
        if expected not in (None, self.fingerprint()):
            raise ArchiveError(f"the shards of {description} have changed since this pipe was built: build it again")

    def __reduce__(self) -> tuple[object, ...]:
        return LocalShards, (self._pairs, self._description, self.fingerprint())

    @property
    def counts(self) -> Ints:
        return np.diff(self._table["shard_bounds"])

    def _info(self) -> Info:
        return Info(self._description, Schema(frozenset({KEY, "__url__", "__local_path__", *self.fields})))

    def fingerprint(self) -> str:
        return self._table["fingerprint"].tobytes().hex()


class RemoteShards(Source):
    """Shards that are fetched whole, when one of their samples is first wanted."""

    def __init__(self, archives: Archives, counts: Ints, listed: Sequence[Shard] = ()) -> None:
        self._archives = archives
        self._listed = listed
        self._counts = counts
        self._edges = np.concatenate([[0], np.cumsum(counts)])
        self._fetcher: Fetcher[ShardSamples] | None = None
        self._recent: dict[int, ShardSamples] = {}  # outside an iteration: the shards of the last read

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_fetcher": None, "_recent": {}}

    def __len__(self) -> int:
        return int(self._edges[-1])

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        numbers = self._numbers(indices)
        if self._fetcher is not None:
            shards = self._fetcher.get(numbers)
        else:
            recent = self._recent
            shards = [recent[number] if number in recent else self._fetch(number) for number in numbers]
            self._recent = dict(zip(numbers[-2:], shards[-2:], strict=True))
        return _gather(dict(zip(numbers, shards, strict=True)), self._edges.data, indices, keys, context)

    def _numbers(self, indices: Ints) -> list[int]:
        """The shards that hold these samples, in the order of their first use."""
        return list(dict.fromkeys((np.searchsorted(self._edges, indices, side="right") - 1).tolist()))

    def _fetch(self, number: int) -> ShardSamples:
        read = partial(shard_samples, count=int(self._counts[number]))
        return fetch_archive(*self._archives.one(number), read, self._listed[number] if self._listed else None)

    @contextmanager
    def open(self) -> Iterator[Source]:
        opened = copy(self)
        with closing(Fetcher(self._fetch)) as opened._fetcher:
            yield opened

    def prefetch(self, indices: Ints) -> None:
        if self._fetcher is not None:
            self._fetcher.want(self._numbers(np.asarray(indices, np.int64)))

    def _info(self) -> Info:
        return Info(self._archives.describe(), shard_sizes=self._counts, remote=True)

    def fingerprint(self) -> str:
        return digest(self._archives.fingerprint(), self._counts)
