"""What a table's columns mean, from their Arrow types and from the features that Hugging Face records beside them."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Columns
from pixelpipe.chunks.context import Context
from pixelpipe.fields import IMAGE, LABEL_FIELDS, Schema
from pixelpipe.formats.parquet import ArrowSchema, ArrowType, TableError, arrow
from pixelpipe.sources.class_names import ClassNames, categories_in
from pixelpipe.sources.objects import BOX_KEYS, CLASS_KEYS, Errors, box_column, field_names
from pixelpipe.sources.picture_kinds import picture_kind
from pixelpipe.sources.tables.column_readers import (
    ColumnReader,
    FileReader,
    NestedReader,
    NumberReader,
    Rows,
    TensorReader,
    TextReader,
)
from pixelpipe.sources.tables.object_reader import BoxOptions, ObjectReader
from pixelpipe.types import Ints, Json

_OBJECTS = "objects"
_IMAGE_NAME = re.compile(r"image|img|jpe?g|png|webp|photo|picture|mask|segmentation", re.IGNORECASE)
_LISTS = ("is_list", "is_large_list", "is_fixed_size_list")
_NUMBERS = re.compile("lists of (floats|integers)")


class TableLayout:
    """The readers of a table's columns, the class names of its fields, and the kinds that their names imply."""

    def __init__(
        self, readers: Sequence[ColumnReader], features: dict[str, Json], kinds: dict[str, str] | None = None
    ) -> None:
        self.readers, self.features, self.kinds = readers, features, kinds or {}
        self.fields = [field for reader in readers for field in reader.fields]
        names = class_names_of(features, readers)
        self.class_names: ClassNames = names and {field: None for field in LABEL_FIELDS if field in self.fields} | names
        self.categories = categories_in(self.class_names)

    def wanted(self, context: Context) -> list[ColumnReader]:
        return [reader for reader in self.readers if any(map(context.wants, reader.fields))]

    def read(self, rows: Rows, columns: Columns, keys: Ints, context: Context) -> Chunk:
        """A chunk of `columns`, and of the wanted fields of these rows."""
        errors: Errors = {}
        for reader in self.wanted(context):
            reader.check(rows, context)
            columns.update(zip(reader.fields, reader.read(rows, errors), strict=True))
        chunk = Chunk(columns, keys)
        chunk.fail(errors)
        return chunk


def layout_of(schema: ArrowSchema, name: str, boxes: BoxOptions) -> TableLayout:
    features = features_of(schema)
    if twice := [column for column, count in Counter(schema.names).items() if count > 1]:
        raise TableError(f"{name} has two columns named {twice[0]!r}: write it again with one of them renamed")
    readers = [_reader(field.name, field.type, features.get(field.name), name) for field in schema]
    pictures = [reader.column for reader in readers if isinstance(reader, FileReader) and reader.images]
    kinds = {column: picture_kind(column) for column in pictures if Schema().kind(column) == "value"}
    kinds = {column: kind for column, kind in kinds.items() if kind != "image"}
    readers, of_objects = with_objects(readers, schema, name, boxes)
    return TableLayout(readers, features, kinds | of_objects)


def with_objects(
    readers: list[ColumnReader], schema: ArrowSchema, name: str, boxes: BoxOptions
) -> tuple[list[ColumnReader], dict[str, str]]:
    """The readers, with an `ObjectReader` for the column of boxes; and the kinds of the columns that go with it."""
    columns = {reader.column: reader for reader in readers}
    photos = [r for r in readers if isinstance(r, FileReader) and r.images and picture_kind(r.column) == "image"]
    images = columns.get(IMAGE, photos[0] if len(photos) == 1 else None)
    images = images if isinstance(images, FileReader | TextReader) else None

    def reader(column: str, options: BoxOptions) -> ObjectReader | None:
        return _object_reader(column, schema.field(column).type, columns, options, images)

    column, box_format = box_column(columns, lambda each: reader(each, BoxOptions()) is not None, boxes.format, name)
    found = None if column is None else reader(column, replace(boxes, format=box_format))
    if found is None:
        return readers, {}
    classes = [key for key in CLASS_KEYS if found.bare and key in columns and _is_list(schema.field(key).type)]
    return list((columns | {found.column: found}).values()), dict.fromkeys(classes, "object")


