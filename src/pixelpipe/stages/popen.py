"""The `.popen` and `.filecache` stages: from names to streams."""

from __future__ import annotations

import os
from typing import Any

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.errors import SampleTypeError
from pixelpipe.fields import Schema
from pixelpipe.formats.archive import index_archive, is_local
from pixelpipe.stages.base import Stage
from pixelpipe.storage.content import describe_page
from pixelpipe.storage.file_cache import CachedStream, FileCache
from pixelpipe.storage.local import origin_of
from pixelpipe.storage.names import base_name, guarded
from pixelpipe.storage.openers import Opener
from pixelpipe.storage.streams import FileSlice

_MAY_BE_PAGES = ("", ".html", ".htm", ".xhtml", ".php", ".asp", ".aspx", ".jsp")


def pair_of(sample: object, stage: str) -> tuple[str, Any]:
    if isinstance(sample, tuple | list) and len(sample) == 2 and hasattr(sample[1], "read"):
        return guarded(os.fspath(sample[0]) if isinstance(sample[0], str | os.PathLike) else str(sample[0])), sample[1]
    fix = ": put .popen() before it" if isinstance(sample, str | os.PathLike) else ""
    raise SampleTypeError(f"{stage} takes (name, stream) pairs, but got a {type(sample).__name__}{fix}")


class Opening(Stage):
    """A stage that makes lazy streams. It opens nothing, so it can be run on any name to see what comes out."""

    def run(self, chunk: Chunk, context: Context) -> None:
        chunk.rebuild(self.pair, chunk.samples())

    def pair(self, sample: object) -> tuple[str, Any]:
        raise NotImplementedError

    @property
    def after(self) -> Schema:
        return Schema()


class Popen(Opening):
    def __init__(self, opener: Opener) -> None:
        super().__init__(Schema(), ".popen()")
        self.opener = opener

    def pair(self, sample: object) -> tuple[str, Any]:
        if not isinstance(sample, str | os.PathLike):
            raise SampleTypeError(
                f".popen() takes paths and URLs, but got a {type(sample).__name__}: start with pp.urls(...)"
            )
        name = guarded(os.fspath(sample))
        return name, self.opener.open(name)


class Caching(Opening):
    def __init__(self, cache: FileCache) -> None:
        super().__init__(Schema(), f".filecache({str(cache.dir)!r})")
        self._cache = cache

    def pair(self, sample: object) -> tuple[str, Any]:
        name, stream = pair_of(sample, ".filecache()")
        if isinstance(stream, FileSlice | CachedStream) or is_local(stream):
            return name, stream
        return name, CachedStream(self._cache, origin_of(name, stream), _check)


def _check(local: FileSlice) -> None:
    """Keep out of the cache what is plainly not what its name says."""
    extension = os.path.splitext(base_name(local.name))[1].lower()
    head = local.read(4096)
    if extension not in _MAY_BE_PAGES and (page := describe_page(head)):
        raise ValueError(f"{local.name} is {page}")
    if extension == ".tar" and head[257:262] == b"ustar":
        index_archive(local)
