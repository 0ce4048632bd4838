"""What a table's columns mean, from their Arrow types and from the features that Hugging Face records beside them."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Columns
from pixelpipe.chunks.context import Context
from pixelpipe.fields import IMAGE, LABEL, Schema
from pixelpipe.formats.parquet import TableError, arrow
from pixelpipe.order.keys import Ints
from pixelpipe.sources.tables.forms import Form, Nested, Numbers, Stored, Tensors, Texts
from pixelpipe.sources.tables.objects import Annotations
from pixelpipe.sources.tables.rows import Rows

_OBJECTS = "objects"
_BOXES = ("bbox", "bboxes", "boxes", "box")
_CLASSES = ("category", "categories", "category_id", "label", "labels")
_IMAGE_NAME = re.compile(r"image|img|jpe?g|png|webp|photo|picture|mask|segmentation", re.IGNORECASE)
_LISTS = ("is_list", "is_large_list", "is_fixed_size_list")


class Layout:
    """The forms of a table's columns, and its class names."""

    def __init__(self, forms: Sequence[Form], categories: list[str] | None) -> None:
        self.forms = forms
        self.categories = categories
        self.fields = [field for form in forms for field in form.fields]

    def wanted(self, context: Context) -> list[Form]:
        return [form for form in self.forms if any(map(context.wants, form.fields))]

    def read(self, rows: Rows, columns: Columns, keys: Ints, context: Context) -> Chunk:
        """A chunk of `columns`, and of the wanted fields of these rows."""
        errors: dict[int, Exception] = {}
        for form in self.wanted(context):
            columns.update(zip(form.fields, form.read(rows, errors), strict=True))
        chunk = Chunk(columns, keys)
        chunk.fail(errors)
        return chunk


def layout_of(schema: Any, name: str, box_format: str | None = None) -> Layout:
    features = features_of(schema)
    if twice := [column for column in schema.names if schema.names.count(column) > 1]:
        raise TableError(f"{name} has two columns named {twice[0]!r}: write it again with one of them renamed")
    forms = [_form(schema, field, features.get(field.name), name, box_format) for field in schema]
    return Layout(forms, categories_of(features))


def features_of(schema: Any) -> dict[str, Any]:
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def categories_of(features: dict[str, Any]) -> list[str] | None:
    """The names of `label`; or else those of the objects' classes; or else those of the first column that has any."""
    members = _element(features.get(_OBJECTS))
    of_objects = [members.get(key) for key in _CLASSES] if isinstance(members, dict) else []
    for feature in map(_element, [features.get(LABEL), *of_objects, *features.values()]):
        if feature_type(feature) == "ClassLabel" and feature.get("names"):
            return [str(name) for name in feature["names"]]
    return None


def feature_type(feature: Any) -> str | None:
    kind = feature.get("_type") if isinstance(feature, dict) else None
    return kind if isinstance(kind, str) else None


def _element(feature: Any) -> Any:
    """What a list holds, in each of the ways that `datasets` has written one."""
    if isinstance(feature, list) and feature:
        return feature[0]
    return feature.get("feature") if feature_type(feature) in ("List", "LargeList", "Sequence") else feature


def sort_of(type: Any) -> str:
    """A type in words, alike for those that give alike values."""
    types = arrow().types
    type = getattr(type, "storage_type", type)
    if types.is_dictionary(type):
        return sort_of(type.value_type)
    if _is_list(type):
        return f"lists of {sort_of(type.value_type)}"
    if types.is_struct(type):
        return f"structs of {', '.join(sorted(f'{field.name} ({sort_of(field.type)})' for field in type))}"
    if types.is_integer(type) or types.is_floating(type):
        return "integers" if types.is_integer(type) else "floats"
    if match := re.fullmatch(r"(?:large_|fixed_size_)?(binary|string)(?:_view|\[\d+\])?", str(type)):
        return "bytes" if match[1] == "binary" else "text"
    return str(type)


def number_type(type: Any) -> np.dtype[Any] | None:
    types = arrow().types
    if types.is_integer(type):
        return np.dtype(np.uint64 if types.is_uint64(type) else np.int64)
    if types.is_floating(type):
        return np.dtype(np.float64 if types.is_float64(type) else np.float32)
    return np.dtype(bool) if types.is_boolean(type) else None


def _is_list(type: Any) -> bool:
    return any(getattr(arrow().types, test)(type) for test in _LISTS)


def _form(schema: Any, field: Any, feature: Any, name: str, box_format: str | None) -> Form:
    column, sort = field.name, sort_of(field.type)
    pictured = Schema().kind(column) in ("image", "segmentation")
    if sort == "bytes":
        return Stored(column, False, pictured or bool(_IMAGE_NAME.search(column)))
    if re.fullmatch(r"structs of bytes \((bytes|null)\)(, path \((text|null)\))?", sort):
        return Stored(column, True, feature_type(feature) in (None, "Image"), "path" in sort)
    if sort == "text" or (sort == "null" and pictured):
        return Texts(column, pictured)
    if column == IMAGE and not sort.startswith(("lists of lists", "lists of structs", "lists of bytes")):
        raise TableError(
            f"{name}, column {column!r}, row 0 and on: it holds {sort}, but an image must be bytes, a path, or a "
            "struct of bytes and path. Write the table with another name for that column"
        )
    if (dtype := number_type(field.type)) is not None:
        return Numbers(column, dtype)
    if column == _OBJECTS and (members := _members(field.type, schema.names)):
        return Annotations(column, members, box_format)
    inner, fixed = getattr(field.type, "storage_type", field.type), True
    while _is_list(inner):
        inner, fixed = inner.value_type, fixed and arrow().types.is_fixed_size_list(inner)
    shaped = fixed or re.fullmatch(r"Array\dD", feature_type(feature) or "")
    if shaped and (dtype := number_type(inner)) is not None:
        return Tensors(column, inner.to_pandas_dtype() if column == IMAGE else dtype)
    return Nested(column) if re.search(r"\btext\b", sort) else Form(column)


def _members(type: Any, taken: Sequence[str]) -> dict[str, tuple[str, Any]]:
    """The field and dtype for each key of an object. It is empty if this is not a column of objects with boxes."""
    is_struct = arrow().types.is_struct
    if _is_list(type) and is_struct(type.value_type):
        types = {member.name: member.type for member in type.value_type}
    elif is_struct(type) and all(_is_list(member.type) for member in type):
        types = {member.name: member.type.value_type for member in type}
    else:
        return {}
    boxes = [key for key in _BOXES if key in types and sort_of(types[key]) in ("lists of floats", "lists of integers")]
    classes = [key for key in _CLASSES if key in types and sort_of(types[key]) == "integers"]
    if not boxes or "boxes" in taken:
        return {}
    known = {boxes[0]: "boxes", "area": "area", "iscrowd": "iscrowd"} | dict.fromkeys(classes[:1], "labels")
    return {
        key: (known[key] if key in known and known[key] not in taken else f"object_{key}", number_type(member))
        for key, member in types.items()
    }
