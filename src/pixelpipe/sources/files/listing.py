"""The files under a directory, without the litter that operating systems and editors leave among them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.storage.progress import progress
from pixelpipe.storage.ranges import Paths, Ranges

_JUNK = frozenset(
    {
        "$RECYCLE.BIN",
        "@eaDir",
        "Desktop.ini",
        "Icon\r",
        "System Volume Information",
        "Thumbs.db",
        "__MACOSX",
        "__pycache__",
        "desktop.ini",
        "lost+found",
        "thumbs.db",
    }
)


def is_junk(name: str) -> bool:
    """Whether one part of a path is hidden (`.DS_Store`, `._*`, `.ipynb_checkpoints`) or a system's own."""
    return name.startswith(".") or name in _JUNK


class Names:
    """Many names in two flat arrays: 8 bytes each above their text, and no reference counts for a fork to dirty."""

    def __init__(self, names: Iterable[str]) -> None:
        rest, blocks, ends, size = iter(names), [], [np.zeros(1, np.int64)], 0
        while block := list(islice(rest, 16384)):
            text = ("\0".join(block) + "\0").encode(errors="surrogateescape")
            ends.append(np.flatnonzero(np.frombuffer(text, np.uint8) == 0) + (size + 1))
            blocks.append(text)
            size += len(text)
        self._text = b"".join(blocks)
        self._starts = np.concatenate(ends)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, rows: Ints) -> list[str]:
        text, spans = self._text, zip(self._starts[rows].tolist(), self._starts[rows + 1].tolist(), strict=True)
        return b"".join([text[start:end] for start, end in spans]).decode(errors="surrogateescape").split("\0")[:-1]

    def fingerprint(self) -> str:
        return digest(self._text)

    def files(self, root: str, rows: Ints) -> Files:
        """The files that have these names under `root`."""
        prefix = os.path.join(root, "")
        if sys.getfilesystemencoding() != "utf-8":
            return Files(Ranges.whole([prefix + name for name in self[rows]], np.arange(len(rows))))
        return Files(Ranges.whole(Paths(os.fsencode(prefix), self._text, self._starts), rows))


def walk(root: str) -> Iterator[str]:
    """The relative name of every file and, ending in `/`, every folder under `root`, in sorted order.

    Links are followed, except back to a folder that is being listed. A broken link counts as a file, so that reading
    it is an error and no sample goes missing unnoticed.
    """
    stack = [("", iter(_entries(root)), _identity(root))]
    with progress(f"Listing {root}", None) as advance:
        while stack:
            prefix, entries, _ = stack[-1]
            for entry in entries:
                name = prefix + entry
                if entry[-1] != "/":
                    yield name
                    continue
                path = os.path.join(root, name)
                identity = _identity(path)
                if all(identity != above for _, _, above in stack):
                    yield name
                    inside = _entries(path)
                    advance(len(inside))
                    stack.append((name, iter(inside), identity))
                    break
            else:
                stack.pop()


def _entries(path: str) -> list[str]:
    names = []
    with os.scandir(path) as entries:
        for entry in entries:
            if is_junk(entry.name):
                continue
            if not entry.is_symlink():
                if entry.is_file():
                    names.append(entry.name)
                elif entry.is_dir():
                    names.append(entry.name + "/")
            else:
                names.append(entry.name + "/" if os.path.isdir(entry.path) else entry.name)
    return sorted(names)


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


class Directory(Source):
    """`(relative name, stream)` for every file under a directory, sorted by name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self.root = os.path.abspath(path)
        self.names = Names(name for name in walk(self.root) if name[-1] != "/")

    def __len__(self) -> int:
        return len(self.names)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return Chunk({WHOLE: Tuples([Objects(self.names[indices]), self.names.files(self.root, indices)])}, keys)

    def _info(self) -> Info:
        return Info(f"directory({self.path!r})")

    def fingerprint(self) -> str:
        return self.names.fingerprint()
