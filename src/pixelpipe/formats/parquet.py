"""Parquet files, through pyarrow: their footers, their columns, and where in them each stored file lies."""

from __future__ import annotations

import hashlib
import io
import os
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any, TypeAlias

import numpy as np

from pixelpipe.formats.compression import expansion_limit
from pixelpipe.formats.extras import need
from pixelpipe.formats.table import Table
from pixelpipe.storage.cancel import pause
from pixelpipe.storage.content import describe_content
from pixelpipe.storage.errors import FetchError, is_machine_fault
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.terminal import PrintableError
from pixelpipe.types import Ints

# pyarrow is optional, and has no type annotations.
ArrowArray: TypeAlias = Any
ArrowType: TypeAlias = Any
ArrowSchema: TypeAlias = Any

_MAGIC = b"PAR1"
_FIRST_GUESS = 64 << 10  # bytes of footer
_LARGEST_FOOTER = 256 << 20
_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 4096
_SAFE_ROWS = 64  # however much their values repeat, so few rows cost little more than the file that holds them
_BETWEEN_VALUES = 64 << 10  # room for a page's header, and for a page of dictionary codes


class TableError(PrintableError, ValueError):
    """A table that cannot be read. The message names the file, and the column and row if they are known."""


def arrow(module: str = "pyarrow") -> Any:
    return need(module, "parquet", "reading Parquet")


def footer_bytes(name: str, size: int, last: Callable[[int], bytes]) -> bytes:
    """The end of a file of this size, from where its footer starts. `last(n)` gives its last n bytes."""
    tail = last(min(size, _FIRST_GUESS))
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if not tail.endswith(_MAGIC) or length + len(_MAGIC) > size:
        raise TableError(f"{name} {_not_parquet(tail, size)}")
    if length > _LARGEST_FOOTER:
        raise TableError(f"{name} has a footer of {length:,} bytes, over the limit of {_LARGEST_FOOTER:,}")
    return tail[-length:] if length <= len(tail) else last(length)


def local_footer(file: FileSlice) -> bytes:
    size = file.length()
    return footer_bytes(file.name, size, lambda count: FileSlice(file.file, size - count, count, file.name).getvalue())


def _not_parquet(tail: bytes, size: int) -> str:
    if tail.endswith(b"PARE"):
        return "is encrypted: decrypt it first"
    if content := describe_content(tail):
        return f"cannot be read as Parquet: {content}"
    return (
        f"is cut short, or is not Parquet: its {size:,} bytes do not end with a footer, "
        "so no column or row can be found. Copy or download it again"
    )


@dataclass(frozen=True)
class Footer:
    """A file's parsed footer. `digest` tells it from other files, wherever it is kept."""

    name: str
    size: int
    digest: str
    metadata: Any

    @staticmethod
    def parse(name: str, size: int, data: bytes) -> Footer:
        with _blaming(f"{name} has a damaged footer, so no column or row can be found"):
            metadata = arrow("pyarrow.parquet").read_metadata(arrow().BufferReader(_MAGIC + data))
            metadata.schema.to_arrow_schema()
            rows = sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
            if rows != metadata.num_rows or not 0 <= rows <= expansion_limit(size) // 8:
                raise ValueError(f"it claims {metadata.num_rows:,} rows")
        return Footer(name, size, hashlib.sha256(data).hexdigest()[:32], metadata)

    @staticmethod
    def of(file: FileSlice) -> Footer:
        return Footer.parse(file.name, file.length(), local_footer(file))

    @cached_property
    def _leaves(self) -> dict[str, list[int]]:
        """The numbers of the stored columns that each name stands for."""
        schema = self.metadata.schema
        paths = [schema.column(number).path for number in range(len(schema))]
        found: dict[str, list[int]] = {}
        for number, path in enumerate(paths):
            parts = path.split(".")
            for end in range(1, len(parts)):
                found.setdefault(".".join(parts[:end]), []).append(number)
        return found | {path: [number] for number, path in enumerate(paths)}

    def chunks(self, leaf: str, group: int | None = None) -> list[Any]:
        """One or each row group's part of a column, or of a struct's field such as `image.bytes`."""
        groups = range(self.metadata.num_row_groups) if group is None else [group]
        return [
            self.metadata.row_group(each).column(number) for each in groups for number in self._leaves.get(leaf, ())
        ]

    def unpacked_size(self, leaf: str) -> int:
        """About how many bytes of a column cannot be read where they lie."""
        return sum(chunk.total_uncompressed_size for chunk in self.chunks(leaf) if chunk.compression != "UNCOMPRESSED")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (arrow().ArrowException, OSError, ValueError) as error:
        if isinstance(error, FetchError) or is_machine_fault(error):
            raise
        raise TableError(f"{what}: {' '.join(str(error).split())}") from None


