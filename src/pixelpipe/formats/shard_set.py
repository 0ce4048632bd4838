"""One table of the samples in many local shards. It is stored, and mapped into memory, so it holds one descriptor."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pixelpipe.formats.archive import index_archive, local_part
from pixelpipe.formats.table import Table, pack_names, stored, unpack_names
from pixelpipe.formats.webdataset import group_samples
from pixelpipe.storage.files import hashed, stamp, state_dir
from pixelpipe.storage.progress import progress
from pixelpipe.storage.streams import BinaryStream

_FORMAT = 3
_COLUMNS = {"offsets": "<i8", "sizes": "<i8", "kinds": "<i4", "bounds": "<i8", "key_bounds": "<i8", "keys": "u1"}
_THREADS = 4  # a cold disk is kept busy only by several readers
_WORTH_STORING = 256 << 10
_IN_MEMORY = 1 << 20
_KEPT_SECONDS = 30 * 24 * 3600


def index_shards(shards: Sequence[BinaryStream]) -> Table:
    """`group_samples` of all these local streams, end to end.

    Shard i holds the samples `shard_bounds[i]` to `shard_bounds[i + 1]`. Their bytes are in the i-th of `files`.
    """
    pieces = [piece for shard in shards if (piece := local_part(shard))]
    stamps = [stamp(str(piece.file)) for piece in pieces]
    if sum(size for size, _, _ in stamps) < _WORTH_STORING:
        return _merge(shards)
    path = state_dir() / "shards" / hashed(ascii([(piece.file, piece.offset, piece.size) for piece in pieces]))
    made_for = [_FORMAT, hashed(ascii(stamps))]

    def build() -> Table:
        _remove_old_tables(path.parent)
        return _merge(shards)

    table = stored([path], made_for, build)
    unpacked = set(unpack_names(table["files"])).difference(piece.file for piece in pieces)
    if not all(map(os.path.exists, unpacked)):  # somebody tidied the decompressed copies away
        path.unlink(missing_ok=True)
        table = stored([path], made_for, build)
    with suppress(OSError):
        os.utime(path)
    return table


def _merge(shards: Sequence[BinaryStream]) -> Table:
    """Large columns are joined in temporary files, so that memory does not grow with the shards."""
    fields: dict[str, int] = {}
    files, shard_bounds, members, key_bytes = [], [0], 0, 0
    fingerprint = hashlib.sha256()
    with ExitStack() as stack:
        spills = {name: stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY)) for name in _COLUMNS}
        for name in ("bounds", "key_bounds"):
            spills[name].write(bytes(8))
        advance = stack.enter_context(progress("Indexing shards", len(shards)))
        for file, table in _grouped(shards):
            kinds = np.array([fields.setdefault(field, len(fields)) for field in unpack_names(table["fields"])], "<i4")
            moved = {
                **table,
                "kinds": kinds[table["kinds"]],
                "bounds": table["bounds"][1:] + members,
                "key_bounds": table["key_bounds"][1:] + key_bytes,
            }
            for name, spill in spills.items():
                spill.write(moved[name].tobytes())
            for name in ("keys", "key_bounds", "sizes"):
                fingerprint.update(table[name].tobytes())
            files.append(file)
            shard_bounds.append(shard_bounds[-1] + len(moved["bounds"]))
            members, key_bytes = members + len(table["sizes"]), key_bytes + len(table["keys"])
            advance(1)
        merged = {name: _array(spill, _COLUMNS[name]) for name, spill in spills.items()}
    return merged | {
        "fields": pack_names(fields),
        "files": pack_names(files),
        "shard_bounds": np.array(shard_bounds, np.int64),
        "fingerprint": np.frombuffer(fingerprint.digest()[:8], np.uint8),
    }


def _grouped(shards: Sequence[BinaryStream]) -> Iterator[tuple[str, Table]]:
    def group(shard: BinaryStream) -> tuple[str, Table]:
        index = index_archive(shard, quiet=len(shards) > 1)
        return str(index.plain.file), group_samples(index)

    if len(shards) == 1:
        yield group(shards[0])
        return
    with ThreadPoolExecutor(_THREADS, "pixelpipe-index") as pool:
        for start in range(0, len(shards), 4 * _THREADS):  # a few at a time, so that memory does not grow
            yield from pool.map(group, shards[start : start + 4 * _THREADS])


def _array(spill: IO[bytes], dtype: str) -> NDArray[np.generic]:
    if spill.tell() > _IN_MEMORY:
        spill.flush()
        return np.asarray(np.memmap(spill, dtype, "r"))
    spill.seek(0)
    return np.frombuffer(spill.read(), dtype)


def _remove_old_tables(folder: Path) -> None:
    for path in folder.glob("*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
