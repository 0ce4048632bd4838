"""Downloads that appear under their name only once their checksum has passed."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pixelpipe.storage.content import describe_page
from pixelpipe.storage.errors import ChecksumError, FetchError, TransientError
from pixelpipe.storage.files import (
    atomic_write,
    derived_paths,
    explaining_full_disk,
    lock,
    made_once,
    partial_file,
    partial_files,
    stamp,
)
from pixelpipe.storage.openers import Opener
from pixelpipe.storage.origin import BLOCK, Origin, timeout
from pixelpipe.storage.progress import ProgressBar, progress
from pixelpipe.storage.terminal import log
from pixelpipe.storage.transfer import copy

_FORMAT = 1
_SLOWEST = 250_000  # bytes a second


class _Expected(NamedTuple):
    """The strongest checksum that is known, if any, and the size."""

    algorithm: str
    digest: str | None
    size: int | None

    @classmethod
    def of(cls, sha256: str | None, md5: str | None, size: int | None) -> _Expected:
        digest = sha256 or md5
        return cls("sha256" if sha256 else "md5", digest.strip().lower() if digest else None, size)


def download(
    urls: Sequence[str], target: Path, *, sha256: str | None, md5: str | None = None, size: int | None = None
) -> None:
    """Make `target` the file with this checksum, from the first of `urls` that has it. One that exists is verified.

    Of several processes, one downloads and the others wait. An interrupted download resumes on the next call.
    """
    expected = _Expected.of(sha256, md5, size)
    if not target.exists():
        with lock(target):
            if not target.exists():
                if not _recover(target, expected):
                    _download_from_any(urls, target, expected)
                _remember(derived_paths(target, ".verified")[-1], _record(target, expected))
                return
    verify(target, sha256=sha256, md5=md5, size=size)


def verify(path: Path | str, *, sha256: str | None, md5: str | None = None, size: int | None = None) -> None:
    """Raise ChecksumError unless the file is as expected. It is hashed once, until it changes, and never removed."""
    path, expected = Path(path), _Expected.of(sha256, md5, size)
    record = _record(path, expected)

    def find(place: Path) -> bool | None:
        with suppress(OSError):
            return place.read_bytes() == record or None
        return None

    def check(place: Path) -> bool:
        if fault := _fault(path, path.name, expected):
            raise ChecksumError(f"{path} is not the expected file: {fault}. It was left as it is: replace or remove it")
        _remember(place, record)
        return True

    made_once(derived_paths(path, ".verified"), find, check)


def _recover(target: Path, expected: _Expected) -> bool:
    """Use a whole download whose process was killed while checking it."""
    for whole in partial_files(target):
        with suppress(FileNotFoundError):
            if target.exists() or _fault(whole, target.name, expected):
                whole.unlink()
            else:
                whole.replace(target)
    return target.exists()


def _download_from_any(urls: Sequence[str], target: Path, expected: _Expected) -> None:
    paces = {Opener().origin(url): _SpeedCheck() for url in urls}
    errors: dict[Origin, FetchError] = {}
    # A mirror that is down or slow is waited for only after the others have had their turn, the fastest first.
    for hurried in [True, False] if len(paces) > 1 else [False]:
        for origin in sorted(paces, key=lambda origin: -paces[origin].speed):
            if origin not in errors or isinstance(errors[origin], TransientError):
                try:
                    return _download_from(origin, target, expected, paces[origin] if hurried else None)
                except _TooSlowError:
                    log.info("%s is slow, so the other mirrors are tried", origin.name)
                except FetchError as error:
                    errors[origin] = error
    kind = ChecksumError if any(isinstance(error, ChecksumError) for error in errors.values()) else FetchError
    causes = "".join(f"\n  {error}" for error in errors.values())
    raise kind(f"could not download {target.name}:{causes}\nIf you can get it another way, save it as {target}")


def _download_from(origin: Origin, target: Path, expected: _Expected, pace: _SpeedCheck | None) -> None:

    def report(bar: ProgressBar, done: int, size: int | None) -> None:
        bar.total = expected.size or size
        bar(done - bar.done)
        if pace is not None:
            pace.check(done, size)

    resumable = target.with_name(f".{target.name}.part")
    if not expected.digest:  # nothing would show whether an earlier run's bytes are of the same version
        resumable.unlink(missing_ok=True)
    while True:
        with explaining_full_disk(target.parent), ExitStack() as stack:
            file = stack.enter_context(open(os.open(resumable, os.O_RDWR | os.O_CREAT, 0o666), "r+b"))
            stack.callback(_remove_if_empty, resumable)
            resumed = file.seek(0, os.SEEK_END) > 0
            bar = stack.enter_context(progress(f"Downloading {target.name}", expected.size, in_bytes=True))
            copy(origin, file, checked=bool(expected.digest), retries=1 if pace else None, report=partial(report, bar))
            os.fsync(file.fileno())
            # Where the file system has no locks another process may be writing too, so what is checked is set apart.
            whole = resumable.replace(partial_file(target))
        try:
            if not (fault := _fault(whole, target.name, expected)):
                whole.replace(target)
                return
        except FileNotFoundError:  # there, another process may also have taken it for a killed one's, and used it
            if target.exists():
                return
            continue
        except KeyboardInterrupt:
            whole.replace(resumable)
            raise
        finally:
            whole.unlink(missing_ok=True)
        if not resumed:  # or else the earlier bytes may be the wrong ones
            raise ChecksumError(f"{origin.name} sent another file: {fault}")


def _remove_if_empty(path: Path) -> None:
    with suppress(FileNotFoundError):
        if not path.stat().st_size:
            path.unlink()


class _TooSlowError(FetchError):
    pass


class _SpeedCheck:
    """Gives up on a slow mirror. `speed` is in bytes a second."""

    def __init__(self) -> None:
        self.speed = 0.0
        self._patience = timeout() / 3
        self._mark: tuple[float, int] | None = None

    def check(self, done: int, size: int | None) -> None:
        now = time.monotonic()
        since, before = self._mark = self._mark or (now, done)
        if now - since >= self._patience:
            self.speed, self._mark = (done - before) / (now - since), (now, done)
            nearly_done = size is not None and size - done <= self.speed * self._patience
            if 0 <= self.speed < _SLOWEST and not nearly_done:
                raise _TooSlowError


def _fault(path: Path, name: str, expected: _Expected) -> str | None:
    """How a file differs from what is expected."""
    size = path.stat().st_size
    faults = [] if expected.size in (None, size) else [f"it has {size:,} bytes, not {expected.size:,}"]
    with open(path, "rb") as file:
        head = file.read(4096)
        if expected.digest:
            hashed = hashlib.new(expected.algorithm, head, usedforsecurity=False)
            with progress(f"Checking {name}", size, in_bytes=True) as advance:
                advance(len(head))
                while block := file.read(BLOCK):
                    hashed.update(block)
                    advance(len(block))
            if hashed.hexdigest() != expected.digest:
                faults.append(f"its {expected.algorithm} is {hashed.hexdigest()}, not {expected.digest}")
    page = describe_page(head)
    if page and (faults or not (expected.digest or name.endswith((".html", ".htm")))):
        faults.append(f"it is {page}")
    elif faults:
        faults.append(f"its {size:,} bytes start with {head[:60]!r}")
    return "; ".join(faults) or None


def _record(path: Path, expected: _Expected) -> bytes:
    return json.dumps({"format": _FORMAT, "file": stamp(path), **expected._asdict()}).encode()


def _remember(place: Path, record: bytes) -> None:
    with suppress(OSError), atomic_write(place) as file:
        file.write(record)
