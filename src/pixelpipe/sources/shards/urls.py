"""Names of files, from a list or a pattern."""

from __future__ import annotations

import os
from collections.abc import Iterable
from copy import copy
from functools import cached_property

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.storage.file_cache import FileCache
from pixelpipe.storage.files import StrPath
from pixelpipe.storage.names import base_name, guarded, identity, redact
from pixelpipe.storage.objects import StorageOptions
from pixelpipe.storage.patterns import Expansion, lists_remote_files
from pixelpipe.types import Ints


class Urls(Source):
    def __init__(self, spec: StrPath | Iterable[StrPath], cache: FileCache | None = None) -> None:
        self._cache = cache  # for the listing
        self._options: StorageOptions | None = None
        self._pattern: str | None = None
        if isinstance(spec, str | os.PathLike):
            self._pattern = os.fspath(spec)
            if not lists_remote_files(self._pattern):  # or else it waits for the storage_options of .popen()
                self._names = Expansion(self._pattern)
        else:
            listed = sorted(spec) if isinstance(spec, set | frozenset) else spec  # every rank needs the same order
            self._names = [os.fspath(name) for name in listed]
            if not self._names:
                raise ValueError("the list of names is empty: check the glob or the listing that made it")

    @cached_property
    def _names(self) -> Expansion | list[str]:
        return Expansion(self._pattern or "", self._options, self._cache)

    def listed_with(self, options: StorageOptions | None) -> Urls:
        """The same names, with any remote wildcards listed through these storage options."""
        if "_names" in vars(self):
            return self
        listed = copy(self)
        listed._options = options
        len(listed)  # now, so that every worker gets the same listing
        return listed

    def __len__(self) -> int:
        return len(self._names)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return Chunk({WHOLE: Objects([guarded(self._names[index]) for index in indices.tolist()])}, keys)

    def _info(self) -> Info:
        if self._pattern is not None:
            return Info(f"urls({redact(self._pattern)!r})")
        more = f", and {len(self) - 1} more" if len(self) > 1 else ""
        return Info(f"urls([{redact(self._names[0])!r}{more}])")

    def fingerprint(self) -> str:
        spread = range(0, len(self), -(-len(self) // 1024))
        return digest(len(self), *(base_name(identity(self._names[index])) for index in spread))
