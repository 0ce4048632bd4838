"""From names to streams: `pp.urls`, `.popen()` and `.filecache()`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE
from pixelpipe.formats.archive import index_archive, is_local
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Source
from pixelpipe.sources.gather import digest
from pixelpipe.stages.base import Fields, Stage
from pixelpipe.storage.cache import CachedStream, FileCache, cache_dir, cache_limit
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.local import origin_of
from pixelpipe.storage.names import base_name, guarded, identity, redact
from pixelpipe.storage.openers import Opener
from pixelpipe.storage.patterns import Expansion, lists_remote_files
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.transfer import describe_page

_MAY_BE_PAGES = ("", ".html", ".htm", ".xhtml", ".php", ".asp", ".aspx", ".jsp")


def urls(spec: StrPath | Iterable[StrPath]) -> Pipe:
    """Names, from a list (taken as it is) or a pattern such as `s3://bucket/train-{000..146}.tar` or `data/*.tar`.

    A pattern is split at `::`, `${NAME}` becomes the variable `WDS_NAME`, and braces and wildcards are expanded.
    """
    return Pipe(Urls(spec))


class Urls(Source):
    def __init__(self, spec: StrPath | Iterable[StrPath]) -> None:
        self._options: Mapping[str, Any] | None = None
        self._pattern = os.fspath(spec) if isinstance(spec, str | os.PathLike) else None
        if self._pattern is None:
            listed = sorted(spec) if isinstance(spec, set | frozenset) else spec  # every rank needs the same order
            self._names = [os.fspath(name) for name in listed]  # type: ignore[union-attr]
            if not self._names:
                raise ValueError("the list of names is empty: check the glob or the listing that made it")
        elif not lists_remote_files(self._pattern):  # or else it waits for the storage_options of .popen()
            self._names = Expansion(self._pattern)

    @cached_property
    def _names(self) -> Expansion | list[str]:
        return Expansion(self._pattern or "", self._options)

    def listed_with(self, options: Mapping[str, Any] | None) -> Urls:
        if "_names" in vars(self):
            return self
        listed = copy(self)
        listed._options = options
        len(listed)  # now, so that every worker gets the same listing
        return listed

    def __len__(self) -> int:
        return len(self._names)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        return Chunk({WHOLE: [guarded(self._names[index]) for index in indices.tolist()]}, keys)

    def describe(self) -> str:
        if self._pattern is not None:
            return f"urls({redact(self._pattern)!r})"
        return f"urls([{redact(self._names[0])!r}{f', and {len(self) - 1} more' if len(self) > 1 else ''}])"

    def fingerprint(self) -> str:
        spread = range(0, len(self), -(-len(self) // 1024))
        return digest(len(self), *(base_name(identity(self._names[index])) for index in spread))


def pair_of(sample: Any, stage: str) -> tuple[str, Any]:
    if isinstance(sample, tuple | list) and len(sample) == 2 and hasattr(sample[1], "read"):
        return guarded(os.fspath(sample[0]) if isinstance(sample[0], str | os.PathLike) else str(sample[0])), sample[1]
    fix = ": put .popen() before it" if isinstance(sample, str | os.PathLike) else ""
    raise TypeError(f"{stage} takes (name, stream) pairs, but got a {type(sample).__name__}{fix}")


class Opening(Stage):
    """A stage that makes lazy streams. It opens nothing, so it can be run on any name to see what comes out."""

    def run(self, chunk: Chunk, destination: Destination) -> None:
        chunk.rebuild(self.pair, chunk.samples())

    def pair(self, sample: Any) -> tuple[str, Any]:
        raise NotImplementedError

    def fields_after(self, fields: Fields) -> Fields:
        return None


class Popen(Opening):
    def __init__(self, opener: Opener) -> None:
        super().__init__(".popen()")
        self.opener = opener

    def pair(self, sample: Any) -> tuple[str, Any]:
        if not isinstance(sample, str | os.PathLike):
            raise TypeError(
                f".popen() takes paths and URLs, but got a {type(sample).__name__}: start with pp.urls(...)"
            )
        name = guarded(os.fspath(sample))
        return name, self.opener.open(name)


class Caching(Opening):
    def __init__(self, cache: FileCache) -> None:
        super().__init__(f".filecache({str(cache.dir)!r})")
        self._cache = cache

    def pair(self, sample: Any) -> tuple[str, Any]:
        name, stream = pair_of(sample, ".filecache()")
        if isinstance(stream, FileSlice | CachedStream) or is_local(stream):
            return name, stream
        return name, CachedStream(self._cache, origin_of(name, stream), _check)


def popen(
    pipe: Pipe, *, storage_options: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
) -> Pipe:
    if isinstance(pipe._source, Urls):
        pipe = pipe._on(pipe._source.listed_with(storage_options))
    return pipe._then(Popen(Opener(dict(storage_options or {}), dict(headers or {}))))


def filecache(pipe: Pipe, dir: StrPath | None, max_size: int | str | None) -> Pipe:
    folder, limit = cache_dir(dir), cache_limit(max_size)
    if folder is None:
        return pipe
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"the cache {folder} is a file: name a folder")
    return pipe._then(Caching(FileCache(folder, limit)))


def _check(local: FileSlice) -> None:
    """Keep out of the cache what is plainly not what its name says."""
    extension = os.path.splitext(base_name(local.name))[1].lower()
    head = local.read(4096)
    if extension not in _MAY_BE_PAGES and (page := describe_page(head)):
        raise ValueError(f"{local.name} is {page}")
    if extension == ".tar" and head[257:262] == b"ustar":
        index_archive(local)
