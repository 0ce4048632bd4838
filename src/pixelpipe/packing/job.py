"""One rank's part in writing a set of shards."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import IO, NamedTuple

import numpy as np
import torch
from PIL import ImageFile

from pixelpipe.chunks.chunk import Costs
from pixelpipe.chunks.failures import Failure
from pixelpipe.errors import add_note
from pixelpipe.formats.shard_index import Shard, dump_index
from pixelpipe.image import encoders
from pixelpipe.image.options import max_pixels
from pixelpipe.loader import cores
from pixelpipe.loader.options import optional_number
from pixelpipe.loader.stats import Stats
from pixelpipe.loader.topology import default_workers
from pixelpipe.packing import spool
from pixelpipe.packing.encoding import PieceEncoder, failure_of
from pixelpipe.packing.merging import in_order, merged_shards
from pixelpipe.packing.output import Output
from pixelpipe.packing.pieces import Pieces
from pixelpipe.packing.ranks import Ranks
from pixelpipe.packing.spool import EarlierRun, SpoolWriter, Staged
from pixelpipe.packing.workers import Workers
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.shard_encoding import PackingRecord
from pixelpipe.pipes.shard_writer import Limits
from pixelpipe.sources.base import digest
from pixelpipe.sources.mix_checks import Cause, require_every_epoch
from pixelpipe.storage.files import atomic_write
from pixelpipe.storage.progress import progress
from pixelpipe.storage.sizes import parse_size
from pixelpipe.version import __version__


class Options(NamedTuple):
    """The arguments of `write_shards`, checked."""

    limits: Limits
    quality: int | None
    workers: int | None
    on_error: str
    max_errors: int | None

    @staticmethod
    def of(
        max_size: int | str,
        max_count: int | None,
        quality: int | None,
        workers: int | None,
        on_error: str,
        max_errors: int | None,
    ) -> Options:
        if (quality := optional_number("quality", quality, 1)) is not None and quality > 100:
            raise ValueError(f"quality must be from 1 to 100, not {quality}")
        if on_error not in ("raise", "skip"):
            raise ValueError(f'on_error must be "raise" or "skip", not {on_error!r}')
        limits = Limits(parse_size(max_size, "max_size"), optional_number("max_count", max_count, 1))
        workers, max_errors = optional_number("num_workers", workers, 0), optional_number("max_errors", max_errors, 0)
        return Options(limits, quality, workers, on_error, max_errors)


class Job:
    """Encodes this rank's samples into a spool, and then stages its share of the set's shards. Rank 0 publishes."""

    def __init__(self, pipe: Pipe, output: Output, options: Options, ranks: Ranks) -> None:
        require_every_epoch(
            pipe._node, Cause("write_shards", "write each pipe and mix the shards, or choose samples with .take")
        )
        self._pipe, self._output, self._options, self._ranks = pipe, output, options, ranks
        self._folder = output.spool(ranks.rank)
        versions = [spool.VERSION, __version__, torch.__version__, np.__version__, *encoders.versions()]
        decoding = [sorted(pipe._schema.declared.items()), max_pixels(), ImageFile.LOAD_TRUNCATED_IMAGES]
        settings = ascii([versions, decoding, options.limits, options.quality])
        self._pieces = Pieces(pipe._plan.pruned, pipe._key(), settings, options.limits.samples, ranks.rank, ranks.world)
        expected = None if self._pieces.positions is None else len(pipe._node)
        self._stats = Stats(pipe._source.info.name, options.on_error, options.max_errors, expected)
        self._packing = PackingRecord(pipe._schema)
        self._merged = 0  # entries of all ranks

    def run(self) -> None:
        ranks = self._ranks
        self._check_agreement()
        written = ranks.gather(self._write_spool())
        with closing(self._entries()) as entries:
            shards = list(self._stage_shards(entries))
        found = ranks.gather([self._merged, shards])
        if ranks.rank == 0:
            if any(merged != sum(written) for merged, _ in found):
                raise RuntimeError(
                    f"the files in {self._output.staging} have changed, or not every rank sees them all. Nothing was "
                    "published: run the job again, and no other with the same output"
                )
            self._publish(sorted(_StagedShard(*shard) for _, shards in found for shard in shards))
        ranks.gather()

    def _check_agreement(self) -> None:
        if self._ranks.world > 1:
            found = self._ranks.gather(digest(self._pieces.settings, self._pipe._node.fingerprint()))
            if other := next((rank for rank, theirs in enumerate(found) if theirs != found[0]), None):
                raise RuntimeError(
                    f"ranks 0 and {other} differ in their files, their options or the versions of their libraries: "
                    "give all the same. If they are separate runs, pass --alone"
                )
            self._ranks.gather()  # so that nothing is overwritten before that is known

    def _write_spool(self) -> int:
        """Encodes this rank's samples, and returns how many there were, good or bad."""
        options, positions, ranks = self._options, self._pieces.positions, self._ranks
        every_core = cores.usable() if ranks.world == 1 else default_workers()
        encoder = PieceEncoder(self._pieces.tail, self._pipe._schema, options.quality)
        total = len(positions) if positions is not None and self._pipe._indexed else None
        with (
            closing(SpoolWriter(self._folder, options.limits)) as writer,
            closing(EarlierRun(self._folder, options.on_error == "skip")) as earlier,
            closing(Workers(every_core if options.workers is None else options.workers)) as workers,
            closing(self._pieces.read(workers, options.workers is not None)) as pieces,
            progress("Writing shards" + " on rank 0" * (ranks.world > 1), total) as advance,
        ):
            for outcomes in workers.map(encoder.encode, encoder.tasks(pieces, earlier)):
                ranks.check()
                self._count([one.failure for one in outcomes if one.failure], len(outcomes))
                for entry, data, _ in outcomes:
                    writer.add(entry, data)
                if ranks.rank == 0:
                    advance(len(outcomes))
            writer.finish()
        return self._stats.images + self._stats.failures

    def _count(self, failures: Sequence[Failure], samples: int) -> None:
        self._stats.images += samples - len(failures)
        try:
            self._stats.add(failures, Costs())
        except Exception as error:
            if self._options.on_error == "raise":
                add_note(error, 'to leave bad samples out and list them, pass on_error="skip"')
            raise

    def _entries(self) -> Generator[Staged, None, None]:
        """The entries of all ranks, in order. Rank 0 notes what the index needs, and lists the bad ones."""
        output, is_first = self._output, self._ranks.rank == 0
        with open(output.staged(output.skipped) if is_first else os.devnull, "w") as skipped:
            for staged in in_order([output.spool(rank) for rank in range(self._ranks.world)]):
                if is_first:
                    self._note(staged, skipped)
                self._merged += 1
                yield staged

    def _note(self, staged: Staged, skipped: IO[str]) -> None:
        entry = staged.entry
        self._packing.add(entry.members)
        if entry.error is not None:
            key = f"{self._merged:09d}" if entry.key is None else entry.key
            print(json.dumps({"key": key, "error": entry.error}), file=skipped)
        if staged.path.parent != self._folder:  # max_errors is for all ranks together
            self._count([failure] if (failure := failure_of(entry)) else [], 1)

    def _stage_shards(self, entries: Iterator[Staged]) -> Iterator[_StagedShard]:
        """This rank's share of the set's shards."""
        for number, shard in enumerate(merged_shards(entries, self._options.limits)):
            self._ranks.check()
            if number % self._ranks.world != self._ranks.rank:
                continue
            if (staged := shard.staged) is not None:
                path, size, md5 = staged[0], staged[1].size, staged[1].md5
            else:
                size, md5 = shard.copy_to(path := self._folder / f"merged-{number}.tar")
            yield _StagedShard(number, str(path.relative_to(self._output.staging)), shard.samples, size, md5)

    def _publish(self, shards: Sequence[_StagedShard]) -> None:
        output = self._output
        if self._stats.failures and not shards:
            self._stats.give_up("finding no good sample")
        self._stats.finish()
        if not shards:
            raise ValueError(f"there is nothing to write: {self._pipe!r} has no samples")
        listed = [Shard(output.shard(one.number).name, one.samples, one.size, one.md5) for one in shards]
        with atomic_write(output.staged(output.index)) as file:
            file.write(dump_index(listed, self._pipe.categories, self._packing.packing))
        output.publish([output.staging / shard.path for shard in shards])


class _StagedShard(NamedTuple):
    number: int
    path: str  # within the staging folder, which the ranks may have mounted in different places
    samples: int
    size: int
    md5: str
