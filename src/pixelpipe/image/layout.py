"""Where the samples of a TIFF or `.npy` file lie, so that a region of it can be read without the rest."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, NamedTuple, TypeAlias

import numpy as np

from pixelpipe.image import _core
from pixelpipe.image.errors import blaming, undecodable
from pixelpipe.image.identify import check_claim
from pixelpipe.image.options import check_samples, max_pixels
from pixelpipe.storage.streams import FileSlice, StampedPath
from pixelpipe.types import Array, Ints

Shape: TypeAlias = tuple[int, int, int]  # bands, height, width
Version: TypeAlias = tuple[int, ...]  # a file's device, inode, size, and times of modification and change

CHANGED = "the file changed while it was being read"
# An image of this many pixels is a scene: checks look at a few windows of it, and never at all of it.
SCENE_PIXELS = 1 << 23


class Region(NamedTuple):
    top: int
    left: int
    height: int
    width: int


class OpenFile(NamedTuple):
    """`length` bytes from `offset` of an open file, or else bytes in memory, which have no `version`."""

    content: IO[bytes] | bytes
    offset: int
    length: int
    name: str
    version: Version = ()

    def read(self, start: int, count: int) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[start : start + count]
        return FileSlice(self.content, self.offset + start, min(count, self.length - start), self.name).getvalue()

    def stream(self) -> IO[bytes]:
        """With a position of its own, since threads may share the file."""
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return io.BufferedReader(FileSlice(self.content, self.offset, self.length, self.name))


@contextmanager
def opened(source: FileSlice | bytes, name: str) -> Iterator[OpenFile]:
    """Opens a source. What goes wrong inside is a DecodeError, and so is a change of the file meanwhile."""
    if isinstance(source, bytes):
        with blaming(name):
            yield OpenFile(source, 0, len(source), name)
        return
    with ExitStack() as stack:
        path = file = source.file
        if isinstance(file, str):
            file = stack.enter_context(open(file.open() if isinstance(file, StampedPath) else file, "rb", 0))
        version = _version(file)
        length = version[2] - source.offset if source.size < 0 else source.size
        try:
            with blaming(name):
                yield OpenFile(file, source.offset, length, name, version)
        finally:
            if isinstance(path, StampedPath):
                path.check(file.fileno())
            if _version(file)[2:4] != version[2:4]:
                raise undecodable(name, CHANGED)


def _version(file: IO[bytes]) -> Version:
    """A file's version in signed integers, as the native core gives it."""
    status = os.fstat(file.fileno())
    numbers = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return tuple((number + 2**63) % 2**64 - 2**63 for number in numbers)


class Colours(NamedTuple):
    """What a TIFF says of the meaning of its samples."""

    photometric: int
    samples: int  # in each page
    bits: int
    used_bits: int  # of deep integers
    extras: tuple[int, ...]
    colormap: bytes  # uint16 3×N, for a palette
    is_lossy: bool
    is_stack: bool  # whether a grey page is followed by another like it


@dataclass(eq=False)
class Layout:
    """An image of `shape`, not yet upright, as a grid of segments: tiles, strips or whole planes.

    The core reads them if there is `native`. Otherwise, and wherever that fails, `decode` turns a segment's bytes and
    number into H×W×bands. Only segments that are stored raw have no `decode`. One of no bytes holds `fill`.
    """

    shape: Shape
    dtype: np.dtype[np.generic]  # in this machine's byte order
    orientation: int
    segment: Shape
    offsets: Ints  # by group of bands, then row, then column
    sizes: Ints
    length: int  # of the file
    fill: float = 0
    native: _core.Segments | None = None
    decode: Callable[[bytes, int], Array] | None = None
    colours: Colours | None = None  # None for an array
    axes: int = 3  # of an array
    conversions: dict[Hashable, object] = field(default_factory=dict)  # `Scene` keeps one here for each way of decoding

    @property
    def is_scene(self) -> bool:
        return self.shape[1] * self.shape[2] >= SCENE_PIXELS

    def decoded_for(self, region: Region) -> Region:
        """The pixels that have to be decoded to get a region."""
        if self.decode is None:
            return region
        _, height, width = self.segment
        top, left = region.top - region.top % height, region.left - region.left % width
        bottom, right = region.top + region.height, region.left + region.width
        return Region(top, left, bottom + -bottom % height - top, right + -right % width - left)

    def check(self, region: Region) -> None:
        """Raises a ValueError if reading the region would pass the limits on an image's size."""
        top, left, height, width = self.decoded_for(region)
        bands, segment_height, segment_width = self.shape[0], *self.segment[1:]
        # What the last segments hold beyond the image counts only where they are larger than it.
        height = min(height, max(self.shape[1] - top, segment_height if self.decode else 0))
        width = min(width, max(self.shape[2] - left, segment_width if self.decode else 0))
        if height * width > (limit := max_pixels()):
            what = "it is" if (height, width) == self.shape[1:] else "the part of it that has to be decoded is"
            fix = "store it in tiles" if self.decode and len(self.offsets) <= bands else "start with a smaller crop"
            raise ValueError(
                f"{what} {width}×{height} pixels, over the limit of {limit:,}; {fix}, or raise PIXELPIPE_MAX_PIXELS"
            )
        check_samples(height, width, bands * height * width)
        check_claim(height, width, self.length)

    def read(self, file: OpenFile, region: Region) -> Array:
        """The region as a new C×H×W array."""
        self.check(region)
        out = np.empty((self.shape[0], region.height, region.width), self.dtype)
        place = file.content, file.offset, file.length, file.version or (0,) * 5
        if self.native is not None and self.native.read(*place, region.top, region.left, out):
            return out
        if self.decode is None:
            raise ValueError(CHANGED)
        (bands, height, width), cover = self.segment, self.decoded_for(region)
        down, across = -(-self.shape[1] // height), -(-self.shape[2] // width)
        tops, lefts = (
            range(cover.top, cover.top + cover.height, height),
            range(cover.left, cover.left + cover.width, width),
        )
        for band, top, left in itertools.product(range(0, len(out), bands), tops, lefts):
            y, x = max(top - region.top, 0), max(left - region.left, 0)
            part = out[band : band + bands, y : top + height - region.top, x : left + width - region.left]
            index = (band // bands * down + top // height) * across + left // width
            if not (size := int(self.sizes[index])):
                part[...] = self.fill
                continue
            y, x = region.top + y - top, region.left + x - left
            try:
                values = self.decode(file.read(int(self.offsets[index]), size), index)
                values = values[y : y + part.shape[1], x : x + part.shape[2]].transpose(2, 0, 1)
                part[...] = values.reshape(part.shape)  # and never broadcast
            except (RuntimeError, ValueError) as error:
                raise ValueError(f"its segment at x={left}, y={top} is damaged ({error})") from error
        return out
