"""Pixels that are not computed yet: a file or an array, and the steps that lead from it to an image."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from pixelpipe.image import _core

Planes: TypeAlias = NDArray[np.uint8]  # C×H×W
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
        self.files, self.repeated = self.files / 2, self.repeated / 2


class Node:
    """The pixels of an image. They never change, so copies share a node.

    A node without a parent has `planes`, a `jpeg` file or one `colour`. `origin` stands for the file that it came from.
    """

    __slots__ = ("colour", "jpeg", "mode", "origin", "parent", "planes", "size", "steps", "uses")

    def __init__(self, mode: str, size: Size, origin: object = None) -> None:
        self.mode, self.size, self.origin = mode, size, origin
        self.parent: Node | None = None
        self.steps: tuple[NodeStep, ...] = ()
        self.planes: Planes | None = None
        self.jpeg: bytes | None = None
        self.colour: tuple[int, ...] | None = None
        self.uses = 0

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

    def render(self, reuse: Reuse | None = None) -> Planes:
        """The pixels, which must not be written to. Only the parts of earlier images that they need are computed.

        An earlier image that is needed a second time is computed whole, and kept. If `reuse` says that this is usual, a
        file is decoded whole at once, so that many views of it cost one decoding.
        """
        if self.planes is not None:
            return self.planes
        shared, node = None, self
        while (parent := node.parent) is not None:
            node = parent
            if shared is None and node.uses and node.planes is None:
                shared = node
            node.uses += 1
        if reuse is not None and node.jpeg is not None:
            if node.uses == 1 and node.planes is None and reuse.is_usual():
                shared = node
            reuse.files += node.uses == 1
            reuse.repeated += node.uses == 2
        if shared is not None:
            shared._compute()
        return self._compute()

    def _compute(self) -> Planes:
        steps: list[NodeStep] = []
        root = self
        while (parent := root.parent) is not None:
            steps.extend(reversed(root.steps))
            root = parent
        steps.reverse()
        planes = None
        if root.planes is None and root.jpeg is not None:
            planes = run(root.jpeg, BANDS[root.mode], steps, BANDS[self.mode], self.size)
        if planes is None:
            source = root.planes = root._whole() if root.planes is None else root.planes
            planes = run(source, len(source), steps, BANDS[self.mode], self.size) if steps else source
        assert planes is not None, steps
        # In this order, since another thread takes a node without a parent to have pixels.
        self.planes, self.parent = planes, None
        return planes

    def _whole(self) -> Planes:
        if self.jpeg is not None:  # its codes are damaged, and Pillow has its own way of reading on
            return planes_of(JpegImagePlugin.JpegImageFile(io.BytesIO(self.jpeg)))
        planes = np.empty((BANDS[self.mode], self.size[1], self.size[0]), np.uint8)
        planes[:] = np.array(self.colour, np.uint8)[:, None, None]
        return planes


def run(source: bytes | Planes, channels: int, steps: list[NodeStep], bands: int, size: Size) -> Planes | None:
    """What the steps make of a file or an array. None if the core does not decode the file, or its size is another."""
    batch = _core.Batch(channels, False, False, MAX_AREA, None)
    planes = np.empty((bands, size[1], size[0]), np.uint8)
    if batch.open((source,), type) or batch.run([(abs(channels), steps, [planes])]) or batch.take_failures():
        return None
    return planes


def fits(size: Size) -> bool:
    width, height = size
    return 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_AREA


def planes_of(image: Image.Image) -> Planes:
    """A view of a copy of an ordinary image's pixels."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def contiguous(planes: Planes) -> Planes:
    """A copy whose planes lie one after another. The core splits pixels many times as fast as NumPy."""
    copy = run(planes, len(planes), [], len(planes), (planes.shape[2], planes.shape[1]))
    assert copy is not None
    return copy


def interleaved(planes: Planes) -> NDArray[np.uint8]:
    """A new H×W×C array."""
    if planes.strides[2] != 1:
        return planes.transpose(1, 2, 0).copy()
    pixels = np.empty((*planes.shape[1:], len(planes)), np.uint8)
    _core.interleave(planes, pixels)
    return pixels
