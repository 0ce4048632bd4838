"""Settling a Loader's schedule from its arguments, the job and a restored state, and describing it in a state."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pixelpipe.loader import state as states
from pixelpipe.loader.board import Board, numbered
from pixelpipe.loader.bookmarks import Bookmarks
from pixelpipe.loader.choice import Choice, optional
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.state import Progress
from pixelpipe.loader.topology import Place, default_lanes, find_place
from pixelpipe.pipes.subset import whole_number
from pixelpipe.sources.base import Source, Stream, digest
from pixelpipe.sources.node import Node
from pixelpipe.sources.shard_order import revisits
from pixelpipe.sources.streams import Chained, Shuffled
from pixelpipe.stages.flat_map import FlatMap

_WINDOW, _WINDOW_IN_ORDER = 8, 4  # shards; docs/training.md has the measurements behind the first


class Scheduler:
    def __init__(
        self,
        node: Node,
        choice: Choice,
        *,
        seed: int,
        generator: torch.Generator | None,
        window: int | None,
        lanes: int | None,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        self.node, self.choice = node, choice
        self._seed = whole_number("seed", seed, -math.inf)
        self._generator_seed = None if generator is None or seed else generator.initial_seed()
        self._given = {"window": optional("window", window, 1), "lanes": optional("lanes", lanes, 1)}
        self._ranks = _ranks(rank, world_size, None if choice.sampling is None else choice.sampling.ranks)
        self._restored: Mapping[str, Any] = {}
        self._latest: Schedule | None = None
        self._length: tuple[Schedule, int, int] | None = None
        self.bookmarks = Bookmarks()

    def schedule(self, epoch: int) -> Schedule:
        """Ranks are looked up each time, since a framework may start them after the Loader is made."""
        place, choice, restored = find_place(*self._ranks), self.choice, self._restored
        edition = (restored.get("edition") or 1) if restored else states.EDITION
        window = self._given["window"] or restored.get("window") or (_WINDOW if choice.shuffle else _WINDOW_IN_ORDER)
        lanes, run, since = 1, None, None
        if self._sharded and self.node.indexed and choice.sampling is None and choice.groups is None:
            lanes = self._given["lanes"] or restored.get("lanes") or default_lanes(place)
        if choice.groups is not None:
            kept = restored.get("epoch") == epoch and restored["position"] and choice.steps_per_epoch is None
            run = (restored.get("run") if kept else None) or choice.batch_size * self._dealt_to(place)
        if edition > 1 and self._has_tail:
            since = restored.get("since") or 0
            since = since if since <= epoch else 0
        mix = edition > 1 and choice.shuffle and not self.node.indexed and _comes_in_runs(self.node)
        schedule = Schedule(choice, self._seed_at(place), place, window, lanes, edition, run, since, mix)
        self._latest = self._latest if schedule == self._latest else schedule  # with what it has worked out
        assert self._latest is not None
        return self._latest

    def length(self, epoch: int) -> int:
        """This rank's steps in a whole epoch. Scripts ask at every step, so the answer is kept."""
        if self.choice.steps_per_epoch is not None:
            return self.choice.steps_per_epoch
        source, schedule = self.node.samples("len() without steps_per_epoch"), self.schedule(epoch)
        if self._length is None or self._length[:2] != (schedule, epoch):
            self._length = schedule, epoch, schedule.length(source, epoch)
        return self._length[2]

    def save(self, progress: Progress) -> dict[str, Any]:
        schedule = self.schedule(progress.epoch)
        progress = self.bookmarks.locate(schedule, progress, all_ranks=True)
        return states.save(progress, self._settings(schedule) | self._drawn(schedule, progress))

    def restore(self, state: Mapping[str, Any]) -> Progress:
        progress, before = states.parse(state), self._restored
        self._restored = dict(state)
        try:
            schedule = self.schedule(progress.epoch)
            settings = self._settings(schedule)
            if self.choice.steps_per_epoch is None:
                del settings["run"]  # it may change from one epoch to the next
            states.check(state, settings, between_epochs=progress.position == 0)
            states.check(state, self._drawn(schedule, progress), between_epochs=False)
        except BaseException:
            self._restored = before
            raise
        self.bookmarks.clear()
        if any(state.get(name) != settings.get(name) for name in states.FIXED_WITHIN_AN_EPOCH):
            self._restored = {**state, "since": progress.epoch}  # the shares are others now, so the stream starts anew
        else:
            self.bookmarks.note(schedule, progress)
        if schedule.edition == 1 and self._has_tail:
            warnings.warn(
                "this state keeps the order of pixelpipe 0.1.0, in which each epoch of this stream starts from the top "
                "and may never reach its end: to go on through it, call set_epoch in place of load_state_dict",
                stacklevel=3,
            )
        return progress if progress.position else Progress(progress.epoch)

    def ended(self, schedule: Schedule, progress: Progress) -> None:
        """An epoch's last batch is being handed out."""
        self.bookmarks.note(schedule, progress)
        if schedule.since is not None and schedule.place.in_company:
            self.bookmarks.publish(schedule, progress, self._name)

    def describe(self) -> Iterator[str]:
        choice, schedule = self.choice, self.schedule(0) if not self.node.indexed else None
        if choice.sampling is not None:
            shared = (
                "which takes this rank's share by itself" if choice.sampling.shards_itself else "alike on all ranks"
            )
            yield f"  in the order of {choice.sampling.name}, {shared}"
        if choice.groups is not None:
            yield f"  each batch from one of {choice.groups.max(initial=-1) + 1:,} groups"
        if schedule is not None and schedule.mix:
            yield "  shuffled again after the last filter or flat_map"
        if schedule is not None and schedule.since is not None:
            yield "  each epoch goes on where the last stopped"

    def doubts(self, schedule: Schedule, start: Progress) -> Iterator[str]:
        """What may not be as the user thinks."""
        place, choice = schedule.place, self.choice
        if place.doubt is not None:
            yield place.doubt
        if not self.node.indexed and place.world > 1 and not place.connected and choice.steps_per_epoch is None:
            yield (
                "ranks may take different numbers of steps through this stream, with no process group to agree in: "
                "initialise torch.distributed, or pass steps_per_epoch"
            )
        if self._generator_seed not in (None, schedule.seed):
            yield "generator= is not used on several ranks, which must all have one seed: pass seed= instead"
        if choice.sampling is not None and self._sharded:
            yield (
                "a sampler takes samples from remote shards in any order, so each batch may download many shards: "
                "use shuffle=True, weights= or .subset, which read them a few at a time"
            )
        if choice.sampling is None and not (choice.shuffle and schedule.edition > 1) and self._scattered:
            yield (
                "this subset takes its samples from remote shards in a random order, so unless they are cached each "
                "shard is downloaded many times: sort its indices, or use .split"
            )
        if place.in_company and self._drawn_apart(schedule, start):
            yield (
                "the sampler gives other indices on another rank, so the Loader, which shares them out, will lose and "
                "repeat samples. If it takes each rank's share by itself, pass rank=0, world_size=1"
            )
        if choice.groups is not None and (choice.drop_last or choice.steps_per_epoch) and schedule.run:
            sizes = np.bincount(choice.groups)
            if len(small := sizes[sizes < schedule.run]):
                yield (
                    f"{len(small)} groups, with {small.sum()} samples in all, cannot fill a batch of {schedule.run} "
                    "and are never loaded: merge them with others, or leave out drop_last and steps_per_epoch"
                )

    def _drawn_apart(self, schedule: Schedule, start: Progress) -> bool:
        drawn, board = schedule.drawn(self.node, Progress(start.epoch, 1)), Board.of_job()
        return drawn is not None and board is not None and board.agree(f"{self._name}/{start.epoch}", drawn) != drawn

    @cached_property
    def _name(self) -> str:
        """The same on all ranks, for notes on the board."""
        choice = self.choice
        return numbered(
            digest(self._fingerprints, self._seed, choice.shuffle, choice.batch_size, choice.steps_per_epoch)
        )

    def _dealt_to(self, place: Place) -> int:
        return 1 if self.choice.sampling is not None and self.choice.sampling.shards_itself else place.world

    def _seed_at(self, place: Place) -> int:
        """Ranks often seed their generators apart, and would then lose samples between them."""
        if self._generator_seed is None:
            return self._seed
        if place.world > 1 or self._restored.get("seed") == self._seed:
            return int(self._restored.get("seed", self._seed))
        return self._generator_seed

    @cached_property
    def _sharded(self) -> bool:
        return isinstance(self.node.source, Stream) or self.node.source.info.shard_sizes is not None

    @cached_property
    def _scattered(self) -> bool:
        """Whether reading in order would come back to shards more often than it would start new ones."""
        source = self.node.source
        if not isinstance(source, Source) or source.info.shard_sizes is None:
            return False
        return 2 * revisits(source) > len(source.info.shard_sizes)

    @cached_property
    def _has_tail(self) -> bool:
        """Whether short epochs of this stream could miss some samples for good, if each started from the top."""
        anywhere = self.choice.shuffle and self.node.source.shuffles_whole
        return not self.node.indexed and self.choice.steps_per_epoch is not None and not anywhere

    @cached_property
    def _fingerprints(self) -> dict[str, Any]:
        data, choice = self.node.source.fingerprint(), self.choice
        sifting = [type(stage).__name__ for stage in self.node.stages if not stage.one_to_one]
        return {
            "data": digest(data, *sifting) if sifting else data,
            "weights": None if choice.bounds is None else digest(choice.bounds),
            "sampler": None if choice.sampling is None else choice.sampling.name,
            "groups": None if choice.groups is None else digest(choice.groups),
        }

    def _settings(self, schedule: Schedule) -> dict[str, Any]:
        indexed, choice = self.node.indexed, self.choice
        by_rank = not indexed or schedule.dealt is not schedule.place
        return {
            "seed": schedule.seed,
            "shuffle": choice.shuffle,
            "samples": len(self.node) if indexed else None,
            **self._fingerprints,
            "epoch_samples": schedule.epoch_samples if indexed else None,
            "window": schedule.window if self._sharded else None,
            "lanes": schedule.lanes if self._sharded and indexed else None,
            "world_size": schedule.place.world if by_rank else None,
            "batch_size": None if indexed else choice.batch_size,
            "edition": schedule.edition if schedule.edition > 1 else None,
            "run": schedule.run,
            "since": schedule.since,
            "steps": None if schedule.since is None else choice.steps_per_epoch,
        }

    def _drawn(self, schedule: Schedule, progress: Progress) -> dict[str, Any]:
        return {"drawn": schedule.drawn(self.node, progress)}


def _ranks(rank: int | None, world: int | None, sampler: tuple[int, int] | None) -> tuple[int | None, int | None]:
    given = optional("rank", rank, 0), optional("world_size", world, 1)
    if (rank is None) != (world is None) or (rank or 0) >= (world or 1):
        raise ValueError(f"give both rank and world_size, with rank the smaller: not {rank} and {world}")
    if sampler is not None and given not in ((None, None), (0, 1), sampler):
        raise ValueError(f"the sampler is rank {sampler[0]} of {sampler[1]}, not {rank} of {world}: leave those out")
    return sampler or given


def _comes_in_runs(node: Node) -> bool:
    """Whether alike samples follow each other even if its source is shuffled: those of one item, or of one part."""
    if any(isinstance(stage, FlatMap) for stage in node.stages) or type(node.source) is Chained:
        return True
    return type(node.source) is Shuffled and _comes_in_runs(node.source.nodes[0])
