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
from typing import IO, Any

from pixelpipe.formats.parquet import Footer, arrow, batches, locate_values
from pixelpipe.formats.table import Table, stored
from pixelpipe.sources.base import digest
from pixelpipe.sources.tables.forms import Form, Located, Stored
from pixelpipe.sources.tables.rows import Cells, Part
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


class ParquetFile(Part):
    """A column of files is indexed once, and the index is stored. Any other is parsed when it is first wanted, and
    kept in memory, or if it has more than `room` bytes in a temporary file.

    `entry` is the file's place in the cache, if it has one.
    """

    def __init__(self, file: FileSlice, source: str, key: str, room: int, entry: Path | None) -> None:
        self.name, self.source, self.key = file.name, source, key
        self._file = file
        self._room = room
        self.entry = entry
        self._cells: dict[Form, Cells] = {}

    def has(self, forms: Iterable[Form]) -> bool:
        return all(form in self._cells for form in forms if form.leaf)

    def parsed(self, forms: Iterable[Form]) -> ParquetFile:
        for form in forms:
            if form.leaf:
                self.cells(form)
        return self

    def cells(self, form: Form) -> Cells:
        if form not in self._cells:
            with _parsing:
                if form not in self._cells:
                    self._cells[form] = self._read(form, Footer.of(self._file))
                    arrow().default_memory_pool().release_unused()  # or each thread would keep its largest pages
        return self._cells[form]

    def _read(self, form: Form, footer: Footer) -> Cells:
        if not footer.chunks(form.leaf):  # a column of nothing but nulls was written without its struct
            return Cells([arrow().nulls(footer.metadata.num_rows)], form.prepare)
        if isinstance(form, Stored):
            return Cells([self._located(form, footer)])
        arrays, size, found = [], 0, (array for _, array in batches(self._file, footer, form.leaf))
        for array in found:
            arrays.append(array)
            if (size := size + array.nbytes) > self._room:
                return Cells(_spilled(array.type, chain(arrays, found)), form.prepare)
        if arrays and not arrow().types.is_dictionary(arrays[0].type):
            arrays = [arrow().concat_arrays(arrays)]  # a row group is often only a hundred rows
        return Cells(arrays, form.prepare)

    def _located(self, form: Form, footer: Footer) -> Located:
        file, suffix = self._file.file, f".{digest(form.leaf)[:8]}"
        if self.entry is not None:
            places = [self.entry.with_suffix(f"{suffix}.index")]
        else:
            places = derived_paths(file, f"{suffix}.index") if isinstance(file, str) else []
        if places and (located := self._from_store(form, footer, places)) is not None:
            return located
        with scratch_file() as scratch:
            table = locate_values(self._file, footer, form.leaf, lambda: scratch)
            scratch.flush()
            return Located(file, table["offsets"], table["sizes"], Held.of(scratch) if scratch.tell() else b"")

    def _from_store(self, form: Form, footer: Footer, places: list[Path]) -> Located | None:
        """None if there is nowhere to write."""
        file, copies = self._file.file, [place.with_suffix(".values") for place in places]
        status = os.stat(file if isinstance(file, str) else file.fileno())
        # Moving a download into the cache changes its ctime.
        made_for = [_FORMAT, *(stamp(file) if self.entry is None else [status.st_size, status.st_mtime_ns])]  # type: ignore[arg-type]

        def build() -> Table:
            with ExitStack() as stack:

                @cache
                def unpacked() -> IO[bytes]:
                    return stack.enter_context(atomic_write(copies[-1]))

                return locate_values(self._file, footer, form.leaf, unpacked)

        try:
            for _ in range(2):
                table = stored(places, made_for, build)
                if (unpacked := self._unpacked(table, copies)) is not None:
                    return Located(file, table["offsets"], table["sizes"], unpacked)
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
                return (
                    StampedPath.of(str(copy)) if isinstance(self._file.file, str) else Held(os.open(copy, os.O_RDONLY))
                )
        return None


def _spilled(type: Any, arrays: Iterator[Any]) -> list[Any]:
    """The same arrays, in a mapped file that has no name and holds no descriptor."""
    pa = arrow()
    schema = pa.schema([("values", type)])
    with explaining_full_disk(tempfile.gettempdir()), tempfile.NamedTemporaryFile() as file:
        with pa.ipc.new_stream(file.name, schema) as writer:
            for array in arrays:
                writer.write_batch(pa.record_batch([array], schema=schema))
        with pa.memory_map(file.name) as mapped:
            return [batch.column(0) for batch in pa.ipc.open_stream(mapped)]
