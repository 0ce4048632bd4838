"""Puts the stages of `.cache()` into a pipe: around the stages whose work is worth keeping, in every branch."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile

from pixelpipe.cache.images import ImageCache
from pixelpipe.cache.keys import Keys, refuse_if_random, require_key
from pixelpipe.cache.results import ResultCache
from pixelpipe.cache.segments import decoded_root
from pixelpipe.cache.signature import Signature
from pixelpipe.cache.store import DecodedStore
from pixelpipe.cache.user_state import UserState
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
from pixelpipe.transforms import ClampBoundingBoxes, Resize, SanitizeBoundingBoxes, SetClampingMode
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.eager.annotations import VISIBLE
from pixelpipe.transforms.fused.dry_run import may_move_pixels
from pixelpipe.transforms.steps import flatten


def cached(node: Node, dir: str | os.PathLike[str] | None, max_size: int | str | None, key: str | int | None) -> Node:
    """What `Pipe.cache` makes of a node."""
    if not isinstance(key, str | int | None):
        raise TypeError(f'key must be text or a whole number, such as "v1", not {key!r}')
    root = decoded_root(dir)
    if root.exists() and not root.is_dir():
        raise NotADirectoryError(f"the cache {root} is a file: name a folder")
    refuse_if_random(_random_in(node))
    return _Builder(DecodedStore(root, None if max_size is None else parse_size(max_size, "max_size")), key).node(node)


def uncached(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """The stages as they would be with no `.cache()`."""
    for place in reversed(range(len(stages))):
        if isinstance(cache := stages[place], ImageCache):
            return (*cache.replaced, *stages[place + 1 :])
    return tuple(stages)


def without_cache(node: Node, outer: Sequence[Stage] = ()) -> Node:
    """The node as it would be with no `.cache()`, which may have moved `outer` stages into its branches."""
    stages, source = [stage for stage in uncached(node.stages) if stage not in outer], node.source
    if isinstance(source, _Positions):
        source = source.dataset
    elif source.nodes:
        source = source.over([without_cache(inner, (*stages, *outer)) for inner in source.nodes])
    return Node(source, stages)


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
        _refuse_if_linked(last, stage)
        if stage.record and not last.record:
            stages = _recording(stages, last)
    return (*stages, stage)


def _refuse_if_linked(before: TransformStage, after: TransformStage) -> None:
    """Refuses a cache between two transforms whose steps depend on each other, and so need to be in one call."""
    steps, declared = [step.transform for step in flatten(before.chain)], after.chain._declared()
    modes = [step for step in before.chain.modules() if isinstance(step, SetClampingMode)]
    names = after.schema.names
    has_boxes = names is None or any(declared.get(name, after.schema.kind(name)) == "boxes" for name in names)
    if has_boxes and VISIBLE in declared and any(map(_may_cut, steps)):
        link = "min_visibility cannot tell how much of a box was cut away before .cache()"
    elif has_boxes and modes and modes[-1].clamping_mode is None:
        link = "SetClampingMode(None) does not reach the transform after .cache()"
    elif new := [name for name, kind in declared.items() if name != VISIBLE and after.schema.kind(name) != kind]:
        raise ValueError(
            f"the transform before .cache() has not moved {new[0]!r}, since only a later one declares it: "
            f"put .declare({new[0]}={declared[new[0]]!r}) before both"
        )
    else:
        return
    raise ValueError(f"{link}: put both transforms on the same side of it")


def _may_cut(step: Transform) -> bool:
    clamps = isinstance(step, ClampBoundingBoxes | SanitizeBoundingBoxes)
    return clamps or (type(step) is not Resize and may_move_pixels(step))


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
        replaced, code = uncached(stages), list[object]()
        # What stands before an earlier cache is that one's.
        start = max((place + 1 for place, stage in enumerate(stages) if isinstance(stage, ImageCache)), default=0)
        done, stages = stages[:start], stages[start:]
        if not done and _is_dataset(source):
            assert isinstance(source, Indexable)
            require_key(self._key, [source.data.__getitem__], source.info.name)
            stages.insert(0, Map(source.info.schema, source.data.__getitem__, None, None, 0))
            stages[0].text = source.info.name
            source = _Positions(source)
        elif not done and _only_hands_on(source) and any(map(_does_work, source.nodes)):
            shared = list(takewhile(lambda stage: stage.one_to_one, stages))
            source = source.over([self.node(Node(inner.source, (*inner.stages, *shared))) for inner in source.nodes])
            stages = stages[len(shared) :]
        decoders = list(_foreign_decoders(Node(source, (*done, *stages))))
        for stage, decoder in decoders:
            require_key(self._key, [decoder], stage.text)
        for stage in stages:
            if _is_costly(stage) or isinstance(stage, FlatMap):
                require_key(self._key, foreign := Signature(stage).foreign, stage.text)
                code += foreign if stage.one_to_one else []
        keys = Keys(self._key, UserState([*code, *(decoder for _, decoder in decoders)]))
        run: list[Stage] = []
        for stage in stages:
            if stage.one_to_one:
                run.append(stage)
                continue
            done += self._cached_run(run, keys)
            if isinstance(stage, FlatMap):  # how many samples it gives is not known, so it is its input that is kept
                done.append(ImageCache(stage.schema, self._store, keys, (), bool(decoders)))
            done.append(stage)
            run = []
        last = ImageCache(schema, self._store, keys, replaced, bool(decoders))
        return Node(source, (*done, *self._cached_run(run, keys), last, *ending))

    def _cached_run(self, run: list[Stage], keys: Keys) -> list[Stage]:
        """One stage in place of those from the first costly one to the last. A later `.decode` must be in it too."""
        costly = [place for place, stage in enumerate(run) if _is_costly(stage)]
        if not costly:
            return run
        stop = len(run) if any(isinstance(stage, Decode) for stage in run[costly[0] :]) else costly[-1] + 1
        return [*run[: costly[0]], ResultCache(run[costly[0] : stop], self._store, keys), *run[stop:]]


class _Positions(Indexable):
    """A dataset's indices, so that reading an item is a stage, which the cache can skip."""

    def __init__(self, dataset: Indexable) -> None:
        super().__init__(dataset.data, dataset.info.name)
        self.dataset = dataset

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


def _foreign_decoders(node: Node) -> Iterator[tuple[Stage, object]]:
    """Each `.decode` in any branch that was given the user's function, with that function."""
    for inner in node.source.nodes:
        yield from _foreign_decoders(inner)
    for stage in node.stages:
        if isinstance(stage, Decode):
            yield from ((stage, code) for code in Signature(stage).foreign)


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
