"""Reads all of a TIFF or `.npy` file a part at a time, for those that cannot be decoded at once."""

from __future__ import annotations

from collections.abc import Iterator

from pixelpipe.chunks.lazy import UnreadFile
from pixelpipe.image.errors import DecodeError, name_of
from pixelpipe.image.layout import Layout, Region
from pixelpipe.image.options import DecodeOptions, max_pixels
from pixelpipe.image.scenes import Scene
from pixelpipe.storage.streams import FileSlice, read_all

_PART_SAMPLES = 1 << 24
_NEVER_SCENES = (".jpg", ".jpeg", ".png", ".webp")  # not worth opening once more


def scene_of(file: UnreadFile, options: DecodeOptions | None = None, masks: bool = False) -> Scene | None:
    """Opens a file for reading by region. None if it has to be decoded whole."""
    source = file.source if isinstance(file.source, FileSlice) else read_all(file.source)
    return Scene.open(source, name_of(file.source), (), options, masks)


def is_over_limit(file: UnreadFile) -> bool:
    """Whether it is a scene over the pixel limit, which a pipe can crop but cannot decode whole."""
    if name_of(file.source).lower().endswith(_NEVER_SCENES) or (scene := Scene.open_if_large(file.source)) is None:
        return False
    try:
        scene.check_whole()
    except DecodeError:
        return True
    return False


def size_of(layout: Layout) -> tuple[int, int]:
    """The width and height of the upright image."""
    _, height, width = layout.shape
    return (height, width) if layout.orientation > 4 else (width, height)


def parts_of(layout: Layout) -> Iterator[Region]:
    """Regions that cover the image, and that cut no compressed segment."""
    bands, height, width = layout.shape
    pixels = min(_PART_SAMPLES // bands, max_pixels())
    down, across = layout.segment[1:] if layout.decode else (1, 1)
    columns = min(width, max(pixels // down // across, 1) * across)
    rows = max(pixels // columns // down, 1) * down
    for top in range(0, height, rows):
        for left in range(0, width, columns):
            yield Region(top, left, min(rows, height - top), min(columns, width - left))
