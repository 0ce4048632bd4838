"""Tars and zips, read in place through an index."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from pixelpipe.formats.compression import decompress_tar, decompressor, expansion_limit
from pixelpipe.formats.listing import ArchiveError, Listing
from pixelpipe.formats.table import Table, stored, texts, unpack_names
from pixelpipe.formats.tar import BLOCK, TarScanner, is_tar
from pixelpipe.formats.zip import InflatingStream, is_zip, scan_zip
from pixelpipe.order.keys import Ints
from pixelpipe.storage.files import atomic_write, derived_paths, made_once, stamp
from pixelpipe.storage.local import Held, scratch_file, with_local
from pixelpipe.storage.origin import StreamOrigin
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import FileSlice, StampedPath, as_slice
from pixelpipe.storage.transfer import copy, describe_page

__all__ = ["ArchiveError", "ArchiveIndex", "index_archive", "is_local"]

_FORMAT, _ZIP_FORMAT = 3, 4
_WORTH_STORING = 256 << 10  # a smaller archive is scanned about as fast as its index is loaded


class ArchiveIndex:
    """The regular files of an archive, in its own order. `plain` is the archive, or its decompressed copy."""

    def __init__(self, archive: Any, nested: bool, plain: FileSlice, table: Table) -> None:
        self._archive = archive
        self._nested = nested
        self.plain = plain
        self.table = table

    def __len__(self) -> int:
        return len(self.table["sizes"])

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self._archive, self._nested, self.fingerprint())

    @property
    def name(self) -> str:
        return self.plain.name

    @property
    def packed_size(self) -> int:
        """The archive's size in bytes, as it was given."""
        return (self._archive if isinstance(self._archive, FileSlice) else self.plain).length()

    @property
    def sorted_rows(self) -> Ints:
        """The rows in order of name."""
        return self.table["order"]

    def names(self, rows: Ints | None = None) -> list[str]:
        rows = np.arange(len(self)) if rows is None else np.asarray(rows, np.int64)
        return texts(self.table["names"], self.table["bounds"], rows)

    def directories(self) -> list[str]:
        """The folders that have an entry of their own, as empty ones must. A nested tar counts as one."""
        return [name.rstrip("/") for name in unpack_names(self.table["folders"]) if name not in ("", ".")]

    def symlinks(self) -> list[str]:
        """The names of the symbolic links, which are not among the members."""
        return unpack_names(self.table["symlinks"])

    def derived(self, purpose: str, made_for: list[Any], build: Callable[[], Table]) -> Table:
        """Flat arrays that are worked out from the names, and stored until the archive or `made_for` changes."""
        if not isinstance(self.plain.file, str) or self.plain.length() < _WORTH_STORING:
            return build()
        places = derived_paths(self.plain.file, f"{_part(self.plain)}.{purpose}")
        return stored(places, json.loads(json.dumps([*stamp(self.plain.file), self.fingerprint(), made_for])), build)

    def streams(self, rows: Ints, names: list[str] | None = None) -> list[Any]:
        """Seekable streams that hold no descriptors. Passing `self.names(rows)` saves making them again."""
        rows = np.asarray(rows, np.int64)
        file, folder = self.plain.file, f"{self.name}/"
        offsets, sizes = (self.table["offsets"][rows] + self.plain.offset).tolist(), self.table["sizes"][rows].tolist()
        members = zip(offsets, sizes, names or self.names(rows), strict=True)
        if not len(self.table["packing"]):
            return [FileSlice(file, offset, size, folder + name) for offset, size, name in members]
        streams: list[Any] = []
        packing = self.table["packing"].reshape(-1, 3)[rows].tolist()
        for (offset, size, name), (method, packed_size, crc) in zip(members, packing, strict=True):
            packed = FileSlice(file, offset, packed_size, folder + name)
            streams.append(InflatingStream(packed, method, size, crc) if method else packed)
        return streams

    def fingerprint(self) -> str:
        """A digest of the members' names and sizes, in order."""
        return self.table["fingerprint"].tobytes().hex()


def index_archive(archive: Any, *, nested: bool = False, quiet: bool = False) -> ArchiveIndex:
    """The index of a tar or zip, given as a path or a stream. It is stored, and rebuilt when the archive changes.

    With `nested`, a tar's own tars are listed in place, as "outer.tar/inner". A compressed tar is decompressed once.
    """
    if isinstance(archive, str | os.PathLike):
        archive = FileSlice(os.path.abspath(archive), name=os.fspath(archive))
    if isinstance(archive, InflatingStream) and is_local(archive):
        archive.require_at_most(expansion_limit)
        unpacked = _derived(archive.packed, ".unpacked", lambda file: copy(StreamOrigin("", archive), file))
        return _index(archive, unpacked, nested, quiet)
    if (local := as_slice(archive)) is not None:
        return _index(local, local, nested, quiet)
    return with_local(archive, lambda local: _index(archive, local, nested, quiet))


def is_local(stream: Any) -> bool:
    """Whether a stream can be indexed where it is, with nothing to fetch or keep open."""
    return _on_disk(stream.packed if isinstance(stream, InflatingStream) else as_slice(stream))


