"""`hf://`: files on the Hugging Face Hub.

The Hub allows a few hundred calls of its API in five minutes, and far more downloads. So `huggingface_hub` lists each
folder once, and the files come over plain HTTP.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pixelpipe.storage.http import HttpOrigin
from pixelpipe.storage.objects import ObjectOrigin, StorageOptions
from pixelpipe.storage.origin import Reply, require_network

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


@dataclass
class _Client:
    """A file system whose listings all threads share. fsspec would give each thread one of its own."""

    system: AbstractFileSystem
    lock: threading.Lock = field(default_factory=threading.Lock)
    cleared: float = field(default_factory=time.time)


_clients: dict[str, _Client] = {}  # by their options
os.register_at_fork(after_in_child=_clients.clear)


class HubOrigin(ObjectOrigin):
    """A file on the Hub. Its version comes from a listing that is no older than `since`."""

    def __init__(self, url: str, options: StorageOptions | None, since: float) -> None:
        super().__init__(url, options)
        self._since = since

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self.version()
        with self._file_system() as (system, path):
            from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

            web = HttpOrigin(system.url(path), build_hf_headers(token=system.token), hub=True)
        web.name = self.name
        with web.request(offset, end) as reply:
            yield replace(reply, version=version._replace(size=reply.version.size))

    @contextmanager
    def _file_system(self, refresh_all: bool = False) -> Iterator[tuple[AbstractFileSystem, str]]:
        require_network(self.name)
        with self._translating():
            from huggingface_hub import HfFileSystem

            options = {**(self._options or {}), "skip_instance_cache": True}
            key = repr(sorted(options.items()))
            client = _clients.get(key) or _clients.setdefault(key, _Client(HfFileSystem(**options)))
            with client.lock:
                if refresh_all or client.cleared < self._since:
                    client.system.invalidate_cache()
                    client.cleared = time.time()
                yield client.system, self._url.removeprefix("hf://")
