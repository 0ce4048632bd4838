"""Finds the rows of a chunk that can share a native call, which are those whose fields have equal forms."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from PIL import Image

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, Arrays, Column, Objects, Ragged
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Lazy, UnreadFile, resolve, settle
from pixelpipe.chunks.scene_masks import by_region, is_mask_call
from pixelpipe.fields import PICTURE_KINDS, changed_fields, is_spatial
from pixelpipe.image import planes
from pixelpipe.image.options import DecodeOptions
from pixelpipe.image.planes import Undrawn, Unread
from pixelpipe.storage.streams import FileSlice, MemoryStream, read_all
from pixelpipe.transforms.eager.annotations import shape_message
from pixelpipe.transforms.eager.samples import (
    UPRIGHT_FORMATS,
    as_plain,
    box_format,
    holds_typed,
    kind_of_type,
    kinds_by_type,
)

_MASK_FILES = DecodeOptions(exif=False)
_MOST_CHANNELS = 4
_PLAIN = frozenset({str, int, float, bool, bytes})


class FieldForm(NamedTuple):
    """How the native core takes one field: as files, as images, or as other arrays."""

    name: str
    kind: str
    options: DecodeOptions | None = None  # of files
    channels: int = 0  # of images
    layout: Hashable = None  # of arrays: the type or shape that all of a group's must have


@dataclass(frozen=True)
class Unfused:
    """The form of what the core cannot take."""

    reason: str


FusedForm: TypeAlias = tuple[FieldForm, ...]  # of a sample, with its first image first
Form: TypeAlias = FusedForm | Unfused
Group: TypeAlias = tuple[Form, Sequence[int]]  # and the rows that have it
_Found: TypeAlias = FieldForm | Unfused | None  # None for a field that the sample lacks


def group_rows(chunk: Chunk, kinds: dict[str, str], declared: dict[str, str], opaque: bool) -> list[Group]:
    """Each form with its rows, in a `prepare`d chunk. `kinds` are the fields that move, apart from `tv_tensors`, which
    only `opaque` samples may hold."""
    count = len(chunk)
    found: dict[str, Sequence[_Found]] = {}
    shared: list[_Found] = []  # the forms of the fields that have one for all rows
    points = []
    for name, kind in kinds.items():
        forms = found[name] = _column_forms(name, kind, chunk.columns[name])
        if len(forms) == 1:
            shared += forms
        if kind in ("boxes", "keypoints"):
            points.append(name)
    typed = opaque and any(_may_be_typed(column) for name, column in chunk.columns.items() if name not in kinds)
    if not typed and len(points) < 2 and len(shared) == len(found):
        return [(_sample_form(shared), range(count))]

    values = {name: stored_rows(column) for name, column in chunk.columns.items() if typed or name in points}
    groups: dict[Form, list[int]] = {}
    for row in range(count):
        sample = {name: column[row] for name, column in values.items() if column[row] is not MISSING}
        fields = {name: forms[row % len(forms)] for name, forms in found.items()}
        form = _typed_sample_form(sample, fields, declared) if typed else _sample_form(fields.values())
        if not isinstance(form, Unfused) and len(_object_counts(sample, form)) > 1:
            form = Unfused("its boxes and keypoints differ in number")
        groups.setdefault(form, []).append(row)
    return list(groups.items())


def prepare(chunk: Chunk, kinds: Mapping[str, str]) -> None:
    """Reads what the core cannot read itself, and decodes what it cannot decode. Rows for which that fails leave."""
    for name, kind in kinds.items():
        column = chunk.columns[name]
        if column.lazy and not _is_prepared(column, kind):
            values = chunk.each(_prepared, column, [kind] * len(chunk))
            chunk.columns[name] = Objects(values)


def _is_prepared(column: Column, kind: str) -> bool:
    if isinstance(column, Files):
        return _options(column, kind) is not None
    return all(_core_takes(value, kind) for value in column if isinstance(value, Lazy))


def _core_takes(value: Lazy, kind: str) -> bool:
    if type(value) is UnreadFile:
        return isinstance(value.source, FileSlice | MemoryStream) and _options(value, kind) is not None
    return kind != "object" and value.planes() is not None


def _prepared(value: object, kind: str) -> object:
    value = value if kind == "segmentation" and is_mask_call(value) else settle(value)
    if kind == "segmentation" and (mask := by_region(value)) is not None:
        return mask
    if type(value) is UnreadFile and not _core_takes(value, kind) and _options(value, kind) is not None:
        source = MemoryStream(read_all(value.source), getattr(value.source, "name", "a stream"))
        value = UnreadFile(source, value.extension, value.decoder, kind)  # it only has to be in memory
    return value if isinstance(value, Lazy) and _core_takes(value, kind) else resolve(value)


def _options(file: Files | UnreadFile, kind: str) -> DecodeOptions | None:
    """How the core decodes such files, if it can."""
    if file.decoder is None or file.kind != kind or kind not in PICTURE_KINDS:
        return None
    if kind == "image":
        return file.decoder.options if file.decoder.fuses else None
    if kind == "segmentation":
        return _MASK_FILES if file.decoder.fuses_masks else None
    return DecodeOptions(None, file.decoder.options.exif, bits=None)


def stored_rows(column: Column) -> list[Any]:
    """A column's rows, without the copies that make them a user's own."""
    if isinstance(column, Arrays) and column.array.ndim > 1:
        return [column.array[row] for row in column.rows.tolist()]
    return column.slices() if isinstance(column, Ragged) else column.values()


def core_value(value: Any, kind: str) -> Any:
    """A prepared value as the core takes it, if it does: an `UnreadFile`, an array, or `Undrawn` or `Unread` masks."""
    if isinstance(value, Lazy):
        return value if type(value) is UnreadFile else value.planes()
    if isinstance(value, torch.Tensor):
        value = as_plain(value).numpy() if _is_plain_tensor(value) else value
    elif isinstance(value, Image.Image) and kind == "segmentation" and value.mode != "1":
        value = np.asarray(value)
    elif kind == "boxes" and isinstance(value, list) and all(map(_is_box, value)):
        value = np.array(value)
    is_empty = kind == "boxes" and isinstance(value, np.ndarray) and not value.size
    return np.zeros((0, 4), np.float32) if is_empty else value


def _is_plain_tensor(tensor: torch.Tensor) -> bool:
    is_known = type(tensor) is torch.Tensor or kind_of_type(type(tensor)) is not None
    is_usual = tensor.is_cpu and not tensor.requires_grad and tensor.layout == torch.strided
    return is_known and box_format(tensor) in UPRIGHT_FORMATS and is_usual and tensor.dtype != torch.bfloat16


def _is_box(value: Sequence[object]) -> bool:
    return type(value) in (list, tuple) and len(value) == 4


def _column_forms(name: str, kind: str, column: Column) -> Sequence[_Found]:
    """Each row's form, or just one if all rows have the same."""
    if kind == "object" and column.complete:
        return [FieldForm(name, kind)]
    if isinstance(column, Files):
        options = _options(column, kind)
        return [Unfused(f"{name} is not decoded") if options is None else FieldForm(name, kind, options)]
    if isinstance(column, Arrays):
        return [_array_form(name, kind, column.array.shape[1:], column.array.dtype)]
    if isinstance(column, Ragged) and isinstance(column.items, np.ndarray) and kind != "image":
        return [_array_form(name, kind, (0, *column.items.shape[1:]), column.items.dtype)]
    forms = [None if value is MISSING else _value_form(name, kind, value) for value in stored_rows(column)]
    return forms[:1] if forms.count(forms[0]) == len(forms) else forms


