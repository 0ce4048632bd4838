"""Refuses boxes and points that a transform would leave behind, since their field has no kind that moves."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, FieldName
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import Lazy, resolve
from pixelpipe.errors import PipelineError
from pixelpipe.fields import KEY, LABEL, Schema, is_spatial

_COORDINATES = re.compile(
    r"(?:^|[-_. ])(?:b?box(?:es)?|b(?:ou)?nd(?:ing)?box(?:es)?|key_?points?|landmarks?|polygons?|segmentation)"
    r"(?:[-_]?(?:[cxywh]{4,6}n?|2d|coords))?$",
    re.IGNORECASE,
)
_EDGES = {"xmin", "ymin", "xmax", "ymax"}
_MOST_EMPTY = 256  # empty values, after which a field is taken to hold no coordinates


class CoordinateCheck:
    """Looks at each field until it has seen a value that is not empty. A field that is declared is left alone."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._cleared: set[FieldName] = {KEY, LABEL, *schema.declared}
        self._empty: dict[str, int] = {}

    def __call__(self, chunk: Chunk, context: Context) -> None:
        if self._cleared.issuperset(chunk.columns):
            return
        new = chunk.columns.keys() - self._cleared
        names = [name for name in new if isinstance(name, str) and context.wants(name)]
        if edges := _edges(names):
            raise self._error(edges)
        for name in sorted(names):
            values = [] if is_spatial(self._schema.kind(name)) else chunk.columns[name].values()
            if values and isinstance(values[0], Lazy) and (name == "objects" or _COORDINATES.search(name)):
                with suppress(Exception):  # which is for that sample to raise, in its turn
                    values = [resolve(values[0])]
            if any(_holds_coordinates(name, value) for value in values):
                raise self._error([name])
            if values and all(map(_is_empty, values)) and self._empty.get(name, 0) < _MOST_EMPTY:
                self._empty[name] = self._empty.get(name, 0) + len(values)
            elif len(chunk):
                self._cleared.add(name)
        self._cleared.update(name for name in new if not isinstance(name, str))

    def _error(self, names: list[str]) -> PipelineError:
        kinds = ", ".join(f'{name}="{self._schema.kind(name)}"' for name in names)
        return PipelineError(
            f"the coordinates in {', '.join(map(repr, names))} would stay where they are while the image moves. For a "
            "table's boxes, give its reader box_format=; or else make `boxes` (two corners, in pixels) or `keypoints` "
            f"of them with .map. If they need not move, drop them with .select, or add .declare({kinds})"
        )


def _edges(names: list[str]) -> list[str]:
    """The four fields that make a box between them, if there are such."""
    found = sorted(name for name in names if name.lower().replace("_", "") in _EDGES)
    return found if len(found) >= len(_EDGES) else []


def _holds_coordinates(name: object, value: object) -> bool:
    if isinstance(name, str) and _COORDINATES.search(name) and _has_numbers(value):
        return True
    if isinstance(value, Mapping):
        keys = [key for key in value if isinstance(key, str)]
        return bool(_edges(keys)) or any(_holds_coordinates(key, value[key]) for key in keys)
    return isinstance(value, list | tuple) and bool(value) and _holds_coordinates(None, value[0])


def _has_numbers(value: object) -> bool:
    """Whether it is a list, a dict or an array with at least a point's worth of numbers, at any depth."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        shape: Sequence[int] = getattr(value, "shape", ())
        return len(shape) > 0 and shape[-1] > 1 and (len(shape) == 1 or shape[-1] <= 8)  # a wider one is a picture
    return sum(isinstance(inner, int | float) for inner in value[:8]) > 1 or any(map(_has_numbers, value[:8]))


def _is_empty(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_empty, value.values()))
    return value is None or value is MISSING or (isinstance(value, list | tuple) and not value)
