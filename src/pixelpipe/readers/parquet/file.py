"""One Parquet file on a local disk, whose rows can be read in any order."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO

from pixelpipe.formats.parquet import ArrowArray, ArrowType, OpenParquet, arrow, locate_values
from pixelpipe.formats.table import Table, stored
from pixelpipe.sources.base import digest
from pixelpipe.sources.tables.column_readers import ByteRanges, ChunkedColumn, ColumnReader, FileReader, TablePart
from pixelpipe.storage.files import atomic_write, derived_paths, explaining_full_disk, stamp
from pixelpipe.storage.local import Held, scratch_file
from pixelpipe.storage.ranges import Container
from pixelpipe.storage.streams import FileSlice, StampedPath

_FORMAT = 1
_parsing = threading.Lock()  # one column at a time, since a page may hold a hundred images


def _after_fork() -> None:
    global _parsing
    _parsing = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


class ParquetFile(TablePart):
    """A column of files is indexed once, and the index is stored. Any other is parsed when it is first wanted, and
    kept in memory, or if it has more than `room` bytes in a temporary file.

    `entry` is the file's place in the cache, if it has one.
    """

    def __init__(self, file: FileSlice, source: str, key: str, length: int, room: int, entry: Path | None) -> None:
        self.name, self.source, self.key, self.length = file.name, source, key, length
        self._file = file
        self._room = room
        self.entry = entry
        self._cells: dict[ColumnReader, ChunkedColumn] = {}

    def has(self, readers: Iterable[ColumnReader]) -> bool:
        return all(reader in self._cells for reader in readers if reader.leaf)

    def parsed(self, readers: Iterable[ColumnReader]) -> ParquetFile:
        opened = None
        for reader in readers:
            if reader.leaf and reader not in self._cells:
                with _parsing:
                    if reader not in self._cells:
                        opened = opened or OpenParquet(self._file)
                        self._cells[reader] = self._read(reader, opened)
                        arrow().default_memory_pool().release_unused()  # or each thread would keep its largest pages
        return self

    def cells(self, reader: ColumnReader) -> ChunkedColumn:
        if reader not in self._cells:
            self.parsed([reader])
        return self._cells[reader]

    def _read(self, reader: ColumnReader, opened: OpenParquet) -> ChunkedColumn:
        if not opened.footer.chunks(reader.leaf):  # a column of nothing but nulls was written without its struct
            return ChunkedColumn([arrow().nulls(self.length)], reader.prepare)
        if isinstance(reader, FileReader):
            return ChunkedColumn([self._byte_ranges(reader, opened)])
        arrays, size, found = [], 0, (array for _, array in opened.batches(reader.leaf, keep_dictionaries=True))
        for array in found:
            arrays.append(array)
            if (size := size + array.nbytes) > self._room:
                return ChunkedColumn(_spilled(array.type, chain(arrays, found)), reader.prepare)
        if arrays and "dictionary<" not in str(arrays[0].type):
            arrays = [arrow().concat_arrays(arrays)]  # a row group is often only a hundred rows
        return ChunkedColumn(arrays, reader.prepare)

    def _byte_ranges(self, reader: ColumnReader, opened: OpenParquet) -> ByteRanges:
        file, suffix = self._file.file, f".{digest(reader.leaf)[:8]}"
        if self.entry is not None:
            places = [self.entry.with_suffix(f"{suffix}.index")]
        else:
            places = derived_paths(file, f"{suffix}.index") if isinstance(file, str) else []
        if places and (located := self._from_store(reader, opened, places)) is not None:
            return located
        with scratch_file() as scratch:
            table = locate_values(opened, reader.leaf, lambda: scratch)
            scratch.flush()
            return ByteRanges(file, table["offsets"], table["sizes"], Held.of(scratch) if scratch.tell() else b"")

    def _from_store(self, reader: ColumnReader, opened: OpenParquet, places: list[Path]) -> ByteRanges | None:
        """The index that is stored at one of `places`, built if need be. None if there is nowhere to write."""
        file, copies = self._file.file, [place.with_suffix(".values") for place in places]
        version = stamp(file if isinstance(file, str) else file.fileno())
        # Moving a download into the cache changes its ctime.
        made_for = [_FORMAT, *(version if self.entry is None else version[:2])]

        def build() -> Table:
            with ExitStack() as stack:

                @cache
                def unpacked() -> IO[bytes]:
                    return stack.enter_context(atomic_write(copies[-1]))

                return locate_values(opened, reader.leaf, unpacked)

        try:
            for _ in range(2):
                table = stored(places, made_for, build)
                if (unpacked := self._unpacked(table, copies)) is not None:
                    return ByteRanges(file, table["offsets"], table["sizes"], unpacked)
                places = places[-1:]
                places[0].unlink(missing_ok=True)  # somebody tidied the unpacked copy away
        except (PermissionError, FileNotFoundError):
            pass
        return None

    def _unpacked(self, table: Table, copies: list[Path]) -> Container | None:
        if not (size := int(table["sizes"][table["offsets"] < 0].sum())):
            return b""
        for copy in reversed(copies):
            if copy.exists() and copy.stat().st_size == size:
                has_path = isinstance(self._file.file, str)
                return StampedPath.of(str(copy)) if has_path else Held(os.open(copy, os.O_RDONLY))
        return None


def _spilled(type: ArrowType, arrays: Iterator[ArrowArray]) -> list[ArrowArray]:
    """The same arrays, in a mapped file that has no name and holds no descriptor."""
    pa = arrow()
    schema = pa.schema([("values", type)])
    with explaining_full_disk(tempfile.gettempdir()), tempfile.NamedTemporaryFile() as file:
        with pa.ipc.new_stream(file.name, schema) as writer:
            for array in arrays:
                writer.write_batch(pa.record_batch([array], schema=schema))
        with pa.memory_map(file.name) as mapped:
            return [batch.column(0) for batch in pa.ipc.open_stream(mapped)]