def _value_form(name: str, kind: str, value: object) -> FieldForm | Unfused:
    if kind == "object":
        return FieldForm(name, kind)
    if kind == "image" and isinstance(value, np.ndarray):  # which is H×W×C
        return Unfused("an image is a NumPy array, not a tensor")
    value = core_value(value, kind)
    if isinstance(value, np.ndarray | Unread):
        return _array_form(name, kind, value.shape, value.dtype)
    if isinstance(value, UnreadFile):
        return FieldForm(name, kind, _options(value, kind))
    if isinstance(value, Undrawn):
        return FieldForm(name, kind, layout="outlines")
    found = "a PIL image" if isinstance(value, Image.Image) else f"a {type(value).__name__} that the core cannot take"
    return Unfused(f"{name} is {found}")


def _array_form(name: str, kind: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> FieldForm | Unfused:
    is_one_image = len(shape) == 3 and 0 not in shape
    if kind in ("image", "map") and dtype == np.uint8 and is_one_image and shape[0] <= _MOST_CHANNELS:
        return FieldForm(name, kind, None, shape[0])
    if dtype not in planes.DTYPES:
        return Unfused(f"{name} is {dtype}")
    if kind == "image":
        if not is_one_image or (shape[0] > _MOST_CHANNELS and shape[2] in (1, 3, 4)):  # which looks like H×W×C
            return Unfused(f"{name} is not one C×H×W image")
        return FieldForm(name, kind, None, shape[0], dtype)
    layout: Hashable
    if kind in ("boxes", "keypoints"):
        fits, layout = not shape_message(name, kind, list(shape)), shape[1:]
    elif is_spatial(kind):
        fits, layout = len(shape) > 1 or shape == (0,), dtype
    else:  # `to_original`
        return FieldForm(name, kind) if shape == (3, 3) else Unfused(f"{name} is not 3×3")
    return FieldForm(name, kind, layout=layout) if fits else Unfused(f"{name} has the wrong shape")


def _sample_form(found: Iterable[_Found]) -> Form:
    fields = []
    for form in found:
        if isinstance(form, Unfused):
            return form
        if form is not None:
            fields.append(form)
    return tuple(fields) if fields and fields[0].kind == "image" else Unfused("it has no image")


def _typed_sample_form(sample: dict[str, Any], found: Mapping[str, _Found], declared: dict[str, str]) -> Form:
    """For a sample in which `tv_tensors` may add to the fields that were `found`."""
    by_type = kinds_by_type(sample, declared)
    kinds = changed_fields(sample, declared | by_type)
    if any(holds_typed(value) for name, value in sample.items() if name not in kinds):
        return Unfused("its tv_tensors are nested")
    return _sample_form(
        _value_form(name, kind, sample[name]) if name in by_type else found[name] for name, kind in kinds.items()
    )


def _object_counts(sample: dict[str, Any], form: Iterable[FieldForm]) -> set[int]:
    return {len(core_value(sample[field.name], field.kind)) for field in form if field.kind in ("boxes", "keypoints")}


def _may_be_typed(column: Column) -> bool:
    if not isinstance(column, Objects) or column.types <= _PLAIN:
        return False
    return any(kind_of_type(type(value)) or holds_typed(value) for value in column.items)
