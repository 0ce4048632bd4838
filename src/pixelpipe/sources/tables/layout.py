"""What a table's columns mean, from their Arrow types and from the features that Hugging Face records beside them."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Columns
from pixelpipe.chunks.context import Context
from pixelpipe.fields import IMAGE, LABEL, Schema
from pixelpipe.formats.parquet import ArrowSchema, ArrowType, TableError, arrow
from pixelpipe.sources.objects import CLASS_KEYS, Errors, field_names
from pixelpipe.sources.tables.column_readers import (
    ColumnReader,
    FileReader,
    NestedReader,
    NumberReader,
    ObjectReader,
    Rows,
    TensorReader,
    TextReader,
)
from pixelpipe.types import Ints, Json

_OBJECTS = "objects"
_BOXES = ("bbox", "bboxes", "boxes", "box")
_IMAGE_NAME = re.compile(r"image|img|jpe?g|png|webp|photo|picture|mask|segmentation", re.IGNORECASE)
_LISTS = ("is_list", "is_large_list", "is_fixed_size_list")


class TableLayout:
    """The readers of a table's columns, and its class names."""

    def __init__(self, readers: Sequence[ColumnReader], categories: list[str] | None) -> None:
        self.readers = readers
        self.categories = categories
        self.fields = [field for reader in readers for field in reader.fields]

    def wanted(self, context: Context) -> list[ColumnReader]:
        return [reader for reader in self.readers if any(map(context.wants, reader.fields))]

    def read(self, rows: Rows, columns: Columns, keys: Ints, context: Context) -> Chunk:
        """A chunk of `columns`, and of the wanted fields of these rows."""
        errors: Errors = {}
        for reader in self.wanted(context):
            columns.update(zip(reader.fields, reader.read(rows, errors), strict=True))
        chunk = Chunk(columns, keys)
        chunk.fail(errors)
        return chunk


def layout_of(schema: ArrowSchema, name: str, box_format: str | None = None) -> TableLayout:
    features = features_of(schema)
    if twice := [column for column in schema.names if schema.names.count(column) > 1]:
        raise TableError(f"{name} has two columns named {twice[0]!r}: write it again with one of them renamed")
    categories = categories_of(features)
    readers = [
        _object_reader(field.name, field.type, schema.names, box_format, categories or ())
        or _reader(field.name, field.type, features.get(field.name), name)
        for field in schema
    ]
    return TableLayout(readers, categories)


def features_of(schema: ArrowSchema) -> dict[str, Json]:
    """What Hugging Face records of each column, if it wrote the table."""
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def categories_of(features: dict[str, Json]) -> list[str] | None:
    """The names of `label`; or else those of the objects' classes; or else those of the first column that has any."""
    members = _element(features.get(_OBJECTS))
    of_objects = [members.get(key) for key in CLASS_KEYS] if isinstance(members, dict) else []
    for feature in map(_element, [features.get(LABEL), *of_objects, *features.values()]):
        if feature_type(feature) == "ClassLabel" and feature.get("names"):
            return [str(name) for name in feature["names"]]
    return None


def feature_type(feature: Json) -> str | None:
    kind = feature.get("_type") if isinstance(feature, dict) else None
    return kind if isinstance(kind, str) else None


def _element(feature: Json) -> Json:
    """What a list holds, in each of the ways that `datasets` has written one."""
    if isinstance(feature, list) and feature:
        return feature[0]
    return feature.get("feature") if feature_type(feature) in ("List", "LargeList", "Sequence") else feature


def describe_type(type: ArrowType) -> str:
    """A type in words. Types that give the same kind of value get the same words."""
    types = arrow().types
    type = getattr(type, "storage_type", type)
    if types.is_dictionary(type):
        return describe_type(type.value_type)
    if _is_list(type):
        return f"lists of {describe_type(type.value_type)}"
    if types.is_struct(type):
        return f"structs of {', '.join(sorted(f'{field.name} ({describe_type(field.type)})' for field in type))}"
    if types.is_integer(type) or types.is_floating(type):
        return "integers" if types.is_integer(type) else "floats"
    if match := re.fullmatch(r"(?:large_|fixed_size_)?(binary|string)(?:_view|\[\d+\])?", str(type)):
        return "bytes" if match[1] == "binary" else "text"
    return str(type)


def number_type(type: ArrowType) -> np.dtype[np.generic] | None:
    types = arrow().types
    if types.is_integer(type):
        return np.dtype(np.uint64 if types.is_uint64(type) else np.int64)
    if types.is_floating(type):
        return np.dtype(np.float64 if types.is_float64(type) else np.float32)
    return np.dtype(bool) if types.is_boolean(type) else None


def _is_list(type: ArrowType) -> bool:
    return any(getattr(arrow().types, test)(type) for test in _LISTS)


def _reader(column: str, type: ArrowType, feature: Json, name: str) -> ColumnReader:
    words, pictured = describe_type(type), Schema().kind(column) in ("image", "segmentation")
    if words == "bytes":
        return FileReader(column, False, pictured or bool(_IMAGE_NAME.search(column)))
    if re.fullmatch(r"structs of bytes \((bytes|null)\)(, path \((text|null)\))?", words):
        return FileReader(column, True, feature_type(feature) in (None, "Image"), "path" in words)
    if words == "text" or (words == "null" and pictured):
        return TextReader(column, pictured)
    if column == IMAGE and not words.startswith(("lists of lists", "lists of structs", "lists of bytes")):
        raise TableError(
            f"{name}, column {column!r}, row 0 and on: it holds {words}, but an image must be bytes, a path, or a "
            "struct of bytes and path. Write the table with another name for that column"
        )
    if (dtype := number_type(type)) is not None:
        return NumberReader(column, dtype)
    inner: ArrowType = getattr(type, "storage_type", type)
    fixed = True
    while _is_list(inner):
        inner, fixed = inner.value_type, fixed and arrow().types.is_fixed_size_list(inner)
    shaped = fixed or re.fullmatch(r"Array\dD", feature_type(feature) or "")
    if shaped and (dtype := number_type(inner)) is not None:
        return TensorReader(column, inner.to_pandas_dtype() if column == IMAGE else dtype)
    return NestedReader(column) if re.search(r"\btext\b", words) else ColumnReader(column)


def _object_reader(
    column: str, type: ArrowType, taken: Sequence[str], box_format: str | None, categories: Sequence[str]
) -> ObjectReader | None:
    """None unless this is a column of objects with boxes, and `boxes` is not among the `taken` names."""
    is_struct = arrow().types.is_struct
    if column != _OBJECTS or "boxes" in taken:
        return None
    if _is_list(type) and is_struct(type.value_type):
        types = {member.name: member.type for member in type.value_type}
    elif is_struct(type) and all(_is_list(member.type) for member in type):
        types = {member.name: member.type.value_type for member in type}
    else:
        return None
    words = {key: describe_type(member) for key, member in types.items()}
    if not (boxes := [key for key in _BOXES if words.get(key) in ("lists of floats", "lists of integers")]):
        return None
    names = field_names(types, boxes[0], [key for key in types if words[key] == "integers"], taken)
    dtypes = {names[key]: dtype for key in types if (dtype := number_type(types[key])) is not None}
    return ObjectReader(names, dtypes, box_format, categories)
