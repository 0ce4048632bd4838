"""Tars and zips, read in place through an index."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from pixelpipe.formats.compression import decompress_tar, expansion_limit, is_compressed
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.table import Table, stored, texts, unpack_names
from pixelpipe.formats.tar import BLOCK, TarScanner, is_tar
from pixelpipe.formats.zip import InflatingStream, is_zip, scan_zip
from pixelpipe.storage.content import describe_content
from pixelpipe.storage.files import StrPath, atomic_write, derived_paths, made_once, stamp
from pixelpipe.storage.local import Held, scratch_copy, with_local
from pixelpipe.storage.origin import StreamOrigin
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import BinaryStream, FileSlice, StampedPath, as_slice
from pixelpipe.storage.transfer import copy
from pixelpipe.types import Ints

ARCHIVE_EXTENSIONS = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
_FORMAT, _ZIP_FORMAT = 3, 4
_WORTH_STORING = 256 << 10  # a smaller archive is scanned about as fast as its index is loaded


class ArchiveIndex:
    """The regular files of an archive, in its own order. `plain` is the archive, or its decompressed copy."""

    def __init__(self, archive: BinaryStream, nested: bool, plain: FileSlice, table: Table) -> None:
        self._archive = archive
        self._nested = nested
        self.plain = plain
        self.table = table

    def __len__(self) -> int:
        return len(self.table["sizes"])

    def __reduce__(self) -> tuple[object, ...]:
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

    def derived(self, purpose: str, made_for: Sequence[object], build: Callable[[], Table]) -> Table:
        """Flat arrays that are worked out from the names, and stored until the archive or `made_for` changes."""
        if not isinstance(self.plain.file, str) or self.plain.length() < _WORTH_STORING:
            return build()
        places = derived_paths(self.plain.file, f"{_part(self.plain)}.{purpose}")
        return stored(places, json.loads(json.dumps([*stamp(self.plain.file), self.fingerprint(), made_for])), build)

    def streams(self, rows: Ints, names: list[str] | None = None) -> list[FileSlice | InflatingStream]:
        """Seekable streams that hold no descriptors. Passing `self.names(rows)` saves making them again."""
        file, folder = self.plain.file, f"{self.name}/"
        offsets, sizes = (self.table["offsets"][rows] + self.plain.offset).tolist(), self.table["sizes"][rows].tolist()
        members = zip(offsets, sizes, names or self.names(rows), strict=True)
        if not len(self.table["packing"]):
            return [FileSlice(file, offset, size, folder + name) for offset, size, name in members]
        streams: list[FileSlice | InflatingStream] = []
        packing = self.table["packing"].reshape(-1, 3)[rows].tolist()
        for (offset, size, name), (method, packed_size, crc) in zip(members, packing, strict=True):
            packed = FileSlice(file, offset, packed_size, folder + name)
            streams.append(InflatingStream(packed, method, size, crc) if method else packed)
        return streams

    def fingerprint(self) -> str:
        """A digest of the members' names and sizes, in order."""
        return self.table["fingerprint"].tobytes().hex()


def index_archive(archive: StrPath | BinaryStream, *, nested: bool = False, quiet: bool = False) -> ArchiveIndex:
    """The index of a tar or zip, given as a path or a stream. It is stored, and rebuilt when the archive changes.

    With `nested`, a tar's own tars are listed in place, as "outer.tar/inner". A compressed tar is decompressed once.
    """
    if isinstance(archive, str | os.PathLike):
        archive = FileSlice(os.path.abspath(archive), name=os.fspath(archive))
    if isinstance(archive, InflatingStream) and (packed := local_part(archive)):
        archive.require_at_most(expansion_limit)
        unpacked = _unpacked(packed, ".unpacked", lambda file: copy(StreamOrigin("", archive), file))
        return _index(archive, unpacked, nested, quiet)
    if (local := as_slice(archive)) is not None:
        return _index(local, local, nested, quiet)
    return with_local(archive, lambda local: _index(archive, local, nested, quiet))


