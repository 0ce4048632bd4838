"""Leaving a pipe's last float steps undone, so that bytes are what is sent to a device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pixelpipe.fields import Sample
from pixelpipe.order.keys import fold
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import UserStage
from pixelpipe.stages.select import Select, ToTuple
from pixelpipe.stages.transform import BatchSteps, TransformStage
from pixelpipe.types import Ints


@dataclass(frozen=True)
class Conversion:
    """The steps that were left undone, for a batch and its samples' keys. A batch that is a tuple has `names`."""

    endings: Mapping[str, BatchSteps]
    place: int  # the child of each key that the transform takes
    names: Sequence[str]

    def __call__(self, batch: tuple[Any, ...] | Sample, keys: Ints) -> tuple[object, ...] | Sample:
        keys = fold(keys, self.place)

        def finished(name: str, value: Any) -> object:
            return self.endings[name](value, keys) if name in self.endings else value

        if isinstance(batch, tuple):
            return tuple(map(finished, self.names, batch))
        return {name: finished(name, value) for name, value in batch.items()}


def without_conversion(node: Node) -> tuple[Node, Conversion | None]:
    names: Sequence[str] = ()
    mapped: set[str | None] = set()  # the fields that the user's functions get afterwards
    for place in reversed(range(node.filter_stages, len(node.stages))):
        stage = node.stages[place]
        if isinstance(stage, TransformStage):
            head, endings = stage.without_endings()
            if not endings or not mapped.isdisjoint(endings):
                break
            stages = (*node.stages[:place], head, *node.stages[place + 1 :])
            return Node(node.source, stages), Conversion(endings, stage.place, names)
        if isinstance(stage, ToTuple):
            names = stage.names
        elif isinstance(stage, UserStage) and not stage.reads_image:
            mapped.add(stage.field)
        elif type(stage) is not Select:
            break
    return node, None
