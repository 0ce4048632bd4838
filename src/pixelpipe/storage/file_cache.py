"""A cache of remote files that any number of processes share."""

from __future__ import annotations

import fcntl
import json
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from pixelpipe.storage import file_cache_layout
from pixelpipe.storage.errors import CancelledError, FetchError, TransientError
from pixelpipe.storage.files import (
    StrPath,
    atomic_write,
    create,
    explaining_full_disk,
    limit_of,
    lock,
    still_named,
    try_lock,
)
from pixelpipe.storage.local import Held, LocalCopy
from pixelpipe.storage.origin import Origin, Version, timeout
from pixelpipe.storage.sizes import parse_size
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.terminal import log
from pixelpipe.storage.transfer import copy

T = TypeVar("T")

_PROBE_SECONDS = 5.0  # how long a server has to say whether a cached file has changed
_DOWN_SECONDS = 60.0  # how long a server that did not answer is not asked about versions
_MANY_ENTRIES = 200
_SHARERS = 64  # how many processes may each fill their part of the free room without looking
_TICK = 50_000_000  # nanoseconds within which two changes may leave a folder with the same time


def cache_dir(dir: StrPath | None = None) -> Path | None:
    """The folder that was given, or else the one that the environment names, if it does."""
    dir = dir or os.environ.get("PIXELPIPE_CACHE") or os.environ.get("WDS_CACHE")
    if dir and "://" in os.fspath(dir):
        raise ValueError("the file cache must be a local folder, not a URL")
    return Path(os.path.abspath(os.path.expanduser(dir))) if dir else None


def cache_limit(max_size: float | str | None = None) -> int | None:
    if max_size is not None:
        return parse_size(max_size, "max_size")
    if size := os.environ.get("PIXELPIPE_CACHE_SIZE"):
        return parse_size(size, "PIXELPIPE_CACHE_SIZE")
    size = os.environ.get("WDS_CACHE_SIZE") or "-1"
    return None if size.strip() in ("-1", "0") else parse_size(size, "WDS_CACHE_SIZE")  # webdataset's "no limit"


def open_cache(dir: StrPath | None, max_size: float | str | None) -> FileCache | None:
    """The cache that these arguments, or else the environment, ask for."""
    folder, limit = cache_dir(dir), cache_limit(max_size)
    if folder is not None and folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"the cache {folder} is a file: name a folder")
    return None if folder is None else FileCache(folder, limit)


