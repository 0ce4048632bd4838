"""A plan as text."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from pixelpipe.cache.images import ImageCache
from pixelpipe.cache.results import ResultCache
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.pipes.explain_transform import describe
from pixelpipe.pipes.plan import Plan, decoding_of
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.blocks import chunks
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import Stage
from pixelpipe.stages.transform import TransformStage

_PROBED = 8  # samples, spread over an indexed pipe
_BRANCHES = 8  # shown of one sum


def explain(written: Node, plan: Plan) -> str:
    with alone():
        return "\n".join(_lines(written, plan.pruned))


def _lines(written: Node, planned: Node) -> list[str]:
    source = written.source
    size = f"{len(source):,} samples, indexed" if isinstance(source, Source) else "a stream"
    if isinstance(source, Source) and not written.indexed:
        size = f"{len(source):,} samples, made a stream by {written.info.cause}"
    lines = [f"{source.info.name}: {size}"]
    branches = [pair for pair in zip(source.nodes, planned.source.nodes, strict=True) if _has_details(pair[0])]
    for pair in branches[:_BRANCHES]:
        first, *rest = _lines(*pair)
        lines += [f"  from {first}", *(f"  {line}" for line in rest)]
    if len(branches) > _BRANCHES:
        lines.append(f"  and {len(branches) - _BRANCHES} more")
    for stage in written.stages:
        if stage not in planned.stages:
            lines.append(f"  {stage.text}: not run, since nothing that it makes is kept")
            continue
        place = planned.stages.index(stage)
        lines += _stage_lines(stage, planned.stages[:place], planned.stages[place + 1 :], planned)
    return lines


def _stage_lines(stage: Stage, earlier: Sequence[Stage], later: Sequence[Stage], planned: Node) -> list[str]:
    if isinstance(stage, ResultCache):
        lines = []
        for place, inner in enumerate(stage.stages):
            lines += _stage_lines(
                inner, (*earlier, *stage.stages[:place]), (*stage.stages[place + 1 :], *later), planned
            )
            lines.append("    run only for samples that are not in the cache")
        return lines
    notes = stage.explain() if isinstance(stage, ImageCache) else []
    if isinstance(stage, TransformStage):
        wanted = Node(planned.source, later, planned.wanted).run.needed
        needed = Node(planned.source, (stage, *later), planned.wanted).run.needed
        before = Node(planned.source, earlier, needed)
        decoding = decoding_of(before)
        blocker = decoding if isinstance(decoding, Stage) else None
        is_cached = any(isinstance(other, ImageCache) for other in earlier)
        notes = describe(
            stage, _probe(before), decoding is True and not is_cached, None if is_cached else blocker, wanted
        )
    return [f"  {stage.text}", *(f"    {note}" for note in notes)]


def _has_details(node: Node) -> bool:
    return any(isinstance(stage, TransformStage | ImageCache) for stage in node.stages) or any(
        map(_has_details, node.source.nodes)
    )


def _probe(node: Node) -> Chunk | None:
    """A few samples, to show what is really in them. None if that would take a download."""
    if node.info.remote:
        return None
    if node.indexed:
        rows = np.unique(np.linspace(0, len(node) - 1, min(len(node), _PROBED), dtype=np.int64))
        return (node.read(rows, rows, Context(wanted=node.wanted)) or None) if len(rows) else None
    with closing(chunks(node, Share())) as stream:
        return next(filter(None, stream), None)
