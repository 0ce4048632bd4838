"""What `explain()` says of a `.transform` stage. It runs a few real samples, so that what it says is true of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import FieldName
from pixelpipe.chunks.context import Context, Wanted
from pixelpipe.driver.driver import Driver, Route
from pixelpipe.driver.group import Unfused
from pixelpipe.fields import IMAGE, RASTER_KINDS, changed_fields
from pixelpipe.stages.base import Stage
from pixelpipe.stages.decode import Decode
from pixelpipe.stages.transform import TransformStage
from pixelpipe.transforms.adapters.albumentations.pipeline import Part
from pixelpipe.transforms.eager.samples import kinds_by_type
from pixelpipe.transforms.fused.fusion import is_keyed


class _Outcome(NamedTuple):
    """How far some samples are fused. `pillow` has the formats of their files that Pillow decodes."""

    fused: list[str]
    unfused: list[str]
    reason: str | None
    kinds: dict[str, str]
    decodes: bool = False
    pillow: tuple[str, ...] = ()


def describe(
    stage: TransformStage, probe: Chunk | None, decodes: bool, blocker: Stage | None, wanted: Wanted
) -> list[str]:
    """`probe` holds a few of the samples that the stage gets, unless they are remote. It `decodes` if they are files
    whatever is in them, and `blocker` is the stage that ended that."""
    names = sorted(stage.schema.names or [IMAGE]) if probe is None else list(probe.columns)
    kinds = changed_fields(names, stage.fusion.declared)
    driver = stage.driver.native_part(
        {name: kind for name, kind in kinds.items() if wanted is None or name in wanted or kind not in RASTER_KINDS}
    )
    fusion = driver.fusion
    if isinstance(blocker, Decode) and blocker.decoder.output != "tensor":
        outcomes = [
            _Outcome(
                [], fusion.fused_names + fusion.unfused_names, f"{blocker.text} does not give uint8 tensors", kinds
            )
        ]
    else:
        outcomes = [] if probe is None else _outcomes(stage, driver, probe, wanted)
    outcomes = outcomes or [_Outcome(fusion.fused_names, fusion.unfused_names, fusion.reason, kinds, decodes)]
    fused, unfused, reason, kinds, decodes, _ = min(outcomes, key=lambda outcome: len(outcome.fused))
    lines = []
    if fused:
        lines.append(f"fused, in one native call: {', '.join(['decode'] * decodes + fused)}")
    if fused and blocker is not None and not decodes:
        lines.append(f"decoding is not fused: {blocker.text} takes the whole image first")
    if pillow := dict.fromkeys(kind for outcome in outcomes for kind in outcome.pillow):
        lines.append(f"decoded by Pillow, which is slower: {', '.join(pillow)} files")
    if between := [name for part in fusion.transform.modules() if isinstance(part, Part) for name in part.unconverted]:
        lines.append(f"run in Python, on the samples that draw them: {', '.join(between)}")
    if unfused:
        some = " for some samples" if any(outcome.fused != fused for outcome in outcomes) else ""
        lines.append(f"not fused{some}: {', '.join(unfused)} ({reason})")
    names = [name for name in names if not str(name).startswith("__")]  # which only say where a sample is from
    kept = [name for name in names if wanted is None or name in wanted or stage.has_views]
    lines += _fields(kept, kinds, stage.fusion.moves)
    if not is_keyed(stage.chain):
        lines.append("not repeatable with threads: foreign code may use global generators, which processes=True seeds")
    return lines


def _outcomes(stage: TransformStage, driver: Driver, probe: Chunk, wanted: Wanted) -> list[_Outcome]:
    """Only the fused steps are run, since the others may be slow, or draw from the user's generators."""
    fusion, found = driver.fusion, []

    def note(rows: Chunk, route: Route) -> None:
        form, plan = route.form, route.plan
        if isinstance(form, Unfused):
            for sample in rows.samples():
                typed = kinds_by_type(sample, fusion.declared) if isinstance(sample, dict) else {}
                kinds = changed_fields(rows.columns, fusion.declared | typed)
                found.append(_Outcome([], fusion.fused_names + fusion.unfused_names, form.reason, kinds))
        elif plan is not None:
            kinds, decodes = {field.name: field.kind for field in form}, form[0].options is not None
            found.append(
                _Outcome(
                    plan.fused_names, plan.unfused_names, plan.reason, kinds, decodes, tuple(route.decoded_by_pillow)
                )
            )

    stage.choose_fields(probe, wanted)
    driver.run(probe, Context(), note)
    return found


def _fields(names: Iterable[FieldName], kinds: dict[str, str], moves: bool) -> list[str]:
    groups: dict[str, list[str]] = {"moves": [], "changes": [], "drops with their objects": [], "does not move": []}
    has_objects = not {"boxes", "keypoints"}.isdisjoint(kinds.values())
    for name in map(str, names):
        kind = kinds.get(name, "value")
        if kind == "object" and has_objects:
            groups["drops with their objects"].append(name)
        elif kind == "image" or (moves and name in kinds and kind != "object"):
            groups["moves" if moves else "changes"].append(name if kind in (name, "value") else f"{name} ({kind})")
        else:
            groups["does not move"].append(name)
    return [f"{label}: {', '.join(fields)}" for label, fields in groups.items() if fields]
