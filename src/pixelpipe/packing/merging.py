"""From the ranks' spools to the shards that one rank would have written.

Where a shard ends depends on the sizes of all the samples before it, which no rank knows while it encodes its own. So
each cuts its spool as if it were the first, and the true shards are worked out afterwards from the records. One that is
a staged shard as it stands, as all are with one rank, is only renamed. Any other is copied together.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pixelpipe.packing.spool import Finished, Staged, staged_entries
from pixelpipe.pipes.shard_writer import END, Layout, Limits, ShardFile, member_header, padded

_AT_ONCE = 1 << 20  # bytes


class _Span(NamedTuple):
    path: Path
    start: int
    stop: int


class MergedShard:
    """A shard of the set, as parts of staged shards, and new headers for samples whose keys have changed."""

    def __init__(self, first: Staged) -> None:
        self.samples = 0
        self._first = first
        self._parts: list[_Span | bytes] = []

    @property
    def staged(self) -> tuple[Path, Finished] | None:
        """The staged shard that it equals, if there is one."""
        _, _, path, shard = self._first
        return (path, shard) if self._parts == [_Span(path, 0, shard.size - len(END))] else None

    def add(self, staged: Staged, offset: int, name: str, size: int) -> int:
        """Adds the sample that lies at `offset`, as `size` bytes under the key `name`. Returns the offset after it."""
        self.samples += 1
        if name == staged.name:
            return self._add_span(staged.path, offset, size)
        for note in staged.entry.members:
            self._parts.append(member_header(name, note))
            offset += len(member_header(staged.name, note))
            offset = self._add_span(staged.path, offset, padded(note.size))
        return offset

    def _add_span(self, path: Path, start: int, size: int) -> int:
        stop, last = start + size, self._parts[-1] if self._parts else None
        if isinstance(last, _Span) and (last.path, last.stop) == (path, start):
            self._parts[-1] = last._replace(stop=stop)
        else:
            self._parts.append(_Span(path, start, stop))
        return stop

    def copy_to(self, path: Path) -> tuple[int, str]:
        """Writes the shard, and returns its size and MD5."""
        shard = ShardFile(path)
        try:
            for part in self._parts:
                for block in [part] if isinstance(part, bytes) else _blocks(part):
                    shard.write(block)
            return shard.finish()
        finally:
            shard.close()


def _blocks(span: _Span) -> Iterator[bytes]:
    with open(span.path, "rb") as file:
        file.seek(span.start)
        while left := span.stop - file.tell():
            if not (block := file.read(min(left, _AT_ONCE))):
                raise RuntimeError(f"{span.path} was cut short while it was being copied: run the job again")
            yield block


def in_order(spools: Sequence[Path]) -> Iterator[Staged]:
    """The entries of all ranks, in the pipe's order."""
    for folder in spools:
        os.listdir(folder)  # which has NFS forget what it has cached of the folder
    return heapq.merge(*map(staged_entries, spools), key=lambda staged: tuple(staged.entry.place))


def merged_shards(entries: Iterable[Staged], limits: Limits) -> Iterator[MergedShard]:
    layout, current, offsets = Layout(limits), None, dict[Path, int]()
    for staged in entries:
        name, size, starts_shard = layout.place(staged.entry.key, staged.entry.members)
        if staged.entry.error is not None:
            continue
        if starts_shard and current is not None:
            yield current
        if starts_shard or current is None:
            current = MergedShard(staged)
        offsets[staged.path] = current.add(staged, offsets.get(staged.path, 0), name, size)
    if current is not None:
        yield current
