"""Puts the stages of `.cache()` into a pipe: around the stages whose work is worth keeping, in every branch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile

from pixelpipe.cache.images import ImageCache
from pixelpipe.cache.keys import Keys
from pixelpipe.cache.results import ResultCache
from pixelpipe.cache.segments import decoded_root
from pixelpipe.cache.signature import Signature
from pixelpipe.cache.store import DecodedStore
from pixelpipe.fields import KEY, LABEL
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.gather import Gather
from pixelpipe.sources.mosaic import Mosaic
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import PLAIN, Indexable
from pixelpipe.sources.streams import Prefix
from pixelpipe.stages.base import Stage
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.flat_map import FlatMap
from pixelpipe.stages.map import Map
from pixelpipe.stages.order import final_transform, may_precede
from pixelpipe.stages.select import ToTuple
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.sizes import parse_size


def cached(node: Node, dir: str | os.PathLike[str] | None, max_size: int | str | None, key: str | int | None) -> Node:
    """What `Pipe.cache` makes of a node."""
    if not isinstance(key, str | int | None):
        raise TypeError(f'key must be text or a whole number, such as "v1", not {key!r}')
    root = decoded_root(dir)
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"the cache {root} is a file: name a folder")
    if random := next(_random_in(node), None):
        raise ValueError(
            f".cache() cannot follow {random}, which is random: every epoch would get the first one's draws. "
            "Put .cache() before it, as in .transform(T.Resize(512)).cache().transform(augmentation)"
        )
    return _Builder(DecodedStore(root, None if max_size is None else parse_size(max_size, "max_size")), key).node(node)


def uncached(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """The stages as they would be with no `.cache()`."""
    for place in reversed(range(len(stages))):
        if isinstance(cache := stages[place], ImageCache):
            return (*cache.replaced, *stages[place + 1 :])
    return tuple(stages)


def after_cache(stages: Sequence[Stage], stage: Stage) -> tuple[Stage, ...]:
    """A transform draws and records what it would if no cache stood between it and the one before."""
    plain = uncached(stages)
    if not isinstance(stage, TransformStage) or (place := final_transform(plain)) is None:
        return (*stages, stage)
    last = plain[place]
    assert isinstance(last, TransformStage)
    stage = stage.continuing(last)
    if all(may_precede(between, last, ()) for between in plain[place + 1 :]):
        stage.number = last.number
        if stage.record and not last.record:
            stages = _recording(stages, last)
    return (*stages, stage)


def _recording(stages: Sequence[Stage], transform: TransformStage) -> list[Stage]:
    for place, stage in enumerate(stages):
        if isinstance(stage, ResultCache) and transform in stage.stages:
            recording = TransformStage(transform.schema, transform.transforms, transform.place, transform.number, True)
            inner = [recording if each is transform else each for each in stage.stages]
            return [*stages[:place], ResultCache(inner, stage.store, stage.keys), *stages[place + 1 :]]
    raise ValueError("record=True cannot see through this .cache(): pass it to the .transform before the cache as well")


class _Builder:
    def __init__(self, store: DecodedStore, key: str | int | None) -> None:
        self._store = store
        self._key = key

    def node(self, node: Node) -> Node:
        source, stages = node.source, list(node.stages)
        ending = [stages.pop()] if stages and isinstance(stages[-1], ToTuple) else []
        schema = ending[0].schema if ending else node.info.schema
        replaced, keys = uncached(stages), Keys(self._key)
        # What stands before an earlier cache is that one's.
        start = max((place + 1 for place, stage in enumerate(stages) if isinstance(stage, ImageCache)), default=0)
        done, stages = stages[:start], stages[start:]
        if not done and _is_dataset(source):
            assert isinstance(source, Indexable)
            self._needs_key(f"{source.info.name}, which runs your own code")
            stages.insert(0, Map(source.info.schema, source.data.__getitem__, None, None, 0))
            source, keys = _Positions(source.data, source.info.name), keys.for_dataset(source.data)
        elif not done and _only_hands_on(source) and any(map(_does_work, source.nodes)):
            shared = list(takewhile(lambda stage: stage.one_to_one, stages))
            source = source.over([self.node(Node(inner.source, (*inner.stages, *shared))) for inner in source.nodes])
            stages = stages[len(shared) :]
        for stage in stages:
            if _is_costly(stage) or isinstance(stage, Decode | FlatMap):
                for code in Signature(stage).foreign:
                    self._needs_key(f"{getattr(code, '__name__', type(code).__name__)} in {stage.text}")
        run: list[Stage] = []
        for stage in stages:
            if stage.one_to_one:
                run.append(stage)
                continue
            done += self._cached_run(run, keys)
            if isinstance(stage, FlatMap):  # how many samples it gives is not known, so it is its input that is kept
                done.append(ImageCache(stage.schema, self._store, keys, ()))
            done.append(stage)
            run = []
        return Node(
            source, (*done, *self._cached_run(run, keys), ImageCache(schema, self._store, keys, replaced), *ending)
        )

    def _cached_run(self, run: list[Stage], keys: Keys) -> list[Stage]:
        """One stage in place of those from the first costly one to the last. A later `.decode` must be in it too."""
        costly = [place for place, stage in enumerate(run) if _is_costly(stage)]
        if not costly:
            return run
        stop = len(run) if any(isinstance(stage, Decode) for stage in run[costly[0] :]) else costly[-1] + 1
        return [*run[: costly[0]], ResultCache(run[costly[0] : stop], self._store, keys), *run[stop:]]

    def _needs_key(self, what: str) -> None:
        if self._key is None:
            raise ValueError(
                f'.cache() cannot tell when the results of {what} change. Pass key="v1", and a new key whenever '
                "they do. The code must not be random"
            )


class _Positions(Indexable):
    """A dataset's indices, so that reading an item is a stage, which the cache can skip."""

    def _item(self, index: int) -> int:
        return index


def _is_costly(stage: Stage) -> bool:
    """The functions of our own readers and datasets are not: they leave files unread and masks undrawn."""
    if isinstance(stage, Map):
        module = str(getattr(stage.fn, "__module__", ""))
        return stage.field not in (KEY, LABEL) and not module.startswith(("pixelpipe.datasets.", "pixelpipe.readers."))
    return isinstance(stage, TransformStage)


def _is_dataset(source: Source | Stream) -> bool:
    return type(source) is Indexable and not isinstance(source.data, PLAIN)


def _only_hands_on(source: Source | Stream) -> bool:
    """Whether each of its samples is one of its nodes', unchanged."""
    return source.passes_fields and (isinstance(source, Gather | Prefix) or getattr(source, "hands_on", False))


def _does_work(node: Node) -> bool:
    if any(map(_is_costly, node.stages)) or _is_dataset(node.source):
        return True
    return _only_hands_on(node.source) and any(map(_does_work, node.source.nodes))


def _random_in(node: Node) -> Iterator[str]:
    for inner in node.source.nodes:
        yield from _random_in(inner)
    if isinstance(node.source, Mosaic):
        yield ".mosaic"
    if isinstance(node.source, Indexable):
        yield from Signature(getattr(node.source.data, "transform", None)).random
    for stage in node.stages:
        if isinstance(stage, Map) and stage.place is not None:
            yield f"{stage.text} with rng=True"
        elif _is_costly(stage) or isinstance(stage, FlatMap):
            yield from Signature(stage).random
