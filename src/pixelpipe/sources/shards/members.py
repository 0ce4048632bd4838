"""The files in archives, as `(name, stream)` pairs."""

from __future__ import annotations

import fnmatch
import re
from functools import partial
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE
from pixelpipe.formats.archive import ArchiveIndex, index_archive
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Source
from pixelpipe.sources.gather import Selected, digest
from pixelpipe.sources.shards.archives import Archives, Windows, joined
from pixelpipe.storage.names import COMMAND, Listed

_MAC_METADATA = re.compile(r"(?:^|/)(?:__MACOSX/|\._[^/]*$)")
_NAMES_AT_ONCE = 16384


class Members(Source):
    def __init__(self, index: ArchiveIndex, by_name: bool = False) -> None:
        self._index = index
        self._by_name = by_name

    def __len__(self) -> int:
        return len(self._index)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        rows = self._index.sorted_rows[indices] if self._by_name else indices
        names = self._index.names(rows)
        streams = self._index.streams(rows, names)
        marked = [Listed(name) if name.startswith(COMMAND) else name for name in names]
        return Chunk({WHOLE: list(zip(marked, streams, strict=True))}, keys)

    def describe(self) -> str:
        return f"members({self._index.name!r})"

    def fingerprint(self) -> str:
        return digest(self._index.fingerprint(), self._by_name)


def archive_members(archive: Any, *, nested: bool = False, by_name: bool = False) -> Pipe:
    """An indexed pipe of every regular file in one archive, in its own order or by name."""
    return Pipe(Members(index_archive(archive, nested=nested), by_name))


def members(pipe: Pipe, pattern: str = "*") -> Pipe:
    if not isinstance(pattern, str):
        raise TypeError(f'.members takes one pattern, such as "*.jpg", not {pattern!r}')
    archives = Archives(pipe, f".members({pattern!r})")
    if not (local := archives.local()):
        cause = f"{archives.stage} of archives that are not local files: download them to get an indexed pipe"
        return Pipe(Windows(archives, partial(_matching, pattern), pipe._stream_cause or cause))
    indexes = [index_archive(stream) for _, stream in local]
    source = joined([_matching(pattern, index.name, index) for index in indexes])
    if not len(source) and (first := next(filter(len, indexes), None)) and pattern != "*":
        example = first.names(np.array([0]))[0]
        raise ValueError(f"no member of {first.name} matches {pattern!r}: names are whole paths, like {example!r}")
    return Pipe(source)


def _matching(pattern: str, name: str, index: ArchiveIndex) -> Source:
    matches = re.compile(fnmatch.translate(pattern)).match
    kept = np.zeros(len(index), bool)
    for start in range(0, len(index), _NAMES_AT_ONCE):
        rows = np.arange(start, min(start + _NAMES_AT_ONCE, len(index)))
        kept[rows] = [bool(matches(member)) and not _MAC_METADATA.search(member) for member in index.names(rows)]
    return Members(index) if kept.all() else Selected(Members(index), np.flatnonzero(kept), f"matching({pattern!r})")
