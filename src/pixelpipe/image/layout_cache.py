"""Parses each file's `Layout` once, for as long as the file stays as it is."""

from __future__ import annotations

import time
from typing import TypeAlias

from pixelpipe.image import npy_layout, tiff, tiff_layout
from pixelpipe.image.errors import raise_if_environmental
from pixelpipe.image.identify import NPY
from pixelpipe.image.layout import Layout, OpenFile, Version, opened
from pixelpipe.storage.streams import FileSlice

_Key: TypeAlias = tuple[Version, int]  # with the offset in an archive

_MOST_BYTES = 128 << 20
# A file's times advance in ticks of up to this many nanoseconds, so a change within one would not show.
_TICK = 10_000_000
# A smaller file whose header tifffile refuses is read whole, for Pillow to decode or to say what is wrong.
_LARGE_FILE = 64 << 20


class _Cache:
    """Keeps what was used most recently, as two generations. It needs no lock, which a fork could leave held."""

    def __init__(self) -> None:
        self.recent: dict[_Key, Layout | None] = {}
        self.older: dict[_Key, Layout | None] = {}
        self._bytes = 0

    def get(self, key: _Key) -> Layout | None:
        """Raises KeyError."""
        try:
            return self.recent[key]
        except KeyError:
            self.put(key, layout := self.older[key])
            return layout

    def put(self, key: _Key, layout: Layout | None) -> None:
        if self._bytes > _MOST_BYTES // 2:
            self.older, self.recent, self._bytes = self.recent, {}, 0
        self.recent[key] = layout
        self._bytes += _memory_of(layout)


def _memory_of(layout: Layout | None) -> int:
    """An upper bound, in bytes. A decoder holds tifffile's objects, with Python's integers for each segment."""
    if layout is None:
        return 512
    return 3072 + 32 * len(layout.offsets) + (0 if layout.decode is None else 16384 + 96 * len(layout.offsets))


_cache = _Cache()


def layout_of(source: FileSlice | bytes, name: str, version: Version = ()) -> Layout | None:
    """None unless it is a TIFF or `.npy` file that can be read by region. A known `version` saves opening it."""
    if isinstance(source, FileSlice):
        try:
            return _cache.get((version, source.offset))
        except KeyError:
            pass
    with opened(source, name) as file:
        return layout_in(file)


def layout_in(file: OpenFile) -> Layout | None:
    key = file.version, file.offset
    try:
        return _cache.get(key)
    except KeyError:
        pass
    start = file.read(0, len(NPY))
    if start != NPY and not (tiff.is_tiff(start) and tiff.has_tifffile()):
        return None
    if file.version and 0 <= (age := time.time_ns() - file.version[4]) < _TICK:
        time.sleep((_TICK - age) / 1e9)
    layout = npy_layout.parse(file) if start == NPY else _of_tiff(file)
    if file.version:
        _cache.put(key, layout)
    return layout


def _of_tiff(file: OpenFile) -> Layout | None:
    try:
        return tiff_layout.parse(file)
    except Exception as error:
        raise_if_environmental(error)
        if isinstance(error, EOFError) or file.length > _LARGE_FILE:
            raise
        return None
