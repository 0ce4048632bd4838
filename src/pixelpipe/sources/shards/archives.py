"""Turns a pipe of archives into sources, for `.members()` and `.webdataset()`."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, count, islice
from typing import TypeVar

import numpy as np

from pixelpipe.chunks.context import Context
from pixelpipe.formats.archive import ArchiveIndex, index_archive, is_local
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.shard_index import Shard
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.order.keys import derive, fold
from pixelpipe.order.permutation import Permutation, permuted
from pixelpipe.sources.base import Info, Share, Source, Stream, digest
from pixelpipe.sources.blocks import iterate, samples_of
from pixelpipe.sources.gather import Concatenated, Selected
from pixelpipe.sources.node import Node
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.stages.popen import pair_of
from pixelpipe.storage.errors import FetchError
from pixelpipe.storage.local import md5_of, with_local
from pixelpipe.storage.streams import BinaryStream, FileSlice, LazyStream, as_slice
from pixelpipe.types import Ints

T = TypeVar("T")
Pair = tuple[str, BinaryStream]
Reader = Callable[[str, ArchiveIndex], Source]

_SHUFFLED_NAMES = 4096


class Archives:
    """The `(name, stream)` pairs that come into a stage."""

    def __init__(self, node: Node, stage: str) -> None:
        self.node = node
        self.stage = stage

    def describe(self) -> str:
        return self.node.info.name + self.stage

    def fingerprint(self) -> str:
        return digest(self.node.fingerprint(), self.stage)

    def at(self, rows: Ints) -> list[Pair]:
        with alone():
            chunk = self.node.read(rows, fold(0, rows), Context())
            return [pair_of(sample, self.stage) for sample in samples_of(chunk, self.describe())]

    def one(self, row: int) -> Pair:
        return self.at(np.array([row]))[0]

    def local(self) -> list[Pair] | None:
        """All of them, holding no descriptors, if all are local files."""
        if not self.node.indexed:
            return None
        pairs: list[Pair] = []
        while (done := len(pairs)) < len(self.node):
            step = 64 if done else 1  # one may show that they are remote; 64 leave descriptors for a user's open()
            for name, stream in self.at(np.arange(done, min(done + step, len(self.node)))):
                if not is_local(stream):
                    return None
                if isinstance(stream, FileSlice) and not os.path.exists(str(stream.file)):  # before a million more
                    raise FileNotFoundError(f"there is no shard {stream.file!r}: check the pattern and its range")
                pairs.append((name, as_slice(stream) or stream))
        return pairs

    def ordered(self, share: Share) -> Iterator[Callable[[], Pair]]:
        """All of them, shuffled if the share asks for it. A reader calls only those that are its own."""
        if self.node.indexed:
            rows = _order(len(self.node), share, 0)
            yield from (partial(self.one, int(row)) for row in rows)
            return
        with closing(iterate(self.node, Share(), resolved=False)) as samples:
            for number in count():
                group: list[Pair] = []
                with alone():
                    for sample in samples:
                        name, stream = pair_of(sample, self.stage)
                        group.append((name, as_slice(stream) or stream))
                        # A user's own stream may hold a connection, so those are not gathered.
                        lazy = isinstance(stream, LazyStream) or is_local(stream)
                        if not (share.shuffle and lazy) or len(group) == _SHUFFLED_NAMES:
                            break
                if not group:
                    return
                yield from (partial(tuple, group[row]) for row in _order(len(group), share, number))


def _order(size: int, share: Share, number: int) -> Ints:
    return permuted(size, derive(share.key, "archives", number)) if share.shuffle else np.arange(size)


def fetch_archive(
    name: str, stream: BinaryStream, read: Callable[[str, ArchiveIndex], T], listed: Shard | None = None
) -> T:
    """Fetch an archive whole, and read it. One that is bad is not left in the cache, and no error policy skips it."""

    def checked(local: FileSlice) -> T:
        index = index_archive(local)  # first, since it can say what is wrong
        if listed is not None:
            check_bytes(local, listed, hashed=True)
        return read(name, index)

    if is_local(stream):
        return read(name, index_archive(stream, quiet=True))
    try:
        return with_local(stream, checked, name)
    except ArchiveError as error:
        raise FetchError(str(error)) from None


def check_bytes(local: FileSlice, listed: Shard, hashed: bool) -> None:
    """Compare a shard's size, and with `hashed` its MD5, with those in its index."""
    fault = None
    if listed.filesize not in (None, local.length()):
        fault = f"it has {local.length():,} bytes, not {listed.filesize:,}"
    elif hashed and listed.md5sum is not None and (md5 := md5_of(local)) != listed.md5sum:
        fault = f"its md5sum is {md5}, not {listed.md5sum}"
    if fault:
        raise ArchiveError(
            f"{local.name} is not the shard that its index lists: {fault}. "
            "Upload or copy the shard again, or if it is the right one, write a new index with `pixelpipe index`"
        )


def joined(sources: list[Source]) -> Source:
    return sources[0] if len(sources) == 1 else Concatenated(*sources)


class Windows(Stream):
    """Archives of unknown length. A block is `window` of them, mixed; the next are fetched while it is read."""

    def __init__(
        self, archives: Archives, read: Reader, cause: str, join: Callable[[list[Source]], Source] = joined
    ) -> None:
        self._archives = archives
        self._read = read
        self._cause = cause
        self._join = join

    @property
    def shuffles_whole(self) -> bool:
        return self._archives.node.indexed

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        dealt = enumerate(self._fetches(share))
        size = share.window if share.shuffle else 1
        coming: dict[int, Callable[[], Source]] = {}

        def block(numbers: list[int], ahead: dict[int, Callable[[], Source]]) -> Source:
            coming.update(ahead)  # in case the reader has moved on before calling this
            fetcher.want(ahead)
            source = self._join(fetcher.get(numbers))
            fetcher.want(number for number in ahead if number not in numbers)
            if not share.shuffle:
                return source
            return Selected(source, Permutation(len(source), derive(share.key, "window", share.rank, numbers[0])))

        with closing(Fetcher(lambda number: coming[number]())) as fetcher:
            ahead = dict(islice(dealt, size + share.window))
            while numbers := list(ahead)[:size]:
                yield partial(block, numbers, ahead)
                ahead = dict(chain(islice(ahead.items(), size, None), islice(dealt, size)))
                for number in numbers:
                    coming.pop(number, None)

    def _fetches(self, share: Share) -> Iterator[Callable[[], Source]]:
        """What fetches each of a reader's archives. Readers split an archive only if there are fewer than readers."""
        everything = self._archives.ordered(share)
        first = list(islice(everything, share.world))
        if 0 < len(first) < share.world:
            start, which = divmod(share.rank, len(first))
            yield partial(self._fetch, first[which], start, step=len(range(which, share.world, len(first))))
        else:
            for pair in islice(chain(first, everything), share.rank, None, share.world):
                yield partial(self._fetch, pair)

    def _fetch(self, pair: Callable[[], Pair], start: int = 0, step: int = 1) -> Source:
        source = fetch_archive(*pair(), self._read)
        return source if step == 1 else Selected(source, range(start, len(source), step))

    def _info(self) -> Info:
        return Info(self._archives.describe(), remote=True, cause=self._cause)

    def fingerprint(self) -> str:
        return self._archives.fingerprint()
