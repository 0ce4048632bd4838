"""The file cache's folder: its layout, what is in it, and what to remove.

Layout 1 is the folder `pixelpipe-1`. An entry is `KEY` (the bytes), `KEY.json` (their version; its time is that of the
last use) and perhaps `KEY.index`, or for each column of a table `KEY.COLUMN.index` and `KEY.COLUMN.values`.
A download is `KEY.RANDOM.part`. Whoever uses either holds a shared lock on it.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pixelpipe.storage.files import still_named, try_lock

LAYOUT = "pixelpipe-1"
_OURS = re.compile(
    r"\.?([0-9a-f]{40})(?:\.json|\.index|\.[0-9a-f]{8}\.(?:index|values))?(?:\.lock|\.[0-9a-f]{12}\.part)?"
)
_STABLE_SHARE = 0.75
_SETTLED = 600 * 10**9  # after this many nanoseconds, nobody is still about to finish a small file


def key_of(identity: str) -> str:
    """Eight digits that numbered shards of one dataset share, and 32 of the name's own."""
    folder, _, base = identity.rpartition("/")
    parts = ((f"{folder}/{re.sub('[0-9]+', '', base)}", 8), (identity, 32))
    return "".join(hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:count] for text, count in parts)


def family_of(key: str) -> str:
    return key[:8]


@dataclass
class Entry:
    key: str
    size: int = 0  # with its version and index
    arrived: int = 0  # times, in nanoseconds
    used: int = 0
    files: set[str] = field(default_factory=set)


@dataclass
class Contents:
    entries: list[Entry]  # oldest first
    downloads: dict[str, int]  # file name to size
    leftovers: list[str]  # what a killed process left of small files

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries) + sum(self.downloads.values())


def survey(folder: Path) -> Contents:
    """Our files in the folder. No other file is counted or touched."""
    found: dict[str, dict[str, os.stat_result]] = defaultdict(dict)
    contents = Contents([], {}, [])
    settled = time.time_ns() - _SETTLED
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                if match := _OURS.fullmatch(file.name):
                    found[match[1]][file.name] = file.stat()
    for key, named in found.items():
        entry = Entry(key)
        for name, status in named.items():
            if name.endswith(".part") and not name.startswith("."):
                contents.downloads[name] = status.st_size
            elif name.startswith(".") or key not in named:
                if name.endswith(".lock") or status.st_mtime_ns < settled:
                    contents.leftovers.append(name)
            else:
                entry.files.add(name)
                entry.size += status.st_size
                entry.used = max(entry.used, status.st_mtime_ns)
        if key in named:
            entry.arrived = named[key].st_mtime_ns
            contents.entries.append(entry)
    contents.entries.sort(key=lambda entry: (entry.arrived, entry.key))
    return contents


def remove_unused(path: Path, *companions: Path) -> bool:
    """Remove a file and its companions, unless somebody has it in use."""
    try:
        with open(path, "r+b", buffering=0) as file:  # on NFS, an exclusive lock needs the right to write
            if not try_lock(file.fileno(), fcntl.LOCK_EX) or not still_named(file.fileno(), path):
                return False
            for each in (*companions, path):
                each.unlink(missing_ok=True)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def evict(folder: Path, entry: Entry) -> bool:
    names = {f"{entry.key}.json", f"{entry.key}.index", *entry.files} - {entry.key}
    return remove_unused(folder / entry.key, *(folder / name for name in names))


def sweep(folder: Path, contents: Contents) -> None:
    """Remove what killed processes left. The caller holds the folder's lock, under which downloads take their own."""
    for name in [*contents.downloads, *contents.leftovers]:
        if remove_unused(folder / name):
            contents.downloads.pop(name, None)


def shrink(folder: Path, contents: Contents, limit: int, room: int, is_stale: Callable[[Entry], bool]) -> bool:
    """Evict until `room` more bytes would fit in `limit`, and say whether they do.

    Least-recently-used eviction would get no hits from epochs over more data than fits. So stale entries go first,
    the oldest of the others stay as a stable subset, and the rest take turns in what remains.
    """
    excess = contents.size + room - limit
    stale, passing, stable = [], [], 0
    for entry in contents.entries:
        if is_stale(entry):
            stale.append(entry)
        elif stable < _STABLE_SHARE * limit and stable + entry.size <= limit:
            stable += entry.size
        else:
            passing.append(entry)
    for entry in sorted(stale, key=lambda entry: entry.used) + passing[::-1]:
        if excess > 0 and evict(folder, entry):
            excess -= entry.size
    return excess <= 0
