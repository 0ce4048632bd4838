"""`Plan`: how a pipe is run, worked out once through all of its branches."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch

from pixelpipe.cache.results import ResultCache
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.fields import IMAGE
from pixelpipe.pipes.device_conversion import without_conversion
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.blocks import CHUNK, COSTLY_CHUNK, SMALL_CHUNK
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import Stage
from pixelpipe.stages.branches import Branches, Tag
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.runner import StageRunner, needed_by
from pixelpipe.stages.transform import TransformStage
from pixelpipe.transforms.fused.rasters import FieldSpec
from pixelpipe.types import Ints

_DEEP_IMAGE = (FieldSpec(IMAGE, "image", 3, torch.uint16),)


class Plan:
    """`pruned` is the pipe without the work that nothing uses, and `node` is that as it is run.

    For a stream, `filtering` settles which samples there are, and `finishing` is the rest, to be run on whole batches.
    With `as_bytes`, a final conversion to floats is left undone, and is in `conversion`.
    """

    def __init__(self, node: Node, as_bytes: bool = False) -> None:
        self.schema = node.info.schema
        self.pruned = _pruned(node, None)
        whole, self.conversion = without_conversion(self.pruned) if as_bytes else (self.pruned, None)
        self.node = _hoisted(whole)
        cut = self.node.filter_stages
        self.finishing = Node(self.node.source, self.node.stages[cut:])
        self.filtering = Node(self.node.source, self.node.stages[:cut], self.finishing.run.needed)

    def make(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, context: Context) -> Chunk:
        """With `slots` in a batch, the finished samples. Without, those of a block of `filtering`, as they are."""
        started = time.perf_counter()
        if slots is None:
            chunk = source.read(indices, keys, context._replace(wanted=self.filtering.wanted))
        else:
            chunk = self.finishing.on(source).read(indices, keys, context.within(slots)).renumber(slots)
        finished = time.perf_counter()
        chunk.costs.spent("source", max(0.0, finished - started - sum(chunk.costs.seconds.values())))
        if slots is not None:
            chunk.resolve(chunk.columns)
            chunk.costs.spent("other decoding", time.perf_counter() - finished)
        return chunk

    @cached_property
    def piece_size(self) -> int:
        """Large where Python's work per chunk matters, and small where a chunk may hold whole decoded images."""
        found = list(transforms_in(self.pruned))
        if any(_runs_in_python(before, stage) for before, stage in found):
            return COSTLY_CHUNK
        if self.pruned.info.small:
            return SMALL_CHUNK
        firsts = [before for before, _ in found if not any(transforms_in(before))]
        return CHUNK if firsts and all(decoding_of(before) is True for before in firsts) else COSTLY_CHUNK


def transforms_in(node: Node) -> Iterator[tuple[Node, TransformStage]]:
    """Each transform in any branch, with what comes before it."""
    for inner in node.source.nodes:
        yield from transforms_in(inner)
    for place, stage in enumerate(node.stages):
        if isinstance(stage, TransformStage):
            yield Node(node.source, node.stages[:place]), stage


def _runs_in_python(before: Node, stage: TransformStage) -> bool:
    """Whether it has unfused steps. Some are fused only for 8-bit RGB and grey, which its images may not be."""
    fusion = stage.driver.native_part().fusion
    return bool(fusion.unfused_names or (_may_be_deep(before) and fusion.plan_for(_DEEP_IMAGE).unfused_names))


def _may_be_deep(node: Node) -> bool:
    options = [stage.decoder.options for stage in node.stages if isinstance(stage, Decode)]
    if not options:
        return any(map(_may_be_deep, node.source.nodes))
    return options[-1].bits is None or options[-1].color not in ("RGB", "L")


def decoding_of(node: Node) -> Stage | bool:
    """True if its images are still files for the core to decode; or the stage that ended that; or False."""
    inner = [decoding_of(part) for part in node.source.nodes]
    state = next((found for found in inner if isinstance(found, Stage)), bool(inner) and all(inner))
    for stage in node.stages:
        if isinstance(stage, Decode):
            state = stage.decoder.fuses or stage
        elif state is True and stage.reads_image and not _is_mapped_after(stage):
            state = stage
    return state


def _is_mapped_after(stage: Stage) -> bool:
    """Images in the cache take no more memory than files. The user's code may make ones that it cannot hold."""
    return isinstance(stage, ResultCache) and not stage.has_foreign_code


def _pruned(node: Node, wanted: Wanted) -> Node:
    kept: list[Stage] = []
    needed = wanted
    for stage in reversed(node.stages):
        if needed is None or not stage.one_to_one or any(map(stage.writes, needed)):
            kept.insert(0, stage)
            needed = needed_by(stage, needed)
    source = node.source
    if source.nodes:
        source = source.over([_pruned(inner, needed if source.passes_fields else None) for inner in source.nodes])
    return Node(source, kept, wanted)


def _hoisted(node: Node) -> Node:
    """Moves the last costly stages of joined streams out of them, to where the batch is known."""
    source = node.source
    if not (isinstance(source, Stream) and source.hands_on):
        return node
    parts = [_hoisted(inner) for inner in source.nodes]
    cuts = [_first_costly(part.stages, part.filter_stages) for part in parts]
    tails = [part.stages[cut:] for part, cut in zip(parts, cuts, strict=True)]
    if not any(tails):
        return node
    branches = Branches(source.info.schema, tails, node.run.needed)
    heads = [
        Node(
            part.source,
            (*part.stages[:cut], Tag(part.info.schema, branches, number)),
            StageRunner(tail, part.wanted).needed,
        )
        for number, (part, cut, tail) in enumerate(zip(parts, cuts, tails, strict=True))
    ]
    return Node(source.over(heads), (branches, *node.stages), node.wanted)


def _first_costly(stages: Sequence[Stage], start: int) -> int:
    return next((place for place in range(start, len(stages)) if stages[place].reads_image), len(stages))
