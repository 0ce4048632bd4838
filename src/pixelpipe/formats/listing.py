"""The regular files of an archive, as flat arrays. The tar and zip scanners both fill one."""

from __future__ import annotations

import hashlib
from array import array

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.table import Table
from pixelpipe.storage.terminal import PrintableError

_WIDEST_SORT = 256


class ArchiveError(PrintableError, ValueError):
    """An archive that cannot be read. The message names it and the cause."""


class Listing:
    """Member i has `sizes[i]` bytes, at `offsets[i]` in the archive, and the name `names[bounds[i]:bounds[i + 1]]`."""

    def __init__(self) -> None:
        self.offsets = array("q")
        self.sizes = array("q")
        self.bounds = array("q", [0])
        self.packing = array("q")  # zip only: each member's method, packed size and CRC
        self.names = bytearray()
        self.folders = bytearray()  # names that each end with a zero byte
        self.symlinks = bytearray()  # likewise
        self.labels = array("q")  # for each `.cls` of up to 8 bytes: its offset, and its bytes as a little-endian int

    def add(self, name: bytes, offset: int, size: int) -> None:
        self.names += name
        self.bounds.append(len(self.names))
        self.offsets.append(offset)
        self.sizes.append(size)

    def name(self, row: int) -> bytes:
        return bytes(self.names[self.bounds[row] : self.bounds[row + 1]])

    def table(self) -> Table:
        """Its attributes as arrays, with the `order` of the names and a `fingerprint` of the names and sizes."""
        hashed = hashlib.sha256(self.names)
        hashed.update(self.bounds)
        hashed.update(self.sizes)
        columns = vars(self).items()
        table = {name: np.frombuffer(data, "i8" if isinstance(data, array) else "u1") for name, data in columns}
        return {**table, "order": self._order(), "fingerprint": np.frombuffer(hashed.digest()[:8], np.uint8)}

    def _order(self) -> NDArray[np.int64]:
        count = len(self.sizes)
        width = int(np.diff(np.frombuffer(self.bounds, np.int64)).max(initial=1))
        names = map(self.name, range(count))
        # An array of fixed width takes a third of a list's memory, unless one long name widens every row.
        return np.argsort(np.fromiter(names, f"S{width}" if width <= _WIDEST_SORT else object, count), kind="stable")


def normalized(name: bytes) -> bytes:
    """A member's name without the `./` that `tar cf x.tar .` puts before it."""
    while name.startswith(b"./"):
        name = name[2:]
    return name
