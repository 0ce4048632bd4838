"""Indexed sources of WebDataset samples: local shards, and remote ones whose counts are known."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import accumulate
from typing import IO, Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING
from pixelpipe.chunks.values import FileBytes
from pixelpipe.formats.archive import ArchiveError, ArchiveIndex
from pixelpipe.formats.shard_set import index_shards
from pixelpipe.formats.table import Table, unpack_names
from pixelpipe.formats.webdataset import group_samples
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Source
from pixelpipe.sources.gather import digest
from pixelpipe.sources.shards.archives import Archives, Pair, fetch_archive, joined
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.sources.streams import Concatenated, Staged
from pixelpipe.storage.local import Held
from pixelpipe.storage.names import redact
from pixelpipe.storage.streams import FileSlice, MemoryStream, as_slice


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

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        return gather([(self, index) for index in indices.tolist()], keys)

    def put(self, index: int, columns: dict[str, list[Any]], row: int) -> None:
        """Set one row of some columns to a sample."""
        keys, key_bounds, bounds, offsets, sizes, kinds = self._views
        shard = bisect_right(self._ends, index)
        key = columns["__key__"][row] = str(keys[key_bounds[index] : key_bounds[index + 1]], "utf-8", "surrogateescape")
        url = columns["__url__"][row] = self._urls[shard]
        if (path := self._paths[shard]) is not None:
            columns["__local_path__"][row] = path
        for member in range(bounds[index], bounds[index + 1]):
            field, size = self._fields[kinds[member]], sizes[member]
            name = f"{url}/{key}.{field}"
            if size < 0:
                stream: Any = MemoryStream(offsets[member].to_bytes(8, "little", signed=True)[:-size], name)
            else:
                stream = FileSlice(self._files[shard], offsets[member], size, name)
            columns[field][row] = FileBytes(stream, field)

    def describe(self) -> str:
        return f"webdataset({self._urls[0]!r})"

    def fingerprint(self) -> str:
        return digest(self._table["keys"], self._table["sizes"])


def gather(samples: Sequence[tuple[Samples, int]], keys: Ints) -> Chunk:
    """One chunk from any shards, without the cost of a chunk for each and a merge."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [MISSING] * len(samples))
    for row, (shard, index) in enumerate(samples):
        shard.put(index, columns, row)
    return Chunk(dict(columns), keys)


class _Window(Concatenated):
    def __init__(self, shards: list[Samples]) -> None:
        super().__init__([Staged(shard, ()) for shard in shards])
        self._shards = shards
        self._starts = [0, *accumulate(map(len, shards))]

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        owned = [(bisect_right(self._starts, index) - 1, index) for index in indices.tolist()]
        return gather([(self._shards[owner], index - self._starts[owner]) for owner, index in owned], keys)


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
        table = index_shards([stream for _, stream in pairs])
        files = unpack_names(table["files"])
        paths = [str((as_slice(stream) or stream.packed).file) for _, stream in pairs]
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

    def describe(self) -> str:
        return self._description

    def fingerprint(self) -> str:
        return self._table["fingerprint"].tobytes().hex()

    @property
    def fields(self) -> frozenset[str]:
        return frozenset({"__key__", "__url__", "__local_path__", *self._fields})


class RemoteShards(Source):
    """Shards that are fetched whole, when one of their samples is first wanted."""

    def __init__(self, archives: Archives, counts: Ints) -> None:
        self._archives = archives
        self._counts = counts
        self._edges = np.concatenate([[0], np.cumsum(counts)])
        self._fetcher: Fetcher[Samples] | None = None
        self._recent: dict[int, Samples] = {}  # outside an iteration: the shards of the last read

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetcher": None, "_recent": {}}

    def __len__(self) -> int:
        return int(self._edges[-1])

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        owners = self._owners(indices)
        numbers = list(dict.fromkeys(owners.tolist()))
        if self._fetcher is not None:
            shards = self._fetcher.get(numbers)
        else:
            recent = self._recent
            shards = [recent[number] if number in recent else self._fetch(number) for number in numbers]
            self._recent = dict(zip(numbers[-2:], shards[-2:], strict=True))
        found, places = dict(zip(numbers, shards, strict=True)), (indices - self._edges[owners]).tolist()
        return gather([(found[owner], place) for owner, place in zip(owners.tolist(), places, strict=True)], keys)

    def _owners(self, indices: Ints) -> Ints:
        return np.searchsorted(self._edges, indices, side="right") - 1

    def _fetch(self, number: int) -> Samples:
        return fetch_archive(*self._archives.one(number), partial(shard_samples, count=int(self._counts[number])))

    @property
    def shard_sizes(self) -> Ints:
        return self._counts

    @contextmanager
    def open(self) -> Iterator[Source]:
        opened = copy(self)
        with closing(Fetcher(self._fetch)) as opened._fetcher:
            yield opened

    def prefetch(self, indices: Ints) -> None:
        if self._fetcher is not None:
            self._fetcher.want(self._owners(np.asarray(indices, np.int64)).tolist())

    def describe(self) -> str:
        return self._archives.describe()

    def fingerprint(self) -> str:
        return digest(self._archives.fingerprint(), self._counts)