def features_of(schema: ArrowSchema) -> dict[str, Json]:
    """What Hugging Face records of each column, if it wrote the table."""
    with suppress(KeyError, TypeError, ValueError):
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    return {}


def class_names_of(features: dict[str, Json], readers: Sequence[ColumnReader] = ()) -> dict[str, list[str]]:
    """The names of each field that has any. An `objects` column that stays as it is has those of its objects."""
    keys = {reader.column: reader.names for reader in readers if isinstance(reader, ObjectReader)}
    found: dict[str, Json] = {}
    for column, feature in sorted(features.items(), key=lambda item: item[0] != _OBJECTS):
        members = _element(feature)
        if not isinstance(members, dict) or feature_type(members):
            found[column] = members
        elif column in keys:
            found |= {field: _element(members.get(key)) for key, field in keys[column].items()}
        elif column == _OBJECTS:
            classes = (_element(members.get(key)) for key in CLASS_KEYS)
            found[column] = next((one for one in classes if feature_type(one) == "ClassLabel"), None)
    named = {field: one for field, one in found.items() if feature_type(one) == "ClassLabel" and one.get("names")}
    return {field: [str(name) for name in feature["names"]] for field, feature in named.items()}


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


def common_type(one: ArrowType, other: ArrowType) -> ArrowType | None:
    """The first type, widened to hold the other's values too. None if they are of different kinds.

    A column that is null throughout a file may have been written with no type.
    """
    pa = arrow()
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    one, other = (getattr(type, "storage_type", type) for type in (one, other))
    if _is_list(one) and _is_list(other):
        inner = common_type(one.value_type, other.value_type)
        return None if inner is None else pa.list_(inner, getattr(one, "list_size", -1))
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        ours, theirs = ({member.name: member.type for member in type} for type in (one, other))
        members = {key: common_type(ours[key], theirs[key]) for key in ours if key in theirs}
        agreed = ours.keys() == theirs.keys() and all(type is not None for type in members.values())
        return pa.struct(members) if agreed else None
    if describe_type(one) != describe_type(other):
        return None
    if number_type(one) is None or number_type(other) is None:
        return one
    wide = np.promote_types(_stored_type(one), _stored_type(other))
    return None if wide.kind == "f" and pa.types.is_integer(one) else pa.from_numpy_dtype(wide)


def number_type(type: ArrowType) -> np.dtype[np.generic] | None:
    types = arrow().types
    if types.is_integer(type):
        return np.dtype(np.uint64 if types.is_uint64(type) else np.int64)
    if types.is_floating(type):
        return np.dtype(np.float64 if types.is_float64(type) else np.float32)
    return np.dtype(bool) if types.is_boolean(type) else None


def _stored_type(type: ArrowType) -> np.dtype[np.generic]:
    """Of numbers. Arrow's own `to_pandas_dtype` may need pandas."""
    dtype: np.dtype[np.generic] = arrow().array([], type).to_numpy(zero_copy_only=False).dtype
    return dtype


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
        return TensorReader(column, _stored_type(inner) if column == IMAGE else dtype)
    return NestedReader(column) if re.search(r"\btext\b", words) else ColumnReader(column)


def _object_reader(
    column: str, type: ArrowType, taken: Collection[str], options: BoxOptions, images: ColumnReader | None
) -> ObjectReader | None:
    """None unless this is a column of boxes, or of objects with boxes. `taken` are the table's columns."""
    is_struct, type = arrow().types.is_struct, getattr(type, "storage_type", type)
    if column in BOX_KEYS and re.fullmatch(f"(lists of )?{_NUMBERS.pattern}", describe_type(type)):
        return ObjectReader(column, {column: "boxes"}, {}, options, images, bare=True)
    if _is_list(type) and is_struct(type.value_type):
        types = {member.name: member.type for member in type.value_type}
    elif is_struct(type) and all(_is_list(member.type) for member in type):
        types = {member.name: member.type.value_type for member in type}
    else:
        return None
    words = {key: describe_type(member) for key, member in types.items()}
    box_keys = [key for key in types if _NUMBERS.fullmatch(words[key])]
    others = [name for name in taken if name != column]
    if (names := field_names(types, box_keys, [key for key in types if words[key] == "integers"], others)) is None:
        return None
    dtypes = {names[key]: dtype for key in types if (dtype := number_type(types[key])) is not None}
    return ObjectReader(column, names, dtypes, options, images, bare=False)
