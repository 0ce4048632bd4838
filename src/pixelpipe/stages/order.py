"""Which stages may change places with a transform. A stage's place decides its key, so checkpoints depend on this."""

from __future__ import annotations

from collections.abc import Sequence

from pixelpipe.fields import KEY, LABEL
from pixelpipe.stages.base import Stage, UserStage
from pixelpipe.stages.filter import Filter
from pixelpipe.stages.transform import TransformStage


def final_transform(stages: Sequence[Stage]) -> int | None:
    """The place of a transform after which there are only functions of plain values, if there is one."""
    for place in reversed(range(len(stages))):
        stage = stages[place]
        if isinstance(stage, TransformStage):
            fields = [later.field for later in stages[place + 1 :] if isinstance(later, UserStage)]
            return None if stage.has_views and not {KEY, LABEL}.issuperset(fields) else place
        if not (isinstance(stage, UserStage) and stage.takes_plain_value):
            break
    return None


def may_precede(stage: Stage, transform: TransformStage, trailing: Sequence[Stage]) -> bool:
    if not isinstance(stage, UserStage) or stage.field is None:
        return False
    # Any other field might become a mask in the user's function, which the transform would then move.
    plain = isinstance(stage, Filter) or stage.field in (KEY, LABEL)
    return plain and not any(other.writes(stage.field) for other in (transform, *trailing))
