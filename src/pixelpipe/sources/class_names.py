"""The class names of a table's fields, and which of them are a pipe's `categories`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from pixelpipe.fields import LABEL_FIELDS
from pixelpipe.stages.base import Stage
from pixelpipe.stages.map import Map
from pixelpipe.stages.rename import Rename
from pixelpipe.stages.select import Select

ClassNames: TypeAlias = Mapping[str, Sequence[str] | None]  # by field; None for labels that have no names


def categories_in(names: ClassNames) -> Sequence[str] | None:
    """The class names of the labels; or if there are no labels, those of the first field that has any."""
    labels = [names[field] for field in LABEL_FIELDS if field in names]
    return next(filter(None, labels or names.values()), None)


def after_stage(names: ClassNames, stage: Stage) -> ClassNames:
    """The class names of each field once a stage has renamed, selected or rebuilt the fields."""
    if isinstance(stage, Rename):
        known = stage.schema.names
        olds = {
            new: next((old for old in choices if known is None or old in known), choices[0])
            for new, choices in stage.choices.items()
        }
        new_names = {old: new for new, old in olds.items()}
        kept = {new_names.get(old, old): own for old, own in names.items() if old in new_names or old not in olds}
        return kept | {new: names.get(old) for new, old in olds.items() if old in names or new in LABEL_FIELDS}
    if isinstance(stage, Select):
        return {field: own for field, own in names.items() if field in stage.names} or names
    if isinstance(stage, Map) and stage.field is None and names.keys().isdisjoint(LABEL_FIELDS):
        distinct = {tuple(own or ()) for own in names.values()}
        return names if len(distinct) == 1 else {}  # the function may make `label` of any of them
    return names