def local_part(stream: object) -> FileSlice | None:
    """The range of a file on disk that holds a stream's bytes, compressed or not. None if they are fetched."""
    piece = stream.packed if isinstance(stream, InflatingStream) else as_slice(stream)
    return piece if isinstance(piece, FileSlice) and isinstance(piece.file, str) else None


def is_local(stream: object) -> bool:
    """Whether a stream can be indexed where it is, with nothing to fetch or keep open."""
    return local_part(stream) is not None


def _reopen(archive: BinaryStream, nested: bool, fingerprint: str) -> ArchiveIndex:
    index = index_archive(archive, nested=nested)
    if index.fingerprint() != fingerprint:
        raise ArchiveError(f"{index.name} has changed since this pipe was built: build the pipe again")
    return index


def _index(archive: BinaryStream, local: FileSlice, nested: bool, quiet: bool) -> ArchiveIndex:
    if isinstance(local.file, str) and os.path.isdir(local.file):
        raise IsADirectoryError(f"{local.name} is a folder: name the archives in it, with a pattern such as *.tar")
    if type(local.file) is str:
        local = FileSlice(StampedPath.of(local.file), local.offset, local.size, local.name)
    head = local.rewound().read(8 * BLOCK)

    def decompress(file: IO[bytes]) -> None:
        with _progress("Decompressing", local, quiet) as advance:
            decompress_tar(local.rewound(), head, file, advance)

    if is_tar(head) or is_zip(head):
        plain = local
    elif is_compressed(head):
        plain = _unpacked(local, ".tar", decompress)
    else:
        start = f"it {'is cut short, or ' if len(head) < BLOCK else ''}starts with {head[:40]!r}"
        raise ArchiveError(f"{local.name} is not a tar or a zip: {describe_content(head) or start}")
    return ArchiveIndex(archive, nested, plain, _table(plain, is_zip(head) and not is_tar(head), nested, quiet))


def _table(plain: FileSlice, zipped: bool, nested: bool, quiet: bool) -> Table:
    """It is stored beside a local archive, or in the file cache for an entry of that."""
    file, format = plain.file, _ZIP_FORMAT if zipped else _FORMAT
    scan = partial(_scan, plain, zipped, nested, quiet)
    if plain.length() < _WORTH_STORING:
        return scan()
    if isinstance(file, str):
        places = derived_paths(file, f"{_part(plain)}{'.nested' if nested else ''}.index")
        return stored(places, [format, *stamp(file), plain.size], scan)
    if isinstance(file, Held) and file.path is not None and not plain.offset:
        status = os.fstat(file.fileno())
        made_for = [format, status.st_ino, status.st_size, status.st_mtime_ns, nested]
        return stored([file.path.with_suffix(".index")], made_for, scan)
    return scan()


def _scan(plain: FileSlice, zipped: bool, nested: bool, quiet: bool) -> Table:
    opened = open(plain.file, "rb", buffering=0) if isinstance(plain.file, str) else nullcontext(plain.file)  # noqa: SIM115
    with opened as file, _progress("Indexing", plain, quiet) as advance:
        if zipped:
            return scan_zip(file.fileno(), plain, advance).table()
        return TarScanner(file.fileno(), plain, advance).scan(nested).table()


def _unpacked(source: FileSlice, suffix: str, write: Callable[[IO[bytes]], object]) -> FileSlice:
    """What `write` makes of `source`. For a file on disk it is kept, in place of what its earlier versions gave."""
    if not isinstance(source.file, str):
        return scratch_copy(source.name, write)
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
    """What tells the derived files of an archive inside another from those of the outer one."""
    return f".at-{piece.offset}" if piece.offset else ""


def _progress(verb: str, piece: FileSlice, quiet: bool) -> AbstractContextManager[Callable[[int], None]]:
    if quiet or not is_local(piece):  # what is fetched is indexed in the background, during training
        return nullcontext(lambda amount: None)
    return progress(f"{verb} {os.path.basename(piece.name)}", piece.length(), in_bytes=True)
