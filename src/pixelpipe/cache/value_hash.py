"""128 bits for each row of a column, which change whenever its value does. Local files are not read for that."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.cache.serialize import UnpackableError, flatten
from pixelpipe.cache.signature import Signature, is_ours
from pixelpipe.chunks.columns import MISSING, Column
from pixelpipe.chunks.failures import blames_sample
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Call, Lazy, settle
from pixelpipe.formats.zip import InflatingStream
from pixelpipe.image import _core
from pixelpipe.image.read_ahead import streams_of
from pixelpipe.order.indices import span
from pixelpipe.order.keys import fold
from pixelpipe.stages.base import UserStage
from pixelpipe.storage.paths import DataPath, file_named
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice, read_all
from pixelpipe.types import Ints

_LONGEST_PATH = 4096


class Hashes(NamedTuple):
    """N×2 numbers, and why some rows have none."""

    keys: Ints
    errors: dict[int, Exception]


def hashed(*parts: Any) -> Ints:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return np.frombuffer(digest.digest(), np.int64, 2)


def hash_column(column: Column, label: str, follow_paths: bool = False) -> Hashes:
    """Hashes that may be added to those of other columns. A missing value gives zeros.

    Equal values give the same numbers under one `label`, whatever kind of column holds them. With `follow_paths`, text
    that names a file changes with that file.
    """
    collector = _FileCollector(follow_paths)
    if isinstance(column, Files):
        files, errors = _of_files(column.ranges)
        tree, _ = flatten(column[0], collector.stand_in)
        shared = hashed(label.encode(), tree)
        return Hashes(shared + fold(files, fold(shared, 0)), errors)

    found, errors, owners = np.zeros((len(column), 2), np.int64), {}, list[int]()
    for row, value in enumerate(column):
        try:
            if value is not MISSING:
                tree, arrays = flatten(value, collector.stand_in)
                found[row] = hashed(label.encode(), tree, *arrays)
                collector.add_paths(value)
        except Exception as error:
            if not blames_sample(error):
                raise
            errors[row] = error
        owners += [row] * (len(collector.files) - len(owners))
    if owners:
        rows = np.array(owners)
        files, failed = _of_files(collector.ranges())
        errors |= {owners[number]: error for number, error in failed.items() if number not in collector.optional}
        places = span(0, len(rows)) - np.searchsorted(rows, rows)  # among its row's files
        np.add.at(found, rows, fold(files, fold(found[rows], places[:, None])))
    return Hashes(found, errors)


def is_from_file(value: object) -> bool:
    """Whether it is a call of our own code on a file, such as a palette's on a mask, or on the result of one."""
    if not isinstance(value, Call) or not is_ours(value.fn) or isinstance(value.fn, UserStage):
        return False
    return hasattr(value.value, "read") or is_from_file(value.value)


class _FileCollector:
    """Replaces lazy values and streams by what can be hashed, and lists the files in them."""

    def __init__(self, follow_paths: bool) -> None:
        self.files: list[tuple[Container, int, int]] = []
        self.optional: set[int] = set()
        self._follows_paths = follow_paths
        self._recorded: dict[int, Ints] = {}
        self._described: dict[object, str] = {}

    def stand_in(self, value: Any) -> object:
        if isinstance(value, str):  # of a subclass
            return type(value).__name__, str.__str__(value)
        if is_from_file(value):
            return "made", self._describe(value.fn), Signature(value.arguments).text, self.stand_in(value.value)
        value = settle(value)
        if isinstance(value, Lazy):
            code, data = value.provenance()
            return self._describe(code), data
        if hasattr(value, "getvalue") or (hasattr(value, "seekable") and value.seekable()):
            return "stream", self._file(value)
        if not isinstance(value, str):
            flatten(value)  # which raises, unless it is what a call gave
        return value

    def _describe(self, code: object) -> str:
        if code not in self._described:
            self._described[code] = Signature(code).text
        return self._described[code]

    def _file(self, source: Any) -> str:
        """Notes a file, and gives what stands for it in a tree."""
        if hasattr(source, "recorded"):
            self._recorded[len(self.files)] = source.recorded
        source = source.packed if isinstance(source, InflatingStream) else source
        if isinstance(source, FileSlice):
            self.files.append((source.file, source.offset, source.size))
            return "file"
        if hasattr(source, "seekable") and not source.seekable():
            raise UnpackableError("it holds a stream that can be read only once")
        position = source.tell() if hasattr(source, "tell") and not hasattr(source, "getvalue") else None
        self.files.append((read_all(source), 0, -1))
        if position is not None:
            source.seek(position)
        return "file"

    def ranges(self) -> Ranges:
        recorded = np.zeros((len(self.files), 2), np.int64)
        for number, size in self._recorded.items():
            recorded[number] = size
        return replace(Ranges.of(self.files), recorded=recorded)

    def add_paths(self, value: object) -> None:
        for path in _texts(value) if self._follows_paths else ():
            self.optional.add(len(self.files))
            self.files.append((path, 0, -1))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        if len(text := os.fsdecode(value)) < _LONGEST_PATH:
            yield text
            if isinstance(value, DataPath) or text.startswith("~"):
                with suppress(ValueError):
                    yield file_named(value)
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _of_files(ranges: Ranges) -> Hashes:
    """By its stamp for a file that has a path, and otherwise by its content."""
    found = np.frombuffer(_core.identify(ranges), np.int64).reshape(-1, 2)
    errors: dict[int, Exception] = {}
    rows = [row for row, half in enumerate(found[:, 0].tolist()) if not half]
    for row, stream in zip(rows, streams_of(ranges.take(np.array(rows))) if rows else (), strict=True):
        try:
            if isinstance(stream, FileSlice) and isinstance(stream.file, str):
                raise FileNotFoundError(stream.name)
            found[row] = hashed(stream.getvalue())
        except OSError as error:
            if not blames_sample(error):
                raise
            errors[row] = error
    if ranges.recorded is not None:  # only decoding holds an image against the size that its annotations are for
        found[:, 1] += (ranges.recorded[:, 0] << 32) + ranges.recorded[:, 1]
    return Hashes(found, errors)
