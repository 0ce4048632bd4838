"""Gets all of a file from an origin that may fail. It retries and resumes, and never mixes two versions."""

from __future__ import annotations

import random
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from typing import IO, TypeVar

from pixelpipe.storage.cancel import pause
from pixelpipe.storage.errors import ChangedError, TransientError
from pixelpipe.storage.origin import Origin, Reply, Version, setting
from pixelpipe.storage.terminal import log

T = TypeVar("T")

FIRST_WAIT = 0.25  # seconds; it doubles with each failure in a row
_LONGEST_WAIT = 30.0
_LONGEST_RETRY_AFTER = 600.0
_RESTARTS = 3

_jitter = random.SystemRandom()  # the global generator is the user's


def _back_off(error: TransientError, failures: int, retries: int | None) -> None:
    """Wait before the next attempt, or give up."""
    if error.wait > _LONGEST_RETRY_AFTER:
        raise TransientError(f"{error}; the server asks to wait {error.wait:.0f} seconds") from None
    if failures > (setting("PIXELPIPE_RETRIES", 6) if retries is None else retries):
        raise TransientError(f"{error} (gave up after {failures} attempts)") from None
    backoff = min(FIRST_WAIT * 2 ** min(failures - 1, 20), _LONGEST_WAIT) * _jitter.uniform(0.75, 1.25)
    wait = max(backoff, error.wait)
    log.info("%s; trying again in %.1f s", error, wait)
    pause(wait)


def retried(attempt: Callable[[], T]) -> T:
    """The result of a request that can simply be made again."""
    failures = 0
    while True:
        try:
            return attempt()
        except TransientError as error:
            failures += 1
            _back_off(error, failures, None)


class Transfer:
    """One version of a file, from `offset` on. Failures are retried, and progress renews the retries.

    `checked` says that the caller has a checksum, so resuming is safe even if the server tells no version.
    """

    def __init__(self, origin: Origin, offset: int = 0, *, checked: bool = False, retries: int | None = None) -> None:
        self.origin = origin
        self.offset = offset
        self.version: Version | None = None
        self._validator: str | None = None
        self._checked = checked
        self._retries = retries
        self._crc = 0  # of the bytes that were passed on, if they may have to be compared

    def blocks(self) -> Generator[bytes, None, None]:
        """The bytes. The first block is empty: it says that `version` is known. A new version is a ChangedError."""
        failures = 0
        while True:
            before = self.offset
            try:
                with self.origin.request(self.offset if self._can_resume() else 0) as reply:
                    yield from self._receive(reply)
                return
            except TransientError as error:
                failures = 1 if self.offset > before else failures + 1
                _back_off(error, failures, self._retries)

    def _can_resume(self) -> bool:
        return self._checked or self.version is None or self._validator is not None

    def _receive(self, reply: Reply) -> Generator[bytes, None, None]:
        """The bytes of one reply that have not been passed on yet."""
        changed = ChangedError(f"{self.origin.name} changed while it was being read")
        if self.version is None:
            self.version, self._validator = reply.version, reply.validator
            yield b""
        elif reply.version.differs(self.version) or (
            not self._checked and self._validator not in (None, reply.validator)
        ):
            raise changed
        # With no strong validator to go by, what was already passed on is fetched again and compared.
        comparing = not self._can_resume()
        position, crc = reply.offset, 0
        while block := reply.read():
            pause()
            known = min(self.offset - position, len(block))
            position += len(block)
            if known and comparing:
                crc = zlib.crc32(block[:known], crc)
                if position >= self.offset and crc != self._crc:
                    raise changed
            if block := block[known:]:
                self._crc = zlib.crc32(block, self._crc) if comparing else 0
                self.offset = position
                yield block
        size = self.version.size
        if position < self.offset or (size is not None and position > size):
            raise changed
        if size is not None and position < size:
            raise TransientError(f"cannot fetch {self.origin.name}: it ended after {position} of {size} bytes")


def copy(
    origin: Origin,
    file: IO[bytes],
    *,
    checked: bool = False,
    retries: int | None = None,
    report: Callable[[int, int | None], None] = lambda done, size: None,
) -> Version:
    """Continue `file`, from its position, until it holds all of one version. It starts over if the version changes.

    `report(bytes so far, size)` is called once before anything is written, and after each block.
    """
    for _ in range(_RESTARTS):
        transfer = Transfer(origin, file.tell(), checked=checked, retries=retries)
        try:
            with closing(transfer.blocks()) as blocks:
                for block in blocks:
                    assert transfer.version is not None
                    file.write(block)
                    file.flush()  # so that the next run can resume from here, if this one is killed
                    report(transfer.offset, transfer.version.size)
        except ChangedError:
            file.seek(0)
            file.truncate()
        else:
            file.truncate()
            return (transfer.version or Version())._replace(size=transfer.offset)
    raise ChangedError(f"{origin.name} changed during each of {_RESTARTS} downloads: wait until it has been written")
