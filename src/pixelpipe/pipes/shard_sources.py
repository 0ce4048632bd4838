"""Indexed sources of WebDataset samples: local shards, and remote ones whose counts are known."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import cached_property, partial
from typing import IO, Any

import numpy as np

from pixelpipe.formats.archive import ArchiveError, ArchiveIndex
from pixelpipe.formats.shard_set import index_shards
from pixelpipe.formats.table import Table, texts, unpack_names
from pixelpipe.formats.webdataset import group_samples
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.archives import Archives, Pair, fetch_archive
from pixelpipe.pipes.chunk import Chunk
from pixelpipe.pipes.columns import MISSING
from pixelpipe.pipes.fetching import Fetcher
from pixelpipe.pipes.source import Source
from pixelpipe.pipes.values import FileBytes
from pixelpipe.pipes.views import digest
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

    def __len__(self) -> int:
        return len(self._table["bounds"]) - 1

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        table, urls, files, fields = self._table, self._urls, self._files, self._fields
        shards = [bisect_right(self._shard_ends, index) for index in indices.tolist()]
        names = texts(table["keys"], table["key_bounds"], indices)
        columns: dict[str, Any] = {"__key__": names, "__url__": [urls[shard] for shard in shards]}
        if self._paths[0] is not None:
            columns["__local_path__"] = [self._paths[shard] for shard in shards]
        # Memory views, since NumPy's calls on whole arrays may let go of the GIL, which is slow to get back.
        bounds, offsets, sizes, kinds = (table[name].data for name in ("bounds", "offsets", "sizes", "kinds"))
        for row, (index, shard, name) in enumerate(zip(indices.tolist(), shards, names, strict=True)):
            file, prefix = files[shard], f"{urls[shard]}/{name}."
            for member in range(bounds[index], bounds[index + 1]):
                field = fields[kinds[member]]
                if (column := columns.get(field)) is None:
                    column = columns[field] = [MISSING] * len(names)
                if (size := sizes[member]) < 0:
                    data = offsets[member].to_bytes(8, "little", signed=True)[:-size]
                    column[row] = FileBytes(MemoryStream(data, prefix + field), field)
                else:
                    column[row] = FileBytes(FileSlice(file, offsets[member], size, prefix + field), field)
        return Chunk(columns, keys)

    @cached_property
    def _shard_ends(self) -> list[int]:
        return list(self._table["shard_bounds"][1:].tolist()) if "shard_bounds" in self._table else [len(self)]

    def describe(self) -> str:
        return f"webdataset({self._urls[0]!r})"

    def fingerprint(self) -> str:
        return digest(self._table["keys"], self._table["sizes"])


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
        self._fetcher: Fetcher[Source] | None = None
        self._recent: dict[int, Source] = {}  # outside an iteration: the shards of the last read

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
        chunks = []
        for number, shard in zip(numbers, shards, strict=True):
            rows = np.flatnonzero(owners == number)
            chunks.append(shard.read(indices[rows] - self._edges[number], keys[rows]).renumber(rows))
        return Chunk.merge(chunks) if chunks else Chunk({}, keys)

    def _owners(self, indices: Ints) -> Ints:
        return np.searchsorted(self._edges, indices, side="right") - 1

    def _fetch(self, number: int) -> Source:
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
