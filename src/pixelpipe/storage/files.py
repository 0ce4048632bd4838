"""Local files that several processes share: atomic writes, locks, and where derived files go."""

from __future__ import annotations

import errno
import fcntl
import glob
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from pixelpipe.storage.cancel import pause
from pixelpipe.storage.errors import CancelledError, FetchError

T = TypeVar("T")
StrPath = str | os.PathLike[str]

_BESIDE = ".pixelpipe"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # some network file systems
_REMAKES = 100
_MOST_LEFT_FREE = 10**10  # a twentieth of the disk stays free, or this much if that is less
_held: set[int] = set()


def state_dir() -> Path:
    """The per-user folder for indexes and stamps that cannot sit beside their file."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("TORCH_HOME") or cache / "torch").expanduser() / "pixelpipe"


def derived_paths(path: StrPath, suffix: str) -> list[Path]:
    """Where to look for a file that is derived from `path`. A new one goes in the last place."""
    real = Path(os.path.realpath(path))
    beside = real.parent / _BESIDE / f"{_shortened(real.name)}{suffix}"
    if _writable(beside.parent if beside.parent.is_dir() else real.parent):
        return [beside]
    return [beside, state_dir() / f"{hashed(str(real))}{suffix}"]


def stamp(path: StrPath | int) -> list[int]:
    """A file's size and times, which change whenever it does, even if its mtime is put back."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def made_once(places: Sequence[Path], find: Callable[[Path], T | None], make: Callable[[Path], T]) -> T:
    """What `find` gets from any of `places`. Or else one process calls `make` on the last, while the others wait."""
    for place in places:
        if (found := find(place)) is not None:
            return found
    with ExitStack() as stack:
        try:
            stack.enter_context(lock(places[-1]))
        except CancelledError:
            raise
        except OSError:  # with nowhere to write, each process works for itself
            pass
        found = find(places[-1])
        return make(places[-1]) if found is None else found


def partial_file(path: Path) -> Path:
    """A new, hidden name for a file that is to become `path`."""
    return path.with_name(f".{_shortened(path.name)}.{secrets.token_hex(6)}.part")


def partial_files(path: Path) -> list[Path]:
    """The partial files of `path`. If the caller holds its lock, killed processes left them."""
    return list(path.parent.glob(f".{glob.escape(_shortened(path.name))}.{'[0-9a-f]' * 12}.part"))


def create(path: Path, flags: int = 0) -> int:
    """A descriptor for reading and writing. Its folder is made as needed, and again if somebody deletes it."""
    for _ in range(_REMAKES):
        with suppress(FileNotFoundError):
            return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o666)
        with suppress(FileNotFoundError, FileExistsError):
            path.parent.mkdir(parents=True)
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o666)


@contextmanager
def atomic_write(path: StrPath) -> Iterator[IO[bytes]]:
    """A binary file that appears as `path`, whole, if the block succeeds. Folders are made as needed."""
    path = Path(path)
    partial = partial_file(path)
    try:
        with explaining_full_disk(path.parent), open(create(partial, os.O_EXCL), "r+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def explaining_full_disk(folder: StrPath, fix: str = "free some space") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FetchError) or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FetchError(
            error.errno, f"no space left to write in {folder} ({os.strerror(error.errno)}): {fix}"
        ) from None


def limit_of(folder: Path, max_size: int | None, held: int) -> int:
    """The most that a cache may hold now: by default, half of the space that would be free without it."""
    disk = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists()))
    available = disk.free + held
    most = available - min(disk.total // 20, _MOST_LEFT_FREE)
    return max(0, min(most, available // 2 if max_size is None else max_size))


def try_lock(descriptor: int, kind: int) -> bool:
    """Take a `flock` if that needs no waiting. Where the file system has no locks, everyone gets one."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return True


def still_named(descriptor: int, path: StrPath) -> bool:
    """Whether an open file is still the one at `path`."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


@contextmanager
def lock(path: StrPath) -> Iterator[None]:
    """Exclude other threads and processes that lock `path`, which need not exist. It ends if its holder dies."""
    path = Path(path)
    name = path.with_name(f".{_shortened(path.name)}.lock")
    while True:
        descriptor = create(name)
        _held.add(descriptor)
        holder = os.getpid()
        try:
            delay = 0.001
            while not try_lock(descriptor, fcntl.LOCK_EX):  # polled, so that the wait can be cancelled
                pause(delay)
                delay = min(delay * 2, 0.05)
            if still_named(descriptor, name):  # or else the last holder has removed it, and it excludes nobody
                try:
                    yield
                finally:
                    with suppress(OSError):
                        name.unlink()
                return
        finally:
            if holder == os.getpid():
                _held.remove(descriptor)
                os.close(descriptor)


def _drop_inherited_locks() -> None:
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_drop_inherited_locks)


def _writable(folder: Path) -> bool:
    # The mode is checked too because root may write anywhere, yet a folder that was made read-only is meant to be.
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)


def hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _shortened(name: str) -> str:
    """A name that leaves room for suffixes within a file system's 255 bytes."""
    return name if len(os.fsencode(name)) <= 180 else hashed(name)
