"""An origin is where one file's bytes come from. Each kind makes single attempts; `transfer` does the retrying."""

from __future__ import annotations

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pixelpipe.storage.errors import OfflineError
from pixelpipe.storage.names import identity, redact
from pixelpipe.storage.streams import BinaryStream
from pixelpipe.storage.terminal import printable

BLOCK = 1 << 17  # small enough to stay in the CPU's cache on its way to the file


class Version(NamedTuple):
    """What is known of a file's present content."""

    size: int | None = None
    tag: str | None = None
    time: str | None = None

    def differs(self, other: Version) -> bool:
        """Whether the two disagree in anything that both know."""
        tags = [tag.removeprefix("W/") for tag in (self.tag, other.tag) if tag]
        compared: list[set[object]] = [{self.size, other.size}, set(tags)]
        if tags != [self.tag, other.tag]:  # strong tags overrule the time, which differs between a file's replicas
            compared.append({self.time, other.time})
        return any(len(values - {None}) > 1 for values in compared)


@dataclass(frozen=True)
class Reply:
    """An answer to a request. `read()` gives the next bytes, from `offset` on, and none at the end.

    `validator` is sure to change whenever a byte does. Parts of a file may be joined only if they have the same one.
    """

    version: Version
    offset: int
    read: Callable[[], bytes]
    validator: str | None = None


class Origin(ABC):
    """One file. `name` is safe to show. `identity` tells this file from every other."""

    def __init__(self, name: str) -> None:
        self.name = printable(redact(name))
        self.identity = identity(name)

    @abstractmethod
    def request(self, offset: int, end: int | None = None) -> AbstractContextManager[Reply]:
        """The bytes from `offset` to `end`, or more if the origin cannot choose. A TransientError invites a retry."""

    def version(self, patience: float | None = None) -> Version:
        """The present version, found without downloading. A TransientError means that the server is down.

        It waits `patience` seconds for an answer, or by default as long as a download would.
        """
        return Version()


class StreamOrigin(Origin):
    """A stream that the user opened."""

    def __init__(self, name: str, stream: BinaryStream) -> None:
        super().__init__(name)
        self._stream = stream

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        if hasattr(self._stream, "seekable") and self._stream.seekable():
            self._stream.seek(0)
        yield Reply(self.version(), 0, lambda: self._stream.read(BLOCK))

    def version(self, patience: float | None = None) -> Version:
        if not hasattr(self._stream, "getbuffer"):
            return Version()
        with self._stream.getbuffer() as data:
            return Version(len(data), str(zlib.crc32(data)))


def setting(variable: str, default: float) -> float:
    """A number from the environment."""
    text = os.environ.get(variable) or default
    try:
        if (value := float(text)) >= 0:
            return value
    except ValueError:
        pass
    raise ValueError(f"{variable} is {text!r}: set it to a number such as {default}")


def timeout() -> float:
    """How many seconds of silence count as a stall."""
    return setting("PIXELPIPE_TIMEOUT", 30) or 30


def require_network(name: str) -> None:
    if os.environ.get("PIXELPIPE_OFFLINE", "").lower() not in ("", "0", "false", "no", "off"):
        raise OfflineError(f"cannot fetch {name}, because PIXELPIPE_OFFLINE is set: unset it to allow the network")