class OpenParquet:
    """A file that is open for reading columns. Opening costs as much for one column as for all."""

    def __init__(self, file: FileSlice) -> None:
        self.file, self.footer = file, Footer.of(file)

    def _reader(self, dictionaries: list[str] | None = None) -> Any:
        file = self.file.file
        return arrow("pyarrow.parquet").ParquetFile(
            # Pages that came through Python would stay with each thread's allocator, and need the GIL.
            arrow().OSFile(os.fsencode(file) if isinstance(file, str) else f"/dev/fd/{file.fileno()}"),
            metadata=self.footer.metadata,
            read_dictionary=dictionaries,
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
        )

    @cached_property
    def _plain(self) -> Any:
        return self._reader()

    def batches(self, leaf: str, keep_dictionaries: bool = False) -> Iterator[tuple[int, ArrowArray]]:
        """One column, a few megabytes at a time: the number of the row group, and an Arrow array. No other is parsed.

        With `keep_dictionaries`, long values that repeat stay in a dictionary, and so take their room only once.
        """
        footer = self.footer
        chunks, rows = footer.chunks(leaf), footer.metadata.num_rows
        room, claimed = expansion_limit(footer.size), sum(chunk.total_uncompressed_size for chunk in chunks)
        too_large = TableError(f"the column {leaf!r} of {footer.name} unpacks to over the limit of {room:,} bytes")
        if claimed > room:
            raise too_large
        reader, step, row = self._plain, min(max(_BATCH_BYTES * rows // max(claimed, 1), 1), _BATCH_ROWS), 0
        if step > _SAFE_ROWS and (largest := self._largest_row(leaf, step)) * step > 16 * _BATCH_BYTES:
            if keep_dictionaries and (coded := _dictionary_columns(chunks)):
                reader, step = self._reader(coded), rows  # each batch would have its own copy of the dictionary
            else:
                step = max(_BATCH_BYTES // largest, 1)
        for group in range(footer.metadata.num_row_groups):
            end = row + footer.metadata.row_group(group).num_rows
            found = reader.iter_batches(step, [group], [leaf], use_threads=False)
            while row < end:
                pause()
                with self._blaming(leaf, row, end):
                    if (batch := next(found, None)) is None or len(batch) > end - row:
                        raise ValueError("it has another number of rows than the footer says")
                    batch.validate(full=True)
                row, room = row + len(batch), room - batch.nbytes
                if room < 0:
                    raise too_large
                yield group, batch.column(0)

    def _largest_row(self, leaf: str, step: int) -> int:
        """About how many bytes a row may take. A footer does not tell, since a dictionary stores a value only once."""
        largest, row, reader = 0, 0, None
        for group in range(self.footer.metadata.num_row_groups):
            chunks, rows = self.footer.chunks(leaf, group), self.footer.metadata.row_group(group).num_rows
            values = sum(chunk.num_values for chunk in chunks) / max(rows, 1)
            sizes = [chunk.total_uncompressed_size for chunk in chunks if _dictionary_columns([chunk])]
            longest = 8
            if max(sizes, default=0) * values * min(step, rows) > 16 * _BATCH_BYTES:
                reader = reader or self._reader(_dictionary_columns(self.footer.chunks(leaf)))
                with self._blaming(leaf, row, row + rows):
                    first = next(reader.iter_batches(1, [group], [leaf], use_threads=False), None)
                    longest = max(longest, 0 if first is None else _longest_value(first.column(0)))
            largest, row = max(largest, int(longest * values)), row + rows
        return largest

    def _blaming(self, leaf: str, row: int, end: int) -> AbstractContextManager[None]:
        return _blaming(f"{self.footer.name} is damaged in the column {leaf!r}, between row {row} and row {end - 1}")


def _dictionary_columns(chunks: list[Any]) -> list[str]:
    """The stored columns of text or bytes that have a dictionary."""
    return sorted({c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page})


def _longest_value(values: ArrowArray) -> int:
    """The bytes of the longest value in any of an array's dictionaries."""
    types, values = arrow().types, getattr(values, "storage", values)
    if types.is_dictionary(values.type):
        return int(binary_parts(values.dictionary)[2].max(initial=0))
    if types.is_struct(values.type):
        return max((_longest_value(values.field(place)) for place in range(values.type.num_fields)), default=0)
    return _longest_value(values.values) if types.is_nested(values.type) else 0


def binary_parts(values: ArrowArray) -> tuple[memoryview, Ints, Ints]:
    """An Arrow array of bytes as one buffer, and each value's offset and size in it. A null has the size -1."""
    pa = arrow()
    if values.type not in (pa.binary(), pa.large_binary()):
        values = values.cast(pa.large_binary())
    _, bounds, data = values.buffers()
    width = np.int32 if values.type == pa.binary() else np.int64
    bounds = np.frombuffer(bounds, width, values.offset + len(values) + 1)[values.offset :].astype(np.int64)
    sizes = np.diff(bounds)
    if values.null_count:
        sizes[values.is_null().to_numpy(zero_copy_only=False)] = -1
    return memoryview(data or b"").cast("B"), bounds[:-1], sizes


def locate_values(opened: OpenParquet, leaf: str, unpacked: Callable[[], IO[bytes]]) -> Table:
    """Where each value of a column of bytes can be read: `offsets`, and `sizes`, in which a null is -1.

    Parquet keeps an uncompressed value whole, after its length, so such a value is looked for in the file. Any other is
    written to `unpacked()`, and its offset there is given as `~offset`.
    """
    pa, chunks = arrow(), opened.footer.chunks(leaf)
    offsets, sizes, position, current = array("q"), array("q"), 0, -1
    with _descriptor(opened.file) as descriptor:
        for group, values in opened.batches(leaf):
            chunk = chunks[group]
            if group != current:
                current = group
                position = (chunk.has_dictionary_page and chunk.dictionary_page_offset) or chunk.data_page_offset
            data, starts, lengths = binary_parts(values.flatten()[0] if pa.types.is_struct(values.type) else values)
            in_place = chunk.compression == "UNCOMPRESSED"
            for start, size in zip(starts.tolist(), lengths.tolist(), strict=True):
                value, offset = data[start : start + max(size, 0)], 0
                if size > 0 and in_place and (offset := _find(descriptor, position, value)):
                    position = offset + size
                elif size > 0:
                    offset = ~unpacked().tell()
                    unpacked().write(value)
                offsets.append(offset)
                sizes.append(size)
    return {"offsets": np.frombuffer(offsets, np.int64), "sizes": np.frombuffer(sizes, np.int64)}


def _find(descriptor: int, position: int, value: memoryview) -> int:
    """The offset of a value that lies at or soon after `position`, or 0."""
    wanted = len(value).to_bytes(4, "little") + value
    if os.pread(descriptor, len(wanted), position) == wanted:
        return position + 4
    near = os.pread(descriptor, _BETWEEN_VALUES + len(wanted), position)
    at = near.find(wanted[:64])
    while at >= 0 and not near.startswith(wanted, at):
        at = near.find(wanted[:64], at + 1)
    return 0 if at < 0 else position + at + 4


@contextmanager
def _descriptor(file: FileSlice) -> Iterator[int]:
    if isinstance(file.file, str):
        with io.FileIO(file.file) as opened:
            yield opened.fileno()
    else:
        yield file.file.fileno()
