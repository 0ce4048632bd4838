"""The plan for a stream. Its batches are known only once it is read, so progress is a cursor for each rank."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.loader.assembly import SUBSTITUTES, Assembler, Batches, Job, Substitutes, from_source
from pixelpipe.loader.datasets import sources_in
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.rank_store import RankStore, has_process_group
from pixelpipe.loader.state import FIXED_WITHIN_AN_EPOCH, Cursor, Progress, State
from pixelpipe.loader.stream_batches import PausedStream, StreamOrder, StreamWorkers
from pixelpipe.loader.stream_end import end_together
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.blocks import AlreadyRead
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Iterated
from pixelpipe.sources.streams import Chained, Shuffled
from pixelpipe.stages.flat_map import FlatMap

_BOOKMARKED = 3  # epochs


@dataclass(eq=False)
class StreamPlan(EpochPlan):
    """A stream *continues* if each short epoch goes on where the last stopped. A rank can find that place by counting
    samples, which reads them; bookmarks and the paused stream only save it that time."""

    _bookmarks: dict[tuple[StreamOrder, int], dict[int, Cursor]] = field(default_factory=dict)  # by step, and by rank
    _published: set[int] = field(default_factory=set)  # the epochs whose start this rank has told the others
    _paused: PausedStream = field(default_factory=PausedStream)
    _compared: set[int] = field(default_factory=set)  # the iterables that are known to be alike on all ranks

    def __post_init__(self) -> None:
        super().__post_init__()
        options, rules, endless = self.options, self.rules, self.options.steps_per_epoch is not None
        # Whether short epochs would never reach some samples, if each started from the top.
        self._could_miss_samples = endless and not (options.shuffle and options.node.source.shuffles_whole)
        self._since: int | None = None  # if it continues, the epoch in which it began
        if self._could_miss_samples and rules.continues_streams:
            since = self.restored.get("since") or 0
            self._since = since if since <= self.epoch else 0
        mix = rules.mixes_streams and options.shuffle and _comes_in_runs(options.node)
        share = Share(
            self.ranks.rank,
            self.ranks.world,
            shuffle=options.shuffle,
            window=self.window,
            run_ahead=True,
            endless=endless,
            mix=mix,
            by_shard=rules.sorts_by_shard,
            number=0 if self._advances else None,
        )
        first_epoch = self.epoch if self._since is None else self._since
        self._order = StreamOrder(share, self.seed, first_epoch, options.batch_size, options.drop_last)

    @property
    def length(self) -> int:
        if self.options.as_dataloader:
            raise TypeError("a Loader of an IterableDataset has no len(): pass steps_per_epoch, or use pp.DataLoader")
        return len(self.options.node.samples("len() without steps_per_epoch"))  # which says why there is none

    def batches(self, start: Progress, assembler: Assembler) -> Batches:
        ranks = self.ranks
        if (
            ranks.world > 1
            and has_process_group()
            and not (ranks.connected or ranks.given or self.options.steps_per_epoch)
        ):
            raise ValueError(
                "ranks that hold parts of one model cannot agree on where a stream ends: pass steps_per_epoch"
            )
        # Another rank's state has no cursor for this one, which then counts its way to the same step.
        cursor = self._cursors_at(start).get(self.ranks.rank, Cursor(taken=start.position * self.options.batch_size))
        jobs = self._jobs(StreamWorkers(assembler), cursor, start.position)
        with self._comparing_iterables(), closing(assembler.run(jobs, may_block=True)) as batches:
            yield from end_together(batches) if self.ranks.has_peers and not self.options.steps_per_epoch else batches

    def describe(self) -> Iterator[str]:
        if self._order.share.mix:
            yield "  shuffled again after the last filter or flat_map"
        if self._since is not None:
            yield "  each epoch goes on where the last stopped"

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        if self.ranks.world > 1 and not self.ranks.connected and self.options.steps_per_epoch is None:
            yield (
                "ranks may take different numbers of steps through this stream, with no process group to agree in: "
                "initialise torch.distributed, or pass steps_per_epoch"
            )

    def save(self, progress: Progress) -> State:
        if self._since is not None:
            self._fetch_bookmarks()
        return super().save(replace(progress, cursors=self._cursors_at(progress)))

    def restore(self, state: State, progress: Progress) -> EpochPlan:
        plan = super().restore(state, progress)
        assert isinstance(plan, StreamPlan)
        self._bookmarks.clear()
        if self._could_miss_samples and not plan.rules.continues_streams:
            warnings.warn(
                "this state keeps the order of pixelpipe 0.1.0, in which each epoch of this stream starts from the top "
                "and may never reach its end: to go on through it, call set_epoch in place of load_state_dict",
                stacklevel=4,
            )
        settings = plan._settings()
        if any(state.get(name) != settings[name] for name in FIXED_WITHIN_AN_EPOCH):
            return replace(plan, restored=state | {"since": self.epoch})  # the shares have changed, so it starts anew
        plan._add_bookmark(progress)
        return plan

    def bookmark(self, progress: Progress) -> None:
        """At an epoch's end it tells the other ranks too, since a checkpoint may hold only one rank's state."""
        self._add_bookmark(progress)
        rank, ended = self.ranks.rank, self._since is not None and progress.position == self.options.steps_per_epoch
        if ended and rank in progress.cursors and self.ranks.has_peers and (store := RankStore.of_job()) is not None:
            store.write(self._store_key(self.epoch + 1, rank), progress.cursors[rank])
            self._published.add(self.epoch + 1)

    @contextmanager
    def _comparing_iterables(self) -> Iterator[None]:
        """An iterable that takes its rank's share by itself would be shared out a second time."""
        store = RankStore.of_job() if self.ranks.world > 1 and not self.ranks.given else None

        def compare(number: int, name: str, items: str) -> None:
            if store is not None and items != store.agree(f"{self.options.shared_name}/items/{number}", items):
                raise ValueError(
                    f"{name} begins with other items on another rank. If it takes each rank's share by itself, pass "
                    "rank=0, world_size=1. If it gives the same samples in the same order on all ranks, pass their "
                    "own rank and world_size"
                )
            self._compared.add(number)

        found = [source for source in sources_in(self.options.node) if isinstance(source, Iterated)] if store else []
        for number, source in enumerate(found):
            source.compare = None if number in self._compared else partial(compare, number, source.info.name)
        try:
            yield
        finally:
            for source in found:
                source.compare = None

    def _jobs(self, workers: StreamWorkers, cursor: Cursor, done: int) -> Generator[Job, None, None]:
        limit, rank, replaces = self.options.steps_per_epoch, self.ranks.rank, workers.assembler.replaces
        # Batches to look ahead: for substitutes, or else to know which is the last.
        ahead = -(-SUBSTITUTES // self.options.batch_size) if replaces else int(limit is None)
        reserve, previous = cache(partial(workers.first_samples, self._order)), None
        batcher = self._paused.resume(workers, self._order, cursor)
        with ExitStack() as stack:
            stack.callback(batcher.close)
            for step in itertools.count(done + 1):
                if (chunk := batcher.take(ahead)) is None:
                    return
                last = not batcher.coming if limit is None else step >= limit
                if last and self._since is not None:
                    self._paused.keep(batcher)
                    stack.pop_all()
                substitutes: Substitutes = from_source
                if replaces:
                    substitutes = partial(_substitutes, previous, [batch for batch, _ in batcher.coming], reserve)
                source = AlreadyRead(workers.stats.origin, chunk, len(chunk))
                after = Progress(self.epoch, step, {rank: batcher.cursor})
                yield Job(source, chunk.slots, chunk.keys, after, last, substitutes)
                if last:
                    return
                previous = None if self.rules.substitutes_follow else source

    def _add_bookmark(self, progress: Progress) -> None:
        if self._since is not None and progress.cursors:
            key = self._order, self._step(progress)
            self._bookmarks[key] = {**self._bookmarks.pop(key, {}), **progress.cursors}
            for oldest in list(self._bookmarks)[: -2 * _BOOKMARKED]:
                del self._bookmarks[oldest]

    def _fetch_bookmarks(self) -> None:
        """Adds the latest start of an epoch that all ranks have published."""
        if not self._published or not self.ranks.connected or (store := RankStore.of_job()) is None:
            return
        ranks = range(self.ranks.world)
        for epoch in range(self.epoch, max(0, self.epoch - _BOOKMARKED), -1):
            if len(self._bookmarks.get((self._order, self._step(Progress(epoch))), ())) == len(ranks):
                return
            if found := store.read([self._store_key(epoch, rank) for rank in ranks]):
                return self._add_bookmark(Progress(epoch, 0, {rank: Cursor(*found[rank]) for rank in ranks}))

    def _cursors_at(self, progress: Progress) -> dict[int, Cursor]:
        """Its cursors. A rank that it lacks gets one that counts on from the nearest bookmark, or from the top."""
        cursors: dict[int, Cursor] = {}
        if self._since is not None:
            now, top = self._step(progress), (self._step(Progress(self._since)), {self.ranks.rank: Cursor()})
            marks = {step: it for (order, step), it in self._bookmarks.items() if order == self._order and step <= now}
            for step, mark in [top, *sorted(marks.items())]:
                skipped = (now - step) * self.options.batch_size
                cursors |= {rank: cursor._replace(taken=cursor.taken + skipped) for rank, cursor in mark.items()}
        return {**cursors, **progress.cursors}

    def _step(self, progress: Progress) -> int:
        """The steps since the start of epoch 0."""
        return progress.epoch * (self.options.steps_per_epoch or 0) + progress.position

    def _store_key(self, epoch: int, rank: int) -> str:
        return f"cursor/{self.options.shared_name}/{self._since}/{epoch}/{rank}"

    def _settings(self) -> State:
        options, source = self.options, self.options.node.source
        return super()._settings() | {
            "window": self.window if isinstance(source, Stream) or source.info.shard_sizes is not None else None,
            "world_size": self.ranks.world,
            "batch_size": options.batch_size,
            "since": self._since,
            "steps": None if self._since is None else options.steps_per_epoch,
        }


def _comes_in_runs(node: Node) -> bool:
    """Whether alike samples follow each other even if its source is shuffled: those of one item, or of one part."""
    if any(isinstance(stage, FlatMap) for stage in node.stages) or type(node.source) is Chained:
        return True
    return type(node.source) is Shuffled and _comes_in_runs(node.source.nodes[0])


def _substitutes(
    previous: Source | None, following: list[Chunk], reserve: Callable[[], list[Chunk]], job: Job, slot: int
) -> Iterator[tuple[Source, int]]:
    """From the batch itself and any `previous` one, then from those that follow, then from the top of the stream."""

    def rows(chunks: list[Chunk]) -> Iterator[tuple[Source, int]]:
        for chunk in chunks:
            yield from zip(itertools.repeat(AlreadyRead(job.source.info.name, chunk, len(chunk))), range(len(chunk)))

    half = SUBSTITUTES if previous is None else SUBSTITUTES // 2
    yield from from_source(job, slot, half)
    if previous is not None:
        yield from ((previous, job.choose(slot, attempt, len(previous))) for attempt in range(half, SUBSTITUTES))
    yield from rows(following)
    yield from rows(reserve())
