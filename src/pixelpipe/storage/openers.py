"""Opens a path, a URL or a command as a lazy stream."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from pixelpipe.storage.command import CommandOrigin
from pixelpipe.storage.http import HttpOrigin
from pixelpipe.storage.hub import HUB_NAME, Commits, HubOrigin
from pixelpipe.storage.names import OffsiteUrl, scheme
from pixelpipe.storage.objects import ObjectOrigin, StorageOptions
from pixelpipe.storage.origin import BLOCK, Origin
from pixelpipe.storage.streams import BlockReader, FileSlice, LazyStream
from pixelpipe.storage.transfer import Transfer, copy


@dataclass(frozen=True)
class Opener:
    """`storage_options` go to fsspec. `headers` go to HTTP servers."""

    storage_options: StorageOptions | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    commits: Commits = field(default_factory=Commits, repr=False, compare=False)

    def open(self, name: str) -> FileSlice | RemoteStream:
        """A stream that does nothing until it is read."""
        path = local_path(name)
        return RemoteStream(self.origin(name)) if path is None else FileSlice(os.path.abspath(path), name=path)

    def origin(self, name: str) -> Origin:
        kind = scheme(name)
        if kind == "pipe":
            return CommandOrigin(name)
        if kind in ("http", "https") and name.lower().startswith(kind):
            return HttpOrigin(name, None if isinstance(name, OffsiteUrl) else self.headers)
        if on_hub := HUB_NAME.fullmatch(name):
            return HubOrigin(on_hub, self.storage_options, self.commits)
        path = local_path(name)
        return ObjectOrigin(name, self.storage_options) if path is None else ObjectOrigin(os.path.abspath(path))


def local_path(name: str) -> str | None:
    """The path that a name stands for, if it is a path or a `file:` URL."""
    kind = scheme(name)
    if kind == "file" and name.startswith("file:"):
        path = re.sub(r"^file:(//(localhost(?=/))?)?", "", name)
        return path if os.path.lexists(path) else unquote(path)  # people write such URLs both ways
    return None if kind else os.path.expanduser(name)


class RemoteStream(LazyStream):
    """A remote file, read from start to end. It resumes by itself where a connection breaks."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.name = origin.name

    def __reduce__(self) -> tuple[object, ...]:
        return RemoteStream, (self.origin,)

    def seekable(self) -> bool:
        return False

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        raise io.UnsupportedOperation(f"cannot seek in {self.name}: add .filecache(dir) to get a local stream")

    def getvalue(self) -> bytes:
        data = io.BytesIO()
        copy(self.origin, data)
        return data.getvalue()

    def _open(self) -> io.BufferedReader:
        origin = self.origin  # a reference to self would keep the connection open until the next collection
        return io.BufferedReader(BlockReader(lambda: Transfer(origin).blocks()), BLOCK // 16)
