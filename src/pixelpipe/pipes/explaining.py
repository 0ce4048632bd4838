"""A plan as text."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.pipes.plan import Plan, decoding_of, transforms_in
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.node import Node
from pixelpipe.sources.reading import chunks
from pixelpipe.sources.workers import alone
from pixelpipe.stages.base import Stage
from pixelpipe.stages.transform import Transform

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
    branches = [pair for pair in zip(source.nodes, planned.source.nodes, strict=True) if any(transforms_in(pair[0]))]
    for pair in branches[:_BRANCHES]:
        first, *rest = _lines(*pair)
        lines += [f"  from {first}", *(f"  {line}" for line in rest)]
    if len(branches) > _BRANCHES:
        lines.append(f"  and {len(branches) - _BRANCHES} more")
    for stage in written.stages:
        if stage not in planned.stages:
            lines.append(f"  {stage.text}: not run, since nothing that it makes is kept")
            continue
        lines.append(f"  {stage.text}")
        if isinstance(stage, Transform):
            place = planned.stages.index(stage)
            wanted = Node(planned.source, planned.stages[place + 1 :], planned.wanted).run.needed
            needed = Node(planned.source, planned.stages[place:], planned.wanted).run.needed
            before = Node(planned.source, planned.stages[:place], needed)
            decoding = decoding_of(before)
            blocker = decoding if isinstance(decoding, Stage) else None
            lines += [f"    {line}" for line in stage.explain(_probe(before), decoding is True, blocker, wanted)]
    return lines


def _probe(node: Node) -> Chunk | None:
    """A few samples, to show what is really in them. None if that would take a download."""
    if node.info.remote:
        return None
    if node.indexed:
        rows = np.unique(np.linspace(0, len(node) - 1, min(len(node), _PROBED), dtype=np.int64))
        return (node.read(rows, rows, Context(wanted=node.wanted)) or None) if len(rows) else None
    with closing(chunks(node, Share())) as stream:
        return next(filter(None, stream), None)
