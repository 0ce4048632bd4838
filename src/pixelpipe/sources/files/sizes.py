"""The sizes of a tree's images, which are read from their headers once, and then stored."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.files import Files
from pixelpipe.formats.table import Table
from pixelpipe.image.headers import read_sizes
from pixelpipe.sources.base import digest
from pixelpipe.sources.files.tree import Tree
from pixelpipe.types import Ints

_FORMAT = 1
_SPOT_CHECKS = 4  # stored sizes that are measured again, in case all the images were resized


def measure(tree: Tree, rows: Ints, exif: bool) -> Ints:
    """N×2 heights and widths, which are 0 for a file that cannot be opened."""
    return read_sizes(lambda part: c.ranges if isinstance(c := tree.files(part), Files) else c.values(), rows, exif)


def current_sizes(tree: Tree, exif: bool, owner: str) -> Ints:
    """All the sizes, read again if any file has changed. Each `owner` has its own stored copy."""

    def build() -> Table:
        return {"sizes": measure(tree, np.arange(len(tree)), exif).ravel()}

    return tree.derived(f"sizes-{digest(owner, exif)}", lambda: [_FORMAT, tree.stamp()], build)["sizes"].reshape(-1, 2)


def both_sizes(tree: Tree, owner: str, in_doubt: Callable[[Ints, Ints], NDArray[np.bool_]]) -> tuple[Ints, Ints]:
    """The sizes as stored, and upright. Of files that were measured before, only those `in_doubt` are read again."""
    fresh = False

    def build() -> Table:
        nonlocal fresh
        fresh = True
        return {"sizes": np.stack([measure(tree, np.arange(len(tree)), exif) for exif in (False, True)]).ravel()}

    table = tree.derived(f"sizes-{digest(owner)}", lambda: [_FORMAT, tree.names.fingerprint()], build)
    stored, upright = table["sizes"].reshape(2, -1, 2).copy()
    if fresh:
        return stored, upright
    spots = np.linspace(0, len(tree) - 1, _SPOT_CHECKS).astype(np.int64)
    changed = (measure(tree, spots, False) != stored[spots]).any(1).sum() > 1
    if len(rows := np.flatnonzero(in_doubt(stored, upright) | changed)):
        stored[rows], upright[rows] = measure(tree, rows, False), measure(tree, rows, True)
    return stored, upright
