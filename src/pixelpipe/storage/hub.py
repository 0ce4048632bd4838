"""`hf://`: files on the Hugging Face Hub.

The Hub allows a few hundred calls of its API in five minutes, and far more downloads. So `huggingface_hub` lists each
folder once, and the files come over plain HTTP.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pixelpipe.storage.http import HttpOrigin
from pixelpipe.storage.names import redact
from pixelpipe.storage.objects import ObjectOrigin, listed_files, translating, version_of
from pixelpipe.storage.origin import Reply, Version, require_network


class _Client:
    """A file system whose listings all threads share. fsspec would give each thread one of its own."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        from huggingface_hub import HfFileSystem

        self._system = HfFileSystem(**{**options, "skip_instance_cache": True})
        self._lock = threading.Lock()
        self._cleared = time.time()

    @contextmanager
    def asked(self, since: float) -> Iterator[Any]:
        """The file system, knowing nothing from before that time."""
        with self._lock:
            if self._cleared < since:
                self._system.invalidate_cache()
                self._cleared = time.time()
            yield self._system


_clients: dict[str, _Client] = {}
os.register_at_fork(after_in_child=_clients.clear)


@contextmanager
def _asking(url: str, options: Mapping[str, Any] | None, since: float) -> Iterator[Any]:
    require_network(redact(url))
    with translating(url, options):
        key = repr(sorted((options or {}).items()))
        client = _clients.get(key) or _clients.setdefault(key, _Client(options or {}))
        with client.asked(since) as system:
            yield system


class HubOrigin(ObjectOrigin):
    """Its version comes from a listing that is no older than `since`."""

    def __init__(self, url: str, options: Mapping[str, Any] | None, since: float) -> None:
        super().__init__(url, options)
        self._since = since

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self.version()
        with _asking(self._url, self._options, self._since) as system:
            from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

            web = HttpOrigin(system.url(self._url), build_hf_headers(token=system.token), hub=True)
        web.name = self.name
        with web.request(offset, end) as reply:
            yield replace(reply, version=version._replace(size=reply.version.size))

    def version(self) -> Version:
        with _asking(self._url, self._options, self._since) as system:
            return version_of(system.info(self._url))


def glob_hub(pattern: str, options: Mapping[str, Any] | None) -> list[str]:
    with _asking(pattern, options, time.time()) as system:
        return listed_files(pattern, system, pattern.removeprefix("hf://"))