def _reopen(archive: Any, nested: bool, fingerprint: str) -> ArchiveIndex:
    index = index_archive(archive, nested=nested)
    if index.fingerprint() != fingerprint:
        raise ArchiveError(f"{index.name} has changed since this pipe was built: build the pipe again")
    return index


def _index(archive: Any, local: FileSlice, nested: bool, quiet: bool) -> ArchiveIndex:
    if isinstance(local.file, str) and os.path.isdir(local.file):
        raise IsADirectoryError(f"{local.name} is a folder: name the archives in it, with a pattern such as *.tar")
    if type(local.file) is str:
        local = FileSlice(StampedPath.of(local.file), local.offset, local.size, local.name)
    head = _rewound(local).read(8 * BLOCK)
    plain, zipped = local, not is_tar(head) and is_zip(head)
    format = _ZIP_FORMAT if zipped else _FORMAT
    if not is_tar(head) and not zipped:
        if (opener := decompressor(head)) is None:
            raise ArchiveError(f"{local.name} is not a tar or a zip: {_describe(head)}")

        def decompress(file: IO[bytes]) -> None:
            with _progress("Decompressing", local, quiet) as advance:
                decompress_tar(opener, _rewound(local), file, advance)

        if _on_disk(local):
            plain = _derived(local, ".tar", decompress)
        else:
            with scratch_file() as scratch:
                decompress(scratch)
                plain = FileSlice(Held.of(scratch), 0, scratch.tell(), local.name)

    def build() -> Table:
        listing = _scan(plain, zipped, nested, quiet)
        table = listing.table()
        hashed = hashlib.sha256()
        for column in ("names", "bounds", "sizes"):
            hashed.update(table[column].data)
        return {**table, "order": listing.order(), "fingerprint": np.frombuffer(hashed.digest()[:8], np.uint8)}

    if plain.length() < _WORTH_STORING:
        return ArchiveIndex(archive, nested, plain, build())
    if isinstance(plain.file, Held) and plain.file.index_path is not None and not plain.offset:
        status = os.fstat(plain.file.fileno())
        made_for = [format, status.st_ino, status.st_size, status.st_mtime_ns, nested]
        return ArchiveIndex(archive, nested, plain, stored([plain.file.index_path], made_for, build))
    if isinstance(plain.file, str):
        places = derived_paths(plain.file, f"{_part(plain)}{'.nested' if nested else ''}.index")
        return ArchiveIndex(archive, nested, plain, stored(places, [format, *stamp(plain.file), plain.size], build))
    return ArchiveIndex(archive, nested, plain, build())


def _scan(plain: FileSlice, zipped: bool, nested: bool, quiet: bool) -> Listing:
    opened = open(plain.file, "rb", buffering=0) if isinstance(plain.file, str) else nullcontext(plain.file)  # noqa: SIM115
    with opened as file, _progress("Indexing", plain, quiet) as advance:
        if zipped:
            return scan_zip(file.fileno(), plain, advance)
        fresh = not _on_disk(plain)
        return TarScanner(file.fileno(), plain.offset, plain.name, fresh, advance).scan(plain.length(), nested)


def _derived(source: FileSlice, suffix: str, write: Callable[[IO[bytes]], object]) -> FileSlice:
    """A file that is written once for each version of `source`. Those of its earlier versions are removed."""
    assert isinstance(source.file, str)
    version = hashlib.sha256(str([_FORMAT, *stamp(source.file), source.size]).encode()).hexdigest()[:16]
    folders = derived_paths(source.file, f"{_part(source)}{suffix}")

    def make(folder: Path) -> Path:
        shutil.rmtree(folder, ignore_errors=True)  # with what a killed writer left, and older indexes
        with atomic_write(folder / version) as file:
            write(file)
        return folder

    folder = made_once(folders, lambda folder: folder if (folder / version).exists() else None, make)
    return FileSlice(StampedPath.of(str(folder / version)), name=source.name)


def _part(piece: FileSlice) -> str:
    return f".at-{piece.offset}" if piece.offset else ""


def _on_disk(stream: Any) -> bool:
    """Whether this is part of a file with a path, as opposed to something fetched."""
    return isinstance(stream, FileSlice) and isinstance(stream.file, str)


def _rewound(piece: FileSlice) -> FileSlice:
    return FileSlice(piece.file, piece.offset, piece.size, piece.name)


def _progress(verb: str, piece: FileSlice, quiet: bool) -> AbstractContextManager[Callable[[int], None]]:
    if quiet or not _on_disk(piece):  # what is fetched is indexed in the background, during training
        return nullcontext(lambda amount: None)
    return progress(f"{verb} {os.path.basename(piece.name)}", piece.length(), in_bytes=True)


def _describe(head: bytes) -> str:
    if not head:
        return "it is empty"
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return "it is compressed with Zstandard; unpack it first, with zstd -d"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run git lfs pull"
    if page := describe_page(head):
        return f"it is {page}"
    return f"it {'is cut short, or ' if len(head) < BLOCK else ''}starts with {head[:40]!r}"
