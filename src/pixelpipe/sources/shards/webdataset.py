"""WebDataset shards: the `.webdataset()` stage, and how the shards' counts are found."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pixelpipe.formats.shard_fields import Packing
from pixelpipe.formats.shard_index import ShardIndex, is_index_name, parse_index, parse_stats
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.blocks import iterate
from pixelpipe.sources.node import Node
from pixelpipe.sources.shards.archives import Archives, Windows, check_bytes
from pixelpipe.sources.shards.samples import LocalShards, RemoteShards, check_count, join_shards, shard_samples
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.stages.popen import Caching, Opening, Popen
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.local import with_local
from pixelpipe.storage.names import base_name, redact
from pixelpipe.storage.openers import Opener
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import BinaryStream, FileSlice
from pixelpipe.storage.terminal import with_printable_errors
from pixelpipe.types import Ints

T = TypeVar("T")

_STAGE = ".webdataset()"
_UNCOUNTED = (
    f"{_STAGE} on remote shards whose counts are not known: "
    "give counts=, or the index that `pixelpipe index` writes in place of the URLs"
)
_BESIDE = "_stats.json"
_TAR = re.compile(r"\.(?:tar(?:\.\w+)?|tgz)(?=$|[?\s'\"])")
_THREADS = 16
_HASHED = 64 << 20  # bytes of local shards that take no time worth saving


@with_printable_errors
def open_shards(node: Node, counts: object) -> tuple[Source | Stream, ShardIndex]:
    """The samples of the shards that a node gives, and what their index says."""
    archives, index = Archives(node, _STAGE), ShardIndex([])
    if not node.indexed:
        if counts is not None:
            raise TypeError(
                f"counts= needs an indexed pipe of shards, but this is a stream, because of {node.info.cause}"
            )
        return Windows(archives, shard_samples, node.info.cause or "", join_shards), index
    if not len(node):
        raise ValueError(f"{archives.describe()} has no shards")
    if is_index_name(archives.one(0)[0]):
        if counts is not None:
            raise ValueError("counts= was given with an index, which has its own: leave it out")
        archives, index = _follow_indexes(archives)
        counts = [shard.nsamples for shard in index.shards]
    # A stage of the user's own may have changed the bytes, as one that decrypts does.
    listed = index.shards if all(isinstance(stage, Opening) for stage in node.stages) else []
    known = None if counts is None else _counts(archives, counts)
    if (local := archives.local()) is None:
        if known is None:
            return Windows(archives, shard_samples, _UNCOUNTED, join_shards), index
        return RemoteShards(archives, known, listed), index
    shards = LocalShards(local, archives.describe())
    if known is not None:
        for (name, _), found, expected in zip(local, shards.counts.tolist(), known.tolist(), strict=True):
            check_count(name, found, expected)
    hashed = sum(shard.filesize or _HASHED for shard in listed) <= _HASHED
    for (_, stream), shard in zip(local, listed, strict=False):
        if isinstance(stream, FileSlice):
            check_bytes(stream, shard, hashed)
    if not len(shards):
        raise ValueError(f"{archives.describe()} has no samples: a member needs a name like KEY.jpg")
    return shards, index


def _follow_indexes(archives: Archives) -> tuple[Archives, ShardIndex]:
    """Send the shards that the indexes list through the stages that opened the indexes."""
    names = list(iterate(Node(archives.node.source), Share(), resolved=True))
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise TypeError(
            "an index must be given by name, so that its shards can be opened too: use pp.urls(name).popen()"
        )
    indexes = [_parsed(archives.one(row)[1], name, parse_index) for row, name in enumerate(map(os.fspath, names))]
    if not (shards := [shard for index in indexes for shard in index.shards]):
        raise ValueError(f"{redact(os.fspath(names[0]))} lists no shards")
    agreed = all(index.categories == indexes[0].categories for index in indexes)
    packing = Packing.joined([index.packing for index in indexes])
    whole = ShardIndex(shards, indexes[0].categories if agreed else None, packing)
    return Archives(archives.node.on(Urls(shard.url for shard in shards)), _STAGE), whole


def _parsed(stream: BinaryStream, name: str, parse: Callable[[bytes, str], T]) -> T:
    return with_local(stream, lambda local: parse(local.getvalue(), name), name)


def _counts(archives: Archives, counts: object) -> Ints:
    total = len(archives.node)
    if isinstance(counts, Mapping):
        counts = [_look_up(counts, name) for name in _names(archives)]
    elif isinstance(counts, str | os.PathLike):
        counts = _read_stats(archives, counts)
    elif isinstance(counts, Iterable) and not hasattr(counts, "dtype"):
        counts = list(counts)
        if counts and isinstance(counts[0], str | os.PathLike):
            counts = _read_stats(archives, counts)
    array = np.asarray(counts)
    if array.dtype.kind not in "iu" or array.ndim > 1 or (array < 0).any():
        raise ValueError(f"counts must be whole numbers of samples, or name _stats.json files, not {counts!r:.80}")
    if array.ndim and len(array) != total:
        raise ValueError(f"there are {len(array)} counts for {total} shards: give one for each, in the same order")
    return np.broadcast_to(array, total).astype(np.int64)


def _names(archives: Archives) -> list[str]:
    return [name for name, _ in archives.at(np.arange(len(archives.node)))]


def _look_up(counts: Mapping[str, int], name: str) -> int:
    if (count := counts.get(name, counts.get(base_name(name)))) is None:
        raise ValueError(f"counts has no entry for {redact(name)!r}: its keys must be the shards' names or base names")
    return count


def _read_stats(archives: Archives, files: StrPath | Iterable[StrPath]) -> list[int]:
    if files == _BESIDE:
        files = [_TAR.sub(_BESIDE, name) for name in _names(archives)]
    # With the shards' own credentials and cache.
    stages = [stage for stage in archives.node.stages if isinstance(stage, Opening)]
    popen = next((stage for stage in stages if isinstance(stage, Popen)), Popen(Opener()))
    names = Node(Urls(files).listed_with(popen.opener.storage_options))

    def read(name: str) -> int:
        pair = popen.pair(name)
        for stage in stages:
            pair = stage.pair(pair) if isinstance(stage, Caching) else pair
        return _parsed(pair[1], name, parse_stats)

    counts = []
    with ThreadPoolExecutor(_THREADS, "pixelpipe-stats") as pool, progress("Reading counts", len(names)) as advance:
        for count in pool.map(read, iterate(names, Share(), resolved=True)):
            counts.append(count)
            advance(1)
    return counts
