"""Pixels that are not computed yet: a file or an array, and the steps that lead from it to an image."""

from __future__ import annotations

import io
import weakref
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from pixelpipe.image import _core
from pixelpipe.types import Array

Planes: TypeAlias = NDArray[np.uint8]  # C×H×W
Floats32: TypeAlias = NDArray[np.float32]
Size: TypeAlias = tuple[int, int]  # width, height
# A row of the core's table of operations: its name, no mask, its arguments and its constants.
NodeStep: TypeAlias = tuple[str, None, tuple[float, ...], tuple[float, ...] | bytes]

BANDS = {"L": 1, "P": 1, "RGB": 3, "HSV": 3, "RGBA": 4}
MAX_AREA = 1 << 28
MAX_SIDE = 1 << 20
PALETTE_INDICES = -1  # as the number of channels to decode


@dataclass
class Reuse:
    """How many files have been computed from, and how many of those more than once."""

    files: float = 0
    repeated: float = 0

    def is_usual(self) -> bool:
        return 2 * self.repeated > self.files

    def fade(self) -> None:
        """Halves the counts, so that recent fetches count most."""
        self.files, self.repeated = self.files / 2, self.repeated / 2


class Node:
    """The pixels of an image. They never change, so copies share a node.

    A node without a parent has `planes`, a `jpeg` file or one `colour`. `origin` stands for the file that it came from.
    """

    __slots__ = (
        "__weakref__",
        "colour",
        "jpeg",
        "mode",
        "origin",
        "parent",
        "planes",
        "size",
        "steps",
        "uses",
        "views",
    )

    def __init__(self, mode: str, size: Size, origin: object = None) -> None:
        self.mode, self.size, self.origin = mode, size, origin
        self.parent: Node | None = None
        self.steps: tuple[NodeStep, ...] = ()
        self.planes: Planes | None = None
        self.jpeg: bytes | None = None
        self.colour: tuple[int, ...] | None = None
        self.uses = 0
        self.views: tuple[weakref.ref[Node], ...] = ()

    @classmethod
    def of_planes(cls, mode: str, planes: Planes, origin: object = None) -> Node:
        node = cls(mode, (planes.shape[2], planes.shape[1]), origin)
        node.planes = planes
        return node

    @classmethod
    def of_colour(cls, mode: str, size: Size, colour: tuple[int, ...]) -> Node:
        node = cls(mode, size)
        node.colour = colour
        return node

    def then(self, *steps: NodeStep, size: Size | None = None, mode: str | None = None) -> Node:
        node = Node(mode or self.mode, size or self.size, self.origin)
        node.parent, node.steps = self, steps
        return node

    def is_made_by(self, operation: str) -> bool:
        return self.parent is not None and len(self.steps) == 1 and self.steps[0][0] == operation

    def wait(self) -> int:
        """Registers this node with its root as needed later. Returns the root's bytes if it is the first, or else 0."""
        root = self._root()
        root.views += (weakref.ref(self),)
        return 0 if len(root.views) > 1 else len(root.jpeg or b"") + (0 if root.planes is None else root.planes.size)

    def _root(self) -> Node:
        root = self
        while (parent := root.parent) is not None:
            root = parent
        return root

    def render(self, reuse: Reuse | None = None) -> Planes:
        """The pixels, which are kept and must not be written to."""
        if self.planes is None:
            self._prepare(reuse)
        return self._compute()

    def _prepare(self, reuse: Reuse | None) -> None:
        """Computes what this shares with other nodes. Of everything else, only the part that it needs will be computed.

        So a file is decoded once for all the nodes that wait for it, or if `reuse` says that files usually have
        several. An earlier image that is needed a second time is computed whole.
        """
        root = self._root()
        if root.views:
            views, root.views = [view for reference in root.views if (view := reference()) is not None], ()
            if any(view is not self for view in views):
                root._compute()
                for view in views:
                    view.render()
                return
        shared, node = None, self
        while (parent := node.parent) is not None:
            node = parent
            if shared is None and node.uses and node.planes is None:
                shared = node
            node.uses += 1
        if reuse is not None and root.jpeg is not None:
            if root.uses == 1 and reuse.is_usual():
                shared = root
            reuse.files += root.uses == 1
            reuse.repeated += root.uses == 2
        if shared is not None:
            shared._compute()

    def _compute(self) -> Planes:
        if self.planes is None:
            planes = np.empty((BANDS[self.mode], self.size[1], self.size[0]), np.uint8)
            _write([self], [planes], None, bypass=False)
            # In this order, since another thread takes a node without a parent to have pixels.
            self.planes, self.parent = planes, None
        return self.planes

    def _task(self, out: Array, tables: Floats32 | None) -> tuple[object, ...]:
        steps: list[NodeStep] = []
        root = self
        while (parent := root.parent) is not None:
            steps += root.steps[::-1]
            root = parent
        if root.planes is None and root.jpeg is None:
            root.planes = root._whole()
        return root.jpeg if root.planes is None else root.planes, BANDS[root.mode], steps[::-1], out, tables

    def _whole(self) -> Planes:
        if self.jpeg is not None:  # its codes are damaged, and Pillow has its own way of reading on
            return planes_of(JpegImagePlugin.JpegImageFile(io.BytesIO(self.jpeg)))
        planes = np.empty((BANDS[self.mode], self.size[1], self.size[0]), np.uint8)
        planes[:] = np.array(self.colour, np.uint8)[:, None, None]
        return planes


def write(nodes: list[Node], outs: list[Array], tables: Floats32 | None, reuse: Reuse | None, bypass: bool) -> None:
    """Computes nodes into contiguous C×H×W arrays, in one native call. `tables` turns their levels into floats."""
    for node in nodes:
        if node.planes is None:
            node._prepare(reuse)
    _write(nodes, outs, tables, bypass)


def _write(nodes: list[Node], outs: list[Array], tables: Floats32 | None, bypass: bool) -> None:
    for place in _core.render([node._task(out, tables) for node, out in zip(nodes, outs, strict=True)], bypass):
        root = nodes[place]._root()
        root.planes = root._whole() if root.planes is None else root.planes
        failed = _core.render([nodes[place]._task(outs[place], tables)], bypass)
        assert not failed, "the core refused steps that were recorded for it"


def decode(source: bytes | Planes, channels: int, size: Size) -> Planes | None:
    """All of a file or an array, as contiguous planes. None if the core does not decode it, or its size is another."""
    planes = np.empty((abs(channels), size[1], size[0]), np.uint8)
    return None if _core.render([(source, channels, [], planes, None)], False) else planes


def fits(size: Size) -> bool:
    width, height = size
    return 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_AREA


def planes_of(image: Image.Image) -> Planes:
    """A view of a copy of an ordinary image's pixels."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def contiguous(planes: Planes) -> Planes:
    """A copy whose planes lie one after another. The core splits pixels many times as fast as NumPy."""
    copy = decode(planes, len(planes), (planes.shape[2], planes.shape[1]))
    assert copy is not None
    return copy


def interleaved(planes: Planes) -> NDArray[np.uint8]:
    """A new H×W×C array."""
    if planes.strides[2] != 1:
        return planes.transpose(1, 2, 0).copy()
    pixels = np.empty((*planes.shape[1:], len(planes)), np.uint8)
    _core.interleave(planes, pixels)
    return pixels