class FileCache:
    """One run's view of a cache. Each entry is compared with its origin once in the life of this object."""

    def __init__(self, dir: Path, max_size: int | None) -> None:
        self.dir = dir
        self.max_size = max_size
        self._folder = dir / file_cache_layout.LAYOUT
        self._started = time.time_ns()
        self._versions: dict[str, Version] = {}  # by key, as the origins gave them in this run
        self._families: set[str] = set()  # the datasets that this run has used
        self._down_until: dict[str, float] = {}
        self._swept = False
        self._reserved = 0  # bytes that a pipe needs to keep all its files
        self._second_epoch = False  # whether a file has had to be fetched twice
        self._known_free = 0  # bytes, so that the folder is not surveyed for each file
        self._fitted: int | None = None  # the folder's time when its contents were last seen to fit

    def with_local(self, origin: Origin, use: Callable[[FileSlice], T]) -> T:
        """`use(the file)`, which nobody evicts while a slice of it lives. A ValueError from `use` rejects the file."""
        key = file_cache_layout.key_of(origin.identity)
        self._families.add(file_cache_layout.family_of(key))
        if not self._swept:
            self._swept = True
            with suppress(PermissionError), explaining_full_disk(self.dir), lock(self._folder / "folder"):
                self._make_room(0)
        seen = key in self._versions
        if (local := self._find(key, origin)) is not None:
            with suppress(ValueError):  # the copy is damaged, or the file is of no use: only a new copy can tell
                return self._use(key, local, use)
        with explaining_full_disk(self.dir, "free some, or lower the cache's max_size"), lock(self._folder / key):
            if local is not None:
                assert isinstance(local.file, Held)
                if still_named(local.file.fileno(), self._folder / key):
                    self._remove(key)
                local.file.close()
            if (local := self._find(key, origin)) is not None:
                return use(local)
            self._second_epoch |= seen
            return self._fill(key, origin, use)

    def reserve(self, size: int, name: str) -> None:
        """Lets the cache hold this much, for a pipe whose order depends on having all its files at once."""
        if size <= self._reserved:
            return
        if self.max_size is None:
            most = limit_of(self._folder, size, file_cache_layout.survey(self._folder).size)
            if most < size:
                raise FetchError(
                    f"{name} needs {size:,} bytes to shuffle all its rows, but the disk of {self.dir} has room for "
                    f"{most:,}: give a smaller max_size=, and it is read a few files at a time"
                )
        self._reserved = size if self.max_size is None else min(size, self.max_size)

    def _use(self, key: str, local: FileSlice, use: Callable[[FileSlice], T]) -> T:
        """`use(local)`. If that works out the file's MD5, it goes into the entry's record."""
        file, path = local.file, self._folder / key
        assert isinstance(file, Held)
        known, result = file.md5, use(local)
        if file.md5 != known:
            with suppress(OSError), lock(path):
                if still_named(file.fileno(), path):
                    _write_record(path, _read_record(path)[0], file.md5)
        return result

    def _find(self, key: str, origin: Origin) -> FileSlice | None:
        """The entry, locked against eviction, if it is whole and up to date."""
        path = self._folder / key
        try:
            file = Held(os.open(path, os.O_RDONLY))
            if not try_lock(file.fileno(), fcntl.LOCK_SH):
                return None
            version, file.md5 = _read_record(path)
        except (FileNotFoundError, ValueError, TypeError):
            return None
        # Whoever replaces an entry removes its bytes before writing its version, so these two belong together.
        if not still_named(file.fileno(), path) or os.fstat(file.fileno()).st_size != version.size:
            return None
        if key not in self._versions:
            self._versions[key] = self._probe(origin)
        if self._versions[key].differs(version):
            return None
        with suppress(OSError):
            os.utime(path.with_suffix(".json"), ns=(time.time_ns(),) * 2)
        return self._pinned(key, file, version, origin)

    def _probe(self, origin: Origin) -> Version:
        site = "/".join(origin.name.split("/")[:3])
        if time.monotonic() >= self._down_until.get(site, 0):
            try:
                return origin.version(min(timeout(), _PROBE_SECONDS))
            except CancelledError:
                raise
            except FetchError as error:
                log.info("using the cached copy unchecked: %s", error)
                if isinstance(error, TransientError):
                    self._down_until[site] = time.monotonic() + _DOWN_SECONDS
        return Version()

    def _fill(self, key: str, origin: Origin, use: Callable[[FileSlice], T]) -> T:
        """Download an entry, which is kept only if `use` accepts it. The caller holds the entry's lock."""
        path, arriving = self._folder / key, self._folder / f"{key}.{secrets.token_hex(6)}.part"
        reserved = 0
        try:
            with lock(self._folder / "folder"):
                file = Held(create(arriving, os.O_EXCL))
                try_lock(file.fileno(), fcntl.LOCK_SH)
            with open(file.fileno(), "wb", closefd=False) as writer:

                def reserve(done: int, size: int | None) -> None:
                    nonlocal reserved
                    if not done and size:
                        reserved = size
                        with lock(self._folder / "folder"):
                            self._make_room(size)
                            writer.truncate(size)  # so that others count it

                version = copy(origin, writer, report=reserve)
            self._known_free -= (version.size or 0) - reserved
            os.utime(file.fileno(), ns=(time.time_ns(),) * 2)
            self._remove(key)
            result = use(self._pinned(key, file, version, origin))
            os.fsync(file.fileno())
            # The folder may have been deleted, or swept where there are no locks. The open file is still whole.
            with suppress(FileNotFoundError):
                _write_record(path, version, file.md5)
                arriving.replace(path)
        except BaseException:
            if not path.exists():
                self._remove(key)
            raise
        finally:
            arriving.unlink(missing_ok=True)
        self._versions[key] = version
        return result

    def _pinned(self, key: str, file: Held, version: Version, origin: Origin) -> FileSlice:
        file.path = self._folder / key
        file.released = partial(self._trim, version.size or 0)
        return FileSlice(file, 0, version.size or 0, origin.name)

    def _remove(self, key: str) -> None:
        for name in (key, f"{key}.json", f"{key}.index"):
            (self._folder / name).unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        """Evict, under the folder's lock. Nobody waits for room: files in use may exceed the limit for a while."""
        self._known_free -= size
        if self._known_free > 0:
            return
        contents = file_cache_layout.survey(self._folder)
        file_cache_layout.sweep(self._folder, contents)
        self._shrink(contents, size)

    def _trim(self, released: int) -> None:
        """Evict once a file is let go. It waits for no lock, because the garbage collector may call it anywhere."""
        if self._known_free > released:
            return
        changed = os.stat(self._folder).st_mtime_ns
        if changed != self._fitted:
            settled = time.time_ns() - changed > _TICK
            self._fitted = changed if self._shrink(file_cache_layout.survey(self._folder), 0) and settled else None

    def _shrink(self, contents: file_cache_layout.Contents, size: int) -> bool:
        limit = max(limit_of(self._folder, self.max_size, contents.size), self._reserved)
        spare = limit // 200 if len(contents.entries) >= _MANY_ENTRIES else 0
        fits = file_cache_layout.shrink(self._folder, contents, limit, size + spare, self._is_stale)
        self._known_free = max(spare, (limit - contents.size - size) // _SHARERS) if fits else 0
        return fits

    def _is_stale(self, entry: file_cache_layout.Entry) -> bool:
        """Not used in this run, and either another dataset's, or passed over by a whole epoch."""
        return entry.used < self._started and (
            self._second_epoch or file_cache_layout.family_of(entry.key) not in self._families
        )


def _read_record(entry: Path) -> tuple[Version, str | None]:
    record = dict(json.loads(entry.with_suffix(".json").read_bytes()))
    md5 = record.pop("md5", None)
    return Version(**record), md5


def _write_record(entry: Path, version: Version, md5: str | None) -> None:
    with atomic_write(entry.with_suffix(".json")) as record:
        record.write(json.dumps(version._asdict() | ({"md5": md5} if md5 else {})).encode())


class CachedStream(LocalCopy):
    """A seekable stream that fills the cache when it is first read. `check` raises a ValueError to reject a file."""

    def __init__(self, cache: FileCache, origin: Origin, check: Callable[[FileSlice], object] = id) -> None:
        self._cache = cache
        self._origin = origin
        self._check = check
        self.name = origin.name

    def __reduce__(self) -> tuple[object, ...]:
        return CachedStream, (self._cache, self._origin, self._check)

    def with_local(self, use: Callable[[FileSlice], T]) -> T:
        return self._cache.with_local(self._origin, use)

    def _open(self) -> FileSlice:
        def checked(local: FileSlice) -> FileSlice:
            self._check(local)
            return local.rewound()

        try:
            return self.with_local(checked)
        except ValueError as error:
            raise FetchError(str(error)) from None


@dataclass(frozen=True)
class CacheInfo:
    dir: Path
    files: int
    size: int
    max_size: int | None


def cache_info(dir: StrPath | None = None) -> CacheInfo:
    """What the cache holds. `size` is in bytes, and counts downloads in progress."""
    if (root := cache_dir(dir)) is None:
        raise ValueError("there is no file cache: name its folder, or set PIXELPIPE_CACHE")
    contents = file_cache_layout.survey(root / file_cache_layout.LAYOUT)
    return CacheInfo(root, len(contents.entries), contents.size, cache_limit())


def clear_cache(dir: StrPath | None = None) -> CacheInfo:
    """Remove every entry that is not in use, and no other file. Returns what was removed."""
    before = cache_info(dir)
    folder = before.dir / file_cache_layout.LAYOUT
    if folder.is_dir():
        with lock(folder / "folder"):
            contents = file_cache_layout.survey(folder)
            file_cache_layout.sweep(folder, contents)
            for entry in contents.entries:
                file_cache_layout.evict(folder, entry)
    after = cache_info(dir)
    return CacheInfo(before.dir, before.files - after.files, before.size - after.size, before.max_size)
