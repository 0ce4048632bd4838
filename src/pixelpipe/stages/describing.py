"""What `explain()` says of a `.transform` stage. It runs a few real samples, so that what it says is true of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.fields import IMAGE
from pixelpipe.image.options import DecodeOptions
from pixelpipe.stages.base import Stage
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.transform import Transform
from pixelpipe.transforms.eager.samples import kinds_by_type
from pixelpipe.transforms.fused.forms import Slow, changed_fields
from pixelpipe.transforms.fused.fusion import is_keyed


class _Outcome(NamedTuple):
    """How one sample fares. `pillow` has the kinds of file that Pillow decodes for it."""

    head: list[str]
    tail: list[str]
    reason: str | None
    kinds: dict[str, str]
    decodes: bool = False
    pillow: tuple[str, ...] = ()


def describe(stage: Transform, probe: Chunk | None, decodes: bool, blocker: Stage | None, wanted: Wanted) -> list[str]:
    """`probe` holds a few of the samples that the stage gets, unless they are remote. It `decodes` if they are files
    whatever is in them, and `blocker` is the stage that ended that."""
    fusion = stage.fusion
    names = sorted(stage.schema.names or [IMAGE]) if probe is None else list(probe.columns)
    kinds = changed_fields(names, fusion.declared)
    if isinstance(blocker, Decode) and blocker.decoder != "tensor":
        outcomes = [_Outcome([], fusion.head + fusion.tail, f"{blocker.text} does not give uint8 tensors", kinds)]
    else:
        outcomes = [] if probe is None else list(_outcomes(stage, probe, wanted))
    outcomes = outcomes or [_Outcome(fusion.head, fusion.tail, fusion.reason, kinds, decodes)]
    head, tail, reason, kinds, decodes, _ = min(outcomes, key=lambda outcome: len(outcome.head))
    lines = []
    if head:
        lines.append(f"fused, in one native call: {', '.join(['decode'] * decodes + head)}")
    if head and blocker is not None and not decodes:
        lines.append(f"decoding is not fused: {blocker.text} takes the whole image first")
    if pillow := dict.fromkeys(kind for outcome in outcomes for kind in outcome.pillow):
        lines.append(f"decoded by Pillow, which is slower: {', '.join(pillow)} files")
    if tail:
        some = " for some samples" if any(outcome.head != head for outcome in outcomes) else ""
        lines.append(f"not fused{some}: {', '.join(tail)} ({reason})")
    names = [name for name in names if not str(name).startswith("__")]  # which only say where a sample is from
    kept = [name for name in names if wanted is None or name in wanted or stage.has_views]
    lines += _fields(kept, kinds, fusion.moves)
    if not is_keyed(stage.chain):
        lines.append("not repeatable with threads: foreign code may use global generators, which processes=True seeds")
    return lines


def _outcomes(stage: Transform, probe: Chunk, wanted: Wanted) -> Iterator[_Outcome]:
    fusion, context = stage.fusion, Context()
    for form, rows in stage.sort(probe, wanted).items():
        for part in (probe.take(np.array([row])) for row in rows):
            if isinstance(form, Slow):
                (sample,) = part.samples()
                typed = kinds_by_type(sample, fusion.declared) if isinstance(sample, dict) else {}
                yield _Outcome(
                    [], fusion.head + fusion.tail, form.reason, changed_fields(part.columns, fusion.declared | typed)
                )
                continue
            run = stage.start(part, form, context)
            if not run.errors:
                run.make(context.destination, np.zeros(1, np.int64), lambda _: True)
                kinds, decodes = {name: kind for name, kind, _ in form}, isinstance(form[0][2], DecodeOptions)
                yield _Outcome(
                    run.split.head, run.split.tail, run.split.reason, kinds, decodes, tuple(run.through_pillow())
                )


def _fields(names: Iterable[Any], kinds: dict[str, str], moves: bool) -> list[str]:
    groups: dict[str, list[str]] = {"moves": [], "changes": [], "drops with their objects": [], "does not move": []}
    has_objects = not {"boxes", "keypoints"}.isdisjoint(kinds.values())
    for name in names:
        kind = kinds.get(name, "value")
        if kind == "object" and has_objects:
            groups["drops with their objects"].append(name)
        elif kind == "image" or (moves and name in kinds and kind != "object"):
            groups["moves" if moves else "changes"].append(name if kind in (name, "value") else f"{name} ({kind})")
        else:
            groups["does not move"].append(str(name))
    return [f"{label}: {', '.join(fields)}" for label, fields in groups.items() if fields]
