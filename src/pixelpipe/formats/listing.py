"""What scanning an archive yields: its regular files, in flat arrays."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        self.names = bytearray()
        self.folders = bytearray()  # names that each end with a zero byte
        self.symlinks = bytearray()  # likewise
        self.labels = array(
            "q"
        )  # for each `.cls` of up to 8 bytes: its offset, and its bytes as a little-endian number
        self.packing = array("q")  # zip only: each member's method, packed size and CRC

    def add(self, name: bytes, offset: int, size: int) -> None:
        self.names += name
        self.bounds.append(len(self.names))
        self.offsets.append(offset)
        self.sizes.append(size)

    def name(self, row: int) -> bytes:
        return bytes(self.names[self.bounds[row] : self.bounds[row + 1]])

    def table(self) -> dict[str, NDArray[Any]]:
        numbers = {"offsets": self.offsets, "sizes": self.sizes, "bounds": self.bounds, "packing": self.packing}
        table: dict[str, NDArray[Any]] = {name: np.frombuffer(column, np.int64) for name, column in numbers.items()}
        table["names"] = np.frombuffer(self.names, np.uint8)
        table["folders"] = np.frombuffer(self.folders, np.uint8)
        table["symlinks"] = np.frombuffer(self.symlinks, np.uint8)
        table["labels"] = np.frombuffer(self.labels, np.int64)
        return table

    def order(self) -> NDArray[np.int64]:
        """The rows in order of name."""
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
