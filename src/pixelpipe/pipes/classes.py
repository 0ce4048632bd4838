"""What is known of a pipe's class numbers, so that joining pipes never gives one number two meanings."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from pixelpipe.fields import LABEL_FIELDS, Schema
from pixelpipe.formats.spelling import UNNAMED
from pixelpipe.sources.class_names import ClassNames, after_stage, categories_in
from pixelpipe.stages.base import Stage
from pixelpipe.stages.map import Map
from pixelpipe.stages.rename import Rename


class Classes(NamedTuple):
    """A pipe's class names, and the fields whose numbers they name."""

    names: Sequence[str] | None = None  # as they were before any of the `maps`
    fields: frozenset[str] = frozenset({*LABEL_FIELDS, "segmentation"})
    maps: tuple[object, ...] = ()  # the user's functions that have been applied to those fields
    partial: bool = False  # whether only some of the pipe's parts have names, so that it has no `categories`
    by_field: ClassNames | None = None  # a table's names for each field, from which `names` are chosen

    def after(self, stage: Stage) -> Classes:
        if self.by_field:
            by_field = after_stage(self.by_field, stage)
            return self._tracking_fields(stage)._replace(names=categories_in(by_field), by_field=by_field)
        return self._tracking_fields(stage)

    def _tracking_fields(self, stage: Stage) -> Classes:
        if isinstance(stage, Map) and stage.field in self.fields:
            return self._replace(maps=(*self.maps, stage.fn))
        if isinstance(stage, Rename):
            renamed = [new for new, old in stage.choices.items() if not self.fields.isdisjoint(old)]
            return self._replace(fields=self.fields.union(renamed))
        return self


def joined_classes(parts: Sequence[Classes], schemas: Sequence[Schema]) -> Classes:
    """The classes of a sum or a mixture. Parts that give one label different names are refused.

    Two parts are compared only if they share a field of labels, and the user has mapped it alike in both.
    """
    named = [(part, schema) for part, schema in zip(parts, schemas, strict=True) if part.names is not None]
    fields = frozenset().union(*(part.fields for part in parts))
    if not named:
        return Classes(None, fields)
    merged, maps = named[0][0].names, named[0][0].maps
    if any(part.names is not merged and list(part.names or ()) != list(merged or ()) for part, _ in named):
        for place, (part, schema) in enumerate(named):
            for other, its_schema in named[:place]:
                shared = fields.intersection(*(one.names for one in (schema, its_schema) if one.names is not None))
                if shared and part.maps == other.maps and (conflict := _conflict(other.names or (), part.names or ())):
                    raise ValueError(
                        f"these pipes have different categories: {conflict}. Read all of them with the same "
                        "categories=. If their labels agree as they are, say so with "
                        'pp.Pipe(b, categories=a.categories); if you need none, put .select("image") first'
                    )
        merged = _merged([part.names or () for part, _ in named])
    partial = len(named) < len(parts) or any(part.partial for part in parts)
    by_field = parts[0].by_field if all(part.by_field == parts[0].by_field for part in parts) else None
    return Classes(merged, fields, maps, partial, by_field)


def _conflict(one: Sequence[str], other: Sequence[str]) -> str | None:
    for label, names in enumerate(zip(one, other, strict=False)):
        if names[0] != names[1] and UNNAMED not in names:
            return f"label {label} is {names[0]!r} in one and {names[1]!r} in another"
    labels = {name: label for label, name in enumerate(one) if name != UNNAMED}
    for label, name in enumerate(other):
        if name in labels and list(one[label : label + 1]) != [name]:
            return f"{name!r} is label {labels[name]} in one and {label} in another"
    return None


def _merged(lists: Sequence[Sequence[str]]) -> list[str] | None:
    """Each label's name in whichever list has one, if they all agree."""
    columns = [set(names) - {UNNAMED} for names in zip_longest(*lists, fillvalue=UNNAMED)]
    return None if any(len(names) > 1 for names in columns) else [min(names, default=UNNAMED) for names in columns]
