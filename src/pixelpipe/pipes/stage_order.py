"""Adding a stage to a node."""

from __future__ import annotations

from pixelpipe.cache.placement import after_cache
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import Stage
from pixelpipe.stages.order import final_transform, may_precede
from pixelpipe.stages.transform import TransformStage


def extended(node: Node, stage: Stage) -> Node:
    """Consecutive transforms become one, and a stage on a field that they leave alone goes before them."""
    stages, place = node.stages, final_transform(node.stages)
    if place is None:
        return Node(node.source, after_cache(stages, stage))
    before, last, trailing = stages[:place], stages[place], stages[place + 1 :]
    assert isinstance(last, TransformStage)
    if isinstance(stage, TransformStage):
        stages = (*stages, stage.continuing(last)) if trailing else (*before, last.joined(stage))
    elif may_precede(stage, last, trailing):
        stages = (*before, stage, last, *trailing)
    else:
        stages = (*stages, stage)
    return Node(node.source, stages)
