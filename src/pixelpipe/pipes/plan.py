"""Arranging stages so that as much as possible is fused, and saying what is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import nn

from pixelpipe.pipes.iteration import CHUNK, COSTLY_CHUNK, SMALL_CHUNK
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.gather import Wrapped
from pixelpipe.sources.streams import Concatenated, Staged
from pixelpipe.stages.base import Map, Select, Stage, UserStage
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.transform import Transform
from pixelpipe.transforms.fused import fusion

Stages = tuple[Stage, ...]

_COSTLY = ("masks", "segmentation")  # a transform moves these, but never draws from them


def append(stages: Stages, stage: Stage) -> Stages:
    """The stages with one more, moved before a final transform if the result is the same."""
    if not stages or not isinstance(last := stages[-1], Transform):
        return (*stages, stage)
    if isinstance(stage, Transform):
        return (*stages[:-1], Transform(last.transforms + stage.transforms, last.place, last.number))
    if isinstance(stage, UserStage) and stage.field is not None and last.leaves_alone(stage.field):
        return (*stages[:-1], stage, last)
    if isinstance(stage, Select) and (unused := [field for field in _COSTLY if field not in stage.names]):
        return (*stages[:-1], Select(unused, drop=True), last, stage)
    return (*stages, stage)


def pruned(source: Source | Stream, stages: Stages, fields: Sequence[str]) -> Source | Stream:
    """The source without the fields that are dropped after these stages, if none of them could use one."""
    if isinstance(source, Source) and all(isinstance(s, Decode) or (isinstance(s, Map) and s.field) for s in stages):
        return source.only({"__key__", *fields})
    return source


def split_conversion(stages: Stages) -> tuple[Stages, nn.Module | None]:
    """Take a final conversion to normalised floats off the stages, so that bytes are what is sent to a device."""
    for place in reversed(range(len(stages))):
        stage = stages[place]
        if isinstance(stage, Transform) and not stage.has_views:
            head, conversion = fusion.split_conversion(stage.chain)
            if conversion is None:
                break
            return (
                *stages[:place],
                Transform(list(head.transforms), stage.place, stage.number),
                *stages[place + 1 :],
            ), conversion
        if not (isinstance(stage, Select) and "image" in stage.names):
            break
    return stages, None


def chunk_size(source: Source | Stream, stages: Stages) -> int:
    """Large where Python's work per chunk matters, and small where a chunk may hold whole decoded images."""
    stages = (*_upstream(source), *stages)
    transforms = [place for place, stage in enumerate(stages) if isinstance(stage, Transform)]
    if any(isinstance(stage, Transform) and stage.fusion.tail for stage in stages):
        return COSTLY_CHUNK
    if isinstance(source, Source) and source.small:
        return SMALL_CHUNK
    before = stages[: transforms[0]] if transforms else ()
    return CHUNK if any(isinstance(stage, Decode) for stage in before) and _decoded_by(before) is None else COSTLY_CHUNK


def explain(source: Source | Stream, stages: Stages, stream_cause: str | None) -> str:
    size = f"{len(source):,} samples, indexed" if isinstance(source, Source) else "a stream"
    if isinstance(source, Source) and stream_cause is not None:
        size = f"{len(source):,} samples, made a stream by {stream_cause}"
    lines = [f"{source.describe()}: {size}"]
    for place, stage in enumerate(stages):
        lines.append(f"  {stage.text}")
        if isinstance(stage, Transform):
            lines += [f"    {line}" for line in _explain_transform(stage, _upstream(source) + list(stages[:place]))]
    return "\n".join(lines)


def _upstream(source: Any) -> list[Stage]:
    """The stages inside a source that is made of pipes."""
    if isinstance(source, Concatenated):
        return max((_upstream(part) for part in source.parts), key=lambda stages: _decoded_by(stages) is not None)
    if isinstance(source, Wrapped):
        return _upstream(source.inner) + (list(source.stages) if isinstance(source, Staged) else [])
    return []


def _decoded_by(before: Sequence[Stage]) -> Stage | None:
    """The stage after which the image is no longer a file that the core could decode."""
    encoded = False
    blocker: Stage | None = None
    for stage in before:
        if isinstance(stage, Decode):
            encoded, blocker = stage.fuses, None if stage.fuses else stage
        elif encoded and stage.reads_image:
            encoded, blocker = False, stage
    return blocker


def _explain_transform(stage: Transform, before: Sequence[Stage]) -> list[str]:
    head, tail, reason = stage.fusion.head, stage.fusion.tail, stage.fusion.reason
    blocker = _decoded_by(before)
    if isinstance(blocker, Decode) and blocker.decoder != "tensor":
        head, tail, reason = [], head + tail, f"{blocker.text} does not give uint8 tensors"
    lines = []
    if head:
        decodes = blocker is None and any(isinstance(earlier, Decode) for earlier in before)
        lines.append(f"fused, in one native call: {', '.join(['decode'] * decodes + head)}")
    if head and blocker is not None:
        lines.append(f"decoding is not fused: {blocker.text} takes the whole image first")
    if tail:
        lines.append(f"not fused: {', '.join(tail)} ({reason})")
    if not fusion.is_keyed(stage.chain):
        lines.append("not repeatable with threads: foreign code may use global generators, which processes=True seeds")
    return lines
