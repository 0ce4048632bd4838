"""The files of one set of shards, and how a new set takes the place of an old one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pixelpipe.formats.shard_index import parse_index
from pixelpipe.storage.files import StrPath, atomic_write, partial_files
from pixelpipe.storage.names import redact
from pixelpipe.storage.openers import local_path

_NUMBERED = re.compile(r"([^%]*)(%\d*d)([^%]*)\.tar")


class Output:
    """The paths that a pattern stands for. What is not published yet lies in the hidden folder `staging`."""

    def __init__(self, pattern: StrPath) -> None:
        path = local_path(os.fspath(pattern))
        if path is None:
            raise ValueError(f"cannot write to {redact(os.fspath(pattern))}: write to a local folder, and upload that")
        self.folder, self._name = Path(path).parent, Path(path).name
        if not (parts := _NUMBERED.fullmatch(self._name)):
            raise ValueError(f'the pattern {self._name!r} needs one number and the ending .tar, as in "train-%05d.tar"')
        self.index = self.folder / f"{parts[1]}index{parts[3]}.json"
        self.skipped = self.folder / f"{parts[1]}skipped{parts[3]}.jsonl"
        self.staging = self.folder / f".{self.index.stem}.part"
        # While there is no index, this says how many shards are the set's, for the next writer if this one is killed.
        self._journal = self.folder / f".{self.index.stem}.replacing"

    def shard(self, number: int) -> Path:
        return self.folder / (self._name % number)

    def spool(self, rank: int) -> Path:
        return self.staging / f"rank-{rank}"

    def staged(self, path: Path) -> Path:
        """Where the index or the list of skipped samples is written."""
        return self.staging / path.name

    def publish(self, shards: Sequence[Path]) -> None:
        """Moves the new files into place, and removes the old shards beyond them, which a wildcard would find."""
        ours = max(len(shards), self._published())
        if ours == len(shards) and (other := self.shard(ours)).exists():
            raise FileExistsError(
                f"{other} is of another set, but a wildcard would read it with these shards: remove it, or use another "
                "pattern. Nothing was replaced"
            )
        for partial in partial_files(self._journal):
            partial.unlink()
        with atomic_write(self._journal) as file:
            file.write(b"%d" % ours)
        self.index.unlink(missing_ok=True)  # so that no index ever lists a mix of old and new shards
        for number, path in enumerate(shards):
            os.replace(path, self.shard(number))
        for number in range(len(shards), ours):
            self.shard(number).unlink(missing_ok=True)
        if self.staged(self.skipped).stat().st_size:
            os.replace(self.staged(self.skipped), self.skipped)
        else:
            self.skipped.unlink(missing_ok=True)
        os.replace(self.staged(self.index), self.index)
        self._journal.unlink()

    def _published(self) -> int:
        """How many shards the earlier set has."""
        count = 0
        with suppress(OSError, ValueError):
            listed = {shard.url for shard in parse_index(self.index.read_bytes(), str(self.index)).shards}
            count = sum(os.path.abspath(self.shard(number)) in listed for number in range(len(listed)))
        with suppress(OSError, ValueError):
            count = max(count, int(self._journal.read_text()))
        return count
