"""A spool: the shards that one rank has staged, with a record of their samples, from which a later run goes on.

| file | holds |
|---|---|
| `7.tar` | the shard |
| `7.jsonl` | a line for each `Entry`, followed by the key that it has in the shard |
| `7.json` | a `Finished`, which is written once the shard is on the disk |
"""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from pixelpipe.pipes.shard_encoding import MemberNote
from pixelpipe.pipes.shard_writer import Layout, Limits, ShardFile

VERSION = 1  # of these files, and of how samples are encoded. It is part of every `Entry.inputs`


class Entry(NamedTuple):
    """One sample. A bad one has an `error` and no members."""

    place: Sequence[int]  # of its piece, which orders the entries of all ranks
    inputs: str  # a digest of all that its piece was made from
    key: str | None
    members: Sequence[MemberNote]
    error: str | None = None


class Finished(NamedTuple):
    """A staged shard, with what shows that it and its record have not changed since."""

    samples: int
    size: int
    md5: str
    modified: int
    record_size: int


class Staged(NamedTuple):
    """An entry as a spool holds it: under the key `name`, in the file `path`."""

    entry: Entry
    name: str
    path: Path
    shard: Finished


def staged_entries(folder: Path) -> Generator[Staged, None, None]:
    """The entries of a spool's shards, as far as they are finished and sound."""
    for number in count():
        if (shard := _finished(path := folder / f"{number}.tar")) is None:
            return
        with open(path.with_suffix(".jsonl"), "rb") as record:
            for line in record:
                try:
                    place, inputs, key, members, error, name = json.loads(line)
                    entry = Entry(place, inputs, key, [MemberNote(*note) for note in members], error)
                except (ValueError, TypeError):  # a machine that lost power may not have written it all
                    return
                yield Staged(entry, name, path, shard)


def _finished(path: Path) -> Finished | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        shard, status = Finished(*json.loads(path.with_suffix(".json").read_bytes())), path.stat()
        found = status.st_size, status.st_mtime_ns, path.with_suffix(".jsonl").stat().st_size
        return shard if found == (shard.size, shard.modified, shard.record_size) else None
    return None


class EarlierRun:
    """The entries that a spool already holds. They are kept up to the first piece whose inputs differ."""

    def __init__(self, folder: Path, keeps_bad: bool) -> None:
        self._staged = staged_entries(folder)
        self._keeps_bad = keeps_bad
        self._next = next(self._staged, None)

    def take(self, inputs: str, length: int) -> list[Entry]:
        """The first entries of the next piece, which has `length` in all."""
        kept: list[Entry] = []
        while self._next is not None and len(kept) < length:
            entry = self._next.entry
            if entry.inputs != inputs or not (self._keeps_bad or entry.error is None):
                self.close()
                break
            kept.append(entry)
            self._next = next(self._staged, None)
        return kept

    def close(self) -> None:
        self._next = None
        self._staged.close()


class SpoolWriter:
    """Takes every entry of a rank in order: first those that are kept from an earlier run, and then the new ones."""

    def __init__(self, folder: Path, limits: Limits) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._layout = Layout(limits)
        self._number = self._samples = self._size = self._record_size = 0  # of the current shard
        self._files: tuple[ShardFile, IO[bytes]] | None = None  # until its first new entry, it is left as it is
        self._has_cleared = False

    def add(self, entry: Entry, data: Sequence[bytes] | None) -> None:
        """`data` is that of each member, or None for an entry that is kept."""
        name, size, starts_shard = self._layout.place(entry.key, entry.members)
        if starts_shard:
            self._finish_shard()
        line = json.dumps([*entry, name]).encode() + b"\n"
        if data is not None:
            shard, record = self._open()
            shard.write_sample(name, entry.members, data)
            record.write(line)
        self._samples += entry.error is None
        self._size += size
        self._record_size += len(line)

    def finish(self) -> None:
        self._finish_shard()
        self._clear_from(self._number)

    def close(self) -> None:
        for file in self._files or ():
            with suppress(OSError):  # it is unfinished, so what could not be written is no loss
                file.close()

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._number}.tar"

    def _open(self) -> tuple[ShardFile, IO[bytes]]:
        if self._files is None:
            self._clear_from(self._number + 1)
            self._path.with_suffix(".json").unlink(missing_ok=True)
            record = open(self._path.with_suffix(".jsonl"), "ab")  # noqa: SIM115
            record.truncate(self._record_size)
            self._files = ShardFile(self._path, keep=self._size), record
        return self._files

    def _finish_shard(self) -> None:
        earlier = None if self._files else _finished(self._path)
        if earlier is None or earlier.record_size != self._record_size:
            shard, record = self._open()
            record.close()
            size, md5 = shard.finish()
            finished = Finished(self._samples, size, md5, self._path.stat().st_mtime_ns, self._record_size)
            self._path.with_suffix(".json").write_text(json.dumps(finished))
        self._number += 1
        self._files, self._samples, self._size, self._record_size = None, 0, 0, 0

    def _clear_from(self, number: int) -> None:
        """Removes what an earlier run made beyond the shards that are kept."""
        for path in () if self._has_cleared else _later_files(self._folder, number):
            path.unlink()
        self._has_cleared = True


def _later_files(folder: Path, number: int) -> Iterator[Path]:
    # Sorted, so that a shard stops being finished before it goes.
    return (path for path in sorted(folder.iterdir()) if not path.stem.isdecimal() or int(path.stem) >= number)
