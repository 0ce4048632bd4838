"""Adding a stage to a node. Where a stage goes decides its key, so checkpoints depend on these rules."""

from __future__ import annotations

from collections.abc import Sequence

from pixelpipe.fields import KEY, LABEL
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import Stage, UserStage
from pixelpipe.stages.cache import Cache
from pixelpipe.stages.filter import Filter
from pixelpipe.stages.remembered import Remembered
from pixelpipe.stages.transform import Transform


def extended(node: Node, stage: Stage) -> Node:
    """Consecutive transforms become one, and a stage on a field that they leave alone goes before them."""
    stages, place = node.stages, final_transform(node.stages)
    if place is None:
        return Node(node.source, _after_cache(stages, stage))
    before, last, trailing = stages[:place], stages[place], stages[place + 1 :]
    assert isinstance(last, Transform)
    if isinstance(stage, Transform):
        stages = (*stages, stage.continuing(last)) if trailing else (*before, last.joined(stage))
    elif _may_precede(stage, last, trailing):
        stages = (*before, stage, last, *trailing)
    else:
        stages = (*stages, stage)
    return Node(node.source, stages)


def uncached(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """The stages as they would be with no `.cache()`."""
    for place in reversed(range(len(stages))):
        if isinstance(cache := stages[place], Cache):
            return (*cache.replaced, *stages[place + 1 :])
    return tuple(stages)


def _after_cache(stages: Sequence[Stage], stage: Stage) -> tuple[Stage, ...]:
    """A transform draws and records what it would if no cache stood between it and the one before."""
    plain = uncached(stages)
    if not isinstance(stage, Transform) or (place := final_transform(plain)) is None:
        return (*stages, stage)
    last = plain[place]
    assert isinstance(last, Transform)
    stage = stage.continuing(last)
    if all(_may_precede(between, last, ()) for between in plain[place + 1 :]):
        stage.number = last.number
        if stage.record and not last.record:
            stages = _recording(stages, last)
    return (*stages, stage)


def _recording(stages: Sequence[Stage], transform: Transform) -> list[Stage]:
    for place, stage in enumerate(stages):
        if isinstance(stage, Remembered) and transform in stage.stages:
            recording = Transform(transform.schema, transform.transforms, transform.place, transform.number, True)
            inner = [recording if each is transform else each for each in stage.stages]
            return [*stages[:place], Remembered(inner, stage.store, stage.key), *stages[place + 1 :]]
    raise ValueError("record=True cannot see through this .cache(): pass it to the .transform before the cache as well")


def final_transform(stages: Sequence[Stage]) -> int | None:
    """The place of a transform after which there are only functions of plain values, if there is one."""
    for place in reversed(range(len(stages))):
        stage = stages[place]
        if isinstance(stage, Transform):
            fields = [later.field for later in stages[place + 1 :] if isinstance(later, UserStage)]
            return None if stage.has_views and not {KEY, LABEL}.issuperset(fields) else place
        if not (isinstance(stage, UserStage) and stage.field is not None and stage.schema.kind(stage.field) == "value"):
            break
    return None


def _may_precede(stage: Stage, transform: Transform, trailing: Sequence[Stage]) -> bool:
    if not isinstance(stage, UserStage) or stage.field is None:
        return False
    # Any other field might become a mask in the user's function, which the transform would then move.
    plain = isinstance(stage, Filter) or stage.field in (KEY, LABEL)
    return plain and not any(other.writes(stage.field) for other in (transform, *trailing))
