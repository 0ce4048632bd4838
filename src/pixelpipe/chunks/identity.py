"""128 bits for each row of a column, which change whenever its value does. Local files are not read for that."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pixelpipe.chunks.columns import MISSING, Column
from pixelpipe.chunks.failures import blames_sample
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.mapped import Kept
from pixelpipe.chunks.packing import UnpackableError, flatten
from pixelpipe.chunks.values import Decoding, Deferred, EncodedImage, FileBytes, settle
from pixelpipe.formats.zip import InflatingStream
from pixelpipe.image import _core
from pixelpipe.image.reading import streams_of
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, fold
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, read_all

_LONGEST_PATH = 4096


def hashed(*parts: Any) -> Ints:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return np.frombuffer(digest.digest(), np.int64, 2)


def identities(
    column: Column, label: str, describe: Callable[[Decoding], str], paths: bool = False
) -> tuple[Ints, dict[int, Exception]]:
    """N×2 numbers, to be added to those of other columns, and why some rows have none. A missing value gives zeros.

    Equal values give the same numbers under one `label`, whatever kind of column holds them. `describe` says what a
    decoding does. With `paths`, text that names a file changes with that file.
    """
    walk = _Walk(describe, paths)
    if isinstance(column, Files):
        files, errors = _of_files(column.ranges)
        tree, _ = flatten(column[0], walk.stand_in)
        shared = hashed(label.encode(), tree)
        return shared + fold(files, fold(shared, 0)), errors

    found, errors, owners = np.zeros((len(column), 2), np.int64), {}, list[int]()
    for row, value in enumerate(column):
        try:
            if value is not MISSING:
                tree, arrays = flatten(value, walk.stand_in)
                found[row] = hashed(label.encode(), tree, *arrays)
                walk.add_paths(value)
        except Exception as error:
            if not blames_sample(error):
                raise
            errors[row] = error
        owners += [row] * (len(walk.files) - len(owners))
    if owners:
        rows = np.array(owners)
        files, failed = _of_files(Ranges.of(walk.files))
        errors |= {owners[number]: error for number, error in failed.items() if number not in walk.optional}
        places = span(0, len(rows)) - np.searchsorted(rows, rows)  # among its row's files
        np.add.at(found, rows, fold(files, fold(found[rows], places[:, None])))
    return found, errors


class _Walk:
    """Stands in for deferred values and streams, and collects the files in them."""

    def __init__(self, describe: Callable[[Decoding], str], paths: bool) -> None:
        self.files: list[tuple[Any, int, int]] = []
        self.optional: set[int] = set()
        self._describe, self._paths = describe, paths
        self._described: dict[int, str] = {}

    def stand_in(self, value: Any) -> Any:
        value = settle(value)
        if isinstance(value, EncodedImage):
            if id(value.decoding) not in self._described:
                self._described[id(value.decoding)] = self._describe(value.decoding)
            return "image", self._described[id(value.decoding)], value.kind, self._file(value.source)
        if isinstance(value, FileBytes):
            return "bytes", value.extension, self._file(value.stream)
        if isinstance(value, Kept):
            return "cached", value.identity()
        if isinstance(value, Deferred):
            return value.resolve()
        if hasattr(value, "getvalue") or (hasattr(value, "seekable") and value.seekable()):
            return "stream", self._file(value)
        return self._unknown(value)

    @staticmethod
    def _unknown(value: Any) -> Any:
        flatten(value)  # which raises, unless it is what a pending call gave
        return value

    def _file(self, source: Any) -> None:
        source = source.packed if isinstance(source, InflatingStream) else source
        if isinstance(source, FileSlice):
            return self.files.append((source.file, source.offset, source.size))
        if hasattr(source, "seekable") and not source.seekable():
            raise UnpackableError("it holds a stream that can be read only once")
        position = source.tell() if hasattr(source, "tell") and not hasattr(source, "getvalue") else None
        self.files.append((read_all(source), 0, -1))
        if position is not None:
            source.seek(position)

    def add_paths(self, value: Any) -> None:
        for path in _texts(value) if self._paths else ():
            self.optional.add(len(self.files))
            self.files.append((path, 0, -1))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        if len(text := os.fsdecode(value)) < _LONGEST_PATH:
            yield text
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _of_files(ranges: Ranges) -> tuple[Ints, dict[int, Exception]]:
    """By its stamp for a file that has a path, and otherwise by its content."""
    found = np.frombuffer(_core.identify(ranges), np.int64).reshape(-1, 2)
    errors: dict[int, Exception] = {}
    if np.count_nonzero(found[:, 0]) == len(found):
        return found, errors
    rows = np.flatnonzero(found[:, 0] == 0)
    for row, stream in zip(rows.tolist(), streams_of(ranges.take(rows)), strict=True):
        try:
            if isinstance(stream, FileSlice) and isinstance(stream.file, str):
                raise FileNotFoundError(stream.name)
            found[row] = hashed(stream.getvalue())
        except OSError as error:
            if not blames_sample(error):
                raise
            errors[row] = error
    return found, errors
